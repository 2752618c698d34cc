"""The CUDA form of rotate."""

from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.ops.rotate.step import Rotate
from gpuproc.ops.step import Operands, Queued


def run(step: Rotate, lane: Lane, operands: Operands) -> Queued:
    sources = operands.images
    if (orientation := step.orientation) is None:
        return Queued([step.sampler.cuda(lane, sources, operands.values)])
    view = View.of_rows(sources.spec, sources.ptr, sources.pitch).upright(orientation)
    targets = lane.images(view.spec, sources.count)
    rearrange(lane, view, targets)
    return Queued([targets])
