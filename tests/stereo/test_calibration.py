"""Every kind of calibration gives its point."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from gpuproc import Calibration, load_calibration
from gpuproc.core.errors import InputError, UsageError
from gpuproc.stereo.calibration import Rig, parse_q
from tests.stereo.rigs import FILES, PIXEL, RIG, StereoRig, assert_gives, opencv_text, row, table

OFFSET_RIG = StereoRig(doffs=12.5)


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_is_recognised_by_content(load, kind):
    assert_gives(load(FILES[kind]), RIG.point(*PIXEL))


@pytest.mark.parametrize(
    ("name", "cameras", "point"),
    [
        ("opencv/extrinsics.yml", None, (196.2469, 115.1563, -149.1824)),
        ("opencv/Q.xml", None, (-103.3642, -96.82081, 297.4549)),
        ("middlebury/MotorcycleQ/calib.txt", None, (-710.0936, -742.091, 3654.728)),
        ("kitti_raw/calib_cam_to_cam.txt", None, (-13.57276, -3.272372, 19.21907)),
        ("kitti_object/000001.txt", None, (-13.57276, -3.272372, 19.21907)),
        ("kitti_object/000001.txt", (0, 1), (-13.6855, -3.299555, 19.37872)),
        ("ros/right.yaml", None, (-3.668945, -2.654035, 8.132773)),
        ("ros/left.yaml", None, (-3.668945, -2.654035, 8.132773)),
        ("sceneflow/Q.dat", None, (-18.975, -10.975, 52.5)),
    ],
)
def test_public_files(public_data, name, cameras, point):
    assert_gives(load_calibration(public_data / name, cameras), point, 1e-6)


def test_cityscapes_check_value(load):
    rig = StereoRig(2262.52, 2265.30179, 1096.98, 513.137, 0.209313)
    assert_gives(load(rig.cityscapes()), (-10.43404, -4.841078, 23.67874), 1e-6)


@pytest.mark.parametrize("flags", [0, cv2.CALIB_ZERO_DISPARITY])
@pytest.mark.parametrize("names", [("Q",), ("P1", "P2")])
def test_stereo_rectify_agrees_with_triangulation(load, flags, names):
    distortion, turn = np.array([-0.2, 0.05, 0, 0, 0]), cv2.Rodrigues(np.array([0.01, 0.03, -0.01]))[0]
    shift = np.array([[-60.0], [0.4], [1.1]])
    _, _, left, right, q, *_ = cv2.stereoRectify(
        RIG.camera(), distortion, RIG.camera(25), distortion, (640, 480), turn, shift, flags=flags
    )
    x, y, disparity = map(float, PIXEL)
    *scaled, w = cv2.triangulatePoints(left, right, np.c_[[x, y]], np.c_[[x - disparity, y]]).ravel()
    values = {"Q": q, "P1": left, "P2": right}
    assert_gives(load(opencv_text(".yml", **{name: values[name] for name in names})), np.divide(scaled, w))


def test_q_comes_before_projection_matrices_and_may_be_vertical(load):
    left, right = RIG.projections()
    right[:, 3] = 0, -70, 0
    assert_gives(load(opencv_text(".yml", P1=left, P2=right, Q=OFFSET_RIG.q())), OFFSET_RIG.point(*PIXEL))


@pytest.mark.parametrize("left_out", ["cam1", "doffs"])
def test_middlebury_offset_comes_from_either_line(load, left_out):
    lines = [line for line in OFFSET_RIG.middlebury().splitlines() if not line.startswith(left_out)]
    assert_gives(load("\n".join(lines)), OFFSET_RIG.point(*PIXEL))


@pytest.mark.parametrize("text", [RIG.kitti(), RIG.kitti_raw()], ids=["object", "raw"])
def test_kitti_grey_pair(load, text):
    calibration = load(text, (0, 1))
    assert_gives(calibration, replace(RIG, baseline=0.2).point(*PIXEL))
    assert calibration.description == "KITTI cameras 0 and 1, baseline 0.2 m"


@pytest.mark.parametrize("names", [("left.yaml", "right.yaml"), ("Cam_Left.yml", "Cam_Right.yml")])
@pytest.mark.parametrize("given", [0, 1])
def test_ros_takes_the_other_camera_from_beside_it(tmp_path, names, given):
    for name, side in zip(names, ("left", "right"), strict=True):
        (tmp_path / name).write_text(OFFSET_RIG.ros(side))
    assert_gives(load_calibration(tmp_path / names[given]), OFFSET_RIG.point(*PIXEL))


@pytest.mark.parametrize(
    ("kind", "size", "says"),
    [
        ("opencv q yaml", None, "Q, baseline 0.1 (points are in its unit)"),
        ("opencv pair xml", None, "P1 and P2, baseline 0.1 (points are in its unit)"),
        ("middlebury", (640, 480), "cam0 and cam1, baseline 0.1 mm"),
        ("kitti", None, "cameras 2 and 3, baseline 0.1 m"),
        ("kitti raw", (640, 480), "cameras 2 and 3, baseline 0.1 m"),
        ("cityscapes", None, "baseline 0.1 m"),
        ("ros", (640, 480), "principal points are taken to be equal), baseline 0.1 m"),
        ("ros 1 message", (640, 480), "baseline 0.1 m"),
        ("sintel", None, "the data set's baseline of 0.1 m"),
    ],
)
def test_says_what_was_taken(load, kind, size, says):
    calibration = load(FILES[kind])
    assert calibration.size == size
    assert calibration.description.endswith(says)


@pytest.mark.parametrize(
    "stated", ["image_width: 640\nimage_height: 480", "imageSize: [640, 480]", "image_size=640,480"]
)
def test_a_stated_size_must_be_the_images(load, stated):
    calibration = load(f"{stated}\nQ: {row(RIG.q())}\n")
    calibration.check_size(640, 480)
    with pytest.raises(InputError, match="image is 320 x 240 but the calibration is for 640 x 480"):
        calibration.check_size(320, 240)


def test_a_rig_given_by_numbers():
    motorcycle = Calibration.from_rig(994.978, 193.001, 311.193, 254.877, 31.086)
    assert_gives(motorcycle, (-797.879, -774.018, 3758.990), 1e-6)
    assert_gives(Rig(1050, 1).for_size(960, 540), (-18.975, -10.975, 52.5))


@pytest.mark.parametrize("text", [row(RIG.q()), row(RIG.q(), ","), str(RIG.q().tolist()), table(RIG.q())])
def test_q_from_the_command_line(text):
    assert_gives(parse_q(text), RIG.point(*PIXEL))


def test_a_calibration_is_an_array():
    np.testing.assert_array_equal(np.asarray(Calibration.from_matrix(RIG.q())), RIG.q())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: parse_q("1 2 3"), "16 numbers, 4 rows of 4; got 3"),
        (lambda: parse_q("1 " * 15 + "nan"), "'nan', which is not a finite number"),
        (lambda: Calibration.from_matrix(np.eye(3)), r"shape \(3, 3\)"),
        (lambda: Calibration.from_matrix(np.full((4, 4), np.inf)), "not finite"),
        (lambda: Rig(700, 0), "the baseline is zero"),
        (lambda: Rig(-700, 1), "the focal length is -700"),
        (lambda: Rig(700, 1, cx=np.nan), "must be finite"),
        (lambda: load_calibration("unread", (2, 2)), "two different numbers"),
    ],
)
def test_bad_numbers_are_usage_errors(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()
