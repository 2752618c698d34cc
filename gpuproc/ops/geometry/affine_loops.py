"""An affine map of an image, as a native loop. affine.cu and sampling.cuh are the same on the GPU."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_NEAREST, _BILINEAR = 0, 1
_inlined: Any = numba.njit(inline="always", error_model="numpy")


@_inlined
def _linear(a: float, b: float, t: float) -> float:
    return a + (b - a) * t


@_inlined
def _cubic(a: float, b: float, c: float, d: float, t: float) -> float:
    return b + t * (c - a + t * (2 * (a - b) + c - d + t * (b - a - c + d)))


@_inlined
def _linear_across(source: Any, at: int, columns: Any, t: float) -> float:
    return _linear(np.float64(source[at + columns[1]]), np.float64(source[at + columns[2]]), t)


@_inlined
def _cubic_across(source: Any, at: int, columns: Any, t: float) -> float:
    a, b = np.float64(source[at + columns[0]]), np.float64(source[at + columns[1]])
    return _cubic(a, b, np.float64(source[at + columns[2]]), np.float64(source[at + columns[3]]), t)


@_inlined
def _around(place: float, length: int, stride: int) -> tuple[Any, float]:
    """The offsets of the four pixels around a place on one axis, and how far it is past the second."""
    whole = np.floor(place - 0.5)
    at, last = int(whole), length - 1
    before, after = max(at - 1, 0), min(at + 2, last)
    offsets = before * stride, max(at, 0) * stride, min(at + 1, last) * stride, after * stride
    return offsets, place - 0.5 - whole


@_inlined
def _is_valid(value: float, holes: Any) -> Any:
    return np.isfinite(value) and (value < holes[0] or value > holes[1])


@_inlined
def _valid_mean(source: Any, c: int, columns: Any, rows: Any, dx: float, dy: float, holes: Any) -> float:
    weighted = total = 0.0
    for i in range(4):
        value = np.float64(
            source[(rows[2] if i // 2 else rows[1]) + (columns[2] if i % 2 else columns[1]) + c]
        )
        weight = (dx if i % 2 else 1 - dx) * (dy if i // 2 else 1 - dy)
        if _is_valid(value, holes):
            weighted += value * weight
            total += weight
    return min(max(weighted / total, holes[4]), holes[5])


def make_affine(
    channels: int, filter: int, is_float: bool, truncates: bool, has_nodata: bool, map_one: int
) -> Callable[..., None]:
    """It makes `count` rows from `top` on. With no-data they are float64, with NaN for the holes.

    Unless `map_one` is 0, the places come from `places`, where it stands for one pixel.
    """

    def affine(
        source: Any,
        width: int,
        height: int,
        made: Any,
        inside: Any,
        made_width: int,
        top: int,
        count: int,
        matrix: Any,
        holes: Any,
        places: Any,
    ) -> None:
        xx, xy, x0, yx, yy, y0 = matrix[0], matrix[1], matrix[2], matrix[3], matrix[4], matrix[5]
        least, greatest, pitch = holes[4], holes[5], width * channels
        for row in range(count):
            for column in range(made_width):
                x = xx * (column + 0.5) + xy * (top + row + 0.5) + x0
                y = yx * (column + 0.5) + yy * (top + row + 0.5) + y0
                pixel = row * made_width + column
                if map_one:
                    x = places[2 * (top * made_width + pixel)] / map_one + 0.5
                    y = places[2 * (top * made_width + pixel) + 1] / map_one + 0.5
                if not (0 <= x < width and 0 <= y < height):
                    continue
                inside[pixel] = 1
                to, nearest = pixel * channels, np.int64(y) * pitch + np.int64(x) * channels
                if filter == _NEAREST:
                    for c in range(channels):
                        made[to + c] = source[nearest + c]
                    continue
                columns, dx = _around(x, width, channels)
                rows, dy = _around(y, height, pitch)
                for c in range(channels):
                    if (is_float or has_nodata) and not _is_valid(np.float64(source[nearest + c]), holes):
                        made[to + c] = np.nan if has_nodata else source[nearest + c]
                        continue
                    if has_nodata:
                        made[to + c] = _valid_mean(source, c, columns, rows, dx, dy, holes)
                        continue
                    if filter == _BILINEAR:
                        upper = _linear_across(source, rows[1] + c, columns, dx)
                        value = _linear(upper, _linear_across(source, rows[2] + c, columns, dx), dy)
                    else:
                        value = _cubic(
                            _cubic_across(source, rows[0] + c, columns, dx),
                            _cubic_across(source, rows[1] + c, columns, dx),
                            _cubic_across(source, rows[2] + c, columns, dx),
                            _cubic_across(source, rows[3] + c, columns, dx),
                            dy,
                        )
                    if not is_float:
                        value = min(max(np.floor(value) if truncates else np.rint(value), least), greatest)
                    elif not least <= value <= greatest:
                        value = _valid_mean(source, c, columns, rows, dx, dy, holes)
                    made[to + c] = value

    return affine
