"""The command line: arguments in, a plan out, results printed. Nothing heavy is imported before it runs."""

from gpuproc.cli.process import console, main

__all__ = ["console", "main"]
