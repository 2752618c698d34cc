"""Mark OpenCV's holes before a step blends or scales them.

A float map with no encoding has holes at -1, if that is its only negative value. That rule no longer holds
once the values have changed, so the engine runs this step first.
"""

from dataclasses import dataclass

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.lane import Lane
from gpuproc.ops.step import Operands, Outcome, Queued, Step
from gpuproc.stereo.encoding import UNSTATED


@dataclass(frozen=True)
class MarkHoles(Step):
    """For one channel of floats. Every hole becomes infinite."""

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags

    def scratch_bytes(self, source: Spec) -> int:
        return 0

    def cpu(self, image: Array, *members: Array) -> Outcome:
        holes = np.isnan(UNSTATED.settled(image).decode(image))
        return Outcome([np.where(holes, image.dtype.type(np.inf), image)])

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        from gpuproc.ops.convert.cuda import raw_planes

        return Queued([raw_planes(lane, operands.images, UNSTATED)[0]])
