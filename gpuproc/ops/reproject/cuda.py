"""The launches of reproject.cu and cloud.cu."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, NO_IMAGE, Images, records, spaced, struct
from gpuproc.ops.convert.cuda import check_planes, stored_plane_bytes, stored_planes
from gpuproc.ops.holes.negatives import FLOAT_TYPES, find_negatives, launch_redo, negative_flags
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.ops.reproject.step import Reproject
from gpuproc.ops.step import Findings, Operands, Queued
from gpuproc.stereo.encoding import CODEC, DISPARITY_TYPES

# A dense pixel's C type, by its size in bytes.
_RECORDS = {2: "u16", 4: "f32", 12: "Point", 16: "Homogeneous"}

REPROJECT = Kernel(
    "ops/reproject/reproject.cu",
    "reproject",
    [(dtype, record) for dtype in DISPARITY_TYPES for record in _RECORDS.values()],
)
REDO_REPROJECT = Kernel(
    "ops/reproject/reproject.cu",
    "redo_reproject",
    [(dtype, record) for dtype in FLOAT_TYPES for record in _RECORDS.values()],
)
COUNT_POINTS = Kernel("ops/reproject/cloud.cu", "count_points", [(dtype,) for dtype in DISPARITY_TYPES])
REDO_COUNT_POINTS = Kernel("ops/reproject/cloud.cu", "redo_count_points", [(dtype,) for dtype in FLOAT_TYPES])
PLACE_TILES = Kernel("ops/reproject/cloud.cu", "place_tiles")
WRITE_POINTS = Kernel(
    "ops/reproject/cloud.cu",
    "write_points",
    [(dtype, colored) for dtype in DISPARITY_TYPES for colored in (False, True)],
)

_THREADS = 256
_RUN = 256
_SCAN_THREADS = 1024
# For each of two launches: the points found, those behind the camera, the misfits and the points kept.
_COUNTS = np.dtype(("i8", (2, 4)))
_KEPT = 3
_OPTIONS = struct(
    ("depth_scale", "f8"),
    ("min_depth", "f4"),
    ("max_depth", "f4"),
    ("stride", "u4"),
    ("depth_is_x", "i4"),
    ("depth_sign", "f4"),
    ("reads_depths", "i4"),
)
_JOB = struct(
    ("source", IMAGE),
    ("target", IMAGE),
    ("q", "f8", (16,)),
    ("codec", CODEC),
    ("negatives", "u8"),
    ("counts", "u8"),
    ("columns", "i4"),
    ("rows", "i4"),
    ("tile_points", "u8"),
    ("color", IMAGE),
    ("color_pixel_bytes", "i4"),
    ("color_channel_bytes", "i4"),
)


def scratch_bytes(step: Reproject, source: Spec) -> int:
    tiles = 4 * count_tiles(*step.grid(source), _THREADS, _RUN) if step.form == "cloud" else 0
    return tiles + stored_plane_bytes(source, step.stored_as(source.dtype))


def run(step: Reproject, lane: Lane, operands: Operands) -> Queued:
    """For clouds this waits for the GPU, because the host needs the number of points."""
    encoding, colors = step.stored_as(operands.images.spec.dtype), operands.member
    sources, checks = stored_planes(lane, operands.images, encoding)
    count, dtype, grid = sources.count, sources.spec.dtype, step.grid(sources.spec)
    targets = lane.images(step.target(sources.spec, colors is not None), count)
    tiles = count_tiles(*grid, _THREADS, _RUN)
    counts = lane.filled(count * _COUNTS.itemsize)
    # With a stride the kernels do not load every pixel, so they cannot set the flags themselves.
    negatives = (
        find_negatives(lane, sources, encoding) if step.stride > 1 else negative_flags(lane, count, encoding)
    )
    jobs = records(
        _JOB,
        count,
        sources.descriptor,
        targets.descriptor,
        operands.values if count > 1 else operands.values[0],
        encoding.descriptor(dtype),
        negatives,
        spaced(counts, count),
        *grid,
        lane.allocate_each(4 * tiles, count)[0] if step.form == "cloud" else 0,
        *_color(colors),
    )
    options = np.array(
        [(step.depth_scale, *step.limits, step.stride, *step.output_axes[1:], step.reads_depths)], _OPTIONS
    )
    if step.form == "cloud":
        lane.launch_tiles(COUNT_POINTS[dtype], jobs, tiles, _THREADS, options)
        if encoding.is_guess:
            launch_redo(lane, REDO_COUNT_POINTS[dtype], jobs, _THREADS, options)
        lane.launch_tiles(PLACE_TILES[()], jobs, 1, _SCAN_THREADS)
        lane.launch_tiles(WRITE_POINTS[dtype, colors is not None], jobs, tiles, _THREADS, options)
        kept: Any = _final_counts(lane.download(counts, np.uint8))[:, _KEPT]
        targets = replace(targets, spec=replace(targets.spec, width=kept))
    else:
        variant = dtype, _RECORDS[targets.spec.pixel_bytes]
        lane.launch_tiles(REPROJECT[variant], jobs, tiles, _THREADS, options)
        if encoding.is_guess:
            launch_redo(lane, REDO_REPROJECT[variant], jobs, _THREADS, options)
    return Queued([targets], (counts, *checks), partial(_findings, step))


def _findings(step: Reproject, counts: bytes, *checks: bytes) -> Findings:
    check_planes(*checks)
    return step.report(*_final_counts(counts)[0].tolist())


def _final_counts(counts: bytes | Array) -> Array:
    """One row for each map. The second launch counts either nothing, or the same pixels and those of -1."""
    return np.frombuffer(counts, _COUNTS).max(axis=1)


def _color(images: Images | None) -> tuple[Any, int, int]:
    """Where a pixel's red, green and blue bytes are. A grey image uses one byte for all three."""
    if images is None:
        return NO_IMAGE, 0, 0
    spec, sample_bytes = images.spec, images.spec.dtype.itemsize
    high_bytes = (images.ptr + sample_bytes - 1, *images.descriptor[1:])
    return high_bytes, spec.pixel_bytes, sample_bytes if spec.channels >= 3 else 0
