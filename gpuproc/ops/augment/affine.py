"""Turn, shift, scale and shear images at random."""

import math
from dataclasses import dataclass
from struct import Struct
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.lane import Lane
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.choosing import DrawnMove, Moving, border_of
from gpuproc.ops.augment.draws import uniform
from gpuproc.ops.geometry.affine import FILTERS, Sampler
from gpuproc.ops.geometry.placement import Placement, Point, rotation, similarity_with_shear
from gpuproc.ops.geometry.window import check_pixels
from gpuproc.ops.holes.holes import tagged_nodata, tags_after_scaling
from gpuproc.ops.step import Operands, Outcome, Queued, Step
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, UNKNOWN, Fill, Kind

# At 90 degrees a shear is infinite.
_MOST_SHEAR = 89


def sampler_for(image: ImageInfo, filter: str, fill: Fill | None) -> Sampler:
    """A step's `filter` and `fill` are for pictures. Masks and depths take the nearest pixel."""
    kind, tags = image.kind, image.kind.tags
    return Sampler(
        "nearest" if kind.takes_nearest else filter,
        border_of(image, fill),
        tagged_nodata(tags, image.spec.dtype),
        tags.last_channel == "alpha",
        tags.white,
    )


class _DrawnPlacing(DrawnMove):
    def placement(self, source: Spec) -> Placement:
        """Run-length masks follow this, to take the same nearest pixels as other masks."""
        return self.chosen(source)


class _Placing(Moving[Placement]):
    _sampler = Sampler()
    _center: Point | None = None

    def _set_sampler(self, interpolation: Any, fill: Any, center: Any) -> None:
        filter, fill = arguments.filter_name(interpolation, FILTERS), arguments.picture_fill(fill)
        center = None if center is None else arguments.point("center", center)
        self._set(interpolation=filter, fill=fill, center=center, _center=center)
        self._set(_sampler=Sampler(filter, fill, has_alpha=True))

    @property
    def blends(self) -> bool:
        return self._sampler.blends

    def makes(self, kind: Kind) -> Kind:
        kind = super().makes(kind)
        return kind._replace(blended_by=self.name) if self.blends and kind.name == UNKNOWN else kind

    def handles(self, image: ImageInfo) -> bool:
        """The engine scales disparities with the width, and refuses to turn them."""
        return image.kind.name != DISPARITY

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        return self._with(_sampler=sampler_for(image, self._sampler.filter, self._sampler.fill))

    def drawn(self, position: int) -> Step:
        return _DrawnPlacing(self, position)

    def made_by(self, chosen: Placement, source: Spec) -> Spec:
        return self._sampler.made(type(self).__name__, source, chosen)

    def geometry_of(self, chosen: Placement, source: Spec) -> Geometry:
        return chosen.geometry

    def values_of(self, chosen: Placement) -> tuple[float, ...]:
        return self._sampler.values(chosen)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, self.blends, self._sampler.nodata, None)

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        return self._sampler.fill

    def apply(self, chosen: Placement, image: Array) -> Outcome:
        return Outcome([self._sampler.cpu(image, chosen)])

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        return Queued([self._sampler.cuda(lane, operands.images, operands.values)])


@dataclass(frozen=True)
class RandomRotation(_Placing):
    """Turn anticlockwise by an angle from `degrees`: (least, greatest), or d for (-d, d).

    `interpolation` is nearest, bilinear or bicubic. With `expand` the result has room for the corners, so its
    size varies. `center` is (x, y), from the top left corner. `fill` is the border of pictures.
    """

    degrees: float | tuple[float, float]
    interpolation: Any = "nearest"
    expand: bool = False
    center: tuple[float, float] | None = None
    fill: Fill | None = 0

    _name, _layout = b"rotation", Struct("<I")
    _degrees = 0.0, 0.0

    def __post_init__(self) -> None:
        degrees = arguments.angles("degrees", self.degrees)
        self._set(degrees=degrees, _degrees=degrees, draws_size=bool(self.expand))
        self._set_sampler(self.interpolation, self.fill, self.center)

    def angle(self, position: int) -> float:
        return uniform(self.draws(position)[0], self._degrees)

    def choose(self, position: int, source: Spec) -> Placement:
        return rotation(source.width, source.height, self.angle(position), self.expand, self._center)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        side = math.ceil(math.hypot(source.width, source.height)) + 1
        return [Spec(side, side, source.channels, source.dtype) if self.expand else source]

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        if source is not None and self.expand:
            (largest,) = self.outputs(source)
            check_pixels("RandomRotation", largest.width, largest.height, max_pixels, source)


@dataclass(frozen=True)
class RandomAffine(_Placing):
    """Turn, shift, scale and shear about `center`, which is (x, y) or the middle. The size stays.

    `degrees` is (least, greatest), or d for (-d, d); as in torchvision, they are clockwise here. `translate`
    is the greatest shift, as shares of the width and of the height. `scale` is (least, greatest). `shear` is
    in degrees: d or two bounds along x, or two along x and two along y. `interpolation` is nearest, bilinear
    or bicubic, and `fill` is the border of pictures.
    """

    degrees: float | tuple[float, float]
    translate: tuple[float, float] | None = None
    scale: tuple[float, float] | None = None
    shear: float | tuple[float, ...] | None = None
    interpolation: Any = "nearest"
    fill: Fill | None = 0
    center: tuple[float, float] | None = None

    _name, _layout = b"affine", Struct("<6I")
    # The bounds of the angle, the two shifts, the scale and the two shears.
    _bounds = ((0.0, 0.0),) * 6

    def __post_init__(self) -> None:
        degrees = arguments.angles("degrees", self.degrees)
        shifts = (0.0, 0.0) if self.translate is None else arguments.numbers(self.translate, 0, 1)
        if len(shifts) != 2:
            raise UsageError(
                f"translate is two shares from 0 to 1, such as (0.1, 0.1); got {self.translate!r}"
            )
        scale = (1.0, 1.0) if self.scale is None else arguments.bounds("scale", self.scale, "(0.8, 1.2)")
        four = arguments.numbers(self.shear)
        along = (four[:2], four[2:]) if len(four) == 4 else (0 if self.shear is None else self.shear, 0)
        shears = [arguments.angles("shear", each, _MOST_SHEAR) for each in along]
        self._set(
            degrees=degrees,
            translate=None if self.translate is None else shifts,
            scale=None if self.scale is None else scale,
            shear=None if self.shear is None else (*shears[0], *shears[1]),
            scales=scale != (1, 1),
            _bounds=(degrees, *((-each, each) for each in shifts), scale, *shears),
        )
        self._set_sampler(self.interpolation, self.fill, self.center)

    def parameters(self, position: int, source: Spec) -> tuple[float, Point, float, Point]:
        """The angle, the shift in whole pixels, the scale and the shear."""
        angle, x, y, scale, shear_x, shear_y = map(uniform, self.draws(position), self._bounds)
        return angle, (round(x * source.width), round(y * source.height)), scale, (shear_x, shear_y)

    def choose(self, position: int, source: Spec) -> Placement:
        center = self._center or (source.width / 2, source.height / 2)
        matrix = similarity_with_shear(center, *self.parameters(position, source))
        return Placement(matrix, source.width, source.height)
