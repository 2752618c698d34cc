"""Raw frames that are resized first: their calibration follows, and rectify can use it."""

import cv2
import numpy as np
import pytest

import gpuproc
from tests.cli.runner import run_cli, succeed
from tests.ops.raw_frames import ARRAYS, PAIRED, save, write_pair, write_three_cameras
from tests.stereo import raw_rigs
from tests.stereo.raw_rigs import PAIR, assert_gives_maps, places, read_opencv, write_opencv

pytestmark = pytest.mark.usefixtures("here")
HALF = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])
HALVED = PAIR._replace(K1=HALF @ PAIR.K1, K2=HALF @ PAIR.K2)


@pytest.fixture
def rig():
    write_pair()


def test_resize_keeps_raw_parameters_true(rig):
    for side in "lr":
        succeed("resize", side, "--factor", 0.5, "--calib", "chain.yaml", "-o", f"half/{side}")
    written = read_opencv("half/l/a.yml", "M1", "D1", "M2", "D2", "R", "T")
    for found, expected in zip(written, HALVED, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)
    succeed("rectify", "half/l", "--right", "half/r", "--calib", "half/l", "-o", "apart")
    succeed("resize", "l", "--factor", 0.5, "-o", "chained", "+", "rectify", *PAIRED[2:])
    expected = HALVED.maps(HALVED.rectified(0, (48, 32), (48, 32)), (48, 32))[1]
    for folder in "apart", "chained":
        made = gpuproc.imread(f"{folder}/right/a.tif")[..., :2] - 1
        np.testing.assert_allclose(made[4:-4, 4:-4], 2 * expected[4:-4, 4:-4] + 0.5, atol=0.01)


def test_a_file_with_a_rectification_serves_raw_and_rectified_frames_after_a_resize(rig):
    own = PAIR.rectified(0.7)
    write_opencv("rig.yml", **ARRAYS, **dict(zip(("R1", "R2", "P1", "P2", "Q"), own, strict=True)))
    succeed("resize", "l", "--factor", 0.5, "--calib", "rig.yml", "-o", "half")
    expected = HALVED.maps((*own[:2], HALF @ own[2], HALF @ own[3]), (48, 32))
    rectified = assert_gives_maps("half/a.yml", expected, (48, 32)).matrix
    np.testing.assert_allclose(gpuproc.load_calibration("half/a.yml").matrix, 2 * rectified, atol=1e-9)


def test_raw_frames_may_be_halved_by_pyrdown(rig, device):
    succeed("pyrdown", "l", "--device", device, "-o", "out", "+", "rectify", *PAIRED[2:])
    halved = PAIR._replace(K1=np.diag([0.5, 0.5, 1]) @ PAIR.K1, K2=np.diag([0.5, 0.5, 1]) @ PAIR.K2)
    expected = halved.maps(halved.rectified(0, (48, 32), (48, 32)), (48, 32))[1]
    made = gpuproc.imread("out/right/a.tif")[..., :2] - 1
    np.testing.assert_allclose(made[4:-4, 4:-4], 2 * expected[4:-4, 4:-4], atol=0.01)
    levels = "pyrdown", "l", "--levels", 2, "--all-levels", "-o", "levels", "+", "rectify", *PAIRED[2:]
    assert "cannot come after pyrdown" in run_cli(*levels)[2]


def test_a_resized_frame_never_gets_the_parameters_of_other_cameras():
    write_three_cameras()
    given = "resize", "cam2", "--factor", 0.5, "--calib", "three.yaml", "-o", "half"
    status, _, stderr = run_cli(*given)
    assert (status, "give --cameras 0,2" in stderr) == (1, True)
    succeed(*given, "--cameras", "0,2")
    np.testing.assert_allclose(read_opencv("half/a.yml", "M2")[0], HALVED.K2)


@pytest.mark.parametrize(
    ("frames", "calib"), [("mav0/cam1/data", "mav0"), ("frames", "mav0/cam1/sensor.yaml")]
)
def test_resized_frames_of_the_right_camera_keep_their_lens(frames, calib):
    raw_rigs.write_euroc("mav0")
    save(f"{frames}/a.tif", places())
    succeed("resize", frames, "--factor", 0.5, "--calib", calib, "-o", "half")
    succeed("rectify", "half", "--calib", "half/a.yml", "-o", "out")
    expected = cv2.getOptimalNewCameraMatrix(HALVED.K2, PAIR.D2, (48, 32), 0)[0]
    np.testing.assert_allclose(read_opencv("out/calibration.yml", "camera_matrix")[0], expected, atol=1e-4)


def test_raw_parameters_cannot_follow_a_turn(rig):
    status, _, stderr = run_cli("rotate", "l", "--degrees", 90, "--calib", "chain.yaml", "-o", "out")
    assert (status, "cannot follow a turn or a flip" in stderr) == (1, True)
