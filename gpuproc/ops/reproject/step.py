"""Disparities or depths to points: clouds, dense maps and depth images."""

import contextlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import COLORED_POINT, POINT, Spec, ceil_div
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.window import fill_pixel
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.reproject.axes import AXES_BY_NAME, Axes, q_along
from gpuproc.ops.reproject.options import BOTH_NUMBERS, MOST_INT32, ONE_CAMERA, ReprojectOptions
from gpuproc.ops.step import Findings, Geometric, Step, Stereo
from gpuproc.samples.cameras import Cameras, camera_of_original, followed
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import CLOUD, DEPTH, PICTURE, POINTS, Fill, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.pairing import Pairing
from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.calibration.single import for_depths, for_disparities
from gpuproc.stereo.encoding import RAW, Encoding, as_encoding, encoding_for

_SECONDS_PER_PIXEL = {"dense": 4e-9, "cloud": 5.5e-9, "depth": 6e-9}
_COLOR_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16))


@dataclass(frozen=True, eq=False)
class Reproject(ReprojectOptions, Decoding, Geometric, Stereo):
    """Find the point `(X/W, Y/W, Z/W)`, where `[X Y Z W] = Q [x y d 1]`, at every `stride`-th pixel.

    A pixel that is invalid, at infinity or outside the depth limits (ends included) is left out of a cloud,
    NaN in floats, and 0 in a 16-bit depth image. Depth is OpenCV's Z whatever the axes, and its limits are
    in the baseline's unit, before `depth_scale`.

    `form` is "cloud" (for PLY), "dense" (X, Y and Z for every pixel) or "depth".
    After steps that move pixels, the camera and the colours are those of the chain's input.
    With no `calibration` or `color`, it takes those that `Rectify` or `Match` hands on.
    In a run with `kind="depth"` each value is the point's Z, and the camera needs no baseline.
    """

    # None until the step is bound, if each input has its own calibration.
    _camera: Calibration | Rig | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        with contextlib.suppress(TypeError):
            object.__setattr__(self, "depth_dtype", np.dtype(self.depth_dtype).name)
        super().__post_init__()
        self._check_limits()
        self._check_form()
        as_encoding(self.encoding)
        cameras = None if self.calibration is None else Cameras(self.calibration, self.cameras, self.doffs)
        needs = [cameras.need()] if cameras else []
        if self.color is not None:
            colors = Pairing(os.fspath(self.color), PICTURE, "--color")
            needs.append(Need(Kind(PICTURE), colors.find, colors.is_shared))
        moves_pixels = self.stride > 1 and self.form != "cloud"  # A cloud has no grid of pixels.
        vars(self).update(_camera=cameras and cameras.shared, needs=tuple(needs), moves_pixels=moves_pixels)
        vars(self).update(takes_colors=self.form == "cloud" and self.color is None)

    def check_after(self, earlier: Sequence[Step]) -> None:
        if self.calibration is None and not any(
            isinstance(step, Stereo) and step.has_camera for step in earlier
        ):
            raise UsageError(ONE_CAMERA)

    def _check_limits(self) -> None:
        if self.min_depth is not None and self.max_depth is not None and self.min_depth > self.max_depth:
            raise UsageError(
                f"the least depth, {self.min_depth:g}, is above the greatest, {self.max_depth:g}"
            )

    def _check_form(self) -> None:
        if self.homogeneous and self.form != "dense":
            raise UsageError("--homogeneous is for dense points (.npy or .tif), not for a cloud or depth")
        if self.color is not None and self.form != "cloud":
            raise UsageError("--color is for clouds (.ply), not for dense points or depth")
        if (self.depth_scale != 1 or self.depth_dtype != "float32") and self.form != "depth":
            raise UsageError("a depth scale or type needs --depth")

    def takes(self, kind: Kind) -> Kind:
        kind = kind.as_disparity(self.name, self.encoding, or_depth=True)
        self.check_camera(of_depths=kind.name == DEPTH)
        return kind

    def check_camera(self, of_depths: bool) -> None:
        """Raise UsageError if the camera that all the inputs share does not suit them."""
        if of_depths and self.doffs is not None:
            raise UsageError("--doffs is for disparities, and these are depths")
        if isinstance(self._camera, Rig) and self._camera.baseline is None and not of_depths:
            raise UsageError(BOTH_NUMBERS)
        try:
            if isinstance(self._camera, Calibration):
                _suited(self._camera, of_depths)
        except InputError as error:
            raise UsageError(str(error)) from None

    def makes(self, kind: Kind) -> Kind:
        if self.form == "cloud":
            made = kind.becomes(CLOUD, ".ply")
        elif self.depth_dtype == "uint16":
            made = kind.becomes(DEPTH, ".png").stored_as(Encoding(1, invalid=0))
        else:
            made = kind.becomes(DEPTH if self.form == "depth" else POINTS, ".tif")
        # The camera accounts for disparities that were not scaled with the width.
        return made._replace(unscaled=None)

    def handles(self, image: ImageInfo) -> bool:
        return not image.kind.is_follower

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        step = self.decoding(image)
        camera = next((each for each in members if isinstance(each, Calibration)), self._camera)
        if self.calibration is None and image.camera is not None:
            camera = camera_of_original(image.camera, image).with_doffs(self.doffs)
        notice = None
        if isinstance(camera, Calibration):
            camera = _suited(camera, step.reads_depths)
            notice = f"calibration: {camera.description}"
        if camera is not None and (image.has_moved or image.shrink != 1):
            original = camera_of_original(camera, image)
            original.check_size(image.original.width, image.original.height)
            camera = followed(original, image, image.shrink)
        if image.border is not None:
            _check_border_is_holes(image.border, image.spec, step.stored_as(image.spec.dtype))
        return step._with(_camera=camera, notice=notice)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        encoding_for(source, self.encoding, not self.reads_depths)
        if isinstance(self._camera, Calibration):
            self._camera.check_size(source.width, source.height)
        for color in members:
            _check_color(color, source, self.reads_depths)
        target = self.target(source, colored=bool(members))
        if target.width > MOST_INT32:
            raise InputError(f"a cloud holds at most {MOST_INT32:,} points: give --stride", kind="limit")
        return [target]

    def geometry(self, source: Spec) -> list[Geometry]:
        return [Geometry(xx=int(self.stride), yy=int(self.stride))]

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return Tags()

    def cpu_seconds(self, source: Spec) -> float:
        return _SECONDS_PER_PIXEL[self.form] * math.prod(self.grid(source))

    def grid(self, source: Spec) -> tuple[int, int]:
        """The number of columns and of rows that the stride leaves."""
        return ceil_div(source.width, int(self.stride)), ceil_div(source.height, int(self.stride))

    def target(self, source: Spec, colored: bool) -> Spec:
        columns, rows = self.grid(source)
        if self.form == "depth":
            return Spec(columns, rows, 1, np.dtype(self.depth_dtype))
        if self.form == "dense":
            return Spec(columns, rows, 4 if self.homogeneous else 3, np.dtype(np.float32))
        return Spec(columns * rows, 1, 1, COLORED_POINT if colored else POINT)

    @property
    def output_axes(self) -> Axes:
        return AXES_BY_NAME["opencv" if self.form == "depth" else self.axes]

    @property
    def limits(self) -> tuple[float, float]:
        """The depth limits, rounded to float32 like the points, so that a point at a limit is kept."""
        low = -math.inf if self.min_depth is None else self.min_depth
        low = max(low, 0) if self.reads_depths else low
        high = math.inf if self.max_depth is None else self.max_depth
        with np.errstate(over="ignore"):
            return float(np.float32(low)), float(np.float32(high))

    def values(self, source: Spec) -> tuple[float, ...]:
        """Q, by rows."""
        if self._camera is None:
            raise UsageError(
                "a folder of calibrations is paired by file name: for an array, give one of them"
            )
        return q_along(self.output_axes, self._camera, source.width, source.height, self.reads_depths)

    def report(self, found: int, behind: int, misfits: int, kept: int) -> Findings:
        """The warnings for these counts of points. `misfits` are depths that the output cannot hold."""
        warnings = []
        if 2 * behind > found and self.reads_depths:
            warnings.append(
                f"{behind:,} of {found:,} depths are negative, and give no point:"
                " if depths are stored negated, give a negative --scale"
            )
        elif 2 * behind > found:
            negated = (as_encoding(self.encoding) or RAW).negated
            signs = f"the disparities ({negated}) and of " if negated else ""
            warnings.append(
                f"{behind:,} of {found:,} points are behind the camera: check the sign of {signs}Q's baseline"
            )
        if misfits:
            holds = "1 to 65,535" if self.depth_dtype == "uint16" else "float32"
            warnings.append(
                f"{misfits:,} depths do not fit {holds} at scale {self.depth_scale:g}: written as invalid"
            )
        if found and not kept:
            made = "cloud" if self.form == "cloud" else "image"
            warnings.append(f"the {made} is empty: all {found:,} points are outside the depth limits")
        elif self.form == "cloud" and not kept:
            warnings.append("the cloud is empty: no pixel gives a point")
        return Findings(warnings=tuple(warnings))


