"""Pyramid levels on the GPU."""

from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Column, Spec, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, struct
from gpuproc.ops.base import Facts, Operands, Queued
from gpuproc.ops.border import border_code
from gpuproc.ops.elements import ELEMENT_TYPES
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.stereo.encoding import CODEC, COLOUR_PICTURE, DISPARITY_TYPES, Encoding, as_encoding

KERNEL = Kernel(
    "ops/pyrdown/pyrdown.cu",
    "pyrdown",
    [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)],
)
DISPARITY = Kernel("ops/pyrdown/disparity.cu", "pyrdown_disparity", [(dtype,) for dtype in DISPARITY_TYPES])

# As in pyrdown.cu.
THREADS = 128
TILE_ROWS = 8
TILE_BYTES = 2048
TILE_BYTES_3 = 1536
_JOB = struct(("source", IMAGE), ("target", IMAGE))
# As in disparity.cu.
_DISPARITY_TILE_WIDTH, _DISPARITY_TILE_HEIGHT = 32, 8
_DISPARITY_JOB = struct(("source", IMAGE), ("target", IMAGE), ("unequal", "u8"))


def scratch_bytes(step: PyrDown, source: Spec) -> int:
    return sum(level.device_bytes for level in step.pyramid(source)[: step.first_kept])


def run(step: PyrDown, lane: Lane, operands: Operands) -> Queued:
    sources, encoding = operands.images, as_encoding(step.encoding)
    count, border, constant = sources.count, border_code(step.border), step.constant(sources.spec.dtype)
    must_agree = encoding is not None and sources.spec.channels == 3 and not encoding.is_sintel
    unequal = lane.filled(4 * count) if must_agree else None
    pyramid = [lane.images(level, count) for level in step.pyramid(sources.spec)]
    for targets in pyramid:
        if encoding:
            flags = spaced(unequal, count) if unequal and sources.spec.channels == 3 else 0
            _halve_disparity(lane, sources, targets, flags, encoding, border, constant)
        else:
            _halve(lane, sources, targets, border, constant)
        sources = targets
    kept = pyramid[step.first_kept :]
    return Queued(kept, (unequal,), _check_channels) if unequal else Queued(kept)


def tile_width(dtype: np.dtype[Any], channels: int) -> int:
    """In source pixels."""
    return (TILE_BYTES_3 if channels == 3 else TILE_BYTES) // (dtype.itemsize * channels)


def _halve(lane: Lane, sources: Images, targets: Images, border: int, constant: float) -> None:
    dtype, channels = sources.spec.dtype, sources.spec.channels
    jobs = records(_JOB, sources.count, sources.descriptor, targets.descriptor)
    tiles = ceil_div(sources.spec.width, tile_width(dtype, channels)) * ceil_div(
        targets.spec.height, TILE_ROWS
    )
    lane.launch_tiles(KERNEL[dtype, channels], jobs, tiles, THREADS, np.int32(border), np.float64(constant))


def _halve_disparity(
    lane: Lane,
    sources: Images,
    targets: Images,
    flags: Column,
    encoding: Encoding,
    border: int,
    constant: float,
) -> None:
    spec = targets.spec
    lane.launch_tiles(
        DISPARITY[spec.dtype],
        records(_DISPARITY_JOB, sources.count, sources.descriptor, targets.descriptor, flags),
        ceil_div(spec.width, _DISPARITY_TILE_WIDTH) * ceil_div(spec.height, _DISPARITY_TILE_HEIGHT),
        _DISPARITY_TILE_WIDTH * _DISPARITY_TILE_HEIGHT,
        np.array([encoding.descriptor(spec.dtype)], CODEC),
        np.int32(sources.spec.channels),
        np.int32(border),
        np.float64(encoding.filled_with(constant)),
    )


def _check_channels(unequal: bytes) -> Facts:
    if any(unequal):
        raise InputError(COLOUR_PICTURE)
    return Facts()
