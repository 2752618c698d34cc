"""Pyramid levels on the CPU."""

from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec, packed
from gpuproc.ops.holes.holes import Holes, holes_of
from gpuproc.ops.holes.planes import from_plane
from gpuproc.ops.pixels.alpha import premultiplied, unpremultiply
from gpuproc.ops.pixels.border import outside_indices
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.ops.step import Outcome
from gpuproc.stereo.encoding import as_encoding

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


def run(step: PyrDown, image: Array) -> Outcome:
    encoding, constant = as_encoding(step.encoding), step.constant(image.dtype)
    holes = holes_of(encoding, step.nodata, image.dtype)
    if encoding:
        image, constant = encoding.stored(image), encoding.filled_with(constant)
    pyramid = []
    for _ in range(step.levels):
        if step.labels:
            image = image[::2, ::2].copy()
        elif holes:
            image = halve_valid(image, holes, 2 if encoding else 1, step.border, constant)
        elif step.weighs_alpha(Spec.of(image).channels):
            image = unpremultiply(
                halve(premultiplied(image, step._white), step.border, constant), step._white
            )
        else:
            image = halve(image, step.border, constant)
        pyramid.append(image)
    return Outcome([from_plane(level, encoding) for level in pyramid[step.first_kept :]])


def halve_valid(image: Array, holes: Holes, divisor: int, border: str, constant: float) -> Array:
    """The weighted mean of the valid values, divided by `divisor`."""
    constant_counts = bool(holes.valid(np.array(constant)))
    with np.errstate(all="ignore"):
        stored = image.astype(np.float64)
        valid = holes.valid(stored)
        stored[~valid] = 0
        sums = halve(stored, border, constant if constant_counts else 0)
        stored[...] = valid
        weights = halve(stored, border, float(constant_counts))
        exact = (sums + holes.offset * weights) / (divisor * weights)
    return holes.settle(exact, image.dtype)[0]


def halve(image: Array, border: str, constant: float) -> Array:
    half = _halve(image, border, constant, 1 / 256)
    if image.dtype == np.float64 and not (finite := np.isfinite(half)).all():
        # Dividing first cannot overflow, but it loses denormals, so it is used only where needed.
        with np.errstate(invalid="ignore", under="ignore"):
            return np.where(finite, half, _halve(image / 256, border, constant / 256, 1.0))
    return half


def _halve(image: Array, border: str, constant: float, scale: float) -> Array:
    height, width = image.shape[:2]
    channels = image.size // (height * width)
    half = np.empty(((height + 1) // 2, (width + 1) // 2, *image.shape[2:]), image.dtype)
    edge = np.empty(width * channels, image.dtype)
    edge.fill(constant)
    _BLUR(
        (channels, image.dtype.kind == "f"),
        packed(image),
        half,
        height,
        width,
        np.array(outside_indices(height, 2, 2, border) + outside_indices(width, 2, 2, border)),
        edge,
        np.empty((2, (width + 4) * channels), _SUM_TYPES[image.dtype]),
        np.empty(width * channels, image.dtype),
        scale,
    )
    return half


def _blur_by_numpy(constants: tuple[int, ...], pixels: Array, halves: Array, *rest: Any) -> None:
    (_, is_float), (_, _, borders, edge, lines, _, scale) = constants, rest
    sums, constant = pixels.astype(lines.dtype), edge.item(0)
    with np.errstate(all="ignore"):
        for outside in borders[:4], borders[4:]:
            indices = np.concatenate([outside[:2], np.arange(len(sums)), outside[2:]])
            padded = sums[indices]
            padded[indices < 0] = constant
            a, b, c, d, e = (padded[tap : tap + len(sums) : 2] for tap in range(5))
            sums, constant = (6 * c + 4 * b + 4 * d + a + e).swapaxes(0, 1), 16 * constant
        halves[...] = sums * scale if is_float else (sums + 128) >> 8


_BLUR = Loop("gpuproc.ops.pyrdown.loops", "make_blur", _blur_by_numpy)
