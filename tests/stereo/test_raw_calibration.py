"""Each kind of raw calibration gives OpenCV's maps, or is refused with the cause."""

import shutil

import cv2
import numpy as np
import pytest

import gpuproc
from tests.stereo import raw_rigs
from tests.stereo.raw_rigs import PAIR, SIZE, assert_gives_maps, kalibr, places, write, write_opencv

pytestmark = pytest.mark.usefixtures("here")
ARRAYS = PAIR._asdict()
# A rectification that nobody would compute from R and T, so that it shows when a file's own is taken.
OWN = PAIR.rectified(alpha=0.7)
OWN_ARRAYS = dict(zip(("R1", "R2", "P1", "P2", "Q"), OWN, strict=True))


def refusal(calib, size=SIZE, is_pair=True, **options):
    with pytest.raises(gpuproc.Error) as caught:
        gpuproc.rectify(places(size), calib, places(size) if is_pair else None, **options)
    return str(caught.value)


@pytest.mark.parametrize("extension", ["yml", "xml", "json"])
def test_opencv_in_one_file(extension):
    calibration = assert_gives_maps(write_opencv(f"rig.{extension}", **ARRAYS), PAIR.maps())
    np.testing.assert_allclose(calibration.matrix, PAIR.rectified()[4], atol=1e-4)
    assert calibration.size == SIZE


@pytest.mark.parametrize("given", ["rig", "rig/intrinsics.yml", "rig/extrinsics.yml"])
def test_opencv_in_two_files_with_its_own_rectification(given):
    write_opencv("rig/intrinsics.yml", M1=PAIR.K1, D1=PAIR.D1, M2=PAIR.K2, D2=PAIR.D2)
    write_opencv("rig/extrinsics.yml", R=PAIR.R, T=PAIR.T, **OWN_ARRAYS)
    assert_gives_maps(given, PAIR.maps(OWN))
    assert_gives_maps(given, PAIR.maps(), alpha=0)


def test_a_rotation_as_a_vector():
    assert_gives_maps(ARRAYS | {"R": cv2.Rodrigues(PAIR.R)[0]}, PAIR.maps())


@pytest.mark.parametrize("pose", ["T_cn_cnm1", "T_cam_imu", "T_imu_cam"])
def test_kalibr(pose):
    assert "0.110091 m" in assert_gives_maps(write("chain.yaml", kalibr(pose=pose)), PAIR.maps()).description


@pytest.mark.parametrize(
    "given", [".", "mav0", "mav0/cam0", "mav0/cam1/sensor.yaml", "all.zip", "all.zip/mav0"]
)
def test_euroc(given):
    shutil.make_archive("all", "zip", ".", raw_rigs.write_euroc("mav0"))
    assert_gives_maps(given, PAIR.maps())


def test_one_camera_of_a_rig_is_only_undistorted():
    raw_rigs.write_euroc("mav0")
    matrix = cv2.getOptimalNewCameraMatrix(PAIR.K2, PAIR.D2, SIZE, 0)[0]
    expected = PAIR.maps((np.eye(3), np.eye(3), matrix, matrix))[1:]
    assert not assert_gives_maps("mav0/cam1/sensor.yaml", expected).has_baseline
    assert_gives_maps("mav0", expected, cameras=(1,))


@pytest.mark.parametrize("given", ["ros", "ros/left.yaml", "ros/right.yaml"])
def test_ros(given):
    write("ros/left.yaml", raw_rigs.ros(PAIR.K1, PAIR.D1, OWN[0], OWN[2]))
    write("ros/right.yaml", raw_rigs.ros(PAIR.K2, PAIR.D2, OWN[1], OWN[3]))
    assert_gives_maps(given, PAIR.maps(OWN))
    assert_gives_maps(given, PAIR.maps(), alpha=0)
    assert_gives_maps(given, [PAIR.maps(OWN)["right" in given]])


