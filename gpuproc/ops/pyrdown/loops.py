"""One pyramid level, as a native loop."""

from collections.abc import Callable
from typing import Any

from numba import intp, njit, void
from numba.core.cgutils import raw_memcpy
from numba.extending import intrinsic
from numba.np.numpy_support import carray

from gpuproc.core.spec import Array


@njit(inline="always")
def _binomial(a: Array, b: Array, c: Array, d: Array, e: Array, sums: Array) -> None:
    for i in range(len(sums)):
        # An integer factor widens float32 to float64 before anything is added.
        sums[i] = 6 * c[i] + 4 * b[i] + 4 * d[i] + a[i] + e[i]


def _emit_copy(typing: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        ends = builder.gep(given[0], [given[1]]), builder.gep(given[2], [given[3]])
        raw_memcpy(builder, *ends, given[4], target.dtype.bitwidth // 8)

    return void(target, intp, source, intp, intp), emit


# One pixel as one move. LLVM would vectorise a loop over its channels, into something slower.
_copy: Any = intrinsic(_emit_copy)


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
        spare: Any,
        scale: float,
    ) -> None:
        """Sum down, then across at every pixel, which vectorises, and keep the even ones.

        `edge` is a row of the border's constant. Floats are multiplied by `scale`, and integers are rounded.
        """
        length, half_width = width * channels, (width + 1) // 2
        source, outside = carray(pixels, (height, length)), carray(edge, length)
        lines = carray(sums, (2, length + 4 * channels))
        down, across, finished = lines[0], lines[1, :length], carray(spare, length)

        def row(index: int) -> Array:
            return source[rows[index]] if rows[index] >= 0 else outside

        for y in range((height + 1) // 2):
            top = 2 * y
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
            for i in range(length):
                if is_float:
                    finished[i] = across[i] * scale
                else:
                    finished[i] = (int(across[i]) + 128) >> 8
            for x in range(half_width):
                _copy(halves, (y * half_width + x) * channels, spare, 2 * x * channels, channels)

    return blur
