"""The filters of resize, as native loops. The kernels do the same, bit for bit.

A row of `spans` is (first, end, nearest), and the same row of `weights` has the weights of that span.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int32, njit
from numba.np.numpy_support import carray

from gpuproc.core.intrinsics import move

FRACTION = 22
# Rows that are transposed together. More would not stay in the cache where the pitch is a power of two.
_BAND = 8

_inlined: Any = njit(forceinline=True, error_model="numpy")


def make_transpose(channels: int) -> Callable[..., None]:
    # Four values are quicker to move than three. The next move overwrites the fourth.
    wide = channels + (channels == 3)

    def transpose(pixels: Any, pitch: int, made: Any, made_pitch: int, height: int, width: int) -> None:
        # The last row is never in a band, so no wide move goes past the end of a row or of the image.
        bands = (height - 1) // _BAND
        for band in range(bands):
            for x in range(width):
                to, start = x * made_pitch + band * _BAND * channels, band * _BAND * pitch + x * channels
                for y in range(_BAND):
                    move(made, to + y * channels, pixels, start + y * pitch, wide)
        for x in range(width):
            for y in range(bands * _BAND, height):
                move(made, x * made_pitch + y * channels, pixels, y * pitch + x * channels, channels)

    return transpose


def make_mix(is_fixed: bool, is_float: bool, least: int, greatest: int) -> Callable[..., None]:
    def mix(
        pixels: Any,
        made: Any,
        pitch: int,
        height: int,
        length: int,
        spans: Any,
        weights: Any,
        taps: int,
        sums: Any,
    ) -> None:
        """Make `height` rows of `length` values, `pitch` apart. `pixels` starts with the first span."""
        for y in range(height):
            for i in range(length):
                sums[i] = 1 << (FRACTION - 1) if is_fixed else 0
            for tap in range(spans[3 * y + 1] - spans[3 * y]):
                weight, first = weights[y * taps + tap], (spans[3 * y] - spans[0] + tap) * length
                for i in range(length):
                    sums[i] += pixels[first + i] * weight
            for i in range(length):
                if is_fixed:
                    made[y * pitch + i] = min(max(int32(sums[i] >> FRACTION), int32(0)), int32(255))
                elif is_float:
                    made[y * pitch + i] = sums[i]
                else:
                    made[y * pitch + i] = min(max(np.floor(sums[i] + 0.5), least), greatest)

    return mix


@_inlined
def _is_valid(value: float, low: float, high: float) -> bool:
    return abs(value) < np.inf and (value < low or value > high)


@_inlined
def _is_hole(pixels: Any, at: int, channels: int, low: float, high: float) -> bool:
    valid = False
    for c in range(channels):
        valid |= _is_valid(pixels[at + c], low, high)
    return not valid


@_inlined
def _compare(pixels: Any, one: int, other: int, channels: int) -> int:
    """Below 0 if the one pixel is less, by the first channel that differs. NaN is the greatest value."""
    for c in range(channels):
        a, b = pixels[one + c], pixels[other + c]
        if a < b or (a == a and b != b):
            return -1
        if b < a or (b == b and a != a):
            return 1
    return 0


def make_choose(channels: int, is_mode: bool, has_holes: bool) -> Callable[..., None]:
    def choose(
        pixels: Any,
        pitch: int,
        made: Any,
        height: int,
        width: int,
        row_table: Any,
        column_table: Any,
        low: float,
        high: float,
    ) -> None:
        """For the mode, each pass counts the least value not counted yet, until too few are left to win."""
        rows, columns = carray(row_table, (height, 3)), carray(column_table, (width, 3))
        for y in range(height):
            nearest_row = rows[y, 2] * pitch
            for x in range(width):
                best, most, counted = nearest_row + columns[x, 2] * channels, 0, -1
                while is_mode and not (has_holes and _is_hole(pixels, best, channels, low, high)):
                    least, count, left = -1, 0, 0
                    for row in range(rows[y, 0], rows[y, 1]):
                        for column in range(columns[x, 0], columns[x, 1]):
                            at = row * pitch + column * channels
                            if has_holes and _is_hole(pixels, at, channels, low, high):
                                continue
                            if counted >= 0 and _compare(pixels, at, counted, channels) <= 0:
                                continue
                            order = _compare(pixels, at, least, channels) if least >= 0 else -1
                            if order < 0:
                                least, count = at, 0
                            count, left = count + (order <= 0), left + 1
                    if count > most:
                        best, most = least, count
                    if left - count <= most:
                        break
                    counted = least
                for c in range(channels):
                    made[(y * width + x) * channels + c] = pixels[best + c]

    return choose


def make_valid_mean(channels: int) -> Callable[..., None]:
    def valid_mean(
        pixels: Any,
        pitch: int,
        means: Any,
        height: int,
        width: int,
        row_table: Any,
        column_table: Any,
        low: float,
        high: float,
        row_weights: Any,
        row_taps: int,
        column_weights: Any,
        column_taps: int,
    ) -> None:
        """`means` holds the nearest pixels, and NaN for the holes, which stay."""
        rows, columns = carray(row_table, (height, 3)), carray(column_table, (width, 3))
        for y in range(height):
            for x in range(width):
                for c in range(channels):
                    at, total, weights = (y * width + x) * channels + c, 0.0, 0.0
                    if means[at] != means[at]:
                        continue
                    for j in range(rows[y, 1] - rows[y, 0]):
                        start = (rows[y, 0] + j) * pitch + columns[x, 0] * channels + c
                        for i in range(columns[x, 1] - columns[x, 0]):
                            value = np.float64(pixels[start + i * channels])
                            if _is_valid(value, low, high):
                                weight = row_weights[y * row_taps + j] * column_weights[x * column_taps + i]
                                total, weights = total + value * weight, weights + weight
                    if weights > 0:
                        means[at] = total / weights

    return valid_mean


def make_mend(channels: int, weighs_alpha: bool) -> Callable[..., None]:
    def mend(
        pixels: Any,
        pitch: int,
        made: Any,
        made_pitch: int,
        height: int,
        width: int,
        row_table: Any,
        column_table: Any,
        row_weights: Any,
        row_taps: int,
        column_weights: Any,
        column_taps: int,
    ) -> None:
        """Compute again each value whose taps include NaN or infinity.

        It is the nearest value if that is a hole, and else the mean of the finite taps. Negative weights are
        left out, because without their neighbours they could cancel the rest.
        """
        rows, columns = carray(row_table, (height, 3)), carray(column_table, (width, 3))
        for y in range(height):
            for x in range(width):
                for c in range(channels):
                    at, total, weights = y * made_pitch + x * channels + c, 0.0, 0.0
                    if abs(made[at]) < np.inf:
                        continue
                    made[at] = pixels[rows[y, 2] * pitch + columns[x, 2] * channels + c]
                    if not abs(made[at]) < np.inf:
                        continue
                    for j in range(rows[y, 1] - rows[y, 0]):
                        row_weight = row_weights[y * row_taps + j]
                        if row_weight <= 0:
                            continue
                        for i in range(columns[x, 1] - columns[x, 0]):
                            first = (rows[y, 0] + j) * pitch + (columns[x, 0] + i) * channels
                            weight = row_weight * column_weights[x * column_taps + i]
                            if weight > 0 and weighs_alpha and c < channels - 1:
                                weight *= pixels[first + channels - 1]
                            if 0 < weight < np.inf and abs(pixels[first + c]) < np.inf:
                                total, weights = total + pixels[first + c] * weight, weights + weight
                    if weights > 0:
                        made[at] = total / weights

    return mend
