"""Mirroring some of the images."""

from dataclasses import dataclass, replace
from numbers import Real
from struct import Struct

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.ops.augment.draws import UNIT, RandomStep
from gpuproc.ops.step import Operands, Outcome, Queued, Step


@dataclass(frozen=True)
class _Flip(Step):
    """A RandomFlip as it has fallen for one file."""

    mirrors: bool

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        return [source]

    def values(self, source: Spec) -> tuple[float, ...]:
        return (self.mirrors,)

    def cpu(self, image: Array, companion: Array | None = None, *further: Array) -> Outcome:
        return Outcome([np.ascontiguousarray(image[:, ::-1]) if self.mirrors else image])


_FLIPS = _Flip(False), _Flip(True)


@dataclass(frozen=True)
class RandomFlip(RandomStep):
    """Mirror an image from left to right, with the probability `p`."""

    p: float = 0.5

    _name, _layout = b"flip", Struct("<I")

    def __post_init__(self) -> None:
        if not (isinstance(self.p, Real) and 0 <= self.p <= 1):
            raise UsageError(f"p is a probability, from 0 to 1; got {self.p!r}")
        object.__setattr__(self, "p", float(self.p))

    def mirrors(self, position: int) -> bool:
        return self.draws(position)[0] * UNIT < self.p

    @property
    def takes_ids(self) -> None:
        return None

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags._replace(geo=None)

    def for_position(self, position: int) -> Step:
        return _FLIPS[self.mirrors(position)]

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        return [source]

    def scratch_bytes(self, source: Spec) -> int:
        return 0

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        sources, mirrors = operands.images, operands.values[:, 0] != 0
        plain, targets = (
            View.of_rows(sources.spec, sources.ptr, sources.pitch),
            lane.images(sources.spec, sources.count),
        )
        mirrored = plain.mirrored()
        view = replace(
            plain,
            origin=np.where(mirrors, mirrored.origin, plain.origin),
            pixel_stride=np.where(mirrors, mirrored.pixel_stride, plain.pixel_stride),
        )
        rearrange(lane, view, targets)
        return Queued([targets])
