"""Launching filter.cu: its constants, its tables, and one pass over a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuproc.choices import REDUCTIONS
from gpuproc.core.spec import Array, ceil_div
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, NO_IMAGE, Lane, struct
from gpuproc.ops.elements import ELEMENT_TYPES

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
KERNEL = Kernel("ops/filter/filter.cu", "correlate", [(FLOAT32,), (FLOAT64,)])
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


def reduction_code(name: str | None) -> int:
    return (None, *REDUCTIONS).index(name)


def queue_pass(
    lane: Lane,
    real: np.dtype[Any],
    sources: Sequence[DeviceImage],
    targets: Sequence[DeviceImage],
    bests: Sequence[DeviceImage] | None,
    settings: Array,
) -> None:
    """Correlate each source into its target, as `settings`, one record of PASS, says."""
    tile_height = _STRIPS * patch_height(real)
    best_descriptors = [best.descriptor for best in bests] if bests else [NO_IMAGE] * len(sources)
    jobs = [
        (
            source.descriptor,
            target.descriptor,
            best,
            source.channels,
            _ELEMENTS[source.dtype],
            _ELEMENTS[target.dtype],
        )
        for source, target, best in zip(sources, targets, best_descriptors, strict=True)
    ]
    tiles = [
        ceil_div(source.width * source.channels, _TILE_WIDTH) * ceil_div(source.height, tile_height)
        for source in sources
    ]
    staged_rows = tile_height + min(patch_height(real), int(settings["height"][0])) - 1
    shared = staged_rows * _STAGE_PITCH * real.itemsize
    lane.launch_tiles(KERNEL[real], np.array(jobs, JOB), tiles, _THREADS, settings, shared=shared)
