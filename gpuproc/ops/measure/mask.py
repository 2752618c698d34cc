"""The pixels that a mask selects. `mask.cuh` is the same on the GPU.

A pixel is selected if a colour channel is not zero, or with a mask value if every colour channel has it.
A fully transparent pixel never is. The second of two channels is alpha in a file, and data in a bare array.
"""

from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.tables import IMAGE, NO_IMAGE, Images, struct
from gpuproc.ops.pixels.elements import as_element

MASK = struct(
    ("image", IMAGE),
    ("value", "u8"),
    *((name, "u1") for name in ("channels", "element_bytes", "is_float", "by_value", "has_alpha")),
)
_NO_MASK = (NO_IMAGE, 0, 0, 0, 0, 0, 0)


def check_mask(mask: Spec | None, value: float | None, source: Spec) -> None:
    if mask is None:
        if value is not None:
            raise InputError("a mask value needs a mask")
        return
    if mask.dtype.kind not in "biuf" or mask.dtype.itemsize > 8:
        raise InputError(f"a mask holds booleans, integers or floats; this is {mask}")
    if mask.dtype.kind == "b" and mask.channels > 1:
        raise InputError("a mask selects whole pixels, not channels: reduce it with .any(2) or .all(2)")
    if (mask.width, mask.height) != (source.width, source.height):
        raise InputError(
            f"the mask is {mask.width} x {mask.height} but the image is {source.width} x {source.height}",
            kind="mismatch",
        )
    if value is not None:
        _element(value, mask.dtype)


def selection(mask: Array, value: float | None, is_array: bool = False) -> Array:
    """A plane of booleans."""
    found = mask != 0 if value is None else mask == _element(value, mask.dtype)
    if mask.ndim == 2:
        return found
    has_alpha = _has_alpha(mask.shape[2], is_array)
    colors = found[..., :-1] if has_alpha else found
    selected = colors.any(axis=2) if value is None else colors.all(axis=2)
    return selected & (mask[..., -1] != 0) if has_alpha else selected


def describe_mask(masks: Images | None, value: float | None, is_array: bool = False) -> tuple[Any, ...]:
    """The columns of a MASK."""
    if masks is None:
        return _NO_MASK
    dtype = masks.spec.dtype
    bits = int.from_bytes(_element(value, dtype).tobytes(), "little") if value else 0
    channels = masks.spec.channels
    flags = dtype.kind == "f", value is not None, _has_alpha(channels, is_array)
    return masks.descriptor, bits, channels, dtype.itemsize, *flags


def _has_alpha(channels: int, is_array: bool) -> bool:
    return channels == 4 or (channels == 2 and not is_array)


def _element(value: float, dtype: np.dtype[Any]) -> Any:
    fits = value in (0, 1) if dtype.kind == "b" else as_element(value, dtype) is not None
    if not fits:
        raise InputError(
            f"the mask is {dtype.name}, so it cannot hold the mask value {value:g}", kind="mismatch"
        )
    return dtype.type(value)
