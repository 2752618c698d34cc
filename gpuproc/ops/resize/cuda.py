"""The CUDA form of resize."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Spec, ceil_div, round_up
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, NO_IMAGE, Images, records, spaced, spread, struct
from gpuproc.ops.geometry.frame import fill_borders
from gpuproc.ops.geometry.window import Axis, Window
from gpuproc.ops.holes.holes import Holes
from gpuproc.ops.holes.planes import from_planes, misfit_findings, plane_of, to_planes
from gpuproc.ops.pixels.elements import ELEMENT_TYPES, opaque_value
from gpuproc.ops.pixels.pixelwise import launch_pixelwise
from gpuproc.ops.resize.options import FILTERS
from gpuproc.ops.resize.step import SUPPORTS, Resize
from gpuproc.ops.step import Operands, Queued
from gpuproc.stereo.encoding import as_encoding

_BYTE, _FIXED, _EXACT = np.dtype("u1"), np.dtype("i4"), np.dtype("f8")
_FORMS = [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)]
WEIGHTS = Kernel("ops/resize/weights.cu", "resize_weights", [(_FIXED,), (_EXACT,)])
FUSED = Kernel("ops/resize/fused.cu", "resize_fused", [(1,), (2,), (3,), (4,)])
ACROSS = Kernel("ops/resize/passes.cu", "resize_across", _FORMS)
DOWN = Kernel("ops/resize/passes.cu", "resize_down", _FORMS)
CONTENT = Kernel(
    "ops/resize/content.cu",
    "resize_content",
    [(dtype, has_holes) for dtype in ELEMENT_TYPES for has_holes in (False, True)],
)

# As in job.cuh.
_SPAN_BYTES = 12
_AXIS = struct(*((name, "i4") for name in (*Axis._fields, "taps")), ("spans", "u8"), ("weights", "u8"))
_JOB = struct(
    *((name, IMAGE) for name in ("source", "target", "between")),
    ("x", _AXIS),
    ("y", _AXIS),
    ("misfits", "u8"),
    ("flip", "i4"),
    ("weighs_alpha", "i4"),
    ("white", "i4"),
)
# As in weights.cu and fused.cu.
_THREADS, _TILE_ROWS, _CHUNK_ROWS, _UNIT = 128, 64, 8, 16
_MOST_SHARED_BYTES = 48 << 10
_NO_HOLES = Holes(0, 0, 0, 0, 0, 0)


class _Plan(NamedTuple):
    """Which kernels the images need, and how much memory.

    `between` is the image between the two passes. `sizes` has the bytes of the spans and the weights of x,
    of those of y, and of `between`.
    """

    taps: tuple[Column, Column]
    weight_type: np.dtype[Any]
    in_passes: bool
    is_fused: Column
    shared_bytes: Column
    between: Spec
    sizes: tuple[Column, ...]


def _plan(step: Resize, source: Spec, window: Window) -> _Plan:
    x, y, _ = window
    across, down = step.taps(x), step.taps(y)
    in_passes = step.blends and step.nodata is None and step.encoding is None
    is_fixed = in_passes and source.dtype == _BYTE
    weight_type = _FIXED if is_fixed else _EXACT
    shared = _shared_bytes(source.channels, across, down, _reach(x, _THREADS, across))
    is_fused = (shared <= _MOST_SHARED_BYTES) & (is_fixed and step._white is None)
    rows = _reach(y, y.high - y.low + 1, down) * (1 - is_fused) * in_passes
    between = Spec(x.size, rows, source.channels, source.dtype)
    sizes = [
        round_up(axis.size * each, PITCH_ALIGNMENT)
        for axis, taps in ((x, across), (y, down))
        for each in (_SPAN_BYTES, taps * weight_type.itemsize)
    ]
    return _Plan(
        (across, down), weight_type, in_passes, is_fused, shared, between, (*sizes, between.device_bytes)
    )


def _reach(axis: Axis, pixels: Column, taps: Column) -> Column:
    """The most source pixels that this many neighbouring pixels of the result are made from."""
    reach = (pixels - 1) * axis.length // axis.scaled + taps + 2
    return reach - (reach > axis.length) * (reach - axis.length)


def _shared_bytes(channels: int, across: Column, down: Column, reach: Column) -> Column:
    """`Memory` of fused.cu."""
    column_words, row_words = (across + 6) // 4, (down + 6) // 4
    return (
        16 * _TILE_ROWS * (1 + row_words)
        + 12 * _THREADS * column_words
        + 4 * _THREADS * channels * (row_words + 1)
        + 16 * (_CHUNK_ROWS * channels + 1) * ceil_div(reach + _UNIT - 1, _UNIT)
    )


def scratch_bytes(step: Resize, source: Spec) -> int:
    window, encoding = step.window(source), as_encoding(step.encoding)
    total: int = sum(_plan(step, source, window).sizes)
    if encoding and source.channels == 3:
        plane = plane_of(source, encoding)
        total += plane.device_bytes + Spec(window.x.size, window.y.size, 1, plane.dtype).device_bytes
    return total


def run(step: Resize, lane: Lane, operands: Operands) -> Queued:
    sources, window, encoding = operands.images, Window.of(operands), as_encoding(step.encoding)
    count, dtype = sources.count, sources.spec.dtype
    tally, misfits = None, 0
    if encoding:
        tally = lane.filled(8 * count)
        misfits = spaced(tally, count)
        sources = to_planes(lane, sources, encoding, misfits + 4)
    channels = sources.spec.channels
    targets = lane.images(Spec(window.x.size, window.y.size, channels, sources.spec.dtype), count)
    plan = _plan(step, sources.spec, window)
    alpha = step.weighs_alpha(channels, window), opaque_value(dtype, step._white)
    jobs = _upload_jobs(lane, sources, targets, window, plan, misfits, *alpha)

    name = step.chosen_filter
    code = np.int32(FILTERS.index(name))
    tiles = 2 + ceil_div(window.x.size, _THREADS) + ceil_div(window.y.size, _THREADS)
    arguments = code, np.int32(SUPPORTS[name]), np.int32(not plan.in_passes)
    lane.launch_tiles(WEIGHTS[plan.weight_type], jobs, tiles, _THREADS, *arguments)
    if plan.in_passes:
        _blend(lane, jobs, targets.spec, plan)
    else:
        holes = step.holes(dtype)
        kernel, record = CONTENT[sources.spec.dtype, holes is not None], (holes or _NO_HOLES).record
        is_disparity = np.int32(encoding is not None)
        launch_pixelwise(lane, kernel, jobs, targets.spec, np.int32(channels), code, record, is_disparity)

    targets = from_planes(lane, targets, encoding)
    fill_borders(lane, targets, window, step.border_fill(dtype))
    if encoding and tally:
        return Queued([targets], (tally,), partial(misfit_findings, encoding, dtype))
    return Queued([targets])


def _upload_jobs(
    lane: Lane,
    sources: Images,
    targets: Images,
    window: Window,
    plan: _Plan,
    misfits: Column,
    weighs_alpha: Column,
    white: int,
) -> Array:
    """Return the address of each image's job."""
    count, between = sources.count, plan.between
    addresses = [lane.allocate_each(sum(plan.sizes), count)[0]]
    for size in plan.sizes[:-1]:
        addresses.append(addresses[-1] + size)
    jobs = records(
        _JOB,
        count,
        sources.descriptor,
        targets.descriptor,
        (addresses[4], between.pitch, between.width, between.height) if plan.in_passes else NO_IMAGE,
        (*window.x, plan.taps[0], *addresses[0:2]),
        (*window.y, plan.taps[1], *addresses[2:4]),
        misfits,
        window.flip,
        weighs_alpha,
        white,
    )
    return lane.upload(jobs).ptr + _JOB.itemsize * np.arange(count, dtype=np.int64)


def _blend(lane: Lane, jobs: Array, made: Spec, plan: _Plan) -> None:
    is_fused, tiles = plan.is_fused, ceil_div(made.width, _THREADS) * ceil_div(made.height, _TILE_ROWS)
    if is_fused is True and len(jobs) == 1:  # A faster path for a single image.
        lane.launch_tiles(FUSED[made.channels], jobs, tiles, _THREADS, shared=plan.shared_bytes)
        return
    is_fused = np.atleast_1d(is_fused)

    def of(rows: Array, column: Column) -> Column:
        return spread(column, len(jobs))[rows]

    if is_fused.any():
        shared = int(of(is_fused, plan.shared_bytes).max())
        lane.launch_tiles(FUSED[made.channels], jobs[is_fused], of(is_fused, tiles), _THREADS, shared=shared)
    if (rest := ~is_fused).any():
        for kernel, spec in (ACROSS, plan.between), (DOWN, made):
            part = Spec(of(rest, spec.width), of(rest, spec.height), spec.channels, spec.dtype)
            launch_pixelwise(lane, kernel[spec.dtype, spec.channels], jobs[rest], part)
