"""The axes that points can be given in, and the matrix Q for each."""

from functools import lru_cache
from typing import NamedTuple

from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.calibration.single import for_depths


class Axes(NamedTuple):
    """`rows` has, for each new axis, the index of one of OpenCV's axes and a sign.

    The depth is the new X if `depth_is_x`, and else the new Z, multiplied by `depth_sign`.
    """

    rows: tuple[tuple[int, int], ...]
    depth_is_x: int
    depth_sign: float


AXES_BY_NAME = {
    "opencv": Axes(((0, 1), (1, 1), (2, 1)), 0, 1.0),
    "opengl": Axes(((0, 1), (1, -1), (2, -1)), 0, -1.0),
    "ros": Axes(((2, 1), (0, -1), (1, -1)), 1, 1.0),
}


@lru_cache(maxsize=64)
def q_along(
    axes: Axes, camera: Calibration | Rig, width: int, height: int, of_depths: bool
) -> tuple[float, ...]:
    """Q by rows for an image of that size, giving points along `axes`.

    For depths, X, Y and Z are those at a depth of 1. W is the depth, so that 0 gives no point.
    """
    calibration = camera.for_size(width, height) if isinstance(camera, Rig) else camera
    q = calibration.q
    if of_depths:
        q = for_depths(calibration).q
        q = *(number / q[11] for number in q[:12]), 0, 0, 1, 0
    return tuple(
        float(sign * q[4 * row + column]) for row, sign in (*axes.rows, (3, 1)) for column in range(4)
    )