def _suited(camera: Calibration, of_depths: bool) -> Calibration:
    return for_depths(camera) if of_depths else for_disparities(camera)


def _check_border_is_holes(border: Fill, source: Spec, encoding: Encoding) -> None:
    if encoding.is_guess:
        encoding = RAW  # Whether -1 is a hole depends on the pixels, so a border must not rely on it.
    with contextlib.suppress(InputError):
        if np.isnan(encoding.decode(fill_pixel(border, source).reshape(1, 1, -1))).all():
            return
    if (marker := encoding.marker(source.dtype)) is None:
        advice = (
            "start the chain with convert --to-encoding raw, move any --encoding or --scale to that,"
            " and give --fill inf"
        )
    else:
        advice = f"give --fill {marker:.17g}, which marks a hole"
    raise InputError(f"the border around the image would become points: {advice}", kind="mismatch")


def _check_color(color: Spec, source: Spec, of_depths: bool) -> None:
    if (color.width, color.height) != (source.width, source.height):
        raise InputError(
            f"the colour image is {color.width} x {color.height}"
            f" but the {'depth' if of_depths else 'disparity'} map is {source.width} x {source.height}",
            kind="mismatch",
        )
    if color.dtype not in _COLOR_TYPES:
        raise InputError(f"the colour image must be uint8 or uint16; it is {color.dtype.name}")
