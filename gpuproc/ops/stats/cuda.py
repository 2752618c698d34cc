"""The statistics of a batch on the GPU: of each tile, and then of each image."""

import struct as packing
from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.spec import Column, Spec, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, spread, struct
from gpuproc.ops.convert.cuda import check_planes, stored_plane_bytes, stored_planes
from gpuproc.ops.measure.mask import MASK, describe_mask
from gpuproc.ops.measure.units import THREADS, as_argument, count_loads
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.stats.step import Moments, Stats, is_exact
from gpuproc.ops.step import Findings, Operands, Queued

_VARIANTS = [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)]
TILES = Kernel("ops/stats/stats.cu", "stats_tiles", _VARIANTS)
TOTALS = Kernel("ops/stats/stats.cu", "stats_totals", [("Exact",), ("Spread",)])
HISTOGRAM = Kernel("ops/stats/histogram.cu", "stats_histogram", _VARIANTS)

# As in stats.cuh.
LOADS_PER_TILE = 4
_PART_BYTES = 40
_WARP = 32
_JOB = struct(("image", IMAGE), ("mask", MASK), ("first_tile", "u4"), ("tiles", "u4"))
_WORK = struct(("only", _JOB), ("jobs", "u8"), ("count", "u4"), ("parts", "u8"))
# `Total<Exact>` and `Total<Spread>` of stats.cu.
_EXACT, _SPREAD = packing.Struct("QiiqQQii"), packing.Struct("Qddddii")
_BINNING = struct(("numbers", "f8", (6,)))


def scratch_bytes(step: Stats, source: Spec) -> int:
    encoding = step.decoded_as
    plane = stored_plane_bytes(source, encoding) if encoding else 0
    return plane + source.channels * (_count_tiles(source) * _PART_BYTES + 8 * int(step.histogram or 0))


def run(step: Stats, lane: Lane, operands: Operands) -> Queued:
    encoding = step.decoded_as
    images, checks = stored_planes(lane, operands.images, encoding) if encoding else (operands.images, ())
    count, dtype, channels = images.count, images.spec.dtype, images.spec.channels
    tiles, mask = (
        _count_tiles(images.spec),
        describe_mask(operands.member, step.mask_value, step.mask is None),
    )
    # A lone job goes by value, which saves an upload. Any number of others take one launch.
    if type(images.ptr) is int:
        blocks, table, only = tiles, 0, (images.descriptor, mask, 0, tiles)
    else:
        tiles = spread(tiles, count)
        jobs = records(_JOB, count, images.descriptor, mask, tiles.cumsum() - tiles, tiles)
        blocks, table, only = int(tiles.sum()), lane.upload(jobs).ptr, jobs[0].item()
    parts = lane.allocate(blocks * channels * _PART_BYTES)
    found = lane.allocate(count * channels * _EXACT.size)
    work, counted = np.array([(only, table, count, parts.ptr)], _WORK), as_argument(step.counted(dtype))
    lane.launch(TILES[dtype, channels], blocks, THREADS, work, counted)
    totals = TOTALS["Exact" if is_exact(dtype) else "Spread"]
    threads = THREADS if blocks > count * THREADS else _WARP
    lane.launch(totals, count * channels, threads, work, np.uint32(channels), found)
    tallies: tuple[Buffer, ...] = (found,)
    if bins := step.bins(dtype):
        tallies += (lane.filled(count * channels * bins.number * 8),)
        binning = np.array(step.binning(bins)).view(_BINNING)
        lane.launch(HISTOGRAM[dtype, channels], blocks, THREADS, work, counted, binning, tallies[1])
    return Queued([], tallies + checks, partial(_findings, step, dtype))


def _count_tiles(spec: Spec) -> Column:
    return ceil_div(count_loads(spec), LOADS_PER_TILE)


def _findings(step: Stats, dtype: np.dtype[Any], found: bytes, *others: bytes) -> Findings:
    check_planes(*others[bool(step.histogram) :])
    counts = np.frombuffer(others[0], np.int64).reshape(-1, step.histogram) if step.histogram else None
    totals = list((_EXACT if is_exact(dtype) else _SPREAD).iter_unpack(found))
    moments = [_unbiased(dtype, *each[:-2]) if is_exact(dtype) else each[:-2] for each in totals]
    return step.report(moments, counts, totals[0][-2:], dtype)


def _unbiased(
    dtype: np.dtype[Any], count: int, least: int, greatest: int, total: int, low: int, high: int
) -> Moments:
    """The kernel sums signed values as unsigned ones, raised by half their range."""
    bias = 1 << 8 * dtype.itemsize - 1 if dtype.kind == "i" else 0
    squares = (high << 64 | low) - 2 * bias * total + count * bias**2
    return count, least - bias, greatest - bias, total - count * bias, squares
