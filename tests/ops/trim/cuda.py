from dataclasses import replace

import numpy as np
from gpuproc.ops.trim.step import Trim

from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.ops.pixels.pixelwise import map_pixels
from gpuproc.ops.step import Operands, Queued

# The path starts in `gpuproc/`. A kernel is indexed by its template arguments, and this one has none.
KERNEL = Kernel("ops/trim/trim.cu", "trim")


def run(step: Trim, lane: Lane, operands: Operands) -> Queued:
    """One launch for the whole batch. The width and height in `spec` have a number for each image."""
    sources, spec = operands.images, operands.images.spec
    targets = lane.images(replace(spec, height=spec.height - step.rows), sources.count)
    map_pixels(lane, KERNEL[()], sources, targets, np.int32(step.first_row), np.int32(spec.pixel_bytes))
    return Queued([targets])
