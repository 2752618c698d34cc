"""A thumbnail's features, as a native loop. It gives the same bytes as describe.cu, which explains them."""

import math
from collections.abc import Callable
from typing import Any

from numba import float32, int8, int32, njit

SIDE, CELLS, MAPS = 32, 31, 5
FINE, COARSE, GROUND, BACKDROP, FEATURE_BYTES, FINGERPRINT_BYTES = 160, 1184, 2592, 2593, 2608, 1152
BACKDROP_STEP, BACKDROP_TINT = 2, 4
GAINS = 10, 10, 12, 15, 20

_helper: Any = njit(error_model="numpy")


@njit("int64(int64, int64)", error_model="numpy")
def _divided(top: int, bottom: int) -> int:
    """As in C. Floats hold these numbers exactly, and divide faster."""
    return int(top / bottom)


@_helper
def _blur(source: Any, side: int, between: Any, made: Any) -> None:
    last = side - 1
    for y in range(side):
        for x in range(side):
            row = y * side
            near = source[row + max(x - 1, 0)] + source[row + min(x + 1, last)]
            far = source[row + max(x - 2, 0)] + source[row + min(x + 2, last)]
            between[row + x] = 6 * source[row + x] + 4 * near + far
    for y in range(side):
        for x in range(side):
            near = between[max(y - 1, 0) * side + x] + between[min(y + 1, last) * side + x]
            far = between[max(y - 2, 0) * side + x] + between[min(y + 2, last) * side + x]
            made[y * side + x] = 6 * between[y * side + x] + 4 * near + far


@_helper
def _keep_texture(levels: Any, blurred: Any, side: int, between: Any, made: Any, start: int) -> None:
    total = 0
    for at in range(side * side):
        levels[at] -= blurred[at] >> 8
        blurred[at] = abs(levels[at])
        total += blurred[at]
    _blur(blurred, side, between, blurred)
    floor = total // (10 * side * side) + 40
    for at in range(side * side):
        made[start + at] = min(max(_divided(24 * levels[at], (blurred[at] >> 8) + floor), -63), 63)


@_helper
def _slope(thumbnails: Any, at: int) -> Any:
    a, b, c, d = thumbnails[at], thumbnails[at + 1], thumbnails[at + SIDE], thumbnails[at + SIDE + 1]
    x, y = 4 * (int32(b + d) - int32(a + c)), 4 * (int32(c + d) - int32(a + b))
    return x, y, int(math.sqrt(float32(x * x + y * y)))


@_helper
def _describe(thumbnails: Any, first: int, basis: Any, rows: Any, terms: Any, made: Any, start: int) -> None:
    total = 0
    for y in range(CELLS):
        for x in range(CELLS):
            total += _slope(thumbnails, first + y * SIDE + x)[2]
    floor = total // (4 * CELLS * CELLS) + 8
    for at in range(4 * MAPS * CELLS):
        rows[at] = 0
    for y in range(CELLS):
        for x in range(CELLS):
            across, down, length = _slope(thumbnails, first + y * SIDE + x)
            across, down = _divided(127 * across, length + floor), _divided(127 * down, length + floor)
            square, product = _divided(across * across - down * down, 127), _divided(2 * across * down, 127)
            for number, value in enumerate(
                (across, down, square, product, _divided(127 * length, length + floor))
            ):
                for v in range(4):
                    rows[(number * 4 + v) * CELLS + x] += value * basis[v * CELLS + y]
    squares = 0
    for term in range(16 * MAPS):
        total = 0
        for x in range(CELLS):
            total += rows[term // 4 * CELLS + x] * basis[term % 4 * CELLS + x]
        terms[term] = 0 if term == 16 * (MAPS - 1) else _divided(total, 256) * GAINS[term // 16]
        squares += terms[term] * terms[term]
    length = int(math.sqrt(squares)) + 1
    for term in range(16 * MAPS):
        number, v, u = term // 16, term // 4 % 4, term % 4
        value = _divided(_divided(256 * terms[term], length) + (1 if terms[term] > 0 else -1), 2)
        value = min(max(value, -127), 127)
        odd_x, odd_y = (u + (number == 0 or number == 3)) % 2, (v + (number == 1 or number == 3)) % 2
        made[start + 20 * (2 * odd_y + odd_x) + 4 * number + v // 2 * 2 + u // 2] = value
        turned = 80 + 20 * (2 * odd_x + odd_y) + 4 * (1 - number if number < 2 else number)
        made[start + turned + u // 2 * 2 + v // 2] = -value if number == 2 else value


@_helper
def _ground(thumbnails: Any, first: int, counts: Any) -> int:
    for level in range(258):
        counts[level] = 0
    for at in range(SIDE * SIDE):
        counts[thumbnails[first + at]] += 1
    most = 0
    for level in range(256):
        most = max(most, counts[level] + counts[level + 1] + counts[level + 2])
    return 100 * most // (SIDE * SIDE)


@_helper
def _backdrop(thumbnails: Any, first: int) -> int:
    count = 0
    for y in range(CELLS):
        for x in range(CELLS):
            at, cell = first + y * SIDE + x, first + SIDE * SIDE + y // 4 * 8 + x // 4
            level, right, below = (
                int32(thumbnails[at]),
                int32(thumbnails[at + 1]),
                int32(thumbnails[at + SIDE]),
            )
            tint = max(abs(int32(int8(thumbnails[cell]))), abs(int32(int8(thumbnails[cell + 64]))))
            count += max(abs(right - level), abs(below - level)) <= BACKDROP_STEP and tint <= BACKDROP_TINT
    return 100 * count // (SIDE * SIDE)


def make_describe() -> Callable[..., None]:
    def describe(
        thumbnails: Any, count: int, basis: Any, levels: Any, blurred: Any, between: Any, half: Any, made: Any
    ) -> None:
        """The four arrays before `made` are scratch, of a thumbnail's size."""
        for picture in range(count):
            first, start = picture * FINGERPRINT_BYTES, picture * FEATURE_BYTES
            made[start + GROUND] = _ground(thumbnails, first, levels)
            made[start + BACKDROP] = _backdrop(thumbnails, first)
            _describe(thumbnails, first, basis, levels, blurred, made, start)
            for at in range(SIDE * SIDE):
                levels[at] = 256 * thumbnails[first + at]
            _blur(levels, SIDE, between, blurred)
            for at in range(SIDE * SIDE // 4):
                corner = at // 16 * 2 * SIDE + at % 16 * 2
                upper, lower = (
                    blurred[corner] + blurred[corner + 1],
                    blurred[corner + 32] + blurred[corner + 33],
                )
                half[at] = (upper + lower) >> 10
            _keep_texture(levels, blurred, SIDE, between, made, start + FINE)
            _blur(half, SIDE // 2, between, blurred)
            _keep_texture(half, blurred, SIDE // 2, between, made, start + COARSE)

    return describe
