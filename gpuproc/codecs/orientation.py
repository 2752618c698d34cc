"""EXIF orientation: applied on reading, and never written."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Affine

ORIENTATION_TAG = 274
_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}


def exif_orientation(exif: bytes) -> int:
    """Return the orientation, 1 to 8. A damaged block or a missing tag gives 1, as in image viewers."""
    for order, tag, kind, value in directory_entries(exif.removeprefix(b"Exif\0\0")):
        if tag == ORIENTATION_TAG and kind in _INTEGER_TYPES:
            (orientation,) = struct.unpack_from(order + _INTEGER_TYPES[kind], value)
            return orientation if 1 <= orientation <= 8 else 1
    return 1


def directory_entries(block: bytes) -> Iterator[tuple[str, int, int, bytes]]:
    """Yield the byte order, tag, type and value field of each complete entry of a TIFF-style block."""
    if (order := _BYTE_ORDERS.get(block[:4])) is None:
        return
    with suppress(struct.error):
        (directory,) = struct.unpack_from(order + "I", block, 4)
        (entries,) = struct.unpack_from(order + "H", block, directory)
        for entry in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind, value = struct.unpack_from(order + "HH4x4s", block, entry)
            yield order, tag, kind, value


def upright_spec(width: int, height: int, channels: int, dtype: np.dtype[Any], orientation: int) -> Spec:
    return Spec(height, width, channels, dtype) if orientation >= 5 else Spec(width, height, channels, dtype)


def upright_to_stored(width: int, height: int, orientation: int) -> Affine:
    """Return the map from upright pixels to the `width` x `height` stored ones."""
    sign_x, x0 = (-1, width - 1) if orientation in (2, 3, 7, 8) else (1, 0)
    sign_y, y0 = (-1, height - 1) if orientation in (3, 4, 6, 7) else (1, 0)
    return ((0, sign_x, x0), (sign_y, 0, y0)) if orientation >= 5 else ((sign_x, 0, x0), (0, sign_y, y0))


def upright(array: Array, orientation: int) -> Array:
    """Apply the orientation to stored pixels. The result is C-contiguous."""
    array = np.ascontiguousarray(array)
    if orientation == 1:
        return array
    # Moving whole pixels as opaque records is several times as fast as moving their channels.
    pixels = array.reshape(*array.shape[:2], -1)
    pixels = pixels.view(f"V{pixels.shape[2] * array.itemsize}")[..., 0]
    if orientation >= 5:
        pixels = pixels.T
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels.copy().view(array.dtype).reshape(pixels.shape + array.shape[2:])
