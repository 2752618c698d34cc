"""The native loops of compare. Each column has sums of its own, so that the loops can be vectorised."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuproc.core.spec import Array


def make_differences(channels: int, is_float: int, keeps_pixels: int) -> Callable[..., None]:
    def differences(
        ours: Array,
        theirs: Array,
        width: int,
        height: int,
        row: Array,
        squares: Array,
        most: Array,
        pixels: Array,
        counts: Array,
    ) -> None:
        """It adds to `squares` and `counts`, and raises `most`. `pixels` gets each pixel's difference."""
        size: Any
        differing: Any
        length = width * channels
        for y in range(height):
            for at in range(length):
                a, b = ours[y * length + at], theirs[y * length + at]
                if is_float:
                    size = abs(np.float64(a) - np.float64(b))
                    size = 0.0 if (a == b) | ((a != a) & (b != b)) else size if size == size else math.inf
                else:
                    size = np.float64(np.uint64(max(a, b)) - np.uint64(min(a, b)))
                row[at] = size
                squares[at] += size * size
            differing = 0
            for x in range(width):
                size = 0.0
                for channel in range(channels):
                    size = row[x * channels + channel] if row[x * channels + channel] > size else size
                differing += size > 0
                most[x] = size if size > most[x] else most[x]
                if keeps_pixels:
                    pixels[y * width + x] = size
            counts[0] += differing

    return differences


def make_ssim(channels: int, side: int, is_whole: int, is_weighted: int) -> Callable[..., None]:
    """The formula is in windows.py. The pixels are finite."""
    number, real = (np.int32, np.float32) if is_whole else (np.float64, np.float64)
    total = 1 if is_weighted else side * side

    def ssim(
        ours: Array,
        theirs: Array,
        length: int,
        height: int,
        weights: Array,
        constants: Array,
        s: Array,
        d: Array,
        ss: Array,
        dd: Array,
        sums: Array,
    ) -> None:
        """`s` to `dd` are room for the sums down each column. Each window's SSIM is added to `sums`."""
        k1, k2 = real(constants[0]), real(constants[1])
        for y in range(height - side + 1):
            for at in range(length):
                s1 = d1 = s2 = d2 = number(0)
                for row in range(side):
                    a, b = number(ours[(y + row) * length + at]), number(theirs[(y + row) * length + at])
                    plus, minus = number(a + b), number(a - b)
                    weight = number(weights[row]) if is_weighted else number(1)
                    s1, d1 = number(s1 + weight * plus), number(d1 + weight * minus)
                    s2, d2 = number(s2 + weight * plus * plus), number(d2 + weight * minus * minus)
                s[at], d[at], ss[at], dd[at] = s1, d1, s2, d2
            for at in range(length - (side - 1) * channels):
                s1 = d1 = s2 = d2 = number(0)
                for column in range(side):
                    place = at + column * channels
                    weight = number(weights[column]) if is_weighted else number(1)
                    s1, d1 = number(s1 + weight * s[place]), number(d1 + weight * d[place])
                    s2, d2 = number(s2 + weight * ss[place]), number(d2 + weight * dd[place])
                s1, d1 = number(s1 * s1), number(d1 * d1)
                p, q = number(total * s2 - s1), number(total * d2 - d1)
                above = (real(number(s1 - d1)) + k1) * (real(number(p - q)) + k2)
                sums[at] += above / ((real(number(s1 + d1)) + k1) * (real(number(p + q)) + k2))

    return ssim
