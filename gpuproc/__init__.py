"""Batch image processing on the GPU, with a CPU path that gives the same results."""

__version__ = "1.0.0"
