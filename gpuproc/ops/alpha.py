"""Colour weighted by alpha on the CPU. Alpha is the last of two or four channels."""

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array
from gpuproc.ops.elements import loop_range

_WEIGH = Loop("gpuproc.ops.alpha_loops", "make_weigh")


def premultiplied(image: Array) -> Array:
    """A copy. The image's rows may lie apart, as those of a slice do."""
    return _weigh(image, np.empty(image.shape, image.dtype), undo=False)


def unpremultiply(image: Array) -> Array:
    """In place."""
    return _weigh(image, image, undo=True)


def _weigh(source: Array, target: Array, undo: bool) -> Array:
    height, width, channels = source.shape
    pitch, target_pitch = (each.strides[0] // each.itemsize for each in (source, target))
    _WEIGH((channels, undo, *loop_range(source.dtype)), source, pitch, target, target_pitch, height, width)
    return target
