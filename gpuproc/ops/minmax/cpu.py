"""The extremes of one image on the CPU."""

from functools import partial

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, packed
from gpuproc.ops.measure.counted import Counted
from gpuproc.ops.measure.mask import selection
from gpuproc.ops.minmax.extremes import Finding
from gpuproc.ops.minmax.step import MinMax
from gpuproc.ops.step import Outcome

_SCAN = Loop("gpuproc.ops.minmax.loops", "make_scan")


def run(step: MinMax, image: Array, mask: Array | None = None) -> Outcome:
    encoding = step.decoded_as
    stored = encoding.stored(image) if encoding else image
    if (guess := step.guess(image.dtype)) and guess.settled(stored).is_guess:
        stored = np.where(stored == guess.invalid, np.inf, stored)
    selected = None if mask is None else selection(mask, step.mask_value, step.mask is None)
    return Outcome([], partial(step.report, find(stored, selected, step.counted(stored.dtype)), stored.dtype))


def find(image: Array, mask: Array | None, counted: Counted) -> list[tuple[Finding, Finding]]:
    """The least and greatest of each channel. `mask` is a plane of booleans."""
    height, width = image.shape[:2]
    pixels = packed(image).reshape(height * width, -1)
    selected = np.empty(0, np.bool_) if mask is None else mask.ravel()

    def finding(channel: int, position: int, count: int) -> Finding:
        return pixels.item(position, channel), position % width, position // width, count

    findings = []
    for channel in range(pixels.shape[1]):
        places = _scan_all(pixels[:, channel]) if mask is None and counted.is_any_value else None
        if places is None:
            places = _scan(pixels, channel, selected, counted)
        least, greatest, count = places
        findings.append((finding(channel, least, count), finding(channel, greatest, count)))
    return findings


def _scan_all(values: Array) -> tuple[int, int, int] | None:
    """`_scan` with nothing left out, by NumPy's vectorised search; None if that stops at a NaN."""
    values = np.ascontiguousarray(values)
    least = int(values.argmin())
    return None if np.isnan(values[least]) else (least, int(values.argmax()), len(values))


def _scan(pixels: Array, channel: int, selected: Array, counted: Counted) -> tuple[int, int, int]:
    """An empty `selected` selects all."""
    found = np.empty(3, np.int64)
    constants = pixels.shape[1], len(selected) > 0
    _SCAN(constants, pixels, len(pixels), channel, selected.view(np.uint8), *map(float, counted), found)
    return found.item(0), found.item(1), found.item(2)
