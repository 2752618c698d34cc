"""The ray-traced scene comes back as the planes and spheres that it was drawn from."""

import json
import runpy
import shutil

import numpy as np
import pytest

from tests.cli.runner import records, run_cli
from tests.stereo.frames import read_cloud, read_image
from tests.support import ROOT, SAMPLE_DATA

STEREO = SAMPLE_DATA / "stereo"
SCENE = json.loads((STEREO / "scene.json").read_text())


def cloud_of(name, folder, device, *options):
    members = "--calib", STEREO / "calib.txt", "--color", STEREO / "left.png"
    arguments = STEREO / name, *members, *options, "--device", device, "-o", folder / "cloud.ply"
    status, _, stderr = run_cli("reproject", *arguments)
    assert status == 0, stderr
    assert stderr.count("baseline 160 mm") == 1
    return read_cloud(folder / "cloud.ply")


def distances(points):
    """From each point to each surface, relative to the point's depth."""
    planes = [points @ plane["normal"] - plane["offset"] for plane in SCENE["planes"].values()]
    spheres = [
        np.linalg.norm(points - sphere["centre"], axis=1) - sphere["radius"]
        for sphere in SCENE["spheres"].values()
    ]
    return np.abs(planes + spheres) / points[:, 2]


@pytest.mark.parametrize(
    ("name", "options", "has_holes"),
    [("disparity.pfm", (), False), ("disparity_kitti.png", ("--encoding", "kitti"), True)],
)
def test_every_point_lies_on_a_true_surface(tmp_path, device, name, options, has_holes):
    points, colors = cloud_of(name, tmp_path, device, *options)
    away = distances(points)
    assert away.min(axis=0).max() < 1e-4
    assert np.bincount(away.argmin(axis=0), minlength=len(away)).min() > 3000
    seen = (read_image(STEREO / "mask.png") > 0) | (not has_holes)
    np.testing.assert_array_equal(colors, read_image(STEREO / "left.png")[seen])


def test_a_bad_or_missing_calibration_fails_only_its_own_frame(tmp_path, device):
    for name in ("bad", "good", "none"):
        shutil.copy(STEREO / "disparity.pfm", tmp_path / f"{name}.pfm")
    shutil.copy(STEREO / "calib.txt", tmp_path / "good.txt")
    (tmp_path / "bad.txt").write_text((STEREO / "calib.txt").read_text().replace("=160", "=0"))
    options = "--stride", 8, "--json", "--device", device, "-o", tmp_path / "out"
    status, stdout, _ = run_cli("reproject", tmp_path, "--calib", tmp_path, *options)
    bad, good, none = records(stdout)
    assert (status, good["status"]) == (1, "ok")
    assert "bad.txt: the baseline is zero" in bad["error"]
    assert "no calibration: looked for none.*" in none["error"]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.ply"]


@pytest.mark.parametrize(
    ("old", "new", "expected_status", "says"),
    [
        ("baseline=160", "baseline=0", 2, "the baseline is zero"),
        ("width=600", "width=1200", 1, "the image is 600 x 400 but the calibration is for 1200 x 400"),
        ("doffs=6.5", "doffs=-100", 0, "behind the camera"),
    ],
)
def test_a_calibration_that_does_not_suit_is_reported(tmp_path, device, old, new, expected_status, says):
    calibration, output = tmp_path / "calib.txt", tmp_path / "cloud.ply"
    calibration.write_text((STEREO / "calib.txt").read_text().replace(old, new))
    options = "--stride", 8, "--device", device, "-o", output
    status, _, stderr = run_cli("reproject", STEREO / "disparity.pfm", "--calib", calibration, *options)
    assert (status, output.exists()) == (expected_status, expected_status == 0)
    assert says in stderr


def test_the_readme_picture_is_what_its_script_draws(tmp_path):
    runpy.run_path(str(ROOT / "docs/make_picture.py"))["main"](tmp_path / "picture.png")
    drawn, committed = (read_image(folder / "picture.png") for folder in (tmp_path, ROOT / "docs"))
    assert np.mean(drawn != committed) < 0.001
