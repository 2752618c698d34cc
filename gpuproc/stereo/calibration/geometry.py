"""Q from a matrix, from a rig's dimensions, or from two projection matrices."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import ceil_div
from gpuproc.stereo.calibration.numbers import read_numbers

# Rectified cameras share focal lengths and rows, up to the rounding of a printed file.
RECTIFIED_TOLERANCE = 1e-4
# KITTI's rectified cameras are up to 1 per cent of their baseline out of level.
GREATEST_SLOPE = 0.05
# Starts the last part of a description, which says what doffs was used.
DOFFS_REMARK = "; doffs "
UNKNOWN_UNIT = "(points are in its unit)"


@dataclass(frozen=True, slots=True)
class Calibration:
    """A 4 x 4 matrix Q, by rows: `[X Y Z W] = Q [x y d 1]`, and the point is `(X/W, Y/W, Z/W)`.

    `size` is the (width, height) of the rectified images, where the source states it.
    `description` says which cameras, baseline and unit were taken.
    `ndisp` is a bound on the disparities, where the source states one.
    `rotations` are OpenCV's R1 and R2, by rows, if known. Each turns a raw camera's frame to the new one.
    A single camera's Q has a last row of zeros. It serves only for depths.
    """

    q: tuple[float, ...]
    size: tuple[int, int] | None = None
    description: str = "Q as given"
    ndisp: float | None = None
    rotations: tuple[tuple[float, ...], ...] = field(default=(), compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if len(self.q) != 16:
            raise UsageError(f"Q is 16 numbers, 4 rows of 4; got {len(self.q)}")
        if not all(map(math.isfinite, self.q)):
            raise UsageError("Q holds a number that is not finite")

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """Take any finite 4 x 4 matrix, such as the Q of `cv2.stereoRectify`."""
        try:
            array = np.asarray(matrix)
        except (TypeError, ValueError) as error:
            raise UsageError(f"Q is a 4 x 4 matrix of numbers in host memory: {error}") from None
        if array.shape not in ((4, 4), (16,)) or array.dtype.kind not in "fiu":
            raise UsageError(f"Q is a 4 x 4 matrix of numbers; got {array.dtype} of shape {array.shape}")
        return cls(tuple(array.astype(np.float64).ravel().tolist()))

    @classmethod
    def from_rig(
        cls,
        focal: float,
        baseline: float,
        cx: float,
        cy: float,
        doffs: float = 0.0,
        focal_y: float | None = None,
    ) -> Self:
        """A rectified pair, for which `Z = focal * baseline / (d + doffs)` in the baseline's unit.

        (cx, cy) is the left principal point, and `doffs` the right one's x less the left one's.
        """
        return cls(
            rig_q(focal, baseline, cx, cy, doffs, focal_y),
            description=f"focal length {focal:g} px, baseline {baseline:g} {UNKNOWN_UNIT}",
        )

    @classmethod
    def from_camera(
        cls,
        focal: float,
        cx: float,
        cy: float,
        focal_y: float | None = None,
        size: tuple[int, int] | None = None,
    ) -> Self:
        """A single camera with no distortion."""
        q = *rig_q(focal, 1, cx, cy, 0, focal_y)[:12], 0.0, 0.0, 0.0, 0.0
        return cls(q, size, f"one camera, focal length {focal:g} px, principal point {cx:g}, {cy:g}")

    @property
    def has_baseline(self) -> bool:
        return any(self.q[12:])

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.array(self.q, np.float64).reshape(4, 4)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.matrix, dtype)

    def with_doffs(self, doffs: float | None) -> Self:
        """Return a copy with this difference of the principal points, if one is given."""
        if doffs is None:
            return self
        if self.q[12] or self.q[13] or not self.q[14]:
            raise InputError("--doffs needs a Q whose last row is 0, 0, 1/B and doffs/B")
        description = f"{self.description.partition(DOFFS_REMARK)[0]}{DOFFS_REMARK}{doffs:g} as given"
        return replace(self, q=(*self.q[:15], float(doffs) * self.q[14]), description=description)

    def for_pixels(self, to_original: ArrayLike, size: tuple[int, int]) -> Self:
        """Adapt to an image of that size. `to_original` is the 4 x 4 map from its (x, y, d, 1) to ours."""
        mapping = np.asarray(to_original)
        ndisp = self.ndisp and self.ndisp / float(mapping[2, 2])
        return replace(self, q=tuple((self.matrix @ mapping).ravel().tolist()), size=size, ndisp=ndisp)

    def check_size(self, width: int, height: int, advice: str | None = None) -> None:
        """Refuse an image that was resized or cropped since the calibration.

        `advice` is for a command that has no options for a rig's numbers.
        """
        if self.size is not None and self.size != (width, height):
            how, pixel_map = _likely_change(self.size, width, height)
            advice = advice or f"If {how}, that is {_as_options(self.matrix @ pixel_map)}"
            raise InputError(
                f"the image is {width} x {height} but the calibration is for {self.size[0]} x {self.size[1]}:"
                f" give the calibration for this size. {advice}",
                kind="mismatch",
            )


def _likely_change(size: tuple[int, int], width: int, height: int) -> tuple[str, NDArray[np.float64]]:
    """How an image may have come to this size, and the matrix from its (x, y, d, 1) to the original's."""
    across, down = size[0] / width, size[1] / height
    halving = 2 ** round(math.log2(across))
    if halving > 1 and (width, height) == (ceil_div(size[0], halving), ceil_div(size[1], halving)):
        return "pyrdown shrank it and its values", np.diag([halving, halving, halving, 1])
    if min(across, down) >= 1 and abs(size[1] / across - height) > 1:
        return "it is a crop of the top left corner", np.eye(4)
    pixel_map = np.diag([across, down, across, 1])
    pixel_map[:2, 3] = (across - 1) / 2, (down - 1) / 2
    return "it was resized and its values scaled with its width", pixel_map


