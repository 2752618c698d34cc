"""The CPU form of resize."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.geometry.window import Axis, fill_border
from gpuproc.ops.holes.holes import Holes
from gpuproc.ops.holes.planes import from_plane
from gpuproc.ops.pixels.alpha import premultiplied, unpremultiply
from gpuproc.ops.pixels.elements import loop_range
from gpuproc.ops.resize.options import FILTERS
from gpuproc.ops.resize.step import SUPPORTS, Resize
from gpuproc.ops.step import Findings, Outcome
from gpuproc.stereo.encoding import as_encoding

_WEIGH, _ACROSS, _DOWN, _CHOOSE, _VALID_MEAN, _MEND = (
    Loop("gpuproc.ops.resize.loops", f"make_{name}")
    for name in ("weigh", "across", "down", "choose", "valid_mean", "mend")
)
# Work is done in parts of about this size, so that it takes little memory beyond the image and its result.
PART_BYTES = 4 << 20


class Taps(NamedTuple):
    """For each pixel along an axis: its source pixels (first, end, nearest), and their weights."""

    spans: Array
    weights: Array

    def part(self, pixels: slice) -> "Taps":
        return Taps(self.spans[pixels], self.weights[pixels])

    @property
    def reach(self) -> slice:
        return slice(int(self.spans[0, 0]), int(self.spans[-1, 1]))

    @property
    def arguments(self) -> tuple[Array, int, Array, int]:
        return self.spans, self.reach.start, self.weights, self.weights.shape[1]


def run(step: Resize, image: Array) -> Outcome:
    x, y, flip = window = step.window(Spec.of(image))
    dtype, encoding = image.dtype, as_encoding(step.encoding)
    holes, misfits = step.holes(dtype), 0
    image = np.atleast_3d(np.require(encoding.stored(image) if encoding else image, requirements=("C", "A")))
    made = np.empty((y.size, x.size, image.shape[2]), image.dtype)
    box = image[y.start : y.start + y.length, x.start : x.start + x.length]
    if (inner := made[y.low : y.high, x.low : x.high]).size:
        in_passes = step.blends and holes is None
        columns, rows = (taps_of(step, axis, in_passes and dtype == np.uint8) for axis in (x, y))
        if in_passes:
            _blend(box, inner, columns, rows, step.weighs_alpha(image.shape[2], window), step._white)
        elif holes is None and inner.flags.c_contiguous:
            _choose(step, box, inner, columns, rows, None)
        else:
            gain = x.scaled / x.length if encoding else 1.0
            for band in _parts(len(inner), 8 * inner[0].size):
                values = _choose(step, box, np.empty_like(inner[band]), columns, rows.part(band), holes)
                if holes:
                    with np.errstate(over="ignore"):
                        exact = (values - holes.offset) * gain + holes.offset
                    values, lost = holes.settle(exact, image.dtype)
                    misfits += lost
                inner[band] = values
    made = np.ascontiguousarray(made[:, ::-1]) if flip else made
    made = from_plane(made.reshape(Spec.of(made).shape), encoding)
    findings = Findings(warnings=encoding.misfit_warnings(misfits, dtype) if encoding else ())
    return Outcome([fill_border(made, window, step.border_fill(dtype))], lambda: findings)


def taps_of(step: Resize, axis: Axis, is_fixed: bool) -> Taps:
    """The taps of the pixels from `axis.low` up to `axis.high`."""
    count, most, name = axis.high - axis.low, step.taps(axis), step.chosen_filter
    taps = Taps(np.empty((count, 3), np.int64), np.zeros((count, most), np.int32 if is_fixed else np.float64))
    kept = axis.offset + axis.low, axis.offset + axis.high
    _WEIGH((is_fixed,), *taps, most, FILTERS.index(name), SUPPORTS[name], axis.length, axis.scaled, *kept)
    return taps


def _parts(count: int, bytes_each: int) -> Iterator[slice]:
    step = max(1, PART_BYTES // bytes_each)
    return (slice(start, start + step) for start in range(0, count, step))


def _pitch(image: Array) -> int:
    return image.strides[0] // image.itemsize


def _blend(box: Array, made: Array, columns: Taps, rows: Taps, weighs_alpha: bool, white: int | None) -> None:
    channels, kind = box.shape[2], (box.dtype == np.uint8, *loop_range(box.dtype))
    whole, box = box, box[rows.reach]
    for strip in _parts(made.shape[1], len(box) * channels * box.itemsize):
        own, target = columns.part(strip), made[:, strip]
        source, between = box[:, own.reach], np.empty((len(box), *target.shape[1:]), box.dtype)
        for band in _parts(len(source), source[0].nbytes):
            pixels = premultiplied(source[band], white) if weighs_alpha else source[band]
            sides = between[band].shape[:2]
            _ACROSS((channels, *kind), pixels, _pitch(pixels), between[band], *sides, *own.arguments)
        sums = np.empty(between[0].size, rows.weights.dtype)
        _DOWN(kind, between, len(sums), target, _pitch(target), len(target), *rows.arguments, sums)
    if weighs_alpha:
        unpremultiply(made, white)
    if made.dtype.kind == "f" and not np.isfinite(made).all():
        where = *made.shape[:2], rows.spans, columns.spans
        weights = rows.weights, rows.weights.shape[1], columns.weights, columns.weights.shape[1]
        _MEND((channels, weighs_alpha), whole, _pitch(whole), made, _pitch(made), *where, *weights)


def _choose(step: Resize, box: Array, chosen: Array, columns: Taps, rows: Taps, holes: Holes | None) -> Array:
    """Fill `chosen` with the nearest or commonest pixels. With `holes`, return float64 with NaN holes."""
    low, high = (holes.low, holes.high) if holes else (0, 0)
    height, width, channels = chosen.shape
    where = height, width, rows.spans, columns.spans, float(low), float(high)
    _CHOOSE((channels, step.filter == "mode", holes is not None), box, _pitch(box), chosen, *where)
    if holes is None:
        return chosen
    values = chosen.astype(np.float64)
    values[~holes.valid(values)] = np.nan
    if step.blends:
        weights = rows.weights, rows.weights.shape[1], columns.weights, columns.weights.shape[1]
        _VALID_MEAN((channels,), box, _pitch(box), values, *where, *weights)
        values.clip(holes.least, holes.greatest, out=values)
    return values
