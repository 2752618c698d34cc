"""The whole way, on the ray-traced scene: raw frames or two views in, and points on its surfaces out."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from tests.cli.runner import run_cli, succeed
from tests.stereo.frames import read_cloud
from tests.stereo.test_sample_scene import STEREO, distances
from tests.support import SAMPLE_DATA

pytestmark = pytest.mark.usefixtures("here")
RAW = SAMPLE_DATA / "raw"
RECTIFY = "rectify", RAW / "left", "--right", RAW / "right", "--calib", RAW / "camchain.yaml"
SMALL = *RECTIFY, "--size", "120x80"


def points_in(path):
    return next(iter(read_cloud(Path(path))))


def assert_is_scene(points, least):
    """`points` are in millimetres. An error of half a pixel at the far wall is 3 per cent of its depth."""
    away = distances(points)
    assert len(points) > least
    assert np.median(away.min(axis=0)) < 0.003
    assert np.mean(away.min(axis=0) < 0.03) > 0.98
    assert np.bincount(away.argmin(axis=0), minlength=len(away)).min() > 1000


def test_two_views_give_the_scene():
    views = STEREO / "left.png", "--right", STEREO / "right.png", "--calib", STEREO / "calib.txt"
    succeed("match", *views, "+", "reproject", "-o", "scene.ply")
    assert_is_scene(points_in("scene.ply"), 0.85 * 600 * 400)


def assert_is_raw_scene(path):
    # The raw right camera is turned by 0.02 about x, and the rectified pair takes half of that.
    cos, sin = np.cos(0.01), np.sin(0.01)
    to_left = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    assert_is_scene(1000 * points_in(path) @ to_left, 0.85 * 480 * 320)


def test_raw_frames_give_the_scene():
    succeed(*RECTIFY, "+", "match", "--ndisp", 64, "+", "reproject", "-o", "clouds")
    assert_is_raw_scene("clouds/0001.ply")


@pytest.mark.parametrize("turn", [("--degrees", 180), ("--flip", "horizontal")])
def test_mirrored_views_have_negative_disparities_and_the_same_points(turn):
    turned, search = (*RECTIFY, "+", "rotate", *turn), ("--min-disp", -63, "--ndisp", 64)
    succeed(*turned, "+", "match", *search, "+", "reproject", "-o", "chained")
    succeed(*turned, "+", "match", *search, "-o", "maps")
    succeed("reproject", "maps", "--calib", "maps", "-o", "apart")
    succeed(*turned, "--format", "png", "-o", "views")
    views = "views/left", "--right", "views/right", "--calib", "views"
    succeed("match", *views, *search, "+", "reproject", "-o", "of_views")
    succeed(*RECTIFY, "+", "match", "--ndisp", 64, "+", "rotate", *turn, "-o", "turned_maps")
    succeed("reproject", "turned_maps", "--calib", "turned_maps", "-o", "turned_last")
    for folder in "chained", "apart", "of_views", "turned_last":
        assert_is_raw_scene(f"{folder}/0001.ply")


def test_the_chain_gives_the_cloud_of_three_commands(device):
    succeed(*SMALL, "--format", "png", "-o", "views")
    succeed("match", "views/left", "--right", "views/right", "--ndisp", 16, "-o", "maps")
    succeed("reproject", "maps", "--calib", "views/calibration.yml", "--color", "views/left", "-o", "apart")
    chain = "+", "match", "--ndisp", 16, "+", "reproject", "--device", device, "-o", "chained"
    status, _, stderr = run_cli(*SMALL, *chain)
    assert (status, [path.name for path in Path("chained").glob("[!.]*")]) == (0, ["0001.ply"]), stderr
    (points, colors), expected = (list(read_cloud(Path(f"{each}/0001.ply"))) for each in ("chained", "apart"))
    np.testing.assert_allclose(points, expected[0], atol=1e-5)
    np.testing.assert_array_equal(colors, expected[1])
    assert len(points) > 5000


def test_no_pixels_cross_the_bus(emulated_gpu, monkeypatch):
    """The frames are read as JPEG, and the map is written as PNG. Anything else is small tables."""
    sizes, copy = [], emulated_gpu.copy
    monkeypatch.setattr(emulated_gpu, "copy", lambda *given: sizes.append(given[2]) or copy(*given))
    steps = gpuproc.Rectify(RAW, RAW / "right", size=(120, 80)), gpuproc.Match(ndisp=16), gpuproc.ColorDisp()
    (result,) = gpuproc.run(RAW / "left", steps, "out", format="png", device="cuda")
    files = sum(path.stat().st_size for path in (*RAW.glob("*/*.jpg"), Path(result.outputs[0])))
    assert 0.95 * files < sum(sizes) < files + 120 * 80


def test_disparities_come_with_their_calibration_and_their_masks():
    Path("masks").mkdir()
    gpuproc.imwrite("masks/0001.png", np.full((320, 480), 7, np.uint8))
    succeed(*SMALL, "--with", "mask=masks", "+", "match", "--ndisp", 16, "-o", "out")
    assert (gpuproc.imread("out/masks/0001.png") == np.full((80, 120), 7)).all()
    succeed("reproject", "out/images", "--calib", "out/calibration.yml", "-o", "apart")
    succeed(*SMALL, "+", "match", "--ndisp", 16, "+", "reproject", "-o", "chained")
    np.testing.assert_array_equal(*(points_in(f"{each}/0001.ply") for each in ("apart", "chained")))


def test_raw_views_that_are_swapped_or_left_as_they_are_do_not_pass_in_silence():
    for side, name in ("left", "b"), ("right", "a"):
        shutil.copytree(RAW / side, name)
    status, _, stderr = run_cli("rectify", "a", "--right", "b", "--calib", RAW, "+", "match", "-o", "out")
    assert (status, "swapped" in stderr, list(Path().glob("out/*.pfm"))) == (1, True, [])
    assert "not rectified" in run_cli("match", "b", "--right", "a", "--ndisp", 64, "-o", "raw")[2]


@pytest.mark.parametrize("fill", [(), ("--fill", 0)])
def test_the_border_that_no_camera_saw_gives_no_points(fill):
    whole = *RECTIFY, "--alpha", 1, "--format", "npy", *fill
    succeed(*whole, "-o", "views")
    succeed(*whole, "+", "match", "--ndisp", 64, "-o", "maps")
    is_border = ~np.atleast_3d(np.load("views/left/0001.npy")).any(axis=2)
    has_point = np.isfinite(np.load("maps/0001.npy"))
    assert is_border.mean() > 0.1 and not has_point[is_border].any() and has_point.mean() > 0.5


@pytest.mark.parametrize(
    ("more", "name"),
    [
        (("--fill", 128), "rectify"),
        (("--fill", "0,0,9"), "rectify"),
        (("+", "resize", "--size", "99x99", "--fit", "pad", "--fill", 114), "resize"),
    ],
)
def test_a_border_that_is_not_black_is_refused(more, name):
    status, _, stderr = run_cli(*RECTIFY, *more, "+", "match", "-o", "out")
    assert status == 2 and f"leave out --fill of {name}" in stderr