def _as_options(q: NDArray[np.float64]) -> str:
    """Return the command-line options that give this Q."""
    with np.errstate(all="ignore"), contextlib.suppress(UsageError):
        unit = q / q[0, 0]
        rig = unit[2, 3], 1 / unit[3, 2], -unit[0, 3], -unit[1, 3], unit[3, 3] / unit[3, 2]
        if np.allclose(rig_q(*rig), unit.ravel(), rtol=1e-9, atol=0):
            return "--focal {:.9g} --baseline {:.9g} --cx {:.9g} --cy {:.9g} --doffs {:.9g}".format(*rig)
    return '--q "{}"'.format(" ".join(f"{number:.9g}" for number in q.flat))


@dataclass(frozen=True, slots=True)
class Rig:
    """A rectified pair, or with no `baseline` a single camera, which serves for depths.

    The principal point, unless given, is the centre of each image. `focal_y` is `focal` unless given.
    """

    focal: float
    baseline: float | None = None
    cx: float | None = None
    cy: float | None = None
    doffs: float = 0.0
    focal_y: float | None = None

    def __post_init__(self) -> None:
        self.for_size(1, 1)

    def for_size(self, width: int, height: int) -> Calibration:
        cx = (width - 1) / 2 if self.cx is None else self.cx
        cy = (height - 1) / 2 if self.cy is None else self.cy
        if self.baseline is None:
            return Calibration.from_camera(self.focal, cx, cy, self.focal_y)
        return Calibration.from_rig(self.focal, self.baseline, cx, cy, self.doffs, self.focal_y)


def parse_q(text: str) -> Calibration:
    """Read Q from 16 numbers, row by row."""
    try:
        calibration = Calibration(tuple(read_numbers(text, "Q")))
        check_not_transposed(calibration.q)
    except InputError as error:
        raise UsageError(str(error)) from None
    return calibration


def check_not_transposed(q: Sequence[float]) -> None:
    if q[3] == q[7] == q[10] == 0 and q[11] and q[12] and q[13]:
        raise InputError("Q is transposed: the principal point belongs in the last column, not the last row")


def rig_q(
    focal: float, baseline: float, cx: float, cy: float, doffs: float = 0.0, focal_y: float | None = None
) -> tuple[float, ...]:
    focal_y = focal if focal_y is None else focal_y
    for name, value in (("focal length", focal), ("focal length", focal_y), ("baseline", baseline)):
        if not 0 < value < math.inf:
            stated = "zero" if value == 0 else f"{value:g}"
            raise UsageError(f"the {name} is {stated}: it must be positive and finite")
    if not all(map(math.isfinite, (cx, cy, doffs))):
        raise UsageError(f"cx, cy and doffs must be finite; got {cx:g}, {cy:g} and {doffs:g}")
    aspect = float(focal) / float(focal_y)
    return (
        *(1.0, 0.0, 0.0, -float(cx)),
        *(0.0, aspect, 0.0, -float(cy) * aspect),
        *(0.0, 0.0, 0.0, float(focal)),
        *(0.0, 0.0, 1 / float(baseline), float(doffs) / float(baseline)),
    )


def projections_q(left: Sequence[float], right: Sequence[float]) -> tuple[tuple[float, ...], float]:
    """Q and the baseline from two 3 x 4 matrices `[fx 0 cx tx; 0 fy cy ty; 0 0 1 tz]`."""
    for p in (left, right):
        stray = max(abs(p[1]), abs(p[4]), abs(p[8]), abs(p[9]), abs(p[10] - 1))
        if stray > RECTIFIED_TOLERANCE or p[0] <= 0 or p[5] <= 0:
            raise InputError(
                "a projection matrix is not that of a rectified camera, [fx 0 cx tx; 0 fy cy ty; 0 0 1 tz]"
            )
    focal, cx, focal_y, cy = left[0], left[2], left[5], left[6]
    across, down = (left[3] - right[3]) / focal, (left[7] - right[7]) / focal_y
    if abs(down) > abs(across):
        raise InputError("the cameras are one above the other: give a vertical rig's Q matrix instead")
    if across == 0:
        raise InputError(
            "the baseline is zero: both projection matrices have the same Tx, "
            "so the cameras were not calibrated as a stereo pair"
        )
    mismatch = max(abs(focal - right[0]), abs(focal_y - right[5]), abs(cy - right[6]))
    if mismatch > RECTIFIED_TOLERANCE * focal or abs(down) > GREATEST_SLOPE * abs(across):
        raise InputError("the cameras are not a rectified pair: their focal lengths or rows differ")
    if across < 0:
        raise InputError(f"the baseline is negative ({across:g}): the left and right cameras are swapped")
    return rig_q(focal, across, cx, cy, right[2] - cx, focal_y), across
