"""The CUDA form of RandomErasing."""

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct
from gpuproc.ops.augment.erasing.step import NOISE_BITS, Box, RandomErasing
from gpuproc.ops.pixels.tabled import launch_tabled, pixel_tiles
from gpuproc.ops.step import Operands, Queued

KERNEL = Kernel("ops/augment/erasing/erasing.cu", "erase")
_JOB = struct(("source", IMAGE), ("target", IMAGE), *((name, "u4") for name in Box._fields))


def scratch_bytes(step: RandomErasing, source: Spec) -> int:
    return source.channels << NOISE_BITS


def run(step: RandomErasing, lane: Lane, operands: Operands) -> Queued:
    sources, spec = operands.images, operands.images.spec
    targets, levels = lane.images(spec, sources.count), lane.upload(step.levels(spec.channels))
    jobs = records(_JOB, sources.count, sources.descriptor, targets.descriptor, *operands.values.T)
    launch_tabled(lane, KERNEL[()], jobs, pixel_tiles(spec), levels, np.int32(spec.channels))
    return Queued([targets])
