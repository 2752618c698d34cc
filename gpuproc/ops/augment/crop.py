"""A random box of each image, at one size."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from math import sqrt
from numbers import Integral, Real
from struct import Struct
from typing import Any, Self

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.lane import Lane
from gpuproc.ops.augment.draws import UNIT, RandomStep
from gpuproc.ops.augment.flip import RandomFlip
from gpuproc.ops.geometry.window import Axis, Window
from gpuproc.ops.interface.shared_options import checked_pair
from gpuproc.ops.resize.step import Resize
from gpuproc.ops.step import Operands, Outcome, Queued, Step

# As in torchvision. Each takes two draws, and the box's place takes two more.
_ATTEMPTS = 10


@dataclass(frozen=True)
class RandomResizedCrop(RandomStep):
    """Cut out a random box and scale it to `size`, which is (width, height) or the side of a square.

    As in torchvision, the box's share of the area is drawn from `scale`, and its width over its height from
    `ratio`. `filter` is one of Resize's. `labels` makes it "nearest", and keeps a palette image's ids.
    """

    size: int | tuple[int, int]
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    filter: str = "bilinear"
    labels: bool = False

    _name, _layout = b"crop", Struct(f"<{2 * _ATTEMPTS + 2}I")
    # The RandomFlip that came next, if its work is taken over.
    _flip = None

    def __post_init__(self) -> None:
        sides = (self.size, self.size) if isinstance(self.size, Integral) else self.size
        object.__setattr__(self, "size", checked_pair("size", sides))
        object.__setattr__(self, "scale", _checked_bounds("scale", self.scale, "(0.08, 1.0)"))
        object.__setattr__(self, "ratio", _checked_bounds("ratio", self.ratio, "(0.75, 1.33)"))
        if self.scale[0] > 1:
            raise UsageError(
                f"scale is a share of the image's area, so it starts at 1 or less; got {self.scale}"
            )
        self._whole  # noqa: B018  It checks the filter.

    @cached_property
    def _whole(self) -> Resize:
        """The resize of the largest box. On the GPU it takes every box from the operands."""
        return Resize(
            self._sides, "stretch", filter="nearest" if self.labels else self.filter, labels=self.labels
        )

    @cached_property
    def _sides(self) -> tuple[int, int]:
        return checked_pair("size", self.size)

    @property
    def blends(self) -> bool:
        return self._whole.blends

    @property
    def takes_ids(self) -> bool:
        return self.labels

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        whole = self._whole.for_tags(tags, source)
        return self if whole is self._whole else self._with(_whole=whole)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return self._whole.tags_after(tags, source)._replace(geo=None)

    def joined(self, later: Step) -> Step | None:
        return self._with(_flip=later) if type(later) is RandomFlip else None

    def for_position(self, position: int) -> Step:
        return _Drawn(self, position)

    def box(self, position: int, width: int, height: int) -> tuple[int, int, int, int]:
        """Left, top, width and height. If no attempt fits, it is the middle, in the nearest allowed shape."""
        draws, (least, most), (narrowest, widest) = self.draws(position), self.scale, self.ratio
        for at in range(2, len(draws), 2):
            area = width * height * (least + (most - least) * draws[at] * UNIT)
            ratio = narrowest * (widest / narrowest) ** (draws[at + 1] * UNIT)
            across, down = round(sqrt(area * ratio)), round(sqrt(area / ratio))
            if 0 < across <= width and 0 < down <= height:
                return (
                    draws[0] * (width - across + 1) >> 32,
                    draws[1] * (height - down + 1) >> 32,
                    across,
                    down,
                )
        across, down = min(width, round(height * widest) or 1), min(height, round(width / narrowest) or 1)
        return (width - across) // 2, (height - down) // 2, across, down

    def window(self, position: int, source: Spec) -> Window:
        left, top, across, down = self.box(position, source.width, source.height)
        (width, height), flip = self._sides, self._flip
        mirrors = flip is not None and flip.mirrors(position)
        return Window(Axis.scaling(across, width, left), Axis.scaling(down, height, top), mirrors)

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        return self._whole.outputs(source)

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        self._whole.check_limit(max_pixels)

    def preload(self, form: str) -> None:
        self._whole.preload(form)

    def cpu_seconds(self, source: Spec) -> float:
        return self._whole.cpu_seconds(source)

    def scratch_bytes(self, source: Spec) -> int:
        # A side that has its length already needs no weights, but a shorter box's does.
        width, height = self._sides
        width, height = source.width + (source.width == width), source.height + (source.height == height)
        return self._whole.scratch_bytes(replace(source, width=width, height=height))

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        return self._whole.cuda(lane, operands)


@dataclass(slots=True)
class _Drawn(Step):
    """A RandomResizedCrop for one file. It is no Resize, whose checks would take longer than the draws."""

    crop: RandomResizedCrop
    position: int

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        return self.crop.outputs(source)

    def values(self, source: Spec) -> tuple[float, ...]:
        return self.crop.window(self.position, source).values

    def cpu(self, image: Array, companion: Array | None = None, *further: Array) -> Outcome:
        whole, given = self.crop._whole, self.crop.window(self.position, Spec.of(image))
        options = {each.name: getattr(whole, each.name) for each in fields(whole)}
        return _ResizeOfWindow(**options, given=given)._with(_white=whole._white).cpu(image)


@dataclass(frozen=True)
class _ResizeOfWindow(Resize):
    given: Window = field(kw_only=True)

    def window(self, source: Spec) -> Window:
        return self.given


def _checked_bounds(name: str, value: Any, example: str) -> tuple[float, float]:
    pair: tuple[Any, ...] = tuple(value) if isinstance(value, Iterable) else ()
    is_pair = len(pair) == 2 and all(isinstance(each, Real) for each in pair)
    if not (is_pair and 1e-9 <= pair[0] <= pair[1] <= 1e9):
        raise UsageError(f"{name} is (least, greatest), from 1e-9 to 1e9, such as {example}; got {value!r}")
    return float(pair[0]), float(pair[1])
