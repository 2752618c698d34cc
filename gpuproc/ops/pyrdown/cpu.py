"""Pyramid levels on the CPU."""

import math

import numpy as np

from gpuproc.core.jit import jit
from gpuproc.core.spec import Array
from gpuproc.ops.base import Outcome
from gpuproc.ops.border import border_indices
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.stereo.encoding import Encoding, as_encoding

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


def run(step: PyrDown, image: Array, companion: None) -> Outcome:
    encoding, constant = as_encoding(step.encoding), step.constant(image.dtype)
    pyramid = []
    for _ in range(step.levels):
        if encoding:
            image = halve_disparity(image, encoding, step.border, constant)
        else:
            image = halve(image, step.border, constant)
        pyramid.append(image)
    return Outcome(pyramid[step.first_kept :])


def halve_disparity(image: Array, encoding: Encoding, border: str, constant: float) -> Array:
    """Half the weighted mean of the valid pixels. One that would read as a hole moves by the least step."""
    dtype = image.dtype
    low, high = encoding.invalid_range(dtype)
    constant = encoding.filled_with(constant)
    constant_counts = math.isfinite(constant) and not low <= constant <= high
    with np.errstate(all="ignore"):
        stored = encoding.stored(image).astype(np.float64)
        valid = np.isfinite(stored) & ((stored < low) | (stored > high))
        sums = halve(np.where(valid, stored, 0.0), border, constant if constant_counts else 0)
        weights = halve(valid.astype(np.float64), border, float(constant_counts))
        exact = (sums + encoding.offset * weights) / (2 * weights)
        half = exact.astype(dtype) if dtype.kind == "f" else np.rint(exact)
        marked = (low <= half) & (half <= high)
        side = np.where(exact[marked] < half[marked], -1, 1).astype(half.dtype)
        half[marked] = np.nextafter(half[marked], side * np.inf) if dtype.kind == "f" else half[marked] + side
    half[weights == 0] = encoding.marker(dtype) or 0
    if encoding.is_sintel:
        return (half.astype(np.int32)[..., None] >> np.array([16, 8, 0])).astype(np.uint8)
    return half.astype(dtype, copy=False)


def halve(image: Array, border: str, constant: float) -> Array:
    half = _halve(image, border, constant, 1 / 256 if image.dtype.kind == "f" else None)
    if image.dtype == np.float64 and not (finite := np.isfinite(half)).all():
        # Dividing first cannot overflow, but it would lose denormals if it were the rule.
        with np.errstate(invalid="ignore", under="ignore"):
            return np.where(finite, half, _halve(image / 256, border, constant / 256, 1.0))
    return half


def _halve(image: Array, border: str, constant: float, scale: float | None) -> Array:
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
