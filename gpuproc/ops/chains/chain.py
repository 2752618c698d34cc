"""A sequence of steps, checked by handing a kind down through them."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from gpuproc.core.errors import UsageError
from gpuproc.core.names import is_open
from gpuproc.ops.step import (
    Compound,
    Geometric,
    Matching,
    Measuring,
    Random,
    Remapping,
    Splitting,
    Step,
    Surveying,
    Tiling,
)
from gpuproc.samples.kinds import CALIBRATION, CLOUD, DISPARITY, MASK, PICTURE, UNKNOWN, Kind
from gpuproc.samples.needs import Need


class Trace(NamedTuple):
    """What a chain does with an input of one kind.

    `reads_disparities`: a step takes the values as disparities.
    `guesses_holes`: they have no encoding, and a step changes them before their holes are told.
    `keeps_ids`: the values are a mask's at the end, or where they are compared.
    """

    made: Kind
    reads_disparities: bool = False
    guesses_holes: bool = False
    keeps_ids: bool = False


class Node(NamedTuple):
    """A step's position in `Chain.steps`. A compound step also has the nodes of each of its parts."""

    position: int
    parts: tuple[list["Node"], ...] = ()


class Chain:
    """Making one raises UsageError if the steps cannot work together.

    `kind` is that of the inputs, and `made` that of the outputs. In `steps`, neighbours are joined where they
    know how, and a compound step is followed by its own. `outline` says how they nest. `needs` has each
    step's position with each of its needs. `suffixes` are the names to reserve. If it `makes_pairs`, the
    right view is an output too.
    """

    def __init__(self, steps: Sequence[Step], kind: str | None = None) -> None:
        nested, self._given = steps, tuple(_flattened(steps))
        steps = self._given
        if sum(need.is_written for step in steps for need in step.needs) > 1:
            raise UsageError("give --calib to one step only: it follows the pixels through them all")
        if (views := sum(need.is_view for step in steps for need in step.needs)) > 1:
            raise UsageError("give --right to one step only: the right view goes through them all")
        for at, step in enumerate(steps):
            _check_camera(step, steps[:at])
            step.check_after(steps[:at])
        self.matches = any(isinstance(step, Matching) for step in steps)
        self.makes_pairs = bool(views) and not self.matches
        self.kind = Kind.named(kind) if kind else self._kind_by_steps()
        self.made, self.reads_disparities, self._guesses_holes, _ = self.trace(self.kind)
        self.steps: list[Step] = []
        self.outline = self._laid_out(nested, Counter())
        self.compounds = [step for step in self.steps if isinstance(step, Compound)]
        self.needs: list[tuple[int, Need]] = [
            (at, need) for at, step in enumerate(self.steps) for need in step.needs
        ]
        self.measuring = [step for step in steps if isinstance(step, Measuring)]
        self.is_random = any(isinstance(step, Random) for step in steps)
        self.remaps = any(isinstance(step, Remapping) for step in steps)
        self.moves_pixels = self.remaps or any(
            isinstance(step, Geometric) and step.moves_pixels for step in steps
        )
        self.scales = any(isinstance(step, Geometric) and step.scales for step in steps)
        self.skips_empty = any(isinstance(step, Tiling) and step.skips_empty for step in steps)
        self.needs_survey = any(isinstance(step, Surveying) and step.survey() for step in steps)
        reserved = [step.suffixes(None) for step in steps if isinstance(step, Splitting)]
        self.suffixes = tuple(map("".join, product(*reserved)))

    @property
    def makes_images(self) -> bool:
        """Whether there is anything to write."""
        return any(map(makes_images, self._given))

    @property
    def ends_in_images(self) -> bool:
        """Whether a run with no output gives the images to its caller."""
        return not self._given or makes_images(self._given[-1])

    @property
    def makes_one_image(self) -> bool:
        has_one_name = len(self.suffixes) == 1 and not is_open(self.suffixes)
        return self.ends_in_images and has_one_name and not self.makes_pairs

    @property
    def takes_pictures(self) -> bool:
        """Whether a sample's second picture goes through every step, as another view of the same scene."""
        return self.kind.name in (UNKNOWN, PICTURE) and not (self.reads_disparities or self.matches)

    def check_limit(self, max_pixels: int) -> None:
        for step in self._given:
            if isinstance(step, Geometric | Remapping):
                step.check_limit(max_pixels)

    def guesses_holes(self, kind: Kind) -> bool:
        """Whether the holes of a map with no encoding have to be marked before the first step."""
        if kind.is_follower:
            return kind.name == DISPARITY and kind.encoding is None and self.scales
        return self._guesses_holes if kind == self.kind else self.trace(kind).guesses_holes

    def trace(self, kind: Kind) -> Trace:
        """Raises UsageError if the chain cannot work on this kind."""
        trace = _trace(self._given, kind)
        if trace.made.unscaled and trace.made.unscaled.is_certain:
            raise UsageError(trace.made.unscaled.message)
        return trace

    def _laid_out(self, steps: Sequence[Step], seen: Counter[type]) -> list[Node]:
        """Add these steps to the chain's. `seen` counts the earlier ones of each type."""
        nodes: list[Node] = []
        for step in steps:
            seen[kind := type(step)] += 1
            if isinstance(step, Random) and seen[kind] > 1:
                step = step.numbered(seen[kind] - 1)
            if nodes and not nodes[-1].parts and (both := self.steps[-1].joined(step)) is not None:
                self.steps[-1] = both
                continue
            position, parts = len(self.steps), step.parts if isinstance(step, Compound) else ()
            self.steps.append(step)
            nodes.append(Node(position, tuple(self._laid_out(part, seen) for part in parts)))
        return nodes

    def _kind_by_steps(self) -> Kind:
        """The inputs' kind, if a step states one and the steps before it would not change that kind."""
        kind = Kind()
        for at, step in enumerate(self._given):
            taken = step.takes(Kind())
            if taken.name in (MASK, DISPARITY):
                stated = Kind(taken.name, taken.encoding, is_inferred=taken.name == DISPARITY)
                is_scaled = any(isinstance(each, Geometric) and each.scales for each in self._given[:at])
                is_intact = taken.name == MASK or (at > 0 and not (kind.blended_by or is_scaled))
                with contextlib.suppress(UsageError):
                    if is_intact and _trace(self._given[:at], stated).made[:2] == stated[:2]:
                        return stated
            if (kind := step.makes(step.takes(kind))).name != UNKNOWN:
                break
        return Kind()


