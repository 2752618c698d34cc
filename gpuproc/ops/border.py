"""What lies outside an image, for the operations that look there. border.cuh is the CUDA side."""

import numpy as np

from gpuproc.choices import BORDERS
from gpuproc.core.spec import Array


def border_code(name: str) -> int:
    return BORDERS.index(name)


def border_indices(size: int, before: int, after: int, name: str) -> Array:
    """For each position from -before to size + after - 1, the one that stands for it; -1 is the constant."""
    positions = np.arange(-before, size + after)
    if name == "constant":
        return np.where((positions >= 0) & (positions < size), positions, -1)
    if name == "replicate" or size == 1:
        return positions.clip(0, size - 1)
    if name == "wrap":
        return positions % size
    edge_once = int(name == "reflect101")
    period = 2 * (size - edge_once)
    phase = positions % period
    return np.where(phase < size, phase, period - phase - 1 + edge_once)
