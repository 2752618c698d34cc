"""The CPU form of rotate."""

from gpuproc.codecs.orientation import upright
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.rotate.step import Rotate
from gpuproc.ops.step import Outcome


def run(step: Rotate, image: Array) -> Outcome:
    if orientation := step.orientation:
        return Outcome([image.copy() if orientation == 1 else upright(image, orientation)])
    return Outcome([step.sampler.cpu(image, step.placement(Spec.of(image)))])
