"""The command line, generated from the operations' declarations. Parsing imports nothing heavy."""

from gpuproc.cli.process import console, main

__all__ = ["console", "main"]
