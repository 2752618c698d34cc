"""The CUDA form of GaussianBlur."""

import numpy as np

from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, spaced, struct
from gpuproc.ops.augment.blur.step import GaussianBlur
from gpuproc.ops.pixels.tabled import launch_tabled
from gpuproc.ops.step import Operands, Queued

KERNEL = Kernel("ops/augment/blur/blur.cu", "blur")

# As in blur.cu.
_TILE_PIXELS = 256
_JOB = struct(
    ("source", IMAGE),
    ("target", IMAGE),
    ("across", "u8"),
    ("down", "u8"),
    ("reach_x", "i4"),
    ("reach_y", "i4"),
)


def scratch_bytes(step: GaussianBlur, source: Spec) -> int:
    return 0  # The weights take at most 1 KiB.


def run(step: GaussianBlur, lane: Lane, operands: Operands) -> Queued:
    sources, count, spec = operands.images, operands.images.count, operands.images.spec
    targets, tables = lane.images(spec, count), step.weights(operands.values[:, 0])
    addresses = [spaced(lane.upload(table), count) for table in tables]
    reaches = [np.count_nonzero(table[:, 1:], axis=1) for table in tables]
    jobs = records(_JOB, count, sources.descriptor, targets.descriptor, *addresses, *reaches)
    tiles = ceil_div(spec.width, _TILE_PIXELS) * spec.height
    launch_tabled(lane, KERNEL[()], jobs, tiles, np.int32(spec.channels))
    return Queued([targets])
