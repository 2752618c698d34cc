"""Each input finds its own calibration, picture and mask, in the data sets' layouts."""

import os
import pickle
from pathlib import Path

import pytest

from gpuproc.core.errors import InputError, UsageError
from gpuproc.samples.pairing import Pairing
from tests.cli.archives import write_tar

DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"
CITY = "train/ulm/ulm_000001_000019"

# An input, its members, and neighbours that must not be taken.
LAYOUTS = {
    "kitti 2015": (
        "training/disp_occ_0/000046_10.png",
        {
            "calibration": "training/calib_cam_to_cam/000046.txt",
            "picture": "training/image_2/000046_10.png",
            "mask": "training/obj_map/000046_10.png",
        },
        ["training/image_2/000046_11.png", "training/image_3/000046_10.png", "testing/image_2/000046_10.png"],
    ),
    "kitti 2012": (
        "training/disp_noc/000046_10.png",
        {"calibration": "training/calib/000046.txt", "picture": "training/image_0/000046_10.png"},
        ["training/calib/000047.txt", "training/image_1/000046_10.png", "testing/calib/000046.txt"],
    ),
    "kitti raw": (
        f"predicted/{DRIVE}/image_02/data/0000000005.png",
        {
            "calibration": "2011_09_26/calib_cam_to_cam.txt",
            "picture": f"{DRIVE}/image_02/data/0000000005.png",
        },
        ["2011_09_28/calib_cam_to_cam.txt", f"{DRIVE}/image_03/data/0000000005.png"],
    ),
    "cityscapes": (
        f"disparity/{CITY}_disparity.png",
        {"calibration": f"camera/{CITY}_camera.json", "picture": f"leftImg8bit/{CITY}_leftImg8bit.png"},
        [f"rightImg8bit/{CITY}_rightImg8bit.png", "camera/train/ulm/ulm_000002_000019_camera.json"],
    ),
    "kitti 2015 picture": (
        "training/image_2/000046_10.png",
        {"disparity": "training/disp_occ_0/000046_10.png", "mask": "training/obj_map/000046_10.png"},
        ["training/disp_occ_1/000046_10.png", "training/image_3/000046_10.png"],
    ),
    "kitti 2012 picture": (
        "training/colored_0/000046_10.png",
        {"disparity": "training/disp_noc/000046_10.png"},
        ["training/colored_1/000046_10.png"],
    ),
    "cityscapes picture": (
        f"leftImg8bit/{CITY}_leftImg8bit.png",
        {
            "mask": f"gtFine/{CITY}_gtFine_labelIds.png",
            "disparity": f"disparity/{CITY}_disparity.png",
            "calibration": f"camera/{CITY}_camera.json",
        },
        [f"gtFine/{CITY}_gtFine_color.png", f"gtFine/{CITY}_gtFine_instanceIds.png"],
    ),
    "middlebury": (
        "Piano/disp0GT.pfm",
        {"calibration": "Piano/calib.txt", "picture": "Piano/im0.png", "mask": "Piano/mask0nocc.png"},
        ["Piano/im1.png", "Piano/mask1nocc.png", "Pipes/calib.txt", "Pipes/im0.png"],
    ),
    "middlebury 2006": (
        "Aloe/disp1.png",
        {"picture": "Aloe/view1.png"},
        ["Aloe/view5.png", "Aloe/disp5.png"],
    ),
    "sceneflow": (
        "disparity/TRAIN/A/0000/left/0006.pfm",
        {"picture": "frames_finalpass_webp/TRAIN/A/0000/left/0006.webp"},
        [f"frames_finalpass_webp/TRAIN/{other}/0006.webp" for other in ("A/0000/right", "B/0000/left")],
    ),
    "sintel": (
        "disparities/alley_1/frame_0001.png",
        {
            "calibration": "camdata_left/alley_1/frame_0001.cam",
            "picture": "final_left/alley_1/frame_0001.png",
        },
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


def find(location, kind, path, relative):
    return Pairing(location, kind, "--with").find(path, relative).path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_folder_above_the_input_pairs_with_any_above_the_member(layout):
    path, members, neighbours = LAYOUTS[layout]
    touch(path, *members.values(), *neighbours)
    for kind, member in members.items():
        for location in Path(member).parents:
            pairing = Pairing(str(location), kind, "--mask")
            for named in Path(path).parents:
                found = pairing.find(path, os.path.relpath(path, named)).path
                assert Path(found) == Path(member), (kind, location, named)


def test_the_same_relative_path_and_stem():
    touch(
        "maps/a/x.1.pfm", "pictures/a/x.1.JPG", "pictures/a/x.2.jpg", "pictures/b/x.1.jpg", "pictures/x.1.jpg"
    )
    assert find("pictures", "picture", "maps/a/x.1.pfm", "a/x.1.pfm") == "pictures/a/x.1.JPG"


def test_one_file_serves_every_input():
    touch("rig.yml")
    assert find("rig.yml", "calibration", "maps/a.pfm", "a.pfm") == "rig.yml"


def test_a_missing_location_is_a_usage_error():
    with pytest.raises(UsageError, match="--mask absent: no such file or folder"):
        Pairing("absent", "mask", "--mask")


def test_no_match_says_what_was_looked_for():
    touch("calib/000047.txt", "calib/000046.png")
    with pytest.raises(
        InputError, match=r"no calibration: looked for 000046_10\.\* or 000046\.\* .* in calib$"
    ):
        find("calib", "calibration", "maps/000046_10.png", "000046_10.png")


def test_two_matches_are_both_named():
    touch("clean_left/a.png", "final_left/a.png")
    with pytest.raises(
        InputError, match=r"more than one colour image .*clean_left/a.png and .*final_left/a.png"
    ):
        find(".", "picture", "disparities/a.png", "a.png")


def test_an_input_is_not_its_own_member():
    touch("maps/a.png")
    with pytest.raises(InputError, match="no mask but the input itself"):
        find("maps", "mask", "maps/a.png", "a.png")


def test_an_input_is_not_its_own_member_through_a_linked_folder():
    touch("maps/a.png")
    os.symlink("maps", "link")
    with pytest.raises(InputError, match="no mask but the input itself"):
        find("link", "mask", "maps/a.png", "a.png")


def test_the_right_view_does_not_get_the_left_views_calibration():
    touch("Piano/calib.txt")
    with pytest.raises(InputError, match="no calibration"):
        find("Piano", "calibration", "Piano/disp1GT.pfm", "disp1GT.pfm")


def test_pipes_and_link_loops_are_passed_over():
    touch("calib/a.txt")
    os.mkfifo("calib/a.json")
    os.symlink("a.yml", "calib/a.yml")
    assert find("calib", "calibration", "maps/a.pfm", "a.pfm") == "calib/a.txt"


def test_a_folder_is_listed_once(monkeypatch):
    names = [f"scene/{index}" for index in range(20)]
    touch(*(f"calib/{name}.txt" for name in names))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    pairing = Pairing("calib", "calibration", "--calib")
    for name in names:
        assert pairing.find(f"maps/{name}.pfm", f"{name}.pfm").path == f"calib/{name}.txt"
    assert listed == ["calib/", "calib/scene/"]


def test_a_used_pairing_can_be_sent_to_another_process():
    touch("calib/a.txt")
    pairing = Pairing("calib", "calibration", "--calib")
    pairing.find("a.pfm", "a.pfm")
    assert pickle.loads(pickle.dumps(pairing)).find("a.pfm", "a.pfm").path == "calib/a.txt"


@pytest.mark.parametrize("top", ["", "download/"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_data_set_pairs_inside_its_archive(layout, top):
    path, members, neighbours = LAYOUTS[layout]
    write_tar("set.tar", {top + name: name.encode() for name in (path, *members.values(), *neighbours)})
    for kind, member in members.items():
        found = Pairing("set.tar", kind, "--with").find(f"set.tar/{top}{path}", top + path)
        assert (found.path, found.read(1000)) == (f"set.tar/{top}{member}", member.encode())


def test_two_archives_that_each_hold_one_folder():
    write_tar("masks.tar", {"masks/a/1.png": b"right", "masks/b/1.png": b"wrong"})
    write_tar("photos.tar", {"photos/a/1.jpg": b"photo"})
    found = Pairing("masks.tar", "mask", "--mask").find("photos.tar/photos/a/1.jpg", "photos/a/1.jpg")
    assert found.read(10) == b"right"


def test_the_only_folder_of_an_archive_does_not_serve_other_folders():
    write_tar("masks.tar", {"a/1.png": b"mask"})
    write_tar("photos.tar", {"a/1.jpg": b"photo", "b/1.jpg": b"photo"})
    for photos in "photos", "photos.tar":
        assert find("masks.tar", "mask", f"{photos}/a/1.jpg", "a/1.jpg") == "masks.tar/a/1.png"
        with pytest.raises(InputError, match="no mask"):
            find("masks.tar", "mask", f"{photos}/b/1.jpg", "b/1.jpg")


def test_a_file_in_an_archive_is_not_its_own_member():
    write_tar("maps.tar", {"a.png": b"a"})
    with pytest.raises(InputError, match="no mask but the input itself"):
        find("./maps.tar", "mask", "maps.tar/a.png", "a.png")


@pytest.mark.parametrize("kind", ["mask", "disparity"])
def test_the_right_view_does_not_get_the_left_views_maps(kind):
    touch(f"gtFine/{CITY}_gtFine_labelIds.png", f"disparity/{CITY}_disparity.png")
    with pytest.raises(InputError, match="looked for"):
        find(".", kind, f"rightImg8bit/{CITY}_rightImg8bit.png", f"{CITY}_rightImg8bit.png")


def test_a_mask_is_not_taken_for_another_kind():
    touch("Piano/mask0nocc.png")
    with pytest.raises(InputError, match="no depth"):
        find("Piano", "depth", "Piano/disp0GT.pfm", "disp0GT.pfm")


def test_a_field_is_found_beside_its_input():
    touch("set/7.seg.png", "set/8.left.seg.png", "set/8.seg.png")
    assert find(".seg.png", "mask", "set/7.left.jpg", "7.left.jpg") == "set/7.seg.png"
    assert find(".seg.png", "mask", "set/8.left.jpg", "8.left.jpg") == "set/8.left.seg.png"
    with pytest.raises(InputError, match=r"no mask: looked for 9\.seg\.png in set$"):
        find(".seg.png", "mask", "set/9.jpg", "9.jpg")
