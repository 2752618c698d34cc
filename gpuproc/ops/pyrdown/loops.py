"""One pyramid level, as a native loop."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.np.numpy_support import carray

from gpuproc.core.spec import Array


@njit(inline="always")
def _binomial(a: Array, b: Array, c: Array, d: Array, e: Array, sums: Array) -> None:
    for i in range(len(sums)):
        # An integer factor widens float32 to float64 before anything is added.
        sums[i] = 6 * c[i] + 4 * b[i] + 4 * d[i] + a[i] + e[i]


def make_blur(channels: int, is_float: bool) -> Callable[..., None]:
    def blur(
        pixels: Any,
        halves: Any,
        height: int,
        width: int,
        rows: Any,
        columns: Any,
        edge: Any,
        sums: Any,
        scale: float,
    ) -> None:
        """Sum down, then across at every pixel, which vectorises, and keep the even ones.

        `edge` is a row of the border's constant. Floats are multiplied by `scale`, and integers are rounded.
        """
        length, half_width = width * channels, (width + 1) // 2
        source, outside = carray(pixels, (height, length)), carray(edge, length)
        target = carray(halves, ((height + 1) // 2, half_width * channels))
        lines = carray(sums, (2, length + 4 * channels))
        down, across = lines[0], lines[1, :length]

        def row(index: int) -> Array:
            return source[rows[index]] if rows[index] >= 0 else outside

        for y in range(len(target)):
            top, result = 2 * y, target[y]
            inner = down[2 * channels : 2 * channels + length]
            _binomial(row(top), row(top + 1), row(top + 2), row(top + 3), row(top + 4), inner)
            for side in range(4):
                x = side if side < 2 else width + side
                for c in range(channels):
                    inside = (columns[x] + 2) * channels + c
                    down[x * channels + c] = down[inside] if columns[x] >= 0 else 16 * outside[0]
            _binomial(
                down,
                down[channels:],
                down[2 * channels :],
                down[3 * channels :],
                down[4 * channels :],
                across,
            )
            for x in range(half_width):
                for c in range(channels):
                    if is_float:
                        result[x * channels + c] = across[2 * x * channels + c] * scale
                    else:
                        result[x * channels + c] = (int(across[2 * x * channels + c]) + 128) >> 8

    return blur
