"""Reading a script's argument parser, to check that it gets False and lists as they were meant."""
