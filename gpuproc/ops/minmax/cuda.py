"""The extremes of a batch on the GPU: the best of each tile, and then of each image."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from gpuproc.core.spec import Column, Spec, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, NO_IMAGE, Images, records, spaced, struct
from gpuproc.ops.base import Facts, Operands, Queued
from gpuproc.ops.convert.cuda import check_planes, stored_plane_bytes, stored_planes
from gpuproc.ops.elements import ELEMENT_TYPES
from gpuproc.ops.minmax.step import MinMax
from gpuproc.ops.minmax.values import Counted
from gpuproc.stereo.encoding import as_encoding

TILES = Kernel(
    "ops/minmax/minmax.cu",
    "minmax_tiles",
    [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)],
)
PLACES = Kernel("ops/minmax/places.cu", "minmax_places", [(dtype,) for dtype in ELEMENT_TYPES])

# As in minmax.cuh.
THREADS = 256
WORDS_PER_THREAD = 8
PLACE_THREADS = 1024
_PARTIAL_BYTES = 32  # the largest `Partial`
_EXTREME = struct(("value", "f8"), ("x", "i4"), ("y", "i4"), ("count", "u8"))
_MASK = struct(("image", IMAGE), ("channels", "u1"), ("element_bytes", "u1"), ("top_bits", "u1"))
_JOB = struct(("image", IMAGE), ("mask", _MASK), ("partials", "u8"), ("found", "u8"), ("tiles", "u4"))
_COUNTED = struct(*((name, "f8") for name in Counted._fields))
_NO_MASK = (NO_IMAGE, 0, 0, 0)


def scratch_bytes(step: MinMax, source: Spec) -> int:
    encoding = as_encoding(step.encoding)
    plane = stored_plane_bytes(source, encoding) if encoding else 0
    return plane + _tile_count(source) * source.channels * _PARTIAL_BYTES


def run(step: MinMax, lane: Lane, operands: Operands) -> Queued:
    encoding = as_encoding(step.encoding)
    images, checks = stored_planes(lane, operands.images, encoding) if encoding else (operands.images, ())
    count, dtype, channels = images.count, images.spec.dtype, images.spec.channels
    tiles = _tile_count(images.spec)
    partials, _ = lane.allocate_each(tiles * channels * _PARTIAL_BYTES, count)
    found = lane.allocate(count * channels * 2 * _EXTREME.itemsize)
    mask = _describe(operands.companions)
    jobs = records(_JOB, count, images.descriptor, mask, partials, spaced(found, count), tiles)
    lane.launch_tiles(TILES[dtype, channels], jobs, tiles, THREADS, *_arguments(step.counted(dtype)))
    lane.launch_tiles(PLACES[dtype], jobs, 2 * channels, PLACE_THREADS, np.int32(channels))
    return Queued([], (found, *checks), partial(_facts, step, dtype))


@lru_cache(256)
def _arguments(counted: Counted) -> tuple[Any, ...]:
    return np.array(counted, np.float64).view(_COUNTED), np.int32(counted.is_any_value)


def _facts(step: MinMax, dtype: np.dtype[Any], found: bytes, *checks: bytes) -> Facts:
    check_planes(*checks)
    findings = np.frombuffer(found, _EXTREME).tolist()
    return step.report(list(zip(findings[::2], findings[1::2], strict=True)), dtype)


def _tile_count(spec: Spec) -> Column:
    pixel_bytes = spec.pixel_bytes
    unit_words = 3 if pixel_bytes % 3 == 0 else 2 if pixel_bytes > 16 else 1
    units = ceil_div(spec.width * pixel_bytes, 16 * unit_words) * spec.height
    return ceil_div(units, THREADS * (WORDS_PER_THREAD // unit_words))


def _describe(masks: Images | None) -> tuple[Any, ...]:
    if masks is None:
        return _NO_MASK
    dtype = masks.spec.dtype
    return masks.descriptor, masks.spec.channels, dtype.itemsize, 0x7F if dtype.kind == "f" else 0xFF
