"""The host's side of runs.cuh."""

from gpuproc.core.spec import Column, ceil_div

_WARP = 32


def count_tiles(width: Column, height: Column, threads: int, run_length: int) -> Column:
    """The blocks that cover an image when each warp takes `run_length` pixels of a row."""
    return ceil_div(ceil_div(width, run_length) * height, threads // _WARP)
