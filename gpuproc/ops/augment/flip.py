"""Mirror images at random."""

from dataclasses import dataclass, replace
from struct import Struct

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.draws import UNIT, RandomStep
from gpuproc.ops.step import Geometric, Operands, Outcome, Queued, Step
from gpuproc.samples.geometry import IDENTITY, Geometry
from gpuproc.samples.images import ImageInfo


@dataclass(frozen=True)
class _DrawnFlip(Geometric):
    """A RandomFlip with its draw for one sample."""

    mirrors: bool
    is_vertical: bool

    def geometry(self, source: Spec) -> list[Geometry]:
        if not self.mirrors:
            return [IDENTITY]
        return [
            Geometry(yy=-1, y0=source.height - 1)
            if self.is_vertical
            else Geometry(xx=-1, x0=source.width - 1)
        ]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]

    def values(self, source: Spec) -> tuple[float, ...]:
        return (self.mirrors,)

    def cpu(self, image: Array, *members: Array) -> Outcome:
        return Outcome(
            [np.ascontiguousarray(np.flip(image, 0 if self.is_vertical else 1)) if self.mirrors else image]
        )


_FLIPS = {
    (mirrors, vertical): _DrawnFlip(mirrors, vertical)
    for mirrors in (False, True)
    for vertical in (False, True)
}


@dataclass(frozen=True)
class RandomFlip(RandomStep, Geometric):
    """Mirror an image from left to right, with the probability `p`. No value changes, in any kind."""

    p: float = 0.5

    _name, _layout = b"flip", Struct("<I")
    _is_vertical = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", arguments.probability(self.p))

    def mirrors(self, position: int) -> bool:
        return self.draws(position)[0] * UNIT < self.p

    def drawn(self, position: int) -> Step:
        return _FLIPS[self.mirrors(position), self._is_vertical]

    def handles(self, image: ImageInfo) -> bool:
        return True

    def geometry(self, source: Spec) -> list[Geometry]:
        """That of an image that is not mirrored. The engine asks the drawn step instead."""
        return [IDENTITY]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]

    def scratch_bytes(self, source: Spec) -> int:
        return 0

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        sources, mirrors = operands.images, operands.values[:, 0] != 0
        plain = View.of_rows(sources.spec, sources.ptr, sources.pitch)
        mirrored = plain.upside_down() if self._is_vertical else plain.mirrored()
        targets = lane.images(sources.spec, sources.count)
        view = replace(
            plain,
            origin=np.where(mirrors, mirrored.origin, plain.origin),
            row_stride=np.where(mirrors, mirrored.row_stride, plain.row_stride),
            pixel_stride=np.where(mirrors, mirrored.pixel_stride, plain.pixel_stride),
        )
        rearrange(lane, view, targets)
        return Queued([targets])


@dataclass(frozen=True)
class RandomVerticalFlip(RandomFlip):
    """Turn an image upside down by mirroring it, with the probability `p`. No value changes, in any kind."""

    _name, _is_vertical = b"vertical flip", True
