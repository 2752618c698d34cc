"""Disparities to points: clouds, dense maps and depth images."""

import contextlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import COLORED_POINT, POINT, Spec, ceil_div
from gpuproc.ops.geometry.trail import Trail
from gpuproc.ops.geometry.window import fill_pixel
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.reproject.camera import AXES_BY_NAME, Axes, turned_q
from gpuproc.ops.reproject.options import MOST_INT32, ReprojectOptions
from gpuproc.ops.step import (
    NUMBA_START_SECONDS,
    Findings,
    History,
    PixelMap,
    Reading,
    Step,
    overrides,
    varies,
)
from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.cameras import CalibrationFolder, files_of, open_camera
from gpuproc.stereo.encoding import RAW, as_encoding, encoding_for
from gpuproc.stereo.pairing import Pairing

_COLOR_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16))


@dataclass(frozen=True, eq=False)
class Reproject(ReprojectOptions, Decoding):
    """Find the point `(X/W, Y/W, Z/W)`, where `[X Y Z W] = Q [x y d 1]`, at every `stride`-th pixel.

    A pixel that is invalid, at infinity or outside the depth limits (ends included) is left out of a cloud,
    NaN in floats, and 0 in a 16-bit depth image. Depth is OpenCV's Z whatever the axes, and its limits are
    in the baseline's unit, before `depth_scale`.

    `form` is "cloud" (for PLY), "dense" (X, Y and Z for every pixel) or "depth".
    After steps that move pixels, the camera and the colours are those of the chain's input.
    """

    _camera: Calibration | Rig | CalibrationFolder = field(init=False, repr=False)
    _colors: Pairing | None = field(init=False, repr=False)
    _moved: Calibration | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        with contextlib.suppress(TypeError):
            object.__setattr__(self, "depth_dtype", np.dtype(self.depth_dtype).name)
        super().__post_init__()
        self._check_limits()
        self._check_form()
        as_encoding(self.encoding)
        object.__setattr__(self, "_camera", open_camera(self.calibration, self.cameras, self.doffs))
        object.__setattr__(
            self, "_colors", None if self.color is None else Pairing(os.fspath(self.color), "color")
        )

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

    @property
    def extension(self) -> str:
        if self.form == "cloud":
            return ".ply"
        return ".png" if self.depth_dtype == "uint16" else ".tif"

    @property
    def notice(self) -> str | None:
        return f"calibration: {self._camera.description}" if isinstance(self._camera, Calibration) else None

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, makes_lengths=True)

    def check_after(self, earlier: Sequence[Step]) -> None:
        if any(isinstance(step, Reproject) for step in earlier):
            raise UsageError("reproject needs disparities, and an earlier step has made points or depth")
        for step in filter(varies, earlier):
            raise UsageError(f"reproject cannot follow {step.name}, which differs from file to file")

    def following(self, earlier: History, source: Spec, *companions: Spec) -> tuple[Self, tuple[Spec, ...]]:
        step, companions = super().following(earlier, source, *companions)
        if not any(overrides(before, "maps") for before, _ in earlier):
            return step, companions
        camera, original = self._camera, earlier[0][1]
        assert not isinstance(camera, CalibrationFolder)
        if isinstance(camera, Rig):
            camera = camera.for_size(original.width, original.height)
        camera.check_size(original.width, original.height)
        _check_borders_are_holes([*earlier, (self, source)])
        trail = Trail.of(earlier)
        return step._with(_moved=trail.calibration(camera, source, trail.shrink)), companions

    def for_file(self, path: str, relative: str) -> Self:
        if not isinstance(self._camera, CalibrationFolder):
            return self
        # Not dataclasses.replace, which would check the options and list the colour folder for every file.
        settled = object.__new__(type(self))
        vars(settled).update(vars(self), _camera=self._camera.find(path, relative))
        return settled

    def companion_path(self, path: str, relative: str) -> str | None:
        return None if self._colors is None else self._colors.find(path, relative)

    @property
    def shared_companions(self) -> tuple[str, ...]:
        return () if self._colors is None else self._colors.shared

    def side_inputs(self, path: str, relative: str) -> list[str]:
        return files_of(self.calibration, self._camera, path, relative) + super().side_inputs(path, relative)

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        encoding_for(source, self.encoding)
        if self._moved is None and isinstance(self._camera, Calibration):
            self._camera.check_size(source.width, source.height)
        if companion is not None:
            _check_color(companion, source)
        target = self.target(source, companion is not None)
        if target.width > MOST_INT32:
            raise InputError(f"a cloud holds at most {MOST_INT32:,} points: give --stride", kind="limit")
        return [target]

    def maps(self, source: Spec) -> list[PixelMap]:
        return [PixelMap(int(self.stride), 0, int(self.stride), 0)]

    def cpu_seconds(self, source: Spec) -> float:
        return NUMBA_START_SECONDS

    def grid(self, source: Spec) -> tuple[int, int]:
        return ceil_div(source.width, int(self.stride)), ceil_div(source.height, int(self.stride))

    def target(self, source: Spec, colored: bool) -> Spec:
        columns, rows = self.grid(source)
        if self.form == "depth":
            return Spec(columns, rows, 1, np.dtype(self.depth_dtype))
        if self.form == "dense":
            return Spec(columns, rows, 4 if self.homogeneous else 3, np.dtype(np.float32))
        return Spec(columns * rows, 1, 1, COLORED_POINT if colored else POINT)

    @property
    def turn(self) -> Axes:
        return AXES_BY_NAME["opencv" if self.form == "depth" else self.axes]

    @property
    def limits(self) -> tuple[float, float]:
        """In float32 as the points are, so that a point at a limit is kept."""
        low = -math.inf if self.min_depth is None else self.min_depth
        high = math.inf if self.max_depth is None else self.max_depth
        with np.errstate(over="ignore"):
            return float(np.float32(low)), float(np.float32(high))

    def values(self, source: Spec) -> tuple[float, ...]:
        """Q, by rows."""
        if isinstance(self._camera, CalibrationFolder):
            raise UsageError(
                "a folder of calibrations is paired by file name: for an array, give one of them"
            )
        return turned_q(self._moved or self._camera, source.width, source.height, self.turn)

    def report(self, found: int, behind: int, misfits: int, kept: int) -> Findings:
        warnings = []
        if 2 * behind > found:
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


