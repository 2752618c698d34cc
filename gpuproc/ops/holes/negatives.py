"""`Encoding.settled` on the GPU. The answer stays there, so that the host does not wait for it."""

import numpy as np

from gpuproc.core.spec import Column
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, struct
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.stereo.encoding import Encoding

KERNEL = Kernel("ops/holes/negatives.cu", "find_negatives", [(np.dtype("f4"),), (np.dtype("f8"),)])
_THREADS, _RUN = 256, 512
_JOB = struct(("values", IMAGE), ("has_negatives", "u8"))


def find_negatives(lane: Lane, maps: Images, encoding: Encoding) -> Column:
    """For each map, the address that `marker_holds` of disparity.cuh takes."""
    if not encoding.is_guess:
        return 0
    count, spec = maps.count, maps.spec
    flags, width = spaced(lane.filled(4 * count), count), spec.width * spec.channels
    jobs = records(_JOB, count, (maps.ptr, maps.pitch, width, spec.height), flags)
    lane.launch_tiles(KERNEL[spec.dtype], jobs, count_tiles(width, spec.height, _THREADS, _RUN), _THREADS)
    return flags