def as_steps(steps: Step | Sequence[Step]) -> tuple[Step, ...]:
    listed = tuple(steps) if isinstance(steps, Iterable) else (steps,)
    for step in listed:
        if not isinstance(step, Step):
            from gpuproc.ops.chains.foreign import refuse_foreign

            refuse_foreign(step)
    return listed


def makes_images(step: Step) -> bool:
    return not isinstance(step, Measuring) or step.makes_images


def _check_camera(step: Step, earlier: Sequence[Step]) -> None:
    """After a lens's map, any other camera than the one that is handed on would give wrong points."""
    if any(need.kind.name == CALIBRATION and not need.is_written for need in step.needs):
        for before in earlier:
            if isinstance(before, Remapping):
                raise UsageError(f"{before.name} hands its new camera on, so give none to {step.name}")


def _trace(steps: Sequence[Step], kind: Kind) -> Trace:
    reads = compares_ids = False
    scales = any(isinstance(step, Geometric) and step.scales for step in steps)
    guesses = kind.name == DISPARITY and kind.encoding is None and scales
    for at, step in enumerate(steps):
        if kind.name == CLOUD:
            raise UsageError(f"this {steps[at - 1].name} makes a point cloud, so it must be the last step")
        taken = step.takes(kind)
        if taken.name == DISPARITY and kind.name != DISPARITY:
            reads = True
            guesses = guesses or (taken.encoding is None and bool(kind.blended_by or kind.scaled_by))
        compares_ids |= taken.name == MASK and any(need.is_counterpart for need in step.needs)
        kind = step.makes(taken)
    return Trace(kind, reads or kind.name == DISPARITY, guesses, compares_ids or kind.name == MASK)


def _flattened(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for part in step.parts if isinstance(step, Compound) else ():
            yield from _flattened(part)
