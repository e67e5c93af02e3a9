"""Workers in tmux sessions on other machines, reached with the system's ssh."""
