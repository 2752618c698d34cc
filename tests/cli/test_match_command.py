"""match on the command line, alone and in chains."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest

import gpuproc
from tests.cli.runner import records, run_cli, succeed
from tests.ops.match_reference import scene
from tests.stereo.frames import save
from tests.support import SAMPLE_DATA

WIDTH, HEIGHT = 72, 48
CALIBRATION = """cam0=[100 0 36; 0 100 24; 0 0 1]
cam1=[100 0 36; 0 100 24; 0 0 1]
doffs=0
baseline=30
width={}
height={}
ndisp={}
"""


def write_pair(name="a", size=(WIDTH, HEIGHT), **options):
    left, right, truth = scene(*size, **options)
    save(f"l/{name}.png", left)
    save(f"r/{name}.png", right)
    return left, right, truth


def test_a_folder_is_matched_and_only_the_bad_pairs_fail(here, device):
    pairs = {"a": write_pair("a"), "b": write_pair("b", (50, 61), seed=1), "c": write_pair("c", far=5.5)}
    write_pair("swapped", far=-3, near=-8)
    write_pair("lone")
    Path("r/lone.png").unlink()
    write_pair("uneven")
    save("r/uneven.png", pairs["b"][1])
    status, stdout, _ = run_cli(
        "match", "l", "--right", "r", "--ndisp", 12, "-o", "out", "--json", "--device", device
    )
    errors = {Path(each["input"]).stem: each.get("error") for each in records(stdout) if "input" in each}
    assert status == 1
    assert (
        "swapped" in errors["swapped"]
        and "no right view" in errors["lone"]
        and "one size" in errors["uneven"]
    )
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["a.pfm", "b.pfm", "c.pfm"]
    for name, (left, right, _) in pairs.items():
        np.testing.assert_array_equal(cv2.imread(f"out/{name}.pfm", -1), gpuproc.match(left, right, 12))


def test_a_png_is_in_kitti_s_encoding(here, device):
    left, right, _ = write_pair(far=0)
    status, _, stderr = run_cli(
        "match", "l/a.png", "--right", "r", "--ndisp", 12, "-o", "d.png", "--device", device
    )
    assert status == 0 and "--encoding kitti" in stderr
    found, stored = gpuproc.match(left, right, 12), cv2.imread("d.png", -1)
    assert stored.dtype == np.uint16 and (found == 0).any() and np.isinf(found).any()
    np.testing.assert_array_equal(stored, np.where(np.isinf(found), 0, np.maximum(256 * found, 1)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o d.pfm", "needs the right views"),
        ("--right r --ndisp 300 -o d.png", "holds 0 to 255: write pfm"),
        ("--right r --min-disp -4 -o d.png", "holds 0 to 255: write pfm"),
        ("--right r -o d.jpg", "cannot hold disparities"),
        ("--right r --paths 16 -o d.pfm", "8 or 4"),
    ],
)
def test_usage_errors(here, words, message):
    write_pair()
    status, _, stderr = run_cli("match", "l/a.png", *words.split())
    assert status == 2 and message in stderr


@pytest.mark.parametrize(("far", "near"), [(30, 36), (4, 30), (-12, -5)])
def test_the_advised_search_finds_the_scene(here, far, near):
    truth = write_pair(size=(240, 96), far=far, near=near)[2]
    command = "match", "l/a.png", "--right", "r", "-o", "d.pfm", "--overwrite"
    advice = re.search(r"give (--.* \d+)", run_cli(*command, "--ndisp", 16)[2])[1]
    status, _, stderr = run_cli(*command, *advice.split())
    assert status == 0 and "warning" not in stderr
    right = np.abs(cv2.imread("d.pfm", -1) - truth) < 1
    assert right[truth == near].mean() > 0.8 and right[truth == far].mean() > 0.7


def test_raw_frames_fail_although_their_middles_match(here):
    raw = SAMPLE_DATA / "raw"
    status, _, stderr = run_cli("match", raw / "left", "--right", raw / "right", "--ndisp", 64, "-o", "d.pfm")
    assert status == 1 and "not rectified" in stderr and not Path("d.pfm").exists()


def test_unchecked_matches_swapped_views(here):
    write_pair()
    succeed("match", "r/a.png", "--right", "l/a.png", "--unchecked", "-o", "d.pfm")
    assert cv2.imread("d.pfm", -1).shape == (HEIGHT, WIDTH)


def test_each_pair_has_the_ndisp_of_its_calibration(here, device):
    pairs, bounds = {name: write_pair(name) for name in "abc"}, {"a": 7, "b": 40, "c": 600}
    Path("calib").mkdir()
    for name, ndisp in bounds.items():
        Path(f"calib/{name}.txt").write_text(CALIBRATION.format(WIDTH, HEIGHT, ndisp))
    status, _, stderr = run_cli(
        "match", "l", "--right", "r", "--calib", "calib", "-o", "out", "--device", device
    )
    assert status == 1 and "asks for 600 disparities" in stderr
    for name in "ab":
        expected = gpuproc.match(*pairs[name][:2], bounds[name], unchecked=True)
        np.testing.assert_array_equal(cv2.imread(f"out/{name}.pfm", -1), expected)


def test_shrunk_views_give_the_same_depths(here):
    write_pair(size=(192, 128), far=10, near=20)
    Path("calib.txt").write_text(CALIBRATION.format(192, 128, 600))
    chain = "pyrdown l/a.png + match --right r --calib calib.txt + reproject --depth -o z.npy"
    succeed(*chain.split())
    depths = np.load("z.npy")
    assert depths.shape == (64, 96)
    np.testing.assert_allclose(
        [np.nanmedian(depths[:10]), depths[32, 48]], [100 * 30 / 10, 100 * 30 / 20], 0.03
    )


def test_a_picture_and_a_score_follow_in_the_chain(here, device):
    left, right, truth = write_pair()
    cv2.imwrite("truth.pfm", truth)
    found = gpuproc.match(left, right, 12)
    start = "match", "l/a.png", "--right", "r", "--ndisp", 12, "--device", device, "+"
    succeed(*start, "colordisp", "--ndisp", 12, "-o", "picture.png")
    np.testing.assert_array_equal(gpuproc.imread("picture.png"), gpuproc.colordisp(found, ndisp=12))
    figures = records(succeed(*start, "score", "--truth", "truth.pfm", "--json"))[0]
    assert figures["epe"] == pytest.approx(np.abs(found - truth)[np.isfinite(found)].mean())
    assert figures["epe"] < 0.3


@pytest.mark.parametrize(
    ("left", "right", "truth", "words"),
    [
        ("im0", "im1", "disp0GT.pfm", ""),
        ("im2", "im6", "disp2.png", "--truth-scale 1 --truth-invalid 0"),
        ("view1", "view5", "disp1.png", "--truth-scale 1 --truth-invalid 0"),
    ],
)
def test_a_middlebury_scene_s_left_view_finds_its_truth(here, left, right, truth, words):
    for name, far in ("A", 2), ("B", 6):
        *views, disparities = scene(WIDTH, HEIGHT, far)
        for stem, view in zip((left, right), views, strict=True):
            save(f"set/{name}/{stem}.png", view)
        cv2.imwrite(f"set/{name}/{truth}", disparities.astype(np.uint8) if words else disparities)
    chain = f"match set -r --include {left}.png --right set --ndisp 12 + score --truth set --json {words}"
    errors = [each["epe"] for each in records(succeed(*chain.split())) if "input" in each]
    assert len(errors) == 2 and max(errors) < 0.3


def test_shrunk_views_with_the_old_calibration_get_advice_that_works(here):
    write_pair(size=(2 * WIDTH, 2 * HEIGHT), far=6, near=6)
    Path("calib.txt").write_text(CALIBRATION.format(2 * WIDTH, 2 * HEIGHT, 24))
    for view in "lr":
        succeed("pyrdown", view, "-o", f"half/{view}")
    status, _, stderr = run_cli("match", "half/l", "--right", "half/r", "--calib", "calib.txt", "-o", "out")
    assert status == 1 and "start the chain with pyrdown" in stderr and "--focal" not in stderr
    chain = "pyrdown l + match --right r --calib calib.txt + reproject --depth -o depth.npy"
    succeed(*chain.split())
    assert np.median(np.load("depth.npy")[10:-10, 20:-10]) == pytest.approx(100 * 30 / 6, rel=0.03)
