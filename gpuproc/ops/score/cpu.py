"""The score of one map on the CPU."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.measure.mask import selection as selection_of
from gpuproc.ops.score import depth_cpu
from gpuproc.ops.score.crops import crop_edges
from gpuproc.ops.score.figures import QUANTILES, Sums
from gpuproc.ops.score.options import ETH3D, MIDDLEBURY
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


class _Scored(NamedTuple):
    """The maps of one selection. With no `selected`, every pixel is."""

    prediction: _Map
    truth: _Map
    selected: Array | None

    def true_values(self) -> Array:
        """With NaN where a pixel is not scored."""
        values = self.truth.decoded()
        return values if self.selected is None else np.where(self.selected, values, np.nan)


def run(step: Score, image: Array, *members: Array) -> Outcome:
    selections, spec = step.selections(len(members)), Spec.of(members[0])
    *limits, nodata = step.values(Spec.of(image))
    predictions = _predictions(step, image, spec.width, limits)
    truths = {at: _truth(step, members[at], nodata) for at in {selection.truth for selection in selections}}

    def maps_of(selection: Selection) -> _Scored:
        truth, mask = truths[selection.truth], None if selection.mask is None else members[selection.mask]
        masked = None if mask is None else selection_of(mask, selection.value, step.truth is None)
        return _Scored(predictions[selection.filled], truth, _narrowed(step, truth, masked))

    scored = list(map(maps_of, selections))
    if step.reads_depths:
        return _score_depths(step, scored)
    sums, zeros = zip(*(_add_up(*each, step.disparity_rules.thresholds) for each in scored), strict=True)
    quantiles = [_quantiles(each) for each in scored[:2]] if step.benchmark == ETH3D else []
    pictures = [_picture_of_disparities(maps_of(step.pictured(len(members))))] if step.pictures else []
    return Outcome(pictures, partial(step.report, sums, zeros[0], step.encoding_of_truth(spec), quantiles))


def _score_depths(step: Score, scored: list[_Scored]) -> Outcome:
    truth, given = scored[0].true_values(), [each.prediction.stored for each in scored]
    line = depth_cpu.fitted_line(step.align, given[0], truth)
    predictions = [depth_cpu.aligned(each, line, step.clip_range) for each in given]
    sums = [depth_cpu.add_up(each, truth) for each in predictions]
    pictures = [_picture(depth_cpu.error_levels(predictions[0], truth), truth)] if step.pictures else []
    return Outcome(pictures, partial(step.report_depths, sums, line))


def _predictions(step: Score, image: Array, width: int, limits: list[float]) -> list[_Map]:
    """The prediction as it was given, and then filled if any selection needs that. `width` is the truth's."""
    encoding = step.prediction_encoding(Spec.of(image))
    given = _Map(encoding.stored(image), encoding.settled(image))
    if not (step.benchmark or step.fill or step.reads_depths):
        return [given]
    planes = [given.decoded()]
    planes[0][planes[0] < step.least_prediction] = np.nan
    if step.needs_filled:
        planes.append(_filled(planes[0], np.fmax if step.reads_depths else np.fmin))
    if step.benchmark == MIDDLEBURY:
        planes = [_as_middlebury_takes(plane, width, *limits) for plane in planes]
    elif step.benchmark == ETH3D:
        planes = [np.where(np.abs(plane) > width, np.nan, plane) for plane in planes]
    return [_Map(plane, RAW) for plane in planes]


def _narrowed(step: Score, truth: _Map, selected: Array | None) -> Array | None:
    """The selected pixels that lie in the crop, and whose truth is in the range that is scored."""
    low, high = step.truth_range
    if step.crop is None and (low, high) == (-math.inf, math.inf):
        return selected
    left, top, right, bottom = crop_edges(step.crop, Spec.of(truth.stored))
    values, narrowed = truth.decoded()[top:bottom, left:right], np.zeros(truth.stored.shape, bool)
    narrowed[top:bottom, left:right] = (low <= values) & (values <= high)
    return narrowed if selected is None else narrowed & selected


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


def _filled(values: Array, farther: np.ufunc) -> Array:
    """KITTI's rule: a hole takes the farther of its row's nearest values, and outer rows the nearest row."""
    height, width = values.shape
    is_valid, columns = ~np.isnan(values), np.arange(width)
    left = np.maximum.accumulate(np.where(is_valid, columns, 0), axis=1)
    right = np.minimum.accumulate(np.where(is_valid, columns, width - 1)[:, ::-1], axis=1)[:, ::-1]
    rows = farther(*(np.take_along_axis(values, nearest, axis=1) for nearest in (left, right)))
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


def _quantiles(scored: _Scored) -> list[float]:
    with np.errstate(over="ignore"):
        errors = np.abs(scored.prediction.stored - scored.true_values())
    errors = errors[~np.isnan(errors)]
    places = [errors.size * percent // 100 for percent in QUANTILES]
    return np.partition(errors, places)[places].tolist() if errors.size else []


def _picture_of_disparities(scored: _Scored) -> Array:
    truth = scored.true_values()
    with np.errstate(all="ignore"):
        errors = np.abs(scored.prediction.decoded() - truth)
        return _picture(np.fmin(errors / 3, 20 * errors / np.abs(truth)), truth)


def _picture(levels: Array, truth: Array) -> Array:
    bins = EDGES.searchsorted(levels, "right")
    bins[np.isnan(levels)] = NO_PREDICTION
    bins[np.isnan(truth)] = NOT_SCORED
    return PALETTE.take(bins, axis=0)
