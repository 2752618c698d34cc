"""Correlation on the GPU: the tables and the launches of filter.cu."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gpuproc.choices import REDUCTIONS
from gpuproc.core.spec import Array, Spec, ceil_div
from gpuproc.cuda.kernel import Instance, Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, NO_IMAGE, Images, records, struct
from gpuproc.ops.filter.step import FLOAT32, FLOAT64, Filter, real_type, retyped
from gpuproc.ops.holes.holes import Holes
from gpuproc.ops.pixels.border import border_code
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.pixels.pixelwise import map_pixels
from gpuproc.ops.step import Operands, Queued

KERNEL = Kernel("ops/filter/filter.cu", "correlate", [(FLOAT32,), (FLOAT64,)])
_WITH_REALS = [(dtype, real_type(dtype)) for dtype in ELEMENT_TYPES]
TO_NAN = Kernel("ops/filter/nodata.cu", "holes_to_nan", _WITH_REALS)
FROM_NAN = Kernel("ops/filter/nodata.cu", "nan_to_holes", _WITH_REALS)
JOB = struct(
    ("source", IMAGE),
    ("target", IMAGE),
    ("best", IMAGE),
    ("channels", "i4"),
    ("source_type", "i4"),
    ("target_type", "i4"),
)
PASS = struct(
    ("taps", "u8"),
    ("border_value", "f8"),
    ("width", "i4"),
    ("height", "i4"),
    ("border", "i4"),
    ("reduction", "i4"),
    ("index", "i4"),
)

_ELEMENTS = {dtype: element for element, dtype in enumerate(ELEMENT_TYPES)}
_THREADS = 256
_TILE_WIDTH = 128
_STRIPS = _THREADS // _TILE_WIDTH
_MAX_PATCH_WIDTH = 40
_MAX_HALO = 60
_STAGE_PITCH = _TILE_WIDTH + _MAX_HALO + 4
# A card that drives a display ends a launch after 2 s. The slowest multiprocessor that we support does this
# many multiply-adds in about 0.1 s.
_MULTIPLY_ADDS_PER_LAUNCH = {FLOAT32: 1 << 33, FLOAT64: 1 << 28}


def scratch_bytes(step: Filter, source: Spec) -> int:
    real = real_type(source.dtype)
    working_images = bool(step.separable) + bool(step.reduce)
    if step.holes(source.dtype):
        working_images += 1 + step.keep_type * step.output_count
    return _table_bytes(step, real) + working_images * retyped(source, real).device_bytes


@lru_cache(4)
def _table_bytes(step: Filter, real: np.dtype[Any]) -> int:
    return sum(packed_bytes(taps, real) for passes in step.passes for taps, _ in passes)


def run(step: Filter, lane: Lane, operands: Operands) -> Queued:
    sources, dtype = operands.images, operands.images.spec.dtype
    holes, real = step.holes(dtype), real_type(dtype)
    if holes is None:
        return Queued(_responses(step, lane, sources))
    outputs = _responses(step, lane, _each_value(lane, TO_NAN[dtype, real], sources, real, holes))
    if step.keep_type:
        outputs = [_each_value(lane, FROM_NAN[dtype, real], each, dtype, holes) for each in outputs]
    return Queued(outputs)


def _each_value(lane: Lane, kernel: Instance, sources: Images, dtype: np.dtype[Any], holes: Holes) -> Images:
    spec = sources.spec
    targets, flat = (
        lane.images(retyped(spec, dtype), sources.count),
        replace(spec, width=spec.width * spec.channels),
    )
    map_pixels(lane, kernel, replace(sources, spec=flat), replace(targets, spec=flat), holes.record)
    return targets


def _responses(step: Filter, lane: Lane, sources: Images) -> list[Images]:
    count, spec, real = sources.count, sources.spec, real_type(sources.spec.dtype)
    outputs = [
        lane.images(retyped(spec, step.output_type(spec.dtype)), count) for _ in range(step.output_count)
    ]
    table = lane.upload(np.concatenate([pack(taps, real) for passes in step.passes for taps, _ in passes]))
    between = [lane.images(retyped(spec, real), count)] if step.separable else []
    bests = lane.images(retyped(spec, real), count) if step.reduce else None
    border, address = border_code(step.border), table.ptr
    for index, passes in enumerate(step.passes):
        route = [sources, *between, outputs[0 if step.reduce else index]]
        for turn, (taps, border_value) in enumerate(passes):
            reduction = (None, *REDUCTIONS).index(step.reduce if turn == len(passes) - 1 else None)
            height, width = taps.shape
            settings = np.array([(address, border_value, width, height, border, reduction, index)], PASS)
            _queue_pass(lane, real, route[turn], route[turn + 1], bests, settings)
            address += packed_bytes(taps, real)
    return outputs


def patch_height(real: np.dtype[Any]) -> int:
    return 64 // real.itemsize


def patch_width(channels: int) -> int:
    return min(_MAX_PATCH_WIDTH, _MAX_HALO // channels + 1)


def packed_bytes(taps: Array, real: np.dtype[Any]) -> int:
    return ceil_div(taps.shape[0], patch_height(real)) * taps.shape[1] * 64


def pack(taps: Array, real: np.dtype[Any]) -> Array:
    """The flat table that `Pass.taps` points to."""
    rows, width = patch_height(real), taps.shape[1]
    bands = np.zeros((ceil_div(len(taps), rows) * rows, width), real)
    bands[: len(taps)] = taps
    return bands.reshape(-1, rows, width).transpose(0, 2, 1).ravel()


def _queue_pass(
    lane: Lane, real: np.dtype[Any], sources: Images, targets: Images, bests: Images | None, settings: Array
) -> None:
    """Correlate each source into its target, as `settings`, one record of PASS, says."""
    spec, tile_height = sources.spec, _STRIPS * patch_height(real)
    images = sources.descriptor, targets.descriptor, bests.descriptor if bests else NO_IMAGE
    types = _ELEMENTS[spec.dtype], _ELEMENTS[targets.spec.dtype]
    width, height = int(settings["width"][0]), int(settings["height"][0])
    staged_rows = tile_height + min(patch_height(real), height) - 1
    tiles_per_launch = _MULTIPLY_ADDS_PER_LAUNCH[real] // (width * height * _TILE_WIDTH * tile_height)
    lane.launch_tiles(
        KERNEL[real],
        records(JOB, sources.count, *images, spec.channels, *types),
        ceil_div(spec.width * spec.channels, _TILE_WIDTH) * ceil_div(spec.height, tile_height),
        _THREADS,
        settings,
        shared=staged_rows * _STAGE_PITCH * real.itemsize,
        most_blocks=lane.gpu.multiprocessors * max(tiles_per_launch, 1),
    )
