"""The score of one map on the CPU."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.measure.mask import selection as selection_of
from gpuproc.ops.score.figures import Sums
from gpuproc.ops.score.options import KITTI, MIDDLEBURY
from gpuproc.ops.score.pictures import EDGES, NO_PREDICTION, NOT_SCORED, PALETTE
from gpuproc.ops.score.step import COLOURED_TRUTH, Score, Selection
from gpuproc.ops.step import Outcome
from gpuproc.stereo.encoding import RAW, Encoding

_ADD_UP = Loop("gpuproc.ops.score.loops", "summing")
_EVERY_PIXEL = np.empty(0, np.uint8)


class _Map(NamedTuple):
    """One stored value a pixel, and how to read it."""

    stored: Array
    encoding: Encoding

    @property
    def codec(self) -> tuple[float, ...]:
        return self.encoding.offset, self.encoding.scale, *self.encoding.invalid_range(self.stored.dtype)

    def decoded(self) -> Array:
        return self.encoding.decode(self.stored)


def run(step: Score, image: Array, *members: Array) -> Outcome:
    encoding, selections = step.prediction_encoding(Spec.of(image)), step.selections(len(members))
    as_given = filled = _Map(encoding.stored(image), encoding.settled(image))
    *limits, nodata = step.values(Spec.of(image))
    truths = {at: _truth(step, members[at], nodata) for at in {selection.truth for selection in selections}}
    if step.benchmark == KITTI:
        disparities = as_given.decoded()
        disparities[disparities < 0] = np.nan
        as_given, filled = _Map(disparities, RAW), _Map(_filled(disparities), RAW)
    elif step.benchmark == MIDDLEBURY:
        as_given = _Map(_as_middlebury_takes(as_given.decoded(), members[0].shape[1], *limits), RAW)

    def operands(selection: Selection) -> tuple[_Map, _Map, Array | None]:
        mask = (
            None
            if selection.mask is None
            else selection_of(members[selection.mask], selection.value, step.truth is None)
        )
        return filled if selection.filled else as_given, truths[selection.truth], mask

    sums, zeros = zip(*(_add_up(*operands(each), step.rules.thresholds) for each in selections), strict=True)
    pictures = [_picture(*operands(step.pictured(len(members))))] if step.pictures else []
    return Outcome(
        pictures, partial(step.report, sums, zeros[0], step.encoding_of_truth(Spec.of(members[0])))
    )


def _truth(step: Score, image: Array, nodata: float) -> _Map:
    encoding = step.encoding_of_truth(Spec.of(image))
    try:
        stored = encoding.stored(image)
    except InputError:
        raise InputError(COLOURED_TRUTH) from None
    truth = _Map(stored, encoding.settled(stored))
    if np.isnan(nodata):
        return truth
    return _Map(np.where(stored == encoding.filled_with(nodata), np.nan, truth.decoded()), RAW)


def _filled(disparities: Array) -> Array:
    """KITTI's rule: a hole takes the lesser of its row's nearest values, and outer rows the nearest row."""
    height, width = disparities.shape
    is_valid, columns = ~np.isnan(disparities), np.arange(width)
    left = np.maximum.accumulate(np.where(is_valid, columns, 0), axis=1)
    right = np.minimum.accumulate(np.where(is_valid, columns, width - 1)[:, ::-1], axis=1)[:, ::-1]
    rows = np.fmin(*(np.take_along_axis(disparities, nearest, axis=1) for nearest in (left, right)))
    used = np.flatnonzero(is_valid.any(axis=1))
    return rows[np.arange(height).clip(used[0], used[-1])] if len(used) else rows


def _as_middlebury_takes(
    disparities: Array, width: int, ndisp: float, at_width: float, whole: float
) -> Array:
    zoom = width // disparities.shape[1]
    with np.errstate(over="ignore"):
        clipped = (disparities * zoom).clip(0, ndisp * width / at_width if at_width else ndisp)
    return (np.floor(clipped + 0.5) if whole else clipped).repeat(zoom, 0).repeat(zoom, 1)


def _add_up(
    prediction: _Map, truth: _Map, selected: Array | None, thresholds: tuple[float, ...]
) -> tuple[Sums, float]:
    height, width = truth.stored.shape
    mask = _EVERY_PIXEL if selected is None else np.ascontiguousarray(selected).view(np.uint8)
    planes = np.ascontiguousarray(prediction.stored), np.ascontiguousarray(truth.stored), mask
    codecs, sums = np.array([*prediction.codec, *truth.codec]), np.zeros(6 + len(thresholds))
    limits = np.array(thresholds), len(thresholds)
    _ADD_UP((int(selected is not None),), *planes, width, height, codecs, *limits, np.empty(width), sums)
    numbers = sums.tolist()
    return Sums.from_flat([width * height, *numbers[:5], *numbers[6:]]), numbers[5]


def _picture(prediction: _Map, truth: _Map, selected: Array | None) -> Array:
    true = truth.decoded()
    with np.errstate(all="ignore"):
        errors = np.abs(prediction.decoded() - true)
        bins = EDGES.searchsorted(np.fmin(errors / 3, 20 * errors / np.abs(true)), "right")
    bins[np.isnan(errors)] = NO_PREDICTION
    bins[np.isnan(true) if selected is None else np.isnan(true) | ~selected] = NOT_SCORED
    return PALETTE.take(bins, axis=0)
