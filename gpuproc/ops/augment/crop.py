"""Crop a random box and scale it to a fixed size."""

from dataclasses import InitVar, dataclass, replace
from functools import cached_property
from math import sqrt
from struct import Struct
from typing import Any, Self

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.lane import Lane
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.draws import UNIT, Identify, RandomStep
from gpuproc.ops.augment.flip import RandomFlip
from gpuproc.ops.geometry.rounding import rounding_of
from gpuproc.ops.geometry.window import Axis, Scaling, Window
from gpuproc.ops.interface.shared_options import checked_pair
from gpuproc.ops.resize.step import Resize
from gpuproc.ops.step import Geometric, Operands, Outcome, Queued, Step
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.rounding import Rounding
from gpuproc.stereo.encoding import Encoding

# Tries to find a box that fits, as in torchvision. Each takes two draws, and the box's place takes two more.
_ATTEMPTS = 10


@dataclass(frozen=True)
class RandomResizedCrop(RandomStep, Scaling):
    """Cut out a random box and scale it to `size`, which is (width, height) or the side of a square.

    As in torchvision, the box's share of the area is drawn from `scale`, and its width over its height from
    `ratio`. `filter` is one of Resize's, and is for pictures: masks, depths and disparities take the nearest
    pixel. `labels` says that the input is a mask, and `encoding` that it is a disparity map, whose values are
    scaled with its width. `interpolation` is torchvision's name for `filter`.
    """

    size: int | tuple[int, int]
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    filter: str = "bilinear"
    labels: bool = False
    encoding: Encoding | str | None = None
    interpolation: InitVar[Any] = None
    antialias: InitVar[bool | None] = True

    scales = True
    # Resize's forms do the work.
    _folder = Resize._folder
    _name, _layout = b"crop", Struct(f"<{2 * _ATTEMPTS + 2}I")
    # The RandomFlip that came next, if this step does its work too.
    _flip = None

    def __post_init__(self, interpolation: Any, antialias: bool | None) -> None:
        filter = self.filter if interpolation is None else interpolation
        if self.filter not in (filter, RandomResizedCrop.filter):
            raise UsageError("filter and interpolation are two names for one option: give one of them")
        arguments.check_antialias(antialias)
        if not isinstance(filter, str):
            filter = arguments.filter_name(filter, arguments.SCALING_FILTERS)
        object.__setattr__(self, "filter", filter)
        object.__setattr__(self, "size", arguments.sides("size", self.size))
        object.__setattr__(self, "scale", arguments.bounds("scale", self.scale, "(0.08, 1.0)"))
        object.__setattr__(self, "ratio", arguments.bounds("ratio", self.ratio, "(0.75, 1.33)"))
        if self.scale[0] > 1:
            raise UsageError(
                f"scale is a share of the image's area, so it starts at 1 or less; got {self.scale}"
            )
        self._resize  # noqa: B018  It checks the other options.

    @cached_property
    def _resize(self) -> Resize:
        """The resize of the whole image. Its CUDA form takes each sample's box from the operands."""
        filter = "nearest" if self.labels or self.encoding is not None else self.filter
        return Resize(self._sides, "stretch", filter=filter, labels=self.labels, encoding=self.encoding)

    @cached_property
    def _sides(self) -> tuple[int, int]:
        return checked_pair("size", self.size)

    @property
    def blends(self) -> bool:
        return self._resize.blends

    def joined(self, later: Step) -> Step | None:
        return self._with(_flip=later) if type(later) is RandomFlip else None

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        kind = image.kind
        resize = (self._resize._with(filter=None) if kind.takes_nearest else self._resize).bind(image)
        if kind.is_follower and not kind.takes_nearest:
            resize = resize._with(filter=RandomResizedCrop.filter)
        return self._with(_resize=resize)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return self._resize.tags_after(tags, source)

    def drawing_by(self, identify: Identify) -> Self:
        return self._with(_identify=identify, _flip=self._flip and self._flip.drawing_by(identify))

    def drawn(self, position: int) -> Step:
        return _DrawnCrop(self, position)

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

    def geometry(self, source: Spec) -> list[Geometry]:
        """That of the largest box. The engine asks the drawn step instead."""
        return self._resize.geometry(source)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return self._resize.outputs(source)

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        self._resize.check_limit(max_pixels)

    def cpu_seconds(self, source: Spec) -> float:
        return self._resize.cpu_seconds(source)

    def scratch_bytes(self, source: Spec) -> int:
        # A side that keeps its length needs no weights, but a smaller box does. So ask for another length.
        width, height = self._sides
        width, height = source.width + (source.width == width), source.height + (source.height == height)
        return self._resize.scratch_bytes(replace(source, width=width, height=height))

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        return self._resize.cuda(lane, operands)


@dataclass(slots=True)
class _DrawnCrop(Geometric):
    """A RandomResizedCrop for one sample. It is cheap to make, and draws only when it is asked."""

    crop: RandomResizedCrop
    position: int

    def window(self, source: Spec) -> Window:
        return self.crop.window(self.position, source)

    def rounding(self, source: Spec) -> Rounding:
        return rounding_of(self.window(source))

    def geometry(self, source: Spec) -> list[Geometry]:
        return [self.window(source).geometry]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return self.crop.outputs(source)

    def values(self, source: Spec) -> tuple[float, ...]:
        return self.crop.window(self.position, source).values

    def cpu(self, image: Array, *members: Array) -> Outcome:
        return self.crop._resize._with(_window=self.window(Spec.of(image))).cpu(image)
