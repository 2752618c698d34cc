"""Steps that are made of other steps: some chosen at random, or several views of one image."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from numbers import Real
from struct import Struct
from typing import Any, Self

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.augment.draws import UNIT, Identify, RandomStep
from gpuproc.ops.chains.chain import as_steps
from gpuproc.ops.step import Compound, Measuring, Random, Splitting, Step, Surveying


class _Compound(RandomStep, Compound):
    _layout = Struct("<I")
    _parts: tuple[tuple[Step, ...], ...] = ()

    @property
    def parts(self) -> tuple[tuple[Step, ...], ...]:
        return self._parts

    def mapped(self, change: Callable[[Step], Step]) -> Self:
        return self._with(_parts=tuple(tuple(map(change, part)) for part in self.parts))

    def drawing_by(self, identify: Identify) -> Self:
        drawing = self.mapped(lambda step: step.drawing_by(identify) if isinstance(step, Random) else step)
        return drawing._with(_identify=identify)

    def _set_parts(self, field: str, given: Any) -> None:
        """`given` is a list of parts, and a part is a step or a list of them."""
        name = type(self).__name__
        if not isinstance(given, Iterable) or not (parts := tuple(map(as_steps, given))):
            raise UsageError(f"{name} takes a list of one or more steps, or of lists of steps")
        for step in (step for part in parts for step in part):
            splits = isinstance(step, Splitting) and step.suffixes(None) != ("",)
            if splits or step.needs or isinstance(step, Measuring | Surveying):
                raise UsageError(
                    f"{name} takes steps that make one image of one image, and {type(step).__name__} does"
                    " more: put it before or after"
                )
        vars(self).update({field: parts, "_parts": parts})


@dataclass(frozen=True)
class RandomApply(_Compound):
    """Run all of `transforms` on an image with the probability `p`, and otherwise none of them."""

    transforms: Step | Sequence[Step]
    p: float = 0.5

    _name = b"apply"

    def __post_init__(self) -> None:
        if not (isinstance(self.p, Real) and 0 <= self.p <= 1):
            raise UsageError(f"p is a probability, from 0 to 1; got {self.p!r}")
        self._set_parts("transforms", [self.transforms])
        vars(self)["transforms"] = self.parts[0]

    def taken(self, position: int) -> tuple[tuple[str, int | None], ...]:
        return (("", 0 if self.draws(position)[0] * UNIT < self.p else None),)


@dataclass(frozen=True)
class RandomChoice(_Compound):
    """Run one of `transforms` on each image. Each is a step or a list of steps, and `p` has their weights."""

    transforms: Sequence[Step | Sequence[Step]]
    p: Sequence[float] | None = None

    _name = b"choice"

    def __post_init__(self) -> None:
        self._set_parts("transforms", self.transforms)
        if self.p is None:
            return
        weights: tuple[Any, ...] = tuple(self.p) if isinstance(self.p, Iterable) else ()
        are_numbers = all(isinstance(each, Real) and 0 <= float(each) < math.inf for each in weights)
        if len(weights) != len(self.parts) or not are_numbers or not any(weights):
            raise UsageError(
                f"p has a weight from 0 up for each of the {len(self.parts)} choices, and not all 0;"
                f" got {self.p!r}"
            )
        vars(self)["p"] = tuple(map(float, weights))

    def taken(self, position: int) -> tuple[tuple[str, int | None], ...]:
        ends = list(accumulate(self.p or [1.0] * len(self.parts)))
        return (("", bisect_right(ends, self.draws(position)[0] * UNIT * ends[-1])),)


@dataclass(frozen=True)
class Views(_Compound, Splitting):
    """Several views of one decoded image, each made by its own list of steps and with its own draws.

    Their outputs get the suffixes _0, _1 and so on. Later steps run on each, with the same draws for all.
    """

    views: Sequence[Step | Sequence[Step]]

    def __post_init__(self) -> None:
        self._set_parts("views", self.views)

    def suffixes(self, source: Spec | None) -> tuple[str, ...]:
        return tuple(f"_{number}" for number in range(len(self.parts)))

    def taken(self, position: int) -> tuple[tuple[str, int | None], ...]:
        return tuple((suffix, number) for number, suffix in enumerate(self.suffixes(None)))
