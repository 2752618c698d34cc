"""Colour weighted by alpha on the CPU. Alpha is the last of two or four channels."""

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array
from gpuproc.ops.pixels.elements import loop_range, opaque_value

_WEIGH = Loop("gpuproc.ops.pixels.alpha_loops", "make_weigh")


def premultiplied(image: Array, white: int | None = None) -> Array:
    """Return a premultiplied copy. The image's rows may be padded, as those of a slice are."""
    return _weigh(image, np.empty(image.shape, image.dtype), white, undo=False)


def unpremultiply(image: Array, white: int | None = None) -> Array:
    """Divide the colours by alpha, in place."""
    return _weigh(image, image, white, undo=True)


def _weigh(source: Array, target: Array, white: int | None, undo: bool) -> Array:
    height, width, channels = source.shape
    pitch, target_pitch = (each.strides[0] // each.itemsize for each in (source, target))
    constants = channels, undo, *loop_range(source.dtype)[:2], opaque_value(source.dtype, white)
    _WEIGH(constants, source, pitch, target, target_pitch, height, width)
    return target
