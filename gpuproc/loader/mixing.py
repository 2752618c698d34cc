"""MixUp and CutMix: steps that mix each image of a batch with the one before it."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Spec
from gpuproc.core.tensor_form import Mix
from gpuproc.ops.step import Compound, Splitting, Step
from gpuproc.samples.kinds import Kind


@dataclass(frozen=True)
class Mixing(Step):
    """The loader takes such a step out of the chain, and does it while it stacks a batch."""

    alpha: float = 1.0
    num_classes: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, Real) and 0 < float(self.alpha) < math.inf):
            raise UsageError(f"alpha is a number above 0; got {self.alpha!r}")
        classes = self.num_classes
        if classes is not None and not (isinstance(classes, Integral) and int(classes) >= 1):
            raise UsageError(f"num_classes is a whole number from 1 up; got {classes!r}")

    def takes(self, kind: Kind) -> Kind:
        raise UsageError(
            f"{type(self).__name__} mixes the images of a batch, so it works only in gpuproc.batches, as the"
            " last of the steps"
        )

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]

    @abstractmethod
    def mix(self, random: np.random.RandomState, width: int, height: int) -> Mix:
        """The draws for one batch of images of that size."""


@dataclass(frozen=True)
class MixUp(Mixing):
    """Blend each image of a batch, and its label, with the one before it. Only `batches` takes this step.

    The share that an image keeps is drawn for each batch from Beta(`alpha`, `alpha`). The labels become rows
    of `num_classes` probabilities. By default that is the number of the loader's classes.
    """

    def mix(self, random: np.random.RandomState, width: int, height: int) -> Mix:
        return Mix(float(random.beta(self.alpha, self.alpha)))


@dataclass(frozen=True)
class CutMix(Mixing):
    """Paste into each image of a batch a box from the one before it. Only `batches` takes this step.

    The box is drawn for each batch as in torchvision: its share of the area comes from Beta(`alpha`,
    `alpha`), and it is cut at the edges. The labels become rows of `num_classes` probabilities, mixed by
    area. By default that is the number of the loader's classes.
    """

    def mix(self, random: np.random.RandomState, width: int, height: int) -> Mix:
        reach = math.sqrt(1 - random.beta(self.alpha, self.alpha)) / 2
        x, y = int(random.randint(width)), int(random.randint(height))
        across, down = int(reach * width), int(reach * height)
        left, top, right, bottom = max(x - across, 0), max(y - down, 0), x + across, y + down
        right, bottom = min(right, width), min(bottom, height)
        return Mix(1 - (right - left) * (bottom - top) / (width * height), (left, top, right, bottom))


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, each followed by those inside it."""
    for step in steps:
        yield step
        for part in step.parts if isinstance(step, Compound) else ():
            yield from flattened(part)


def mixings_in(steps: Sequence[Step]) -> list[Mixing]:
    return [step for step in flattened(steps) if isinstance(step, Mixing)]


def without_mixing(steps: Sequence[Step]) -> tuple[Sequence[Step], Step | None]:
    """The steps for each image, and the last step if it is for a whole batch."""
    if not mixings_in(steps):
        return steps, None
    if mixings_in(steps[:-1]) or not _only_mixes(steps[-1]):
        raise UsageError(
            "MixUp and CutMix work on a whole batch, so one of them comes last, with no other step beside"
            " it. For both, end the steps with gpuproc.RandomChoice([gpuproc.MixUp(), gpuproc.CutMix()])"
        )
    return steps[:-1], steps[-1]


def drawn_mix(step: Step, random: np.random.RandomState, width: int, height: int) -> Mix | None:
    """What the last step does with one batch. None if it leaves this one as it is."""
    while isinstance(step, Compound):
        drawing = step.drawing_by(lambda position: (0, 0, position))
        assert isinstance(drawing, Compound)
        ((_, part),) = drawing.taken(int(random.randint(1 << 62, dtype=np.int64)))
        if part is None or not step.parts[part]:
            return None
        (step,) = step.parts[part]
    assert isinstance(step, Mixing)
    return step.mix(random, width, height)


def _only_mixes(step: Step) -> bool:
    if isinstance(step, Compound) and not isinstance(step, Splitting):
        return all(len(part) <= 1 and all(map(_only_mixes, part)) for part in step.parts)
    return isinstance(step, Mixing)
