"""The matrices of a batch's samples. They are worked out again from the draws, if anybody asks for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.chains.chain import Chain, Node
from gpuproc.ops.step import Compound, Geometric, Random, Step
from gpuproc.samples.geometry import IDENTITY, Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import Kind

# A geometry depends on nothing but the image's size, so any image of that size stands for it.
_ANY_TYPE, _ANY_KIND = np.dtype(np.uint8), Kind(is_follower=True)

_View = tuple[Geometry, Spec]


class Draws(NamedTuple):
    """What settles the geometry of a batch. `sizes` are those of its pictures as they were read."""

    steps: Sequence[Step]
    kind: str | None
    seed: int
    epoch: int
    keys: Array
    sizes: Array

    def transforms(self) -> list[Array]:
        """For each view, the 3 x 3 matrix of each sample."""
        steps = [step.drawing_by(self._identify) if isinstance(step, Random) else step for step in self.steps]
        chain, matrices = Chain(steps, self.kind), []
        if chain.remaps:
            raise UsageError("a lens has no matrix, so a batch of rectified frames has no transforms")
        for position, (width, height) in enumerate(self.sizes.tolist()):
            views = _followed(chain, chain.outline, (IDENTITY, Spec(width, height, 1, _ANY_TYPE)), position)
            matrices.append([geometry.transform() for geometry, _ in views])
        return [np.array(own) for own in zip(*matrices, strict=True)]

    def _identify(self, position: int) -> tuple[int, int, int]:
        return self.seed, self.epoch, self.keys.item(position)


def _followed(chain: Chain, nodes: list[Node], start: _View, position: int) -> list[_View]:
    views = [start]
    for node in nodes:
        if isinstance(step := chain.steps[node.position], Compound):
            parts = [[] if part is None else node.parts[part] for _, part in step.taken(position)]
            views = [
                made for view in views for part in parts for made in _followed(chain, part, view, position)
            ]
        elif isinstance(step, Geometric):
            views = [_moved(step, *view, position) for view in views]
    return views


def _moved(step: Step, geometry: Geometry, source: Spec, position: int) -> _View:
    step = step.bind(ImageInfo.of(source, _ANY_KIND))
    step = step.drawn(position) if isinstance(step, Random) else step
    if not isinstance(step, Geometric):
        return geometry, source
    made = step.outputs(source)[0]
    return geometry.then(step.geometry(source)[0], source, made), made
