"""The comparison of one pair on the CPU."""

import math
from functools import partial

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.compare.pictures import picture_of
from gpuproc.ops.compare.step import Compare
from gpuproc.ops.step import Outcome

_DIFFERENCES = Loop("gpuproc.ops.compare.loops", "make_differences")
_SSIM = Loop("gpuproc.ops.compare.loops", "make_ssim")
# Numba has neither.
_READ_AS = {"bool": "uint8", "float16": "float32"}


def run(step: Compare, image: Array, reference: Array) -> Outcome:
    spec = Spec.of(image)
    (data_range,), length, is_float = step.values(spec), spec.width * spec.channels, spec.dtype.kind == "f"
    pair = [np.ascontiguousarray(each, _READ_AS.get(spec.dtype.name)) for each in (image, reference)]
    squares, most, counts = np.zeros(length), np.zeros(spec.width), np.zeros(1, np.int64)
    pixels = np.empty(spec.shape[:2] if step.pictures else 0)
    constants = spec.channels, int(is_float), int(step.pictures)
    _DIFFERENCES(constants, *pair, spec.width, spec.height, np.empty(length), squares, most, pixels, counts)
    differing = int(counts[0])
    with np.errstate(all="ignore"):
        ssim = _ssim(step, pair, spec, data_range) if differing else 1.0
        mean_square = float(squares.sum()) / (length * spec.height)
    figures = ssim, mean_square, float(most.max()), differing, data_range
    pictures = [picture_of(pixels, data_range)] if step.pictures else []
    return Outcome(pictures, partial(step.report, is_float, *figures))


def _ssim(step: Compare, pair: list[Array], spec: Spec, data_range: float) -> float:
    window, length, is_whole = step.ssim_window, spec.width * spec.channels, step.sums_whole_numbers(spec)
    if min(spec.width, spec.height) < window.side:
        return math.nan
    if spec.dtype.kind == "f":
        pair = [
            each if (is_finite := np.isfinite(each)).all() else np.where(is_finite, each, 0) for each in pair
        ]
    columns = np.empty((4, length), np.int32 if is_whole else np.float64)
    sums = np.zeros(length - (window.side - 1) * spec.channels)
    constants = spec.channels, window.side, int(is_whole), int(step.window == "gaussian")
    _SSIM(
        constants,
        *pair,
        length,
        spec.height,
        window.weights,
        np.array(window.constants(data_range)),
        *columns,
        sums,
    )
    return float(sums.mean()) / (spec.height - window.side + 1)
