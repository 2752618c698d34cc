"""The CPU form of GaussianBlur."""

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.augment.blur.step import WEIGHT_BITS, GaussianBlur

_BLUR = Loop("gpuproc.ops.augment.blur.loops", "make_blur")


def blurred(step: GaussianBlur, sigma: float, image: Array) -> Array:
    spec, made = Spec.of(image), np.empty(image.shape, np.uint8)
    across, down = (np.trim_zeros(table[0], "b") for table in step.weights(np.array([sigma])))
    reach_x, reach_y = len(across) - 1, len(down) - 1
    padded = np.pad(np.atleast_3d(image), ((reach_y, reach_y), (reach_x, reach_x), (0, 0)), "reflect")
    sums = np.empty(padded[0].size, np.uint32), np.empty(spec.row_bytes, np.uint64)
    sides = spec.row_bytes, spec.height, spec.channels
    _BLUR((WEIGHT_BITS,), np.ascontiguousarray(padded), made, *sides, across, reach_x, down, reach_y, *sums)
    return made
