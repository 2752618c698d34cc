"""`Encoding.settled` on the GPU. The answer stays there, so that the host does not wait for it.

negatives.cuh explains the flags, and how a kernel sets them while it does its own work.
"""

from typing import Any

import numpy as np

from gpuproc.core.spec import Array, Column, ceil_div
from gpuproc.cuda.kernel import Instance, Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, struct
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.stereo.encoding import Encoding

FLOAT_TYPES = np.dtype("f4"), np.dtype("f8")
KERNEL = Kernel("ops/holes/negatives.cu", "find_negatives", [(dtype,) for dtype in FLOAT_TYPES])
_THREADS, _RUN = 256, 512
_JOB = struct(("values", IMAGE), ("negatives", "u8"))
_FLAG_BYTES = 8
# Enough to fill the GPU, and few enough to take only microseconds when they have nothing to do.
_BLOCKS_PER_MULTIPROCESSOR = 8


def negative_flags(lane: Lane, count: int, encoding: Encoding) -> Column:
    """The address of cleared flags for each of `count` maps, or 0 if the encoding needs none."""
    return spaced(lane.filled(_FLAG_BYTES * count), count) if encoding.is_guess else 0


def find_negatives(lane: Lane, maps: Images, encoding: Encoding) -> Column:
    """As `negative_flags`, but a separate pass over the maps sets the flags."""
    if not encoding.is_guess:
        return 0
    count, spec = maps.count, maps.spec
    flags, width = negative_flags(lane, count, encoding), spec.width * spec.channels
    jobs = records(_JOB, count, (maps.ptr, maps.pitch, width, spec.height), flags)
    lane.launch_tiles(KERNEL[spec.dtype], jobs, count_tiles(width, spec.height, _THREADS, _RUN), _THREADS)
    return flags


def launch_redo(lane: Lane, kernel: Instance, jobs: Array, threads: int, *arguments: Any) -> None:
    """Queue a kernel that computes again the maps that have both -1 and another negative value.

    Its last parameter is the number of blocks that share each map.
    """
    blocks = ceil_div(_BLOCKS_PER_MULTIPROCESSOR * lane.gpu.multiprocessors, len(jobs))
    lane.launch_tiles(kernel, jobs, blocks, threads, *arguments, np.uint32(blocks))
