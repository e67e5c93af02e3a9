"""Values that shells, tmux, tmuxp and terminals like to interpret."""

AWKWARD = [
    *("it's", "wow!x", "(256,256)", "a&&touch owned", "a;b", "a b", "#x", "*", "~", "~/x"),
    *("$HOME", "${HOME}", "$(touch owned)", "`touch owned`", "a\tb", "", " ", "a\nb", "a\n", "\r"),
    *('"', "\\", "\\n", ";", "%s", "{}", "{python}", "#{pane_id}", "[red]x[/red]", ":smile:"),
    *("\x1b[2J", "\x03", "-x", "--", "é中🎲", "\udcff", "x" * 5000),
]
