"""The CPU form of RandomErasing."""

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.augment.erasing.step import NOISE_BITS, Box, RandomErasing


def erased(step: RandomErasing, box: Box, image: Array) -> Array:
    if not (box.width and box.height):
        return image
    made = image.copy()
    inner = np.atleast_3d(made)[box.top : box.top + box.height, box.left : box.left + box.width]
    levels = step.levels(inner.shape[2])
    if step.value == "random":
        picks = _noise(box.seed, np.arange(inner.size, dtype=np.uint32)).reshape(inner.shape)
        inner[...] = levels[np.arange(len(levels)), picks]
    else:
        inner[...] = levels[:, 0]
    return made


def _noise(seed: int, indices: Array) -> Array:
    """As in erasing.cu. The mixing is the last stage of MurmurHash3."""
    bits = indices * 0x9E3779B9 + seed
    bits = (bits ^ bits >> 16) * 0x85EBCA6B
    bits = (bits ^ bits >> 13) * 0xC2B2AE35
    return bits >> (32 - NOISE_BITS)