@pytest.mark.parametrize("line", ["", "distortion_model: ''\n"])
def test_ros_with_no_model_keeps_its_rectification(line):
    for name, camera in ("left", (*PAIR[:2], *OWN[0:3:2])), ("right", (*PAIR[2:4], *OWN[1:4:2])):
        write(f"{name}.yaml", raw_rigs.ros(*camera).replace("distortion_model: plumb_bob\n", line))
    assert_gives_maps("left.yaml", PAIR.maps(OWN))


def test_one_ros_file_for_a_pair_says_how_to_name_the_two():
    text = raw_rigs.ros(PAIR.K1, PAIR.D1, OWN[0], OWN[2])
    assert "as left.yaml and right.yaml" in refusal(write("first.yaml", text))


@pytest.mark.parametrize(
    "names", ["width height", "imageWidth imageHeight", "resolution", "cameraResolution"]
)
def test_a_size_under_another_name_is_checked(names):
    def stating(size):
        return ARRAYS | (dict(zip(names.split(), size, strict=True)) if " " in names else {names: size})

    assert "the calibration is for 96 x 72" in refusal(stating((96, 72)))
    assert_gives_maps(stating(SIZE), PAIR.maps())
    assert_gives_maps(ARRAYS | {names.split()[0]: "HD"}, PAIR.maps())


@pytest.mark.parametrize("name", ["model", "camera_model"])
def test_a_fisheye_that_is_named_is_not_taken_for_a_pinhole(name):
    arrays = ARRAYS | OWN_ARRAYS
    assert_gives_maps(arrays | {name: "fisheye"}, PAIR.maps(OWN, module=cv2.fisheye))
    assert_gives_maps(arrays | {name: "IMX219"}, PAIR.maps(OWN))


def test_opencvs_omnidir_is_not_taken_for_a_pinhole():
    write_opencv("omni.xml", camera_matrix=PAIR.K1, distortion_coefficients=PAIR.D1, xi=1.2)
    assert "the lens model 'omni' is unknown" in refusal("omni.xml", is_pair=False)


def test_kitti():
    own = PAIR.rectified(0.2, (80, 50))
    write("calib.txt", raw_rigs.kitti(own, (80, 50)))
    assert assert_gives_maps("calib.txt", PAIR.maps(own, (80, 50))).size == (80, 50)
    assert "rectified already" in refusal("calib.txt", (80, 50))


def test_zed_takes_the_mode_of_the_frames():
    size, scale = (672, 376), np.diag([7, 6, 1])
    pair = PAIR._replace(K1=scale @ PAIR.K1, K2=scale @ PAIR.K2, T=1000 * PAIR.T)
    write("SN1.conf", raw_rigs.zed(pair))
    assert_gives_maps("SN1.conf", pair.maps(pair.rectified(0, size, size), size), size)
    assert "is for 1280 x 720 or 672 x 376: if it holds both views" in refusal("SN1.conf", (1344, 376))


def test_as_people_save_it():
    text = "\ufeffRig 3, as of Monday\n\n" + kalibr().replace("radtan", '"RadTan"').replace("cam0", "Cam0")
    assert_gives_maps(write("chain.txt", text.replace("\n", "\r\n")), PAIR.maps())


def test_four_coefficients_of_no_stated_model_are_refused_and_the_advice_works():
    pair = PAIR._replace(D1=np.array([[0.02], [-0.01], [0.003], [0.0]]), D2=np.zeros((4, 1)))
    write_opencv("rig.yml", **pair._asdict(), **OWN_ARRAYS)
    assert "pinhole or of a fisheye" in refusal("rig.yml")
    assert_gives_maps("rig.yml", pair.maps(OWN), lens="pinhole")
    with open("rig.yml", "a") as file:
        file.write('distortion_model: "fisheye"\n')
    assert_gives_maps("rig.yml", pair.maps(OWN, module=cv2.fisheye))
    assert "--lens says pinhole" in refusal("rig.yml", lens="pinhole")


