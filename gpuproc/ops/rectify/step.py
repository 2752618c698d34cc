"""The rectify step."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.affine import STILL, Sampler
from gpuproc.ops.geometry.placement import Placement
from gpuproc.ops.geometry.resampling import fill_for
from gpuproc.ops.geometry.window import check_pixels
from gpuproc.ops.holes.holes import Holes, holes_of, tagged_nodata, tags_after_scaling
from gpuproc.ops.interface.shared_options import checked_fill, checked_pair
from gpuproc.ops.pixels.elements import check_element_type
from gpuproc.ops.rectify.options import RectifyOptions
from gpuproc.ops.step import Compound, Findings, Matching, Remapping, Splitting, Step
from gpuproc.samples.followed_cameras import raw_followed
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, DISPARITY, UNKNOWN, Kind
from gpuproc.samples.raw_cameras import RawCameras
from gpuproc.samples.views import right_view
from gpuproc.stereo.calibration.raw import RawRig
from gpuproc.stereo.calibration.raw_kinds import Choice
from gpuproc.stereo.calibration.rectification import Rectification, View, rectification_of
from gpuproc.stereo.encoding import RAW, as_encoding

_NOT_DISPARITIES = "disparities are measured between rectified views, so they cannot be rectified"


@dataclass(frozen=True, eq=False)
class Rectify(RectifyOptions, Remapping):
    """Undistort one camera's frames or, with `right`, rectify a pair.

    `calib` is a path, or a mapping from OpenCV's names to its arrays. It is the calibration of the chain's
    input. Pictures are sampled bilinearly, and masks and depths take the nearest pixel. Depths are then
    measured along the new view's axis.
    """

    # Once it is bound: how pixels are made, this image's side and kind, and all the rig's views.
    sampler = Sampler("bilinear")
    _side = 0
    _kind = Kind()
    rectification: Rectification = field(init=False, repr=False)
    # None if each input has its own.
    rig: RawRig | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "fill", checked_fill(self.fill))
        if self.size is not None:
            object.__setattr__(self, "size", checked_pair("size", self.size))
        super().__post_init__()
        as_encoding(self.encoding)
        rigs = RawCameras(self.calib, camera_choice(self._takes_pairs, self.cameras, self.lens), self.right)
        views = () if self.right is None else (right_view(self.right),)
        vars(self).update(rig=rigs.shared, needs=(rigs.need(), *views))

    @property
    def _takes_pairs(self) -> bool:
        return self.right is not None

    def check_after(self, earlier: Sequence[Step]) -> None:
        for step in earlier:
            splits = isinstance(step, Splitting) and step.suffixes(None) != ("",)
            if splits or isinstance(step, Remapping | Matching | Compound):
                raise UsageError(f"rectify takes whole raw frames, so it cannot come after {step.name}")

    def takes(self, kind: Kind) -> Kind:
        kind = kind.as_mask(self.name) if self.labels else kind
        if kind.name == DISPARITY:
            raise UsageError(_NOT_DISPARITIES)
        if self.encoding is not None and kind.name != DEPTH:
            raise UsageError("--scale of rectify is for depths: give --kind depth")
        return kind if self.encoding is None else kind.stored_as(self.encoding)

    def makes(self, kind: Kind) -> Kind:
        return kind._replace(blended_by=self.name) if kind.name == UNKNOWN else kind

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        kind, tags = image.kind, image.kind.tags
        if kind.name == DISPARITY:
            raise InputError(_NOT_DISPARITIES, kind="mismatch")
        sampler = Sampler(
            "nearest" if kind.takes_nearest else "bilinear",
            fill_for(image, self.fill),
            tagged_nodata(tags, image.spec.dtype),
            tags.last_channel == "alpha",
            tags.white,
        )
        step = self.for_kind(kind, sampler)
        if not members:  # For a launch, which takes its views from `values`.
            return step
        return step.for_view(
            raw_followed(members[0] if self.rig is None else self.rig, image), image.is_right
        )

    def for_kind(self, kind: Kind, sampler: Sampler) -> Self:
        return self._with(_kind=kind, sampler=sampler)

    def for_view(self, rig: RawRig, is_right: bool) -> Self:
        """This step for one view of a rig that states its size."""
        made = rectification_of(rig, self.alpha, self.size)
        notice = f"calibration: {made.calibration.description}"
        return self._with(rectification=made, _side=int(is_right), notice=notice)

    @property
    def view(self) -> View:
        return self.rectification.views[self._side]

    def depth_holes(self, dtype: np.dtype[Any]) -> Holes | None:
        """Which stored values are holes, if the image holds depths."""
        if self._kind.name != DEPTH:
            return None
        nodata = self.sampler.nodata
        return holes_of((self._kind.encoding or RAW) if nodata is None else None, nodata, dtype)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if self._kind.name == DEPTH:
            check_element_type("rectify of depths", source)
            if (stored := self._kind.encoding) and (stored.offset or stored.is_sintel):
                raise InputError(f"{stored.name} is an encoding of disparities: give the depths' scale")
        return [self.sampler.made(self.name, source, Placement(STILL, *self.view.size))]

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        if size := self.view.size if source else self.size:
            check_pixels(self.name, *size, max_pixels, source)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, self.sampler.blends, self.sampler.nodata, None)

    def hands_on(self, made: ImageInfo) -> ImageInfo:
        # A --fill among depths need not be a hole, and `reproject` checks that.
        border = self.fill if made.kind.name == DEPTH and not made.kind.is_follower else None
        return super().hands_on(made)._replace(camera=self.rectification.calibration, border=border)

    def values(self, source: Spec) -> tuple[float, ...]:
        """`Lens` of rectify.cu, and then the new size."""
        lens, to_ray, size = self.view
        return *np.ravel(to_ray).tolist(), *lens[:4], *lens.coefficients, lens.is_fisheye, *size

    def cpu_seconds(self, source: Spec) -> float:
        return 4e-9 * source.width * source.height * (1 + source.channels)


def lost_depths(count: int) -> Findings:
    warning = f"{count:,} depths along the new view's axis do not fit their type: written as holes"
    return Findings(warnings=(warning,) if count else ())


def camera_choice(is_pair: bool, cameras: Any, lens: str | None) -> Choice:
    count = 2 if is_pair else 1
    if cameras is not None:
        numbers = tuple(cameras) if isinstance(cameras, Sequence) else (cameras,)
        if (
            len(set(numbers)) != count
            or len(numbers) != count
            or not all(isinstance(each, Integral) for each in numbers)
        ):
            wanted = "two different numbers, left and right" if is_pair else "one number without --right"
            raise UsageError(f"--cameras takes {wanted}; got {','.join(map(str, numbers))}")
        cameras = tuple(map(int, numbers))
    return Choice(count, cameras, lens)
