"""Scale the whole image to a random size."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from struct import Struct
from typing import Any, Self

from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.lane import Lane
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.choosing import DrawnMove, Moving
from gpuproc.ops.augment.draws import below, uniform
from gpuproc.ops.geometry.window import Axis, Window, check_pixels
from gpuproc.ops.resize.step import SUPPORTS, Resize
from gpuproc.ops.step import Operands, Outcome, Queued, Step
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo

_LAST_DRAW = 2**32 - 1


class _DrawnScaling(DrawnMove):
    def window(self, source: Spec) -> Window:
        """Run-length masks follow this, to take the same nearest pixels as other masks."""
        return self.chosen(source)


class _Scaling(Moving[Window]):
    """Resize's forms do the work. Pictures take `interpolation`, and the other kinds the nearest pixel."""

    scales = draws_size = True
    _folder = Resize._folder
    _layout = Struct("<I")
    _resize = Resize(factor=2)

    @abstractmethod
    def size_for(self, draw: int, width: int, height: int) -> tuple[int, int]:
        """The new width and height. They do not shrink as the draw grows."""

    def _set_filter(self, interpolation: Any, antialias: Any) -> None:
        arguments.check_antialias(antialias)
        filter = arguments.filter_name(interpolation, arguments.SCALING_FILTERS)
        self._set(interpolation=filter, _resize=Resize(factor=2, filter=filter))

    @property
    def blends(self) -> bool:
        return self._resize.blends

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        resize = self._resize._with(filter=None) if image.kind.takes_nearest else self._resize
        bound = resize.bind(image)
        if image.kind.is_follower and not image.kind.takes_nearest:
            bound = bound._with(filter="bilinear")
        return self._with(_resize=bound)

    def choose(self, position: int, source: Spec) -> Window:
        return self._window(self.draws(position)[0], source)

    def drawn(self, position: int) -> Step:
        return _DrawnScaling(self, position)

    def made_by(self, chosen: Window, source: Spec) -> Spec:
        return self._resize._with(_window=chosen).outputs(source)[0]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [self.made_by(self._window(_LAST_DRAW, source), source)]

    def geometry_of(self, chosen: Window, source: Spec) -> Geometry:
        return chosen.geometry

    def values_of(self, chosen: Window) -> tuple[float, ...]:
        return chosen.values

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return self._resize.tags_after(tags, source)

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        if source is not None:
            largest = self.size_for(_LAST_DRAW, source.width, source.height)
            check_pixels(type(self).__name__, *largest, max_pixels, source)

    def scratch_bytes(self, source: Spec) -> int:
        # A smaller result may need what the largest does not: more weights, and an image between two passes.
        largest = self._window(_LAST_DRAW, source)
        weights = 8 * SUPPORTS[self._resize.chosen_filter] * (source.width + source.height)
        between = replace(source, width=largest.x.size).device_bytes if self.blends else 0
        return self._resize._with(_window=largest).scratch_bytes(source) + weights + between

    def apply(self, chosen: Window, image: Array) -> Outcome:
        return self._resize._with(_window=chosen).cpu(image)

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        return self._resize.cuda(lane, operands)

    def _window(self, draw: int, source: Spec) -> Window:
        width, height = self.size_for(draw, source.width, source.height)
        return Window(Axis.scaling(source.width, width or 1), Axis.scaling(source.height, height or 1))


@dataclass(frozen=True)
class RandomResize(_Scaling):
    """Scale the shorter side to a random length from `min_size` up to, but not including, `max_size`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    _name = b"resize"

    def __post_init__(self) -> None:
        least = arguments.whole_number("min_size", self.min_size)
        self._set(min_size=least, max_size=arguments.whole_number("max_size", self.max_size, least))
        self._set_filter(self.interpolation, self.antialias)

    def size_for(self, draw: int, width: int, height: int) -> tuple[int, int]:
        new, old = self.min_size + below(draw, self.max_size - self.min_size), min(width, height)
        return width * new // old, height * new // old


@dataclass(frozen=True)
class RandomShortestSize(_Scaling):
    """Scale the shorter side to one of the lengths in `min_size`, or less if the longer passes `max_size`."""

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    _name = b"shortest size"
    _lengths = (1,)

    def __post_init__(self) -> None:
        given = tuple(self.min_size) if isinstance(self.min_size, Iterable) else (self.min_size,)
        lengths = tuple(arguments.whole_number("min_size", each) for each in given or [given])
        most = None if self.max_size is None else arguments.whole_number("max_size", self.max_size)
        self._set(min_size=lengths, max_size=most, _lengths=sorted(lengths))
        self._set_filter(self.interpolation, self.antialias)

    def size_for(self, draw: int, width: int, height: int) -> tuple[int, int]:
        factor = self._lengths[below(draw, len(self._lengths))] / min(width, height)
        if self.max_size is not None:
            factor = min(factor, self.max_size / max(width, height))
        return int(width * factor), int(height * factor)


@dataclass(frozen=True)
class ScaleJitter(_Scaling):
    """Scale to fit inside `target_size`, which is (width, height), times a factor from `scale_range`."""

    target_size: tuple[int, int]
    scale_range: tuple[float, float] = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    _name = b"scale jitter"

    def __post_init__(self) -> None:
        self._set(
            target_size=arguments.sides("target_size", self.target_size),
            scale_range=arguments.bounds("scale_range", self.scale_range, "(0.1, 2.0)"),
        )
        self._set_filter(self.interpolation, self.antialias)

    def size_for(self, draw: int, width: int, height: int) -> tuple[int, int]:
        factor = min(self.target_size[0] / width, self.target_size[1] / height) * uniform(
            draw, self.scale_range
        )
        return int(width * factor), int(height * factor)
