"""Each input finds its own calibration, picture and mask, in the data sets' layouts."""

import os
import pickle
from pathlib import Path

import pytest

from gpuproc.core.errors import InputError, UsageError
from gpuproc.stereo.pairing import Pairing

DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"
CITY = "train/ulm/ulm_000001_000019"

# A disparity map, its companions, and neighbours that must not be taken.
LAYOUTS = {
    "kitti 2015": (
        "training/disp_occ_0/000046_10.png",
        {
            "calib": "training/calib_cam_to_cam/000046.txt",
            "color": "training/image_2/000046_10.png",
            "mask": "training/obj_map/000046_10.png",
        },
        ["training/image_2/000046_11.png", "training/image_3/000046_10.png", "testing/image_2/000046_10.png"],
    ),
    "kitti 2012": (
        "training/disp_noc/000046_10.png",
        {"calib": "training/calib/000046.txt", "color": "training/image_0/000046_10.png"},
        ["training/calib/000047.txt", "training/image_1/000046_10.png", "testing/calib/000046.txt"],
    ),
    "kitti raw": (
        f"predicted/{DRIVE}/image_02/data/0000000005.png",
        {"calib": "2011_09_26/calib_cam_to_cam.txt", "color": f"{DRIVE}/image_02/data/0000000005.png"},
        ["2011_09_28/calib_cam_to_cam.txt", f"{DRIVE}/image_03/data/0000000005.png"],
    ),
    "cityscapes": (
        f"disparity/{CITY}_disparity.png",
        {"calib": f"camera/{CITY}_camera.json", "color": f"leftImg8bit/{CITY}_leftImg8bit.png"},
        [f"rightImg8bit/{CITY}_rightImg8bit.png", "camera/train/ulm/ulm_000002_000019_camera.json"],
    ),
    "middlebury": (
        "Piano/disp0GT.pfm",
        {"calib": "Piano/calib.txt", "color": "Piano/im0.png", "mask": "Piano/mask0nocc.png"},
        ["Piano/im1.png", "Piano/mask1nocc.png", "Pipes/calib.txt", "Pipes/im0.png"],
    ),
    "middlebury 2006": ("Aloe/disp1.png", {"color": "Aloe/view1.png"}, ["Aloe/view5.png", "Aloe/disp5.png"]),
    "sceneflow": (
        "disparity/TRAIN/A/0000/left/0006.pfm",
        {"color": "frames_finalpass_webp/TRAIN/A/0000/left/0006.webp"},
        [f"frames_finalpass_webp/TRAIN/{other}/0006.webp" for other in ("A/0000/right", "B/0000/left")],
    ),
    "sintel": (
        "disparities/alley_1/frame_0001.png",
        {"calib": "camdata_left/alley_1/frame_0001.cam", "color": "final_left/alley_1/frame_0001.png"},
        ["final_right/alley_1/frame_0001.png", "camdata_left/alley_2/frame_0001.cam"],
    ),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_folder_above_the_input_pairs_with_any_above_the_companion(layout):
    disparity, companions, neighbours = LAYOUTS[layout]
    touch(disparity, *companions.values(), *neighbours)
    for role, companion in companions.items():
        for location in Path(companion).parents:
            pairing = Pairing(str(location), role)
            for named in Path(disparity).parents:
                found = pairing.find(disparity, os.path.relpath(disparity, named))
                assert Path(found) == Path(companion), (role, location, named)


def test_the_same_relative_path_and_stem():
    touch(
        "maps/a/x.1.pfm", "pictures/a/x.1.JPG", "pictures/a/x.2.jpg", "pictures/b/x.1.jpg", "pictures/x.1.jpg"
    )
    assert Pairing("pictures", "color").find("maps/a/x.1.pfm", "a/x.1.pfm") == "pictures/a/x.1.JPG"


def test_one_file_serves_every_input():
    touch("rig.yml")
    assert Pairing("rig.yml", "calib").find("maps/a.pfm", "a.pfm") == "rig.yml"


def test_a_missing_location_is_a_usage_error():
    with pytest.raises(UsageError, match="--mask absent: no such file or folder"):
        Pairing("absent", "mask")


def test_no_match_says_what_was_looked_for():
    touch("calib/000047.txt", "calib/000046.png")
    with pytest.raises(
        InputError, match=r"no calibration: looked for 000046_10\.\* or 000046\.\* .* in calib$"
    ):
        Pairing("calib", "calib").find("maps/000046_10.png", "000046_10.png")


def test_two_matches_are_both_named():
    touch("clean_left/a.png", "final_left/a.png")
    with pytest.raises(
        InputError, match=r"more than one colour image .*clean_left/a.png and .*final_left/a.png"
    ):
        Pairing(".", "color").find("disparities/a.png", "a.png")


def test_an_input_is_not_its_own_companion():
    touch("maps/a.png")
    with pytest.raises(InputError, match="no mask but the input itself"):
        Pairing("maps", "mask").find("maps/a.png", "a.png")


def test_the_right_view_does_not_get_the_left_views_calibration():
    touch("Piano/calib.txt")
    with pytest.raises(InputError, match="no calibration"):
        Pairing("Piano", "calib").find("Piano/disp1GT.pfm", "disp1GT.pfm")


def test_pipes_and_link_loops_are_passed_over():
    touch("calib/a.txt")
    os.mkfifo("calib/a.json")
    os.symlink("a.yml", "calib/a.yml")
    assert Pairing("calib", "calib").find("maps/a.pfm", "a.pfm") == "calib/a.txt"


def test_a_folder_is_listed_once(monkeypatch):
    names = [f"scene/{index}" for index in range(20)]
    touch(*(f"calib/{name}.txt" for name in names))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    pairing = Pairing("calib", "calib")
    for name in names:
        assert pairing.find(f"maps/{name}.pfm", f"{name}.pfm") == f"calib/{name}.txt"
    assert listed == ["calib", "calib/scene"]


def test_a_used_pairing_can_be_sent_to_another_process():
    touch("calib/a.txt")
    pairing = Pairing("calib", "calib")
    pairing.find("a.pfm", "a.pfm")
    assert pickle.loads(pickle.dumps(pairing)).find("a.pfm", "a.pfm") == "calib/a.txt"
