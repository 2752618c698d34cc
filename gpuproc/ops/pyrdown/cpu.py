"""Pyramid levels on the CPU."""

import math

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.base import Outcome
from gpuproc.ops.border import border_indices
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.stereo.encoding import Encoding, as_encoding

_BLUR = Loop("gpuproc.ops.pyrdown.loops", "make_blur")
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
    half = _halve(image, border, constant, 1 / 256)
    if image.dtype == np.float64 and not (finite := np.isfinite(half)).all():
        # Dividing first cannot overflow, but it would lose denormals if it were the rule.
        with np.errstate(invalid="ignore", under="ignore"):
            return np.where(finite, half, _halve(image / 256, border, constant / 256, 1.0))
    return half


def _halve(image: Array, border: str, constant: float, scale: float) -> Array:
    spec = Spec.of(image)
    height, width, channels = spec.height, spec.width, spec.channels
    half = np.empty(((height + 1) // 2, (width + 1) // 2, *image.shape[2:]), image.dtype)
    _BLUR(
        (channels, image.dtype.kind == "f"),
        np.require(image, requirements=("C", "A")),
        half,
        height,
        width,
        border_indices(height, 2, 2, border),
        border_indices(width, 2, 2, border),
        np.full(width * channels, constant, image.dtype),
        np.empty((2, (width + 4) * channels), _SUM_TYPES[image.dtype]),
        scale,
    )
    return half
