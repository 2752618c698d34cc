"""The holes of a TIFF: pixels that have no value.

The steps recognise holes by one no-data value. A file can also mark them by a mask, by a palette id, or by a
huge number that the no-data tag gives with too few digits. Such holes are set to the no-data value on
reading.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.base import ReadOptions, Warn
from gpuproc.codecs.tiff import colors
from gpuproc.core.spec import Array

_HUGE, _ROUNDING = 1e30, 1e-3
_JPEG = (6, 7)


class Marking(NamedTuple):
    """The value to write into the holes. `is_stated` is True if it is the file's own no-data value."""

    marker: float
    is_stated: bool


def stated_nodata(text: bytes, dtype: np.dtype[Any]) -> tuple[float | None, bool]:
    """Return the tag's value as a stored sample, and True if it may be a rounding of the holes' value."""
    text = text.replace(b",", b".").strip().lower()
    try:
        value = int(text) if text.lstrip(b"-").isdigit() else float(text)
        number = float(value)
    except (ValueError, OverflowError):
        return None, False
    if value != value:
        return math.nan, False  # One NaN for all, so that tags with it are equal.
    if dtype.kind != "f":
        ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize > 2 and b"e" in text else ()
        return next((end for end in ends if math.isclose(end, number, rel_tol=1e-5)), value), False
    limits = np.finfo(dtype)
    if b"inf" in text or abs(number) < _HUGE:
        return float(dtype.type(number)) if abs(number) <= float(limits.max) else number, False
    held = float(dtype.type(math.copysign(min(abs(number), float(limits.max)), number)))
    return held, float(f"{number:.{limits.precision + 1}g}") == number


def delivered_nodata(page: Any, nodata: float | None, options: ReadOptions) -> float | None:
    """Convert a stored no-data value to a decoded one. None if the colours are looked up or converted."""
    if nodata is None or colors.is_converted(page, options):
        return None
    gain, shift = colors.stretch(page, options)
    return nodata if (gain, shift) == (1, 0) else gain * nodata + shift


def fits(nodata: float, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "f":
        return not math.isfinite(nodata) or abs(nodata) <= float(np.finfo(dtype).max)
    return np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max and nodata == int(nodata)


def holes_among(samples: Array, nodata: float, is_rounded: bool) -> Array:
    """Return where the stored samples, of shape (height, width, channels), are holes."""
    if not is_rounded:
        return (samples == nodata).all(axis=2, keepdims=True)
    with np.errstate(all="ignore"):
        return abs(samples / nodata - 1) < _ROUNDING


def usual_marker(page: Any, dtype: np.dtype[Any]) -> float | None:
    """Return a no-data value that can be chosen without reading the pixels, if there is one."""
    if dtype.kind == "f":
        return math.nan
    return 0 if page.compression in _JPEG else None


def unused_marker(parts: Callable[[], Iterable[tuple[Array, Array]]], dtype: np.dtype[Any]) -> int | None:
    """Choose a value that no valid sample has: the type's least, or else one of its greatest.

    `parts` gives the pixels and the holes of each part of the image. If all of those values are in use,
    return the least. If there is no hole, return None.
    """
    limits, has_holes, has_least = np.iinfo(dtype), False, False
    for image, holes in parts():
        has_holes = has_holes or bool(holes.any())
        has_least = has_least or bool(((image == limits.min) & ~holes).any())
        if has_holes and has_least:
            break
    else:
        return limits.min if has_holes else None
    unused = set(range(limits.max - 254, limits.max + 1))
    for image, holes in parts():
        unused -= set(np.unique(image[(image > limits.max - 255) & ~holes]).tolist())
        if not unused:
            break
    return max(unused, default=limits.min)


def mark(image: Array, holes: Array, marking: Marking, page: Any, warn: Warn) -> None:
    """Write the marker into the holes. If we chose it, valid samples that equal it are raised by one."""
    marker = marking.marker
    if not marking.is_stated and image.dtype.kind != "f":
        clashes = image == marker
        np.copyto(clashes, False, where=holes)
        image += clashes
        if page.compression not in _JPEG and clashes.any():
            warn(
                f"the TIFF uses every value, so {marker} marks its holes, and "
                f"{np.count_nonzero(clashes):,} valid samples of {marker} are read as {marker + 1}"
            )
    np.copyto(image, image.dtype.type(marker), where=holes)
