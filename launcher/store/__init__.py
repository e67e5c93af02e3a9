"""Reading and writing the files of a run folder. docs/run-folder.md describes each one."""
