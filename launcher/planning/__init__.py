"""From an experiment file to jobs. Nothing here writes a file or starts a process."""
