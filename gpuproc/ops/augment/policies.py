"""RandAugment and TrivialAugmentWide: each image gets operations that are drawn from a list."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from struct import Struct
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.lane import Lane
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.affine import sampler_for
from gpuproc.ops.augment.choosing import (
    DrawnMove,
    Moving,
    check_eight_bits,
    check_not_data,
    is_picture,
    retouched_tags,
)
from gpuproc.ops.augment.color import cpu, cuda
from gpuproc.ops.augment.color.operations import IDENTITY, Code, Operation
from gpuproc.ops.augment.draws import below
from gpuproc.ops.augment.timm_policy import DRAWS_EACH, MOST_OPERATIONS, TimmPolicy
from gpuproc.ops.geometry.affine import FILTERS, STILL, Sampler
from gpuproc.ops.geometry.placement import Placement, rotation, similarity_with_shear
from gpuproc.ops.step import Geometric, Operands, Outcome, Queued, Step
from gpuproc.samples import geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, Fill, Kind

# An operation, by torchvision's name, and its magnitude.
Pick = tuple[str, float]

_ENHANCING = {
    "Brightness": Code.BRIGHTNESS,
    "Color": Code.SATURATION,
    "Contrast": Code.CONTRAST,
    "Sharpness": Code.SHARPNESS,
}
_PLAIN = {"Identity": Code.IDENTITY, "AutoContrast": Code.AUTOCONTRAST, "Equalize": Code.EQUALIZE}
NAMES = (
    *_PLAIN,
    "ShearX",
    "ShearY",
    "TranslateX",
    "TranslateY",
    "Rotate",
    *_ENHANCING,
    "Posterize",
    "Solarize",
)
_MOST_BINS = 1 << 16
_TIMM_FILL = 128


def operation(name: str, magnitude: float, width: int, height: int) -> Operation:
    """What torchvision does for this pick."""
    if name in _PLAIN:
        return Operation(_PLAIN[name])
    if name in _ENHANCING:
        return Operation(_ENHANCING[name], 1 + magnitude)
    if name == "Posterize":
        return Operation(Code.POSTERIZE, int(magnitude))
    if name == "Solarize":
        return Operation(Code.SOLARIZE, 255 * magnitude)
    if name == "Rotate":
        return Operation(Code.MOVE, 0, rotation(width, height, magnitude, expand=False))
    if name in ("ShearX", "ShearY"):
        angle = math.degrees(math.atan(magnitude))
        matrix = similarity_with_shear((0, 0), 0, (0, 0), 1, (angle, 0) if name == "ShearX" else (0, angle))
    else:
        shift = -int(magnitude)
        matrix = (1, 0, shift, 0, 1, 0) if name == "TranslateX" else (1, 0, 0, 0, 1, shift)
    return Operation(Code.MOVE, 0, Placement(matrix, width, height))


@lru_cache(1024)
def _spaced(start: float, end: float, bins: int, index: int) -> float:
    """One of `bins` equal steps, rounded as `torch.linspace` rounds. That decides some whole numbers."""
    first, last = np.float32(start), np.float32(end)
    step = float((last - first) / np.float32(bins - 1))
    exact = float(first) + step * index if index < bins // 2 else float(last) - step * (bins - 1 - index)
    return float(np.float32(exact))


def _placements(chosen: list[Operation]) -> list[Placement]:
    return [each.placement for each in chosen if each.placement and each.placement.matrix != STILL]


@dataclass(frozen=True)
class _SingleMove(Geometric):
    """Says where one operation takes the pixels. It is never run."""

    placed: Placement

    def placement(self, source: Spec) -> Placement:
        """Run-length masks follow this, to take the same nearest pixels as other masks."""
        return self.placed

    def geometry(self, source: Spec) -> list[geometry.Geometry]:
        return [self.placed.geometry]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]


class _DrawnPolicy(DrawnMove):
    def single_moves(self, source: Spec) -> list[Step]:
        return list(map(_SingleMove, _placements(self.chosen(source))))


class _Policy(Moving[list[Operation]]):
    """Pictures get all the operations. The other members get those that move pixels."""

    changes_values = True
    _sampler = Sampler()
    _is_picture = True

    @abstractmethod
    def picks(self, position: int, source: Spec) -> list[Pick]: ...

    @abstractmethod
    def _greatest(self, name: str, source: Spec) -> float:
        """An operation's magnitude in the last bin. For Posterize it is the number of bits that are lost."""

    def _set_sampler(self, interpolation: Any, fill: Any, default_fill: Fill | None = None) -> None:
        filter, fill = arguments.filter_name(interpolation, FILTERS), arguments.picture_fill(fill)
        sampler = Sampler(filter, default_fill if fill is None else fill, has_alpha=True)
        self._set(interpolation=filter, fill=fill, _sampler=sampler)

    def _pick(self, name_draw: int, sign_draw: int, index: int, bins: int, source: Spec) -> Pick:
        name = NAMES[below(name_draw, len(NAMES))]
        if name in _PLAIN:
            return name, 0.0
        if name == "Solarize":
            return name, _spaced(1, 0, bins, index)
        if name == "Posterize":
            return name, round(8 - index / ((bins - 1) / self._greatest(name, source)))
        magnitude = _spaced(0, self._greatest(name, source), bins, index)
        return name, -magnitude if below(sign_draw, 2) else magnitude

    def takes(self, kind: Kind) -> Kind:
        check_not_data(self, kind)
        return kind

    def handles(self, image: ImageInfo) -> bool:
        return True

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        if image.kind.name == DISPARITY:
            raise InputError(
                f"{type(self).__name__} turns and shears images, and a disparity is a distance along a row:"
                " use depths, or ColorJitter",
                kind="mismatch",
            )
        if picture := is_picture(image.kind):
            check_eight_bits(self, image)
            image = image._replace(kind=image.kind._replace(tags=retouched_tags(image.kind.tags)))
        return self._with(_sampler=sampler_for(image, *self._sampler[:2]), _is_picture=picture)

    def drawn(self, position: int) -> Step:
        return _DrawnPolicy(self, position)

    def choose(self, position: int, source: Spec) -> list[Operation]:
        chosen = self._operations(position, source)
        if self._is_picture:
            return chosen
        still = Operation(Code.MOVE, 0, Placement(STILL, source.width, source.height))
        return [each if each.placement else still for each in chosen]

    def _operations(self, position: int, source: Spec) -> list[Operation]:
        picks = self.picks(position, source)
        return [operation(*pick, source.width, source.height) for pick in picks] or [IDENTITY]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [
            self._sampler.made(type(self).__name__, source, Placement(STILL, source.width, source.height))
        ]

    def geometry_of(self, chosen: list[Operation], source: Spec) -> geometry.Geometry:
        moved = geometry.IDENTITY
        for placement in _placements(chosen):
            moved = moved.then(placement.geometry, source, source)
        return moved

    def values_of(self, chosen: list[Operation]) -> tuple[float, ...]:
        return cuda.values_with_moves(chosen, self._sampler)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return retouched_tags(tags) if self._is_picture else tags

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        return self._sampler.fill

    def scratch_bytes(self, source: Spec) -> int:
        return cuda.HISTOGRAM_BYTES

    def apply(self, chosen: list[Operation], image: Array) -> Outcome:
        return Outcome([cpu.run(chosen, image, self._sampler)])

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        return Queued([cuda.run(lane, operands, self._sampler)])


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply `num_ops` of torchvision's 14 operations, drawn for each image, at the strength `magnitude`.

    `magnitude` counts from 0 to `num_magnitude_bins - 1`. The operations that move pixels use `interpolation`
    (nearest, bilinear or bicubic) and `fill` for pictures, and move masks, depths and boxes too.

    `timm` is a configuration of timm's variant, such as "rand-m9-mstd0.5-inc1". It takes the place of the
    first three arguments, and `fill` is then 128 unless it is given.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Fill | None = None
    timm: str | None = None

    _name, _layout = b"rand augment", Struct(f"<{DRAWS_EACH * MOST_OPERATIONS}I")
    _timm = None

    def __post_init__(self) -> None:
        bins = arguments.whole_number("num_magnitude_bins", self.num_magnitude_bins, 2, _MOST_BINS)
        count = arguments.whole_number("num_ops", self.num_ops, 0, MOST_OPERATIONS)
        magnitude = arguments.whole_number("magnitude", self.magnitude, 0, bins - 1)
        self._set(num_ops=count, magnitude=magnitude, num_magnitude_bins=bins)
        self._set_sampler(self.interpolation, self.fill, None if self.timm is None else _TIMM_FILL)
        if self.timm is not None:
            if (count, magnitude, bins) != (2, 9, 31):
                raise UsageError('with timm, give the numbers in its text, as in "rand-n3-m7"')
            self._set(_timm=TimmPolicy.parse(self.timm))

    def picks(self, position: int, source: Spec) -> list[Pick]:
        draws = self.draws(position)
        return [
            self._pick(draws[at], draws[at + 1], self.magnitude, self.num_magnitude_bins, source)
            for at in range(0, 2 * self.num_ops, 2)
        ]

    def _operations(self, position: int, source: Spec) -> list[Operation]:
        if self._timm is None:
            return super()._operations(position, source)
        return self._timm.operations(self.draws(position), source.width, source.height) or [IDENTITY]

    def _greatest(self, name: str, source: Spec) -> float:
        if name in ("TranslateX", "TranslateY"):
            return 150 / 331 * (source.width if name == "TranslateX" else source.height)
        return {"ShearX": 0.3, "ShearY": 0.3, "Rotate": 30, "Posterize": 4}.get(name, 0.9)

    def scratch_bytes(self, source: Spec) -> int:
        count = self.num_ops if self._timm is None else self._timm.layers
        return super().scratch_bytes(source) + source.device_bytes * (count > 1)


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one of torchvision's 14 operations to each image, at a strength that is drawn too.

    The operations that move pixels use `interpolation` (nearest, bilinear or bicubic) and `fill` for
    pictures, and move masks, depths and boxes too.
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Fill | None = None

    _name, _layout = b"trivial augment", Struct("<3I")

    def __post_init__(self) -> None:
        bins = arguments.whole_number("num_magnitude_bins", self.num_magnitude_bins, 2, _MOST_BINS)
        self._set(num_magnitude_bins=bins)
        self._set_sampler(self.interpolation, self.fill)

    def picks(self, position: int, source: Spec) -> list[Pick]:
        (name, sign, index), bins = self.draws(position), self.num_magnitude_bins
        return [self._pick(name, sign, below(index, bins), bins, source)]

    def _greatest(self, name: str, source: Spec) -> float:
        return {"TranslateX": 32, "TranslateY": 32, "Rotate": 135, "Posterize": 6}.get(name, 0.99)
