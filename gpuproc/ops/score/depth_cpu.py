"""The sums and the picture of a score of depths on the CPU. Maps are float64, with NaN for holes."""

import math

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.score.alignment import line_by_medians, line_by_moments
from gpuproc.ops.score.depth_figures import DELTAS, DepthSums


def fitted_line(align: str, prediction: Array, truth: Array) -> tuple[float, float]:
    if align == "none":
        return 1.0, 0.0
    ours, theirs = _pairs(prediction, truth)
    if not ours.size:
        return math.nan, math.nan
    with np.errstate(all="ignore"):
        if align == "median":
            line = line_by_medians(np.array([[np.median(ours), np.median(theirs)]]))
        else:
            sums = [each.sum() for each in (ours, theirs, ours * ours, ours * theirs)]
            line = line_by_moments(np.array([[ours.size, *sums]]))
    return float(line[0, 0]), float(line[0, 1])


def aligned(prediction: Array, line: tuple[float, float], clip: tuple[float, float]) -> Array:
    with np.errstate(all="ignore"):
        return (prediction * line[0] + line[1]).clip(*clip)


def add_up(prediction: Array, truth: Array) -> DepthSums:
    ours, theirs = _pairs(prediction, truth)
    if dropped := np.count_nonzero(ours <= 0):
        ours, theirs = ours[ours > 0], theirs[ours > 0]
    with np.errstate(all="ignore"):
        errors, logs, ratios = np.abs(ours - theirs), np.log(ours / theirs), _ratios(ours, theirs)
        relative = errors / theirs
        terms = relative, relative * errors, errors * errors, logs, logs * logs, np.abs(logs)
        sums = [float(each.sum()) for each in terms]
    within = (int(np.count_nonzero(ratios < limit)) for limit in DELTAS)
    return DepthSums(int(np.count_nonzero(~np.isnan(truth))), ours.size, int(dropped), *sums, *within)


def error_levels(prediction: Array, truth: Array) -> Array:
    """1 at the limit of delta1, and NaN where either has a hole."""
    with np.errstate(all="ignore"):
        return np.where(prediction > 0, 4 * (_ratios(prediction, truth) - 1), np.nan)


def _ratios(prediction: Array, truth: Array) -> Array:
    return np.maximum(prediction, truth) / np.minimum(prediction, truth)


def _pairs(prediction: Array, truth: Array) -> tuple[Array, Array]:
    has_both = ~(np.isnan(prediction) | np.isnan(truth))
    return prediction[has_both], truth[has_both]
