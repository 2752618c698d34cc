"""A camera or a pair as it was calibrated, before any rectification."""

from typing import NamedTuple, Self

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.stereo.calibration.geometry import Calibration
from gpuproc.stereo.calibration.lenses import Lens

Size = tuple[int, int]
# A matrix, by rows. As tuples, rigs can be compared and hashed.
Rows = tuple[tuple[float, ...], ...]

# How far a principal point may lie from the centre, as a share of the side, where no size is stated.
_MOST_OFF_CENTRE = 0.2


def rows_of(matrix: Array) -> Rows:
    return tuple(map(tuple, (matrix + 0.0).tolist()))


class OwnView(NamedTuple):
    """The rectification that a file holds for one camera: OpenCV's R1 and P1. `size` is the new image's."""

    rotation: Rows
    projection: Rows
    size: Size | None = None


class RawCamera(NamedTuple):
    """`pose` is the 4 x 4 matrix from the rig's frame to the camera's. `size` is None unless it is stated."""

    lens: Lens
    size: Size | None = None
    pose: Rows = rows_of(np.eye(4))
    own: OwnView | None = None

    def moved(self, to_new: Array, size: Size) -> Self:
        """The camera of frames that were scaled or cut. `to_new` is the 3 x 3 map from old pixels to new."""
        (fx, _, cx), (_, fy, cy), _ = (to_new @ self.lens.matrix).tolist()
        own = self.own if self.own and self.own.size in (None, self.size) else None
        own = own and OwnView(own.rotation, rows_of(to_new @ own.projection))
        return self._replace(lens=self.lens._replace(fx=fx, fy=fy, cx=cx, cy=cy), size=size, own=own)


class RawRig(NamedTuple):
    """One camera, or the left and the right one.

    description: which file, cameras and lens model were taken.
    unit: that of the baseline, if the kind of file settles it.
    numbers: the numbers of these cameras, and `all_numbers` those of all that the file has.
    is_numbered: the file itself numbers them, as its data set's folders do. Otherwise left is 0.
    other_sizes: the same rig in its other video modes.
    rectified: the Q that the same file holds, if it is to be written with it.
    frame_camera: the number of the camera that took the frames, if the file or their folder says.
    """

    cameras: tuple[RawCamera, ...]
    description: str = ""
    unit: str | None = None
    numbers: tuple[int, ...] = ()
    all_numbers: tuple[int, ...] = ()
    is_numbered: bool = False
    other_sizes: tuple[tuple[RawCamera, ...], ...] = ()
    rectified: Calibration | None = None
    frame_camera: int | None = None

    @property
    def left_to_right(self) -> Array:
        """The 4 x 4 matrix that holds OpenCV's R and T."""
        left, right = self.cameras
        return np.array(right.pose) @ np.linalg.inv(left.pose)

    def for_size(self, width: int, height: int) -> Self:
        """The rig for frames of this size, which it then states. Raises InputError if it is for another."""
        size, modes = (width, height), (self.cameras, *self.other_sizes)
        for cameras in modes:
            if all(camera.size in (None, size) for camera in cameras):
                for camera in cameras:
                    _check_centre(camera, width, height)
                return self._replace(
                    cameras=tuple(each._replace(size=size) for each in cameras), other_sizes=()
                )
        stated = dict.fromkeys(camera.size for cameras in modes for camera in cameras if camera.size)
        if any(camera.own and camera.own.size == size for camera in self.cameras):
            advice = "it has the size of a frame that is rectified already, so leave rectify out"
        elif (width / 2, height) in stated:
            advice = "if it holds both views side by side, first cut them apart with crop"
        else:
            advice = (
                "give the frames as the camera took them, or resize them with --calib, which writes theirs"
            )
        raise InputError(
            f"the frame is {width} x {height} but the calibration is for"
            f" {' or '.join('{} x {}'.format(*each) for each in stated)}: {advice}",
            kind="mismatch",
        )

    def moved(self, to_new: Array, size: Size) -> Self:
        return self._replace(cameras=tuple(camera.moved(to_new, size) for camera in self.cameras))


def _check_centre(camera: RawCamera, width: int, height: int) -> None:
    lens = camera.lens
    if (
        camera.size is None
        and max(abs(lens.cx / width - 0.5), abs(lens.cy / height - 0.5)) > _MOST_OFF_CENTRE
    ):
        raise InputError(
            f"the frame is {width} x {height}, and the calibration seems to be for another size: its"
            f" principal point is ({lens.cx:g}, {lens.cy:g}). If it is for these frames, add image_width and"
            " image_height to it",
            kind="mismatch",
        )
