"""What lies outside an image, for the operations that look there. border.cuh is the CUDA side."""

import numpy as np

from gpuproc.choices import BORDERS
from gpuproc.core.spec import Array


def border_code(name: str) -> int:
    return BORDERS.index(name)


def border_indices(size: int, before: int, after: int, name: str) -> Array:
    """For each position from -before to size + after - 1, the one that stands for it; -1 is the constant."""
    indices = np.arange(-before, size + after)
    for position in (*range(-before, 0), *range(size, size + after)):
        indices[before + position] = _standing_for(position, size, name)
    return indices


def _standing_for(outside: int, size: int, name: str) -> int:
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
