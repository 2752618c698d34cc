"""YAML as OpenCV's own reader takes it, and the settings files of ORB-SLAM, which are written for that."""

import cv2
import pytest
from numpy.testing import assert_allclose

from gpuproc import InputError, load_calibration
from tests.stereo.rigs import PIXEL, RIG, assert_gives, row

Q = row(RIG.q(), ", ")
TIDY = f"Q: !!opencv-matrix\n  rows: 4\n  cols: 4\n  dt: d\n  data: [{Q}]\n"
INTRINSICS = f"Camera.fx: {RIG.fx}\nCamera.fy: {RIG.fy}\nCamera.cx: {RIG.cx}\nCamera.cy: {RIG.cy}\n"
SIZE = "Camera.width: 640\nCamera.height: 480\n"
BF = f"Camera.bf: {RIG.fx * RIG.baseline}\n"
SECOND_VERSION = INTRINSICS.replace("Camera", "Camera1") + f"Stereo.b: {RIG.baseline}\n"


def matrix(name, values):
    return f"{name}: !!opencv-matrix\n   rows: 3\n   cols: 4\n   dt: d\n   data:[{row(values, ', ')}]\n"


PAIR = "".join(map(matrix, ("LEFT.P", "RIGHT.P"), RIG.projections()))


@pytest.mark.parametrize(
    "body",
    [
        f"Q: !!opencv-matrix\n  rows: 4\n  cols: 4\n  dt: d\n  data:[{Q}]\n",
        f"Q:!!opencv-matrix\n  rows:4\n  cols:4\n  dt:d\n  data :[{Q}]\n",
        f"Q: !!opencv-matrix {{rows:4, cols:4, dt:d,\n    data:[{Q}]}}\n",
        f'Viewer.Point Size:2\nmade: "10:20"\n{TIDY}',
        f"note: rig: second\n{TIDY}",
    ],
)
def test_what_opencv_reads(load, body):
    text = "%YAML:1.0\n" + body
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    assert_allclose(load(text).matrix, storage.getNode("Q").mat())


@pytest.mark.parametrize("extension", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_matrices_that_opencv_wrote_in_base64(load, extension, dtype):
    flags = cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY | cv2.FILE_STORAGE_BASE64
    storage = cv2.FileStorage(extension, flags)
    storage.write("Q", RIG.q().astype(dtype))
    assert_allclose(load(storage.releaseAndGetString()).matrix, RIG.q().astype(dtype))


@pytest.mark.parametrize(
    "body",
    [
        INTRINSICS + BF + "Camera.k1: 0.0\n" + SIZE,
        "Camera.fx: 1\nCamera.bf: 1\n" + SIZE + PAIR,
        'Camera.type: "Rectified"\n' + SECOND_VERSION + SIZE,
    ],
    ids=["bf", "projections", "second version"],
)
def test_orb_slam_settings(load, body):
    calibration = load(f"%YAML:1.0\n\n# Camera\n{body}Viewer.PointSize:2\n")
    assert_gives(calibration, RIG.point(*PIXEL))
    assert calibration.size == (640, 480)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (INTRINSICS + BF + "Camera.k1: 0.26\n", "unrectified"),
        ('Camera.type: "PinHole"\n' + SECOND_VERSION + "Camera1.k1: -0.28\n", "unrectified"),
        (INTRINSICS + "Camera.bf: 0\n", "the baseline is zero"),
        (INTRINSICS, "intrinsics alone"),
    ],
)
def test_orb_slam_settings_that_give_no_q(load, body, cause):
    with pytest.raises(InputError, match=cause):
        load("%YAML:1.0\n" + body)


def test_the_public_settings(public_data):
    q = load_calibration(public_data / "cases/slam_settings.yaml").matrix
    assert_allclose([q[2, 3], -q[0, 3], -q[1, 3], 1 / q[3, 2]], [400, 320, 240, 0.12])