def test_swapped_cameras_are_refused_and_the_advice_works():
    swapped = raw_rigs.Pair(*PAIR[2:4], *PAIR[:2], PAIR.R.T, -PAIR.R.T @ PAIR.T)._asdict()
    assert "--cameras 1,0" in refusal(swapped)
    assert_gives_maps(swapped, PAIR.maps(), cameras=(1, 0))


def with_own(pair):
    return pair._asdict() | dict(zip(OWN_ARRAYS, pair.rectified(), strict=True))


def test_a_files_own_rectification_gets_the_same_advice():
    swapped = with_own(raw_rigs.Pair(*PAIR[2:4], *PAIR[:2], PAIR.R.T, -PAIR.R.T @ PAIR.T))
    assert "--cameras 1,0" in refusal(swapped)
    assert_gives_maps(swapped, PAIR.maps(), cameras=(1, 0))
    assert "only a pair that is side by side" in refusal(with_own(PAIR._replace(T=PAIR.T[[1, 0, 2]])))


def test_a_focal_length_near_zero_is_refused_and_the_advice_works():
    arrays = ARRAYS | OWN_ARRAYS | {"P1": np.diag([1e-5, 1e-5, 1]) @ OWN[2]}
    assert "give --alpha 0" in refusal(arrays)
    assert_gives_maps(arrays, PAIR.maps(), alpha=0)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"T": np.zeros(3)}, "the baseline is zero"),
        ({"T": [0.01, -0.1, 0]}, "one above the other"),
        ({"T": [-0.01, 0, 0.1]}, "share no view"),
        ({"T": [1, 2]}, "T holds 2 numbers, not 3"),
        ({"R": 2 * np.eye(3)}, "R is not a rotation"),
        ({"R": [0, 3, 0]}, "more than 90 degrees"),
        ({"K1": PAIR.K1.T}, "it is transposed"),
        ({"K2": PAIR.K2 * [[-1], [1], [1]]}, "a focal length is -82"),
        ({"D1": [0.1] * 3}, "D1 holds 3 coefficients"),
        ({"D1": [0.1] * 14}, "'tilted sensor' is unknown"),
        ({"D2": [np.nan] * 5}, "not a finite number"),
        (
            {"image_width": 192, "image_height": 128},
            "the frame is 96 x 64 but the calibration is for 192 x 128",
        ),
        ({"K1": PAIR.K1 * [[2], [2], [1]]}, "seems to be for another size"),
    ],
)
def test_faulty_parameters(change, says):
    assert says in refusal(ARRAYS | change)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (kalibr(model="fov"), "the lens model 'fov' is unknown"),
        (kalibr().replace("pinhole", "ds"), "the lens model 'ds' is unknown"),
        (kalibr().replace("T_cn_cnm1", "T"), "does not say where cam0 is"),
        (kalibr().partition("cam1")[0], "holds one camera"),
        ("cam0=[1 0 0; 0 1 0; 0 0 1]\nbaseline=1\n", "holds no raw parameters"),
        ("", "is empty"),
    ],
)
def test_faulty_files(text, says):
    assert says in refusal(write("rig.yaml", text))


def test_the_choice_of_cameras():
    assert "has no camera 2: choose --cameras among 0, 1" in refusal(ARRAYS, cameras=(0, 2))
    assert "two different numbers" in refusal(ARRAYS, cameras=(1, 1))
    assert "one number without --right" in refusal(ARRAYS, is_pair=False, cameras=(0, 1))


def test_public_files(public_data):
    for name, size, baseline in [
        ("euroc", (752, 480), 0.110078),
        ("kitti_raw/calib_cam_to_cam.txt", (1392, 512), 0.532725),
        ("opencv", (1280, 960), 60.7472),
        ("ros", (640, 480), 0.28595),
        ("zed/zed-cam-sn-1010.conf", (672, 376), 120),
    ]:
        frame = np.zeros(size[::-1], np.uint8)
        q = gpuproc.rectify(frame, public_data / name, frame, size=(64, 48)).calibration.matrix
        assert 1 / q[3, 2] == pytest.approx(baseline, rel=1e-5)
