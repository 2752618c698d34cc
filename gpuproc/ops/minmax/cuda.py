"""The extremes of a batch on the GPU: the best of each tile, and then of each image."""

from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, spaced, struct
from gpuproc.ops.convert.cuda import check_planes, raw_planes, stored_plane_bytes, stored_planes
from gpuproc.ops.measure.mask import MASK, describe_mask
from gpuproc.ops.measure.units import THREADS, as_argument, count_loads
from gpuproc.ops.minmax.step import MinMax
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.step import Findings, Operands, Queued

TILES = Kernel(
    "ops/minmax/minmax.cu",
    "minmax_tiles",
    [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)],
)
PLACES = Kernel("ops/minmax/places.cu", "minmax_places", [(dtype,) for dtype in ELEMENT_TYPES])

# As in minmax.cuh.
PLACE_THREADS = 1024
_PARTIAL_BYTES = 32  # the largest `Partial`
_EXTREME = struct(("value", "f8"), ("x", "i4"), ("y", "i4"), ("count", "u8"))
_JOB = struct(("image", IMAGE), ("mask", MASK), ("partials", "u8"), ("found", "u8"), ("tiles", "u4"))


def scratch_bytes(step: MinMax, source: Spec) -> int:
    encoding = step.decoded_as
    plane = stored_plane_bytes(source, encoding) if encoding else 0
    plane = source.device_bytes if step.guess(source.dtype) else plane
    return plane + count_loads(source) * source.channels * _PARTIAL_BYTES


def run(step: MinMax, lane: Lane, operands: Operands) -> Queued:
    encoding = step.decoded_as
    planes = raw_planes if step.guess(operands.images.spec.dtype) else stored_planes
    images, checks = planes(lane, operands.images, encoding) if encoding else (operands.images, ())
    count, dtype, channels = images.count, images.spec.dtype, images.spec.channels
    tiles = count_loads(images.spec)
    partials, _ = lane.allocate_each(tiles * channels * _PARTIAL_BYTES, count)
    found = lane.allocate(count * channels * 2 * _EXTREME.itemsize)
    mask = describe_mask(operands.member, step.mask_value, step.mask is None)
    jobs = records(_JOB, count, images.descriptor, mask, partials, spaced(found, count), tiles)
    counted = step.counted(dtype)
    any_value = np.int32(counted.is_any_value)
    lane.launch_tiles(TILES[dtype, channels], jobs, tiles, THREADS, as_argument(counted), any_value)
    lane.launch_tiles(PLACES[dtype], jobs, 2 * channels, PLACE_THREADS, np.int32(channels))
    return Queued([], (found, *checks), partial(_findings, step, dtype))


def _findings(step: MinMax, dtype: np.dtype[Any], found: bytes, *checks: bytes) -> Findings:
    check_planes(*checks)
    findings = np.frombuffer(found, _EXTREME).tolist()
    return step.report(list(zip(findings[::2], findings[1::2], strict=True)), dtype)
