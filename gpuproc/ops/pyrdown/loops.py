"""One pyramid level, as a native loop."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.np.numpy_support import carray

from gpuproc.core.intrinsics import move
from gpuproc.core.spec import Array


@njit(inline="always")
def _binomial(a: Array, b: Array, c: Array, d: Array, e: Array, sums: Array) -> None:
    for i in range(len(sums)):
        # An integer factor widens float32 to float64 before anything is added.
        sums[i] = 6 * c[i] + 4 * b[i] + 4 * d[i] + a[i] + e[i]


def make_blur(channels: int, is_float: bool) -> Callable[..., None]:
    # Four values are quicker to move than three. The next move overwrites the fourth.
    wide = channels + (channels == 3)

    def blur(
        pixels: Any,
        halves: Any,
        height: int,
        width: int,
        borders: Any,
        edge: Any,
        sums: Any,
        spare: Any,
        scale: float,
    ) -> None:
        """Sum down, then across at every pixel, which vectorises, and keep the even ones.

        `borders` has the four rows and then the four columns that stand for those outside. `edge` is a row
        of the border's constant. Floats are multiplied by `scale`, and integers are rounded.
        """
        length, half_width = width * channels, (width + 1) // 2
        source, outside = carray(pixels, (height, length)), carray(edge, length)
        lines = carray(sums, (2, length + 4 * channels))
        down, across, finished = lines[0], lines[1, :length], carray(spare, length)

        def row(index: int) -> Array:
            y = borders[index] if index < 2 else index - 2 if index < height + 2 else borders[index - height]
            return source[y] if y >= 0 else outside

        for y in range((height + 1) // 2):
            top = 2 * y
            inner = down[2 * channels : 2 * channels + length]
            _binomial(row(top), row(top + 1), row(top + 2), row(top + 3), row(top + 4), inner)
            for side in range(4):
                x, column = side if side < 2 else width + side, borders[4 + side]
                for c in range(channels):
                    inside = (column + 2) * channels + c
                    down[x * channels + c] = down[inside] if column >= 0 else 16 * outside[0]
            _binomial(
                down,
                down[channels:],
                down[2 * channels :],
                down[3 * channels :],
                down[4 * channels :],
                across,
            )
            for i in range(length):
                if is_float:
                    finished[i] = across[i] * scale
                else:
                    finished[i] = (int(across[i]) + 128) >> 8
            for x in range(half_width - 1):
                move(halves, (y * half_width + x) * channels, spare, 2 * x * channels, wide)
            move(
                halves,
                ((y + 1) * half_width - 1) * channels,
                spare,
                2 * (half_width - 1) * channels,
                channels,
            )

    return blur
