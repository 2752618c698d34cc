"""Disparities as colours on the GPU."""

from functools import partial

import numpy as np

from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, spaced, struct
from gpuproc.ops.colordisp.colormaps import is_hue, make_palette
from gpuproc.ops.colordisp.step import ColorDisp
from gpuproc.ops.convert.cuda import check_planes, stored_plane_bytes, stored_planes
from gpuproc.ops.holes.negatives import FLOAT_TYPES, launch_redo, negative_flags
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.ops.step import Findings, Operands, Queued
from gpuproc.stereo.encoding import CODEC, DISPARITY_TYPES

FIND_RANGE = Kernel("ops/colordisp/colordisp.cu", "find_range", [(dtype,) for dtype in DISPARITY_TYPES])
FIND_SIDES = Kernel("ops/colordisp/colordisp.cu", "find_sides", [(dtype,) for dtype in DISPARITY_TYPES])
COLORDISP = Kernel(
    "ops/colordisp/colordisp.cu",
    "colordisp",
    [(dtype, channels) for dtype in DISPARITY_TYPES for channels in (3, 4)],
)
REDO_COLORDISP = Kernel(
    "ops/colordisp/colordisp.cu",
    "redo_colordisp",
    [(dtype, channels) for dtype in FLOAT_TYPES for channels in (3, 4)],
)

_THREADS = 256
_RUN = 512
_JOB = struct(
    ("source", IMAGE), ("target", IMAGE), ("codec", CODEC), ("negatives", "u8"), ("range_keys", "u8")
)
_RANGE_BYTES = 8
_SIDES_JOB = struct(
    ("source", IMAGE), ("codec", CODEC), ("negatives", "u8"), ("sides", "u8"), ("tiles", "u4")
)
# The most tiles that one block of `find_sides` reads.
_TILES_PER_BLOCK = 256


def scratch_bytes(step: ColorDisp, source: Spec) -> int:
    return stored_plane_bytes(source, step.stored_as(source.dtype))


def run(step: ColorDisp, lane: Lane, operands: Operands) -> Queued:
    encoding = step.stored_as(operands.images.spec.dtype)
    sources, checks = stored_planes(lane, operands.images, encoding)
    count, spec, channels = sources.count, sources.spec, len(step.layout)
    targets = lane.images(Spec(spec.width, spec.height, channels, np.dtype(np.uint8)), count)
    palette = lane.upload(make_palette(step.colormap, step.layout))
    ranges = 0 if step.fixed_range else spaced(lane.filled(count * _RANGE_BYTES, 0xFF), count)
    reader = encoding.descriptor(spec.dtype), negative_flags(lane, count, encoding)
    jobs = records(_JOB, count, sources.descriptor, targets.descriptor, *reader, ranges)
    tiles = count_tiles(spec.width, spec.height, _THREADS, _RUN)
    if not step.fixed_range:
        lane.launch_tiles(FIND_RANGE[spec.dtype], jobs, tiles, _THREADS)
    low, high = step.fixed_range or (0, 0)
    ramp = np.float32(low), np.float32(high), np.int32(is_hue(step.colormap))
    lane.launch_tiles(COLORDISP[spec.dtype, channels], jobs, tiles, _THREADS, palette, *ramp)
    if encoding.is_guess:
        launch_redo(lane, REDO_COLORDISP[spec.dtype, channels], jobs, _THREADS, palette, *ramp)
    if not step.fixed_range:
        return Queued([targets], checks, check_planes)
    sides, blocks = lane.filled(count * 4), ceil_div(tiles, _TILES_PER_BLOCK)
    jobs = records(_SIDES_JOB, count, sources.descriptor, *reader, spaced(sides, count), blocks)
    lane.launch_tiles(FIND_SIDES[spec.dtype], jobs, blocks, _THREADS, *ramp[:2])
    return Queued([targets], (sides, *checks), partial(_findings, step))


def _findings(step: ColorDisp, sides: bytes, *checks: bytes) -> Findings:
    check_planes(*checks)
    return step.report(sides[0])
