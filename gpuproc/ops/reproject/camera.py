"""How Q is turned to other axes."""

from functools import lru_cache
from typing import NamedTuple

from gpuproc.stereo.calibration import Calibration, Rig


class Axes(NamedTuple):
    """Each new axis as one of OpenCV's with a sign, and where OpenCV's Z ends up."""

    rows: tuple[tuple[int, int], ...]
    depth_is_x: int
    depth_sign: float


AXES_BY_NAME = {
    "opencv": Axes(((0, 1), (1, 1), (2, 1)), 0, 1.0),
    "opengl": Axes(((0, 1), (1, -1), (2, -1)), 0, -1.0),
    "ros": Axes(((2, 1), (0, -1), (1, -1)), 1, 1.0),
}


@lru_cache(maxsize=64)
def turned_q(camera: Calibration | Rig, width: int, height: int, axes: Axes) -> tuple[float, ...]:
    """Q by rows for an image of that size, giving points along `axes`."""
    q = (camera.for_size(width, height) if isinstance(camera, Rig) else camera).q
    return tuple(
        float(sign * q[4 * row + column]) for row, sign in (*axes.rows, (3, 1)) for column in range(4)
    )
