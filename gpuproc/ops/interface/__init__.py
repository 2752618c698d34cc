"""How an operation meets its callers: shared options, the command line, and array functions."""
