"""The rotate step."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuproc.codecs.orientation import upright_spec, upright_to_stored
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.affine import Sampler
from gpuproc.ops.geometry.placement import Placement, rotation
from gpuproc.ops.geometry.resampling import Resampling, fill_for
from gpuproc.ops.geometry.rounding import rounding_of
from gpuproc.ops.geometry.window import check_pixels
from gpuproc.ops.holes.holes import tags_after_scaling
from gpuproc.ops.interface.shared_options import check_at_most_one, checked_fill
from gpuproc.ops.rotate.options import RotateOptions
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DATA, DISPARITY, MASK, UNKNOWN, Fill, Kind
from gpuproc.samples.rounding import Rounding
from gpuproc.stereo.encoding import as_encoding

# For each flip, the EXIF orientations that stand for 0 to 3 quarter turns and then that flip.
_ORIENTATIONS = {None: (1, 8, 3, 6), "horizontal": (2, 7, 4, 5), "vertical": (4, 5, 2, 7)}
_TURNED_DISPARITIES = (
    "a disparity is a distance along a row, so its map can only be flipped or turned by 180 degrees:"
    " use reproject or colordisp first, and turn the result"
)
_VECTORS = (
    "rotate moves the pixels of two-channel data and keeps their values: if they are vectors, such as"
    " optical flow, they still point along the old axes"
)


@dataclass(frozen=True)
class Rotate(RotateOptions, Resampling):
    """Turn anticlockwise by `degrees`, and then mirror if `flip` is "horizontal" or "vertical"."""

    sampler = Sampler()

    def __post_init__(self) -> None:
        object.__setattr__(self, "fill", checked_fill(self.fill))
        super().__post_init__()
        if self.degrees is None and self.flip is None:
            raise UsageError("give --degrees or --flip")
        if not math.isfinite(self.degrees or 0):
            raise UsageError(f"degrees must be finite; got {self.degrees!r}")
        check_at_most_one(alpha=self.alpha, **{"no-alpha": self.no_alpha})
        is_disparity = as_encoding(self.encoding) is not None
        check_at_most_one(labels=self.labels, nodata=self.nodata is not None, encoding=is_disparity)
        if self.labels and self.filter not in (None, "nearest"):
            raise UsageError(f"--filter {self.filter} would blend the ids of --labels: use nearest")
        if self.nodata is not None and self.filter == "bicubic":
            raise UsageError(_overshoots(self.nodata))
        sampler = self._sampler(self.filter, self.labels, self.nodata)._replace(has_alpha=not self.no_alpha)
        fill = self.nodata if self.fill is None else self.fill
        vars(self).update(sampler=sampler._replace(fill=fill), moves_pixels=self.orientation != 1)
        self._open_calibration(self.calib, self.cameras, self.doffs)

    @property
    def orientation(self) -> int | None:
        """The EXIF orientation that does the same, if there is one. Then no filter or fill is needed."""
        quarters, rest = divmod(self.degrees or 0, 90)
        return None if rest else _ORIENTATIONS[self.flip][int(quarters) % 4]

    @property
    def blends(self) -> bool:
        return self.sampler.blends

    def takes(self, kind: Kind) -> Kind:
        kind = super().takes(kind)
        if kind.name == DISPARITY and not kind.is_inferred and self._turns_rows:
            raise UsageError(_TURNED_DISPARITIES)
        if kind.name == MASK and not kind.is_inferred and self.filter not in (None, "nearest"):
            raise UsageError(f"--filter {self.filter} would blend the ids of a mask: use nearest")
        return kind

    def makes(self, kind: Kind) -> Kind:
        return kind._replace(blended_by=self.name) if self.blends and kind.name == UNKNOWN else kind

    def handles(self, image: ImageInfo) -> bool:
        return True

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        kind, tags = image.kind, image.kind.tags
        if kind.name == DISPARITY and self._turns_rows:
            raise InputError(_TURNED_DISPARITIES, kind="mismatch")
        may_be_vectors = kind.name == DATA or (kind.name == UNKNOWN and tags.last_channel == "unspecified")
        notice = _VECTORS if may_be_vectors and image.spec.channels == 2 and self.moves_pixels else None
        if self.orientation:
            return self._with(notice=notice)
        filter = None if kind.is_follower or kind.name == MASK else self.filter
        options = self._options_for(image, has_filter=filter not in (None, "nearest"))
        if (nodata := options["nodata"]) is not None and filter == "bicubic":
            raise InputError(_overshoots(nodata))
        alpha, no_alpha = (False, False) if kind.is_follower else (self.alpha, self.no_alpha)
        is_alpha = tags.last_channel == "alpha" or (alpha and tags.last_channel != "premultiplied")
        sampler = self._sampler(filter, options["labels"], nodata)._replace(
            fill=fill_for(image, nodata if self.fill is None else self.fill),
            has_alpha=is_alpha and not no_alpha,
            white=tags.white,
        )
        return self._with(sampler=sampler, notice=notice)

    def placement(self, source: Spec) -> Placement:
        turn = rotation(source.width, source.height, float(self.degrees or 0), self.expand)
        return turn._replace(flips_x=self.flip == "horizontal", flips_y=self.flip == "vertical")

    def geometry(self, source: Spec) -> list[Geometry]:
        if orientation := self.orientation:
            return [Geometry.of(upright_to_stored(source.width, source.height, orientation))]
        return [self.placement(source).geometry]

    def rounding(self, source: Spec) -> Rounding | None:
        return None if self.orientation else rounding_of(self.placement(source))

    def values(self, source: Spec) -> tuple[float, ...]:
        return () if self.orientation else self.sampler.values(self.placement(source))

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if orientation := self.orientation:
            return [upright_spec(source.width, source.height, source.channels, source.dtype, orientation)]
        made = self.sampler.made(self.name, source, self.placement(source))
        if max(made.width, made.height) > MAX_SIDE:
            why = f"--expand asks for {made.width} x {made.height} pixels; a side must be 1 to {MAX_SIDE:,}"
            raise InputError(why, kind="limit")
        return [made]

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, self.blends, self.sampler.nodata, None)

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        return self.sampler.fill

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        if source is not None and self.expand and not self.orientation:
            check_pixels("--expand", *self.placement(source)[1:3], max_pixels, source)

    def cpu_seconds(self, source: Spec) -> float:
        return super().cpu_seconds(source) * (4 if self.blends else 0.5)

    @property
    def _turns_rows(self) -> bool:
        return (self.degrees or 0) % 180 != 0

    def _sampler(self, filter: str | None, labels: bool, nodata: float | None) -> Sampler:
        if labels or self.orientation:
            return Sampler("nearest", nodata=nodata)
        return Sampler(filter or ("bicubic" if nodata is None else "bilinear"), nodata=nodata)


def _overshoots(nodata: float) -> str:
    return (
        f"--filter bicubic gives wrong values beside holes, which {nodata:g} marks here:"
        " use bilinear or nearest"
    )
