"""One stereo rig, written the way each program and data set writes it."""

import io
import json
import struct
from dataclasses import dataclass

import cv2
import numpy as np


def row(matrix, separator=" "):
    return separator.join(f"{number:.9e}" for number in np.ravel(matrix))


def table(matrix, separator=" "):
    return "".join(separator.join(map(str, line)) + "\n" for line in np.asarray(matrix, float).tolist())


def opencv_text(extension, **values):
    storage = cv2.FileStorage(extension, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in values.items():
        storage.write(name, value)
    return storage.releaseAndGetString()


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@dataclass(frozen=True)
class StereoRig:
    fx: float = 700.5
    fy: float = 690.25
    cx: float = 310.5
    cy: float = 240.75
    baseline: float = 0.25
    doffs: float = 0.0
    width: int = 640
    height: int = 480

    def point(self, x, y, disparity):
        """By similar triangles, with no Q."""
        z = self.fx * self.baseline / (disparity + self.doffs)
        return np.stack([(x - self.cx) * z / self.fx, (y - self.cy) * z / self.fy, z], axis=-1)

    def camera(self, doffs=0.0):
        return np.array([[self.fx, 0, self.cx + doffs], [0, self.fy, self.cy], [0, 0, 1]])

    def projections(self, left_at=0.0):
        places = (left_at, 0), (left_at + self.baseline, self.doffs)
        return [self.camera(doffs) @ np.c_[np.eye(3), [-x, 0, 0]] for x, doffs in places]

    def q(self):
        """The inverse of the map from a point to (x, y, d), scaled as OpenCV's is."""
        left, right = self.projections()
        inverse = np.linalg.inv([left[0], left[1], left[0] - right[0], left[2]])
        return (inverse / inverse[0, 0]).round(12) + 0

    def middlebury(self):
        left, right = (
            "; ".join(" ".join(f"{number:.10g}" for number in line) for line in self.camera(doffs))
            for doffs in (0, self.doffs)
        )
        return (
            f"cam0=[{left}]\ncam1=[{right}]\ndoffs={self.doffs}\nbaseline={self.baseline}\n"
            f"width={self.width}\nheight={self.height}\nndisp=64\n"
        )

    def _kitti_cameras(self, first):
        """This rig as cameras `first` and `first + 1`, beside a pair of twice the baseline."""
        other = StereoRig(**vars(self) | {"baseline": 2 * self.baseline}).projections()
        ours = self.projections(left_at=-0.06 if first else 0)
        return enumerate(other + ours if first else ours + other)

    def kitti(self, first=2):
        cameras = "".join(f"P{index}: {row(matrix)}\n" for index, matrix in self._kitti_cameras(first))
        return f"{cameras}R0_rect: {row(np.eye(3))}\n"

    def kitti_raw(self):
        return "calib_time: 01-Mar-2020 10:20:30\n" + "".join(
            f"S_0{index}: {row([1392, 512])}\nK_0{index}: {row(self.camera(40))}\n"
            f"S_rect_0{index}: {row([self.width, self.height])}\nP_rect_0{index}: {row(matrix)}\n"
            for index, matrix in self._kitti_cameras(2)
        )

    def cityscapes(self):
        intrinsic = {"fx": self.fx, "fy": self.fy, "u0": self.cx, "v0": self.cy}
        extrinsic = {"baseline": self.baseline, "pitch": 0.04, "x": 1.7}
        return json.dumps({"extrinsic": extrinsic, "intrinsic": intrinsic}, indent=4)

    def ros(self, side):
        return (
            f"image_width: {self.width}\nimage_height: {self.height}\ncamera_name: stereo/{side}\n"
            f"camera_matrix:\n  rows: 3\n  cols: 3\n  data: [{row(self.camera(40), ', ')}]\n"
            "distortion_model: plumb_bob\n"
            "projection_matrix:\n  rows: 3\n  cols: 4\n"
            f"  data: [{row(self.projections()[side == 'right'], ', ')}]\n"
        )

    def ros_message(self, version):
        """The right camera's CameraInfo, as ROS prints a topic."""
        matrix = self.projections()[1]
        listed = f"P: [{row(matrix, ', ')}]" if version == 1 else "p:\n- " + row(matrix, "\n- ")
        return (
            f"header: \n  frame_id: right\nheight: {self.height}\nwidth: {self.width}\n"
            f'distortion_model: "plumb_bob"\n{listed}\nroi: \n  height: 0\n  width: 0\n---\n'
        )

    def sintel(self):
        return struct.pack("<f21d", 202021.25, *self.camera().flat, *np.eye(3, 4).flat)


RIG = StereoRig(baseline=0.1)
_PAIR = dict(zip(("P1", "P2"), RIG.projections(), strict=True))

TEXT_FILES = {
    "opencv q yaml": opencv_text(".yml", R=np.eye(3), Q=RIG.q()),
    "opencv q xml": opencv_text(".xml", R=np.eye(3), Q=RIG.q()),
    "opencv q json": opencv_text(".json", R=np.eye(3), Q=RIG.q()),
    "opencv pair yaml": opencv_text(".yml", **_PAIR),
    "opencv pair xml": opencv_text(".xml", **_PAIR),
    "opencv pair json": opencv_text(".json", **_PAIR),
    "opencv 3 yaml": (
        "%YAML:1.0\nQ: !!opencv-matrix\n   rows: 4\n   cols: 4\n   dt: d\n"
        f"   data: [ {row(RIG.q(), ', ')} ]\n"
    ),
    "middlebury": RIG.middlebury(),
    "kitti": RIG.kitti(),
    "kitti raw": RIG.kitti_raw(),
    "cityscapes": RIG.cityscapes(),
    "ros": RIG.ros("right"),
    "ros 1 message": RIG.ros_message(1),
    "ros 2 message": RIG.ros_message(2),
    "bare q": table(RIG.q()),
    "bare q csv": table(RIG.q(), ","),
    "bare q json": json.dumps(RIG.q().tolist()),
    "bare pair": table(np.vstack(RIG.projections())),
    "named q json": json.dumps({"Q": RIG.q().tolist()}),
}
FILES = {name: text.encode() for name, text in TEXT_FILES.items()} | {
    "npy q": npy_bytes(RIG.q()),
    "npy q by columns": npy_bytes(np.asfortranarray(RIG.q().astype(">f8"))),
    "npy pair": npy_bytes(np.stack(RIG.projections())),
    "sintel": RIG.sintel(),
}

PIXEL = 100, 50, 20


def assert_gives(calibration, point, tolerance=1e-8):
    """Q takes PIXEL to this point."""
    *scaled, w = calibration.matrix @ (*PIXEL, 1)
    np.testing.assert_allclose(np.divide(scaled, w), point, rtol=tolerance)
