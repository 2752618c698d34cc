"""Colour weighted by alpha on the CPU. Alpha is the last of two or four channels."""

from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array
from gpuproc.ops.pixels.elements import loop_range, opaque_value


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


def _weigh_by_numpy(constants: tuple[int, ...], source: Array, _: int, target: Array, *__: Any) -> None:
    _, undo, is_float, least, greatest = constants
    colours, alpha = source[..., :-1].astype(np.float64), source[..., -1:].astype(np.float64)
    is_changed = (alpha != greatest if is_float else alpha < greatest) & ((alpha != 0) | (not undo))
    with np.errstate(all="ignore"):
        if is_float:
            exact = colours / alpha if undo else colours * alpha
        else:
            exact = np.floor(greatest * colours / alpha if undo else colours * alpha / greatest + 0.5)
            exact = exact.clip(least, greatest)
        target[...] = source
        np.copyto(target[..., :-1], exact, "unsafe", is_changed)


_WEIGH = Loop("gpuproc.ops.pixels.alpha_loops", "make_weigh", _weigh_by_numpy)
