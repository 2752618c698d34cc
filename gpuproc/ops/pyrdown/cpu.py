"""Pyramid levels on the CPU."""

import math

import numpy as np

from gpuproc.core.payoff import Payoff
from gpuproc.core.spec import Array
from gpuproc.ops.base import Outcome
from gpuproc.ops.border import border_indices
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.stereo.encoding import Encoding, as_encoding

_BAND_BYTES = 1 << 17
_SECONDS_SAVED_A_BYTE = 0.27e-9
_PAYOFF = Payoff()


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
    is_plain = image.dtype == np.uint8 and border != "constant"
    if is_plain and not _PAYOFF.numba_pays(image.size * _SECONDS_SAVED_A_BYTE):
        return halve_bytes(image, border)
    from gpuproc.ops.pyrdown import loops

    half = loops.halve(image, border, constant, 1 / 256 if image.dtype.kind == "f" else None)
    if image.dtype == np.float64 and not (finite := np.isfinite(half)).all():
        # Dividing first cannot overflow, but it would lose denormals if it were the rule.
        with np.errstate(invalid="ignore", under="ignore"):
            return np.where(finite, half, loops.halve(image / 256, border, constant / 256, 1.0))
    return half


def halve_bytes(image: Array, border: str) -> Array:
    """uint8 in NumPy, in bands that stay in the cache. Not for the constant border."""
    height, width = image.shape[:2]
    pixels = image.reshape(height, width, -1)
    channels, rows = pixels.shape[2], border_indices(height, 2, 2, border)
    edges = [0, 1, -2, -1]
    inside = border_indices(width, 2, 2, border)[edges] + 2
    half = np.empty(((height + 1) // 2, (width + 1) // 2, channels), np.uint8)
    band_rows = max(_BAND_BYTES // (width * channels), 4)
    for top in range(0, len(half), band_rows):
        band = half[top : top + band_rows]
        taps = rows[2 * top : 2 * (top + len(band)) + 3]
        source = pixels[taps[0] : taps[-1] + 1] if (np.diff(taps) == 1).all() else pixels[taps]
        even, odd = (np.empty((len(band) + extra, width + 4, channels), np.uint16) for extra in (2, 1))
        even[:, 2:-2], odd[:, 2:-2] = source[::2], source[1::2]
        # [1 4 6 4 1] is [1 0 1 0 0] + [0 0 1 0 1] + 4 [0 1 1 1 0].
        pairs, sums = even[:-1] + even[1:], odd[:-1] + odd[1:]
        sums += even[1:-1]
        sums *= 4
        sums += pairs[:-1]
        sums += pairs[1:]
        sums[:, edges] = sums[:, inside]
        # It is also [1 1] four times over. Where that runs into the next row, the result is not used.
        line, spare = sums.ravel(), pairs.ravel()[: sums.size]
        for first, second in (line, spare), (spare, line), (line, spare), (spare, line):
            np.add(first[:-channels], first[channels:], out=second[:-channels])
        line += 128
        high_bytes = sums.view(np.uint8)[:, :width:2, 1::2]
        for channel in range(channels):
            band[..., channel] = high_bytes[..., channel]
    return half.reshape(half.shape[:2] + image.shape[2:])
