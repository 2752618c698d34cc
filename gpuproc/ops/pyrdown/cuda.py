"""One pyramid level of a batch on the GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuproc.core.spec import ceil_div
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, Lane, struct
from gpuproc.ops.base import group_indices
from gpuproc.ops.elements import ELEMENT_TYPES

KERNEL = Kernel(
    "ops/pyrdown/pyrdown.cu",
    "pyrdown",
    [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)],
)

# As in pyrdown.cu.
THREADS = 128
TILE_ROWS = 8
TILE_BYTES = 2048
TILE_BYTES_3 = 1536
_JOB = struct(("source", IMAGE), ("target", IMAGE))


def tile_width(dtype: np.dtype[Any], channels: int) -> int:
    """In source pixels."""
    return (TILE_BYTES_3 if channels == 3 else TILE_BYTES) // (dtype.itemsize * channels)


def halve(
    lane: Lane,
    sources: Sequence[DeviceImage],
    targets: Sequence[DeviceImage],
    border: int,
    constant_for: Callable[[np.dtype[Any]], float],
) -> None:
    for (dtype, channels), indices in group_indices((each.dtype, each.channels) for each in sources).items():
        width = tile_width(dtype, channels)
        jobs = np.array([(sources[i].descriptor, targets[i].descriptor) for i in indices], _JOB)
        tiles = [ceil_div(sources[i].width, width) * ceil_div(targets[i].height, TILE_ROWS) for i in indices]
        lane.launch_tiles(
            KERNEL[dtype, channels], jobs, tiles, THREADS, np.int32(border), np.float64(constant_for(dtype))
        )
