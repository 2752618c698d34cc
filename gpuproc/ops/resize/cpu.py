"""The CPU form of resize."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec, packed
from gpuproc.ops.geometry.window import fill_border
from gpuproc.ops.holes.holes import Holes
from gpuproc.ops.holes.planes import from_plane
from gpuproc.ops.pixels.alpha import premultiplied, unpremultiply
from gpuproc.ops.resize.passes import across, down, pitch
from gpuproc.ops.resize.step import Resize
from gpuproc.ops.resize.taps import Taps, taps_of
from gpuproc.ops.step import Findings, Outcome
from gpuproc.stereo.encoding import as_encoding

# Work is done in parts of about this size, so that it takes little memory beyond the image and its result.
PART_BYTES = 4 << 20


def run(step: Resize, image: Array) -> Outcome:
    x, y, flip = window = step.window(Spec.of(image))
    dtype, encoding = image.dtype, as_encoding(step.encoding)
    holes, misfits = step.holes(dtype), 0
    image = np.atleast_3d(packed(encoding.stored(image) if encoding else image))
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


def _parts(count: int, bytes_each: int) -> Iterator[slice]:
    step = max(1, PART_BYTES // bytes_each)
    return (slice(start, start + step) for start in range(0, count, step))


def _blend(box: Array, made: Array, columns: Taps, rows: Taps, weighs_alpha: bool, white: int | None) -> None:
    channels, whole, box = box.shape[2], box, box[rows.reach]
    for strip in _parts(made.shape[1], len(box) * channels * box.itemsize):
        own, target = columns.part(strip), made[:, strip]
        source, between = box[:, own.reach], np.empty((len(box), *target.shape[1:]), box.dtype)
        for band in _parts(len(source), 2 * source[0].nbytes):
            across(premultiplied(source[band], white) if weighs_alpha else source[band], between[band], own)
        down(between, target, rows)
    if weighs_alpha:
        unpremultiply(made, white)
    if made.dtype.kind == "f" and not np.isfinite(made).all():
        where = *made.shape[:2], rows.spans, columns.spans
        weights = rows.weights, rows.weights.shape[1], columns.weights, columns.weights.shape[1]
        _MEND((channels, weighs_alpha), whole, pitch(whole), made, pitch(made), *where, *weights)


def _choose(step: Resize, box: Array, chosen: Array, columns: Taps, rows: Taps, holes: Holes | None) -> Array:
    """Fill `chosen` with the nearest or commonest pixels. With `holes`, return float64 with NaN holes."""
    low, high = (holes.low, holes.high) if holes else (0, 0)
    height, width, channels = chosen.shape
    where = height, width, rows.spans, columns.spans, float(low), float(high)
    is_mode = step.filter == "mode"
    (_MODE if is_mode else _NEAREST)((channels, is_mode, holes is not None), box, pitch(box), chosen, *where)
    if holes is None:
        return chosen
    values = chosen.astype(np.float64)
    values[~holes.valid(values)] = np.nan
    if step.blends:
        weights = rows.weights, rows.weights.shape[1], columns.weights, columns.weights.shape[1]
        _VALID_MEAN((channels,), box, pitch(box), values, *where, *weights)
        values.clip(holes.least, holes.greatest, out=values)
    return values


def _nearest_by_numpy(_: Any, box: Array, __: int, chosen: Array, *where: Any) -> None:
    rows, columns = where[2:4]
    chosen[...] = box[rows[:, 2, None], columns[:, 2]]


_LOOPS = "gpuproc.ops.resize.loops"
_NEAREST = Loop(_LOOPS, "make_choose", _nearest_by_numpy)
_MODE, _VALID_MEAN, _MEND = (Loop(_LOOPS, f"make_{name}") for name in ("choose", "valid_mean", "mend"))
