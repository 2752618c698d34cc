"""Raw rigs as OpenCV holds them, the files that other programs write of them, and OpenCV's maps."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import gpuproc

SIZE = 96, 64


class Pair(NamedTuple):
    K1: np.ndarray = np.array([[80.0, 0, 49.2], [0, 81.0, 30.7], [0, 0, 1]])
    D1: np.ndarray = np.array([[-0.28, 0.07, 2e-3, -1e-3]])
    K2: np.ndarray = np.array([[82.0, 0, 46.1], [0, 82.5, 33.4], [0, 0, 1]])
    D2: np.ndarray = np.array([[-0.26, 0.06, -1e-3, 3e-3]])
    R: np.ndarray = cv2.Rodrigues(np.array([0.02, -0.03, 0.015]))[0]
    T: np.ndarray = np.array([[-0.11], [0.002], [-0.004]])

    @property
    def motion(self):
        return np.vstack([np.hstack([self.R, self.T]), [0, 0, 0, 1]])

    def rectified(self, alpha=0, size=SIZE, frame=SIZE):
        """R1, R2, P1, P2 and Q."""
        return cv2.stereoRectify(*self[:4], frame, self.R, self.T, alpha=alpha, newImageSize=size)[:5]

    def maps(self, rectified=None, size=SIZE, module=cv2):
        r1, r2, p1, p2 = (rectified or self.rectified())[:4]
        views = (self.K1, self.D1, r1, p1), (self.K2, self.D2, r2, p2)
        return [np.dstack(module.initUndistortRectifyMap(*view, size, cv2.CV_32FC1)) for view in views]


PAIR = Pair()
# Where the left camera is on a vehicle.
BODY = np.vstack(
    [np.hstack([cv2.Rodrigues(np.array([1.0, -0.5, 2.0]))[0], [[0.3], [-1], [2]]]), [0, 0, 0, 1]]
)


def places(size=SIZE):
    """A frame whose pixels hold their own x and y, plus 1. Rectified, it is the map, and the border is 0."""
    x, y = np.meshgrid(*map(np.arange, size))
    return np.dstack([x + 1, y + 1, np.ones_like(x)]).astype(np.float32)


def assert_is_map(made, expected, frame=SIZE):
    inside = ((expected >= 0) & (expected <= np.subtract(frame, 1))).all(axis=2)
    outside = ((expected < -0.51) | (expected > np.subtract(frame, 0.49))).any(axis=2)
    assert inside.mean() > 0.3
    assert abs(made[..., :2] - 1 - expected)[inside].max() < 0.01
    assert not made[outside].any()


def assert_gives_maps(calib, expected, frame=SIZE, **options):
    right = places(frame) if len(expected) == 2 else None
    made = gpuproc.rectify(places(frame), calib, right, **options)
    for view, map in zip(made, expected, strict=False):
        assert_is_map(view, map, frame)
    return made.calibration


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def write_opencv(path, **values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in values.items():
        file.write(name, value)
    file.release()
    return path


def read_opencv(path, *names):
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    return [file.getNode(name).mat() for name in names]


def _listed(matrix, distortion, name, model, size):
    return [
        "camera_model: pinhole",
        f"intrinsics: {matrix[(0, 1, 0, 1), (0, 1, 2, 2)].tolist()} # fu, fv, cu, cv",
        f"distortion_model: {model}",
        f"{name}: {distortion.ravel().tolist()}",
        f"resolution: {list(size)}",
    ]


def kalibr(pair=PAIR, model="radtan", pose="T_cn_cnm1", size=SIZE):
    poses = {
        "T_cn_cnm1": (None, pair.motion),
        "T_cam_imu": (BODY, pair.motion @ BODY),
        "T_imu_cam": np.linalg.inv([BODY, pair.motion @ BODY]),
    }[pose]
    text = ""
    for number, matrix in enumerate(poses):
        lines = _listed(*pair[2 * number : 2 * number + 2], "distortion_coeffs", model, size)
        if matrix is not None:
            lines += [f"{pose}:", *(f"- {row}" for row in matrix.tolist())]
        text += f"cam{number}:\n  cam_overlaps: []\n" + "".join(f"  {line}\n" for line in lines)
    return text


def write_euroc(root, pair=PAIR):
    for number, pose in enumerate(np.linalg.inv([BODY, pair.motion @ BODY])):
        lines = ["sensor_type: camera", "T_BS:", "  cols: 4", "  rows: 4", f"  data: {pose.ravel().tolist()}"]
        lines += _listed(
            *pair[2 * number : 2 * number + 2], "distortion_coefficients", "radial-tangential", SIZE
        )
        write(f"{root}/cam{number}/sensor.yaml", "\n".join(lines))
    return root


def ros(matrix, distortion, rotation, projection, model="plumb_bob", size=SIZE):
    names = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
    text = f"image_width: {size[0]}\nimage_height: {size[1]}\ndistortion_model: {model}\n"
    for name, values in zip(names, (matrix, distortion, rotation, projection), strict=True):
        text += (
            f"{name}:\n  rows: {len(values)}\n  cols: {len(values[0])}\n  data: {values.ravel().tolist()}\n"
        )
    return text


def kitti(rectified, size, pair=PAIR):
    text = "calib_time: 09-Jan-2012 13:57:47\n"
    for side, pose in enumerate((BODY, pair.motion @ BODY)):
        values = {"S": SIZE, "K": pair[2 * side], "D": [*pair[2 * side + 1][0], 0], "R": pose[:3, :3]}
        values |= {"T": pose[:3, 3], "S_rect": size, "R_rect": rectified[side], "P_rect": rectified[2 + side]}
        for name, numbers in values.items():
            text += f"{name}_0{side + 2}: {' '.join(f'{each:e}' for each in np.ravel(numbers))}\n"
    return text


def zed(pair, mode="VGA"):
    text = ""
    for name, shift in ("HD", 300), (mode, 0):
        for side, matrix, distortion in ("LEFT", pair.K1, pair.D1), ("RIGHT", pair.K2, pair.D2):
            numbers = *matrix[(0, 1, 0, 1), (0, 1, 2, 2)] + shift, *distortion[0]
            lines = map("{}={}".format, ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"), numbers)
            text += "\n".join([f"[{side}_CAM_{name}]", *lines, "\n"])
    (x, y, z), (rx, ry, rz) = pair.T.ravel(), cv2.Rodrigues(pair.R)[0].ravel()
    turns = [f"CV_{name}={ry}\nRX_{name}={rx}\nRZ_{name}={rz}\n" for name in ("HD", mode)]
    return f"{text}[STEREO]\nBaseline={-x}\nTY={y}\nTZ={z}\n{''.join(turns)}"
