"""Disparities as colours on the CPU."""

from functools import partial

import numpy as np

from gpuproc.core.spec import FLOAT32_MAX, Array, Spec, ceil_div
from gpuproc.ops.colordisp.colormaps import HOLE, HUE_DEGREES, is_hue, make_palette
from gpuproc.ops.colordisp.step import ABOVE_HIGH, ABOVE_LOW, BELOW_HIGH, BELOW_LOW, VARIED, ColorDisp
from gpuproc.ops.step import Outcome
from gpuproc.stereo.encoding import RAW, Encoding

_BAND_PIXELS = 1 << 16


def run(step: ColorDisp, image: Array) -> Outcome:
    step.outputs(Spec.of(image))
    encoding = step.stored_as(image.dtype).settled(image)
    stored = encoding.stored(image)
    low, high = step.fixed_range or _valid_range(stored, encoding)
    palette = np.ascontiguousarray(make_palette(step.colormap, step.layout)[:, : len(step.layout)])

    def find_levels(values: Array) -> Array:
        disparity = _to_disparity(values, encoding)
        return _levels(disparity, np.float32(low), np.float32(high), is_hue(step.colormap))

    by_value = stored.dtype.kind == "u" and stored.size > 1 << 8 * stored.itemsize
    if by_value:
        palette = palette[find_levels(np.arange(1 << 8 * stored.itemsize, dtype=stored.dtype))]
    colors = np.empty((*stored.shape, len(step.layout)), np.uint8)
    for band in _bands(stored):
        colors[band] = palette.take(stored[band] if by_value else find_levels(stored[band]), axis=0)
    sides = _sides(stored, encoding, np.float32(low), np.float32(high)) if step.fixed_range else 0
    return Outcome([colors], partial(step.report, sides))


def _sides(stored: Array, encoding: Encoding, low: np.float32, high: np.float32) -> int:
    """Where the values lie relative to the range. Stops once the picture is known to vary."""
    sides = 0
    for band in slice(1), *_bands(stored):
        least, greatest = _valid_range(stored[band], encoding)
        found = BELOW_LOW * (least < low), ABOVE_LOW * (greatest > low)
        sides |= int(sum(found) + BELOW_HIGH * (least < high) + ABOVE_HIGH * (greatest > high))
        if sides & VARIED == VARIED:
            break
    return sides


def _bands(plane: Array) -> list[slice]:
    """Rows in groups small enough that NumPy's temporaries stay in the cache."""
    rows = ceil_div(_BAND_PIXELS, plane.shape[1])
    return [slice(top, top + rows) for top in range(0, len(plane), rows)]


def _valid_range(stored: Array, encoding: Encoding) -> tuple[float, float]:
    """Both ends are NaN if there are only holes."""
    low = high = np.nan
    for band in _bands(stored):
        disparity = _to_disparity(stored[band], encoding)
        low, high = (
            np.fmin.reduce(disparity, None, initial=low),
            np.fmax.reduce(disparity, None, initial=high),
        )
    return low, high


def _to_disparity(stored: Array, encoding: Encoding) -> Array:
    """Float32 with NaN for holes, as `to_disparity` of colordisp.cu."""
    if encoding == RAW and stored.dtype == np.float32:
        return np.where(np.isfinite(stored), stored, np.float32(np.nan))
    low, high = encoding.invalid_range(stored.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        values = stored.astype(np.float64)
        marked = (low <= values) & (values <= high)
        values -= encoding.offset
        values *= 1 / encoding.scale
    values[marked | ~np.isfinite(values)] = np.nan
    return values.clip(-FLOAT32_MAX, FLOAT32_MAX, out=values).astype(np.float32)


def _levels(disparity: Array, low: np.float32, high: np.float32, hue: bool) -> Array:
    """Each disparity's place in the palette, in float32 throughout. `Ramp` of colordisp.cu explains it."""
    unit = np.float32(2.0**-10 if max(abs(low), abs(high)) > 2.0**100 else 1)
    origin, gain, bottom, top = (high, HUE_DEGREES, 0, HUE_DEGREES) if hue else (low, 256, -255, 0)
    with np.errstate(all="ignore"):
        level = (origin * unit - disparity * unit) * gain / abs(high * unit - low * unit)
    levels = np.abs(np.fmax(np.fmin(level, top), bottom)).astype(np.uint16)
    levels[np.isnan(disparity)] = HOLE
    return levels
