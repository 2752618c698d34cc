"""Border modes: the values assumed outside an image. border.cuh is the CUDA side."""

from functools import lru_cache

import numpy as np

from gpuproc.choices import BORDERS
from gpuproc.core.spec import Array


def border_code(name: str) -> int:
    return BORDERS.index(name)


def border_indices(size: int, before: int, after: int, name: str) -> Array:
    """Return the index to read for each position from -before to size + after - 1; -1 means the constant."""
    outside = outside_indices(size, before, after, name)
    return np.concatenate([outside[:before], np.arange(size), outside[before:]]).astype(np.int64)


@lru_cache(1024)
def outside_indices(size: int, before: int, after: int, name: str) -> tuple[int, ...]:
    """As `border_indices`, for the positions outside the image only."""
    return tuple(_source_index(at, size, name) for at in (*range(-before, 0), *range(size, size + after)))


def _source_index(outside: int, size: int, name: str) -> int:
    if name == "constant":
        return -1
    if name == "replicate" or size == 1:
        return 0 if outside < 0 else size - 1
    if name == "wrap":
        return outside % size
    edge_once = int(name == "reflect101")
    period = 2 * (size - edge_once)
    phase = outside % period
    return phase if phase < size else period - phase - 1 + edge_once
