"""The weights and the filters of resize, as native loops. The kernels do the same, bit for bit.

A row of `spans` is (first, end, nearest), and the same row of `weights` has the weights of that span.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int32, njit
from numba.np.numpy_support import carray

BICUBIC, BILINEAR, BOX, LANCZOS, NEAREST, MODE = range(6)
FRACTION = 22
PI_REST = 1.2246467991473532e-16

_inlined: Any = njit(inline="always", error_model="numpy")


@_inlined
def _sinc(x: float) -> float:
    """By Taylor's series, because the sines of CUDA and of the C library differ in their last bits."""
    angle, turns = x * np.pi, np.rint(x)
    rest = angle - turns * np.pi - turns * PI_REST
    square, series = rest * rest, 1.0
    for term in range(11):
        n = 22 - 2 * term
        series = 1 - square * (1 / (n * (n + 1))) * series
    return 1.0 if x == 0 else (-rest if int(turns) & 1 else rest) * series / angle


@_inlined
def _response(filter: int, x: float) -> float:
    far = abs(x)
    if filter == BILINEAR:
        return 1 - far if far < 1 else 0.0
    if filter == LANCZOS:
        return _sinc(x) * _sinc(x / 3) if -3 <= x < 3 else 0.0
    if filter != BICUBIC:
        return 1.0 if -0.5 < x <= 0.5 else 0.0
    if far < 1:
        return (1.5 * far - 2.5) * far * far + 1
    return (((far - 5) * far + 8) * far - 4) * -0.5 if far < 2 else 0.0


def make_weigh(is_fixed: bool) -> Callable[..., None]:
    def weigh(
        span_table: Any,
        weight_table: Any,
        taps: int,
        filter: int,
        support: int,
        length: int,
        scaled: int,
        low: int,
        high: int,
    ) -> None:
        """For the scaled pixels from `low` up to `high`. Fixed weights are rounded as Pillow's are."""
        spans, weights = carray(span_table, (high - low, 3)), carray(weight_table, (high - low, taps))
        step = length / scaled
        stretch, position = max(step, 1.0), step * 0.5
        shrink, reach = 1 / stretch, 0.5 * support * stretch
        for _ in range(low):
            position += step
        for pixel in range(high - low):
            centre = (low + pixel + 0.5) * step
            first = low + pixel if length == scaled else int(max(centre - reach + 0.5, 0.0))
            count = min(min(int(centre + reach + 0.5), length) - first, taps)
            spans[pixel, 0], spans[pixel, 1] = first, first + count
            spans[pixel, 2] = min(int(position), length - 1)
            position += step
            total = 0.0
            for tap in range(count):
                total += _response(filter, (first + tap - centre + 0.5) * shrink)
            for tap in range(count):
                weight = _response(filter, (first + tap - centre + 0.5) * shrink) / (total if total else 1.0)
                if is_fixed:
                    weights[pixel, tap] = int(weight * (1 << FRACTION) + (-0.5 if weight < 0 else 0.5))
                else:
                    weights[pixel, tap] = weight

    return weigh


@_inlined
def _fixed_pixel(total: int) -> Any:
    return min(max(int32(int32(total) >> FRACTION), int32(0)), int32(255))


@_inlined
def _exact_pixel(total: float, is_float: bool, least: int, greatest: int) -> float:
    return total if is_float else min(max(np.floor(total + 0.5), least), greatest)


def make_across(
    channels: int, is_fixed: bool, is_float: bool, least: int, greatest: int
) -> Callable[..., None]:
    zero = 1 << (FRACTION - 1) if is_fixed else 0.0

    @_inlined
    def finished(total: Any) -> Any:
        return _fixed_pixel(total) if is_fixed else _exact_pixel(total, is_float, least, greatest)

    def across(
        pixels: Any,
        pitch: int,
        made: Any,
        height: int,
        width: int,
        spans: Any,
        origin: int,
        weights: Any,
        taps: int,
    ) -> None:
        """Make `height` rows of `width` pixels. Column `origin` is the first of `pixels`."""
        for y in range(height):
            for x in range(width):
                first = y * pitch + (spans[3 * x] - origin) * channels
                a = b = c = d = zero
                for tap in range(spans[3 * x + 1] - spans[3 * x]):
                    weight, at = weights[x * taps + tap], first + tap * channels
                    a += pixels[at] * weight
                    b += pixels[at + 1] * weight if channels > 1 else 0
                    c += pixels[at + 2] * weight if channels > 2 else 0
                    d += pixels[at + 3] * weight if channels > 3 else 0
                at = (y * width + x) * channels
                made[at] = finished(a)
                if channels > 1:
                    made[at + 1] = finished(b)
                if channels > 2:
                    made[at + 2] = finished(c)
                if channels > 3:
                    made[at + 3] = finished(d)

    return across


def make_down(is_fixed: bool, is_float: bool, least: int, greatest: int) -> Callable[..., None]:
    def down(
        pixels: Any,
        length: int,
        made: Any,
        pitch: int,
        height: int,
        spans: Any,
        origin: int,
        weights: Any,
        taps: int,
        sums: Any,
    ) -> None:
        """Make `height` rows of `length` values, `pitch` apart. Row `origin` is the first of `pixels`."""
        for y in range(height):
            for i in range(length):
                sums[i] = 1 << (FRACTION - 1) if is_fixed else 0
            for tap in range(spans[3 * y + 1] - spans[3 * y]):
                weight, first = weights[y * taps + tap], (spans[3 * y] - origin + tap) * length
                for i in range(length):
                    sums[i] += pixels[first + i] * weight
            for i in range(length):
                if is_fixed:
                    made[y * pitch + i] = _fixed_pixel(sums[i])
                else:
                    made[y * pitch + i] = _exact_pixel(sums[i], is_float, least, greatest)

    return down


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