def _check_borders_are_holes(history: History) -> None:
    for position, (step, source) in enumerate(history):
        if (fill := step.padding(source)) is None:
            continue
        # The border is in the encoding of the first step, from this one on, that reads disparities.
        reader, reading = next((later, later.reading) for later, _ in history[position:] if later.reading)
        (made,) = step.outputs(source)
        encoding = (
            reader.stored_as(made.dtype) if isinstance(reader, Decoding) else as_encoding(reading.encoding)
        )
        if encoding is None or encoding.is_guess:
            encoding = RAW
        if np.isnan(encoding.decode(fill_pixel(fill, made).reshape(1, 1, -1))).all():
            continue
        if (marker := encoding.marker(made.dtype)) is None:
            advice = (
                "start the chain with convert --to-encoding raw, move any --encoding or --scale to that,"
                " and give --fill inf"
            )
        else:
            advice = f"give --fill {marker:.17g}, which marks a hole"
        raise InputError(f"the border around the image would become points: {advice}", kind="mismatch")


def _check_color(color: Spec, source: Spec) -> None:
    if (color.width, color.height) != (source.width, source.height):
        raise InputError(
            f"the colour image is {color.width} x {color.height}"
            f" but the disparity map is {source.width} x {source.height}",
            kind="mismatch",
        )
    if color.dtype not in _COLOR_TYPES:
        raise InputError(f"the colour image must be uint8 or uint16; it is {color.dtype.name}")
