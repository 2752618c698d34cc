"""One pyramid level of any element type, in Numba."""

import numpy as np

from gpuproc.core.jit import jit
from gpuproc.core.spec import Array
from gpuproc.ops.border import border_indices

# The narrowest type that holds 256 times any pixel: the narrower, the more fit a vector register.
_SUM_TYPES = {
    np.dtype(pixel): np.dtype(total)
    for pixel, total in {
        "u1": "u2",
        "i1": "i2",
        "u2": "i4",
        "i2": "i4",
        "i4": "i8",
        "f4": "f8",
        "f8": "f8",
    }.items()
}


def halve(image: Array, border: str, constant: float, scale: float | None) -> Array:
    height, width = image.shape[:2]
    source = np.ascontiguousarray(image).reshape(height, -1).view()
    channels = source.shape[1] // width
    outside = np.full(source.shape[1], constant, image.dtype)
    # One compiled form then serves read-only and writable arrays.
    source.flags.writeable = outside.flags.writeable = False
    half = np.empty(((height + 1) // 2, (width + 1) // 2, *image.shape[2:]), image.dtype)
    _blur(
        source,
        half.reshape(len(half), -1),
        channels,
        border_indices(height, 2, 2, border),
        border_indices(width, 2, 2, border),
        outside,
        np.empty((2, (width + 4) * channels), _SUM_TYPES[image.dtype]),
        scale,
    )
    return half


@jit
def _binomial(a: Array, b: Array, c: Array, d: Array, e: Array, sums: Array) -> None:
    for i in range(len(sums)):
        # An integer factor widens float32 to float64 before anything is added.
        sums[i] = 6 * c[i] + 4 * b[i] + 4 * d[i] + a[i] + e[i]


@jit
def _blur(
    source: Array,
    target: Array,
    channels: int,
    rows: Array,
    columns: Array,
    outside: Array,
    lines: Array,
    scale: float | None,
) -> None:
    """Sum down, then across at every pixel, which vectorises, and keep the even ones.

    Floats are multiplied by `scale`; with None, integers are rounded.
    """
    length = source.shape[1]
    width = length // channels
    down, across = lines[0], lines[1, :length]
    for y in range(len(target)):
        taps = [source[row] if row >= 0 else outside for row in rows[2 * y : 2 * y + 5]]
        _binomial(taps[0], taps[1], taps[2], taps[3], taps[4], down[2 * channels : 2 * channels + length])
        for x in (0, 1, width + 2, width + 3):
            for c in range(channels):
                inside = (columns[x] + 2) * channels + c
                down[x * channels + c] = down[inside] if columns[x] >= 0 else 16 * outside[0]
        _binomial(
            down, down[channels:], down[2 * channels :], down[3 * channels :], down[4 * channels :], across
        )
        for c in range(channels):
            kept, result = across[c :: 2 * channels], target[y, c::channels]
            for x in range(len(result)):
                if scale is None:
                    result[x] = (int(kept[x]) + 128) >> 8
                else:
                    result[x] = kept[x] * scale
