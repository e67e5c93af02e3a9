"""The `gen-sweep` command: one module a subcommand, imported only when it runs."""
