"""Colours, masks and borders follow the pixels into a cloud or a measure."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.cli.plane import CHAINS, DISTANCE, NORMAL, RAW, RIG, chain, save_rigs, save_scene, slanted
from tests.cli.runner import do, records, succeed
from tests.stereo.frames import read_cloud, save


@pytest.fixture(autouse=True)
def scene(here):
    save_scene()


def seen_at(points, rig):
    """The left picture's pixel of each point, by the pinhole's rule."""
    return points[:, :2] / points[:, 2:] * (rig.fx, rig.fy) + (rig.cx, rig.cy)


@pytest.mark.parametrize("names", CHAINS[:3] + CHAINS[-6:], ids="+".join)
def test_each_point_has_the_colour_that_the_camera_saw_there(names, device):
    do(f"{chain(names, RAW)} + reproject --calib calib.txt --color left.png -o out.ply --device {device}")
    points, colors = read_cloud("out.ply")
    assert len(points) >= 66
    assert_allclose(colors[:, :2], seen_at(points, RIG), rtol=0, atol=0.501)


@pytest.mark.parametrize(
    "moves", ["--factor 0.3", "--factor 0.5 + crop --size 13x9", "--size 50x50 --fit pad"]
)
def test_colours_for_a_batch_of_many_sizes(moves, device):
    rigs = save_rigs()
    end = f"reproject --calib cameras --color left --stride 2 -o out --device {device}"
    do(f"resize maps {RAW} {moves} + {end}")
    for number, rig in enumerate(rigs):
        points, colors = read_cloud(f"out/{number}.ply")
        assert_allclose(colors[:, :2], seen_at(points, rig), rtol=0, atol=0.501)
        assert set(colors[:, 2]) == {number}


def test_a_colour_comes_from_the_pixel_that_its_disparity_came_from(device):
    np.save("d.npy", np.arange(1, 193, dtype=np.float32) + np.zeros((128, 1), np.float32))
    end = f"reproject --calib calib.txt --color left.png -o a.ply --device {device}"
    do(f"resize d.npy --factor 0.5 {RAW} + {end}")
    points, colors = read_cloud("a.ply")
    assert_allclose(RIG.fx * RIG.baseline / points[:, 2] - RIG.doffs, colors[:, 0] + 1, rtol=1e-5)


def test_colours_of_the_new_size_are_taken_as_they_are_and_no_others(device):
    line = f"pyrdown d.npy {RAW} + reproject --calib calib.txt --color other.png -o out.ply --device {device}"
    save("other.png", np.zeros((5, 5), np.uint8))
    assert "is 5 x 5, but it is 192 x 128, and 96 x 64 after" in do(line, 1)
    save("other.png", picture := np.random.default_rng(0).integers(0, 1 << 16, (64, 96, 3), np.uint16))
    do(line)
    assert_array_equal(list(read_cloud("out.ply"))[1], picture.reshape(-1, 3) >> 8)


@pytest.mark.parametrize("measure", ["minmax", "stats"])
def test_a_mask_follows(measure, device):
    save("mask.png", mask := (np.random.default_rng(0).random((128, 192)) < 0.3).astype(np.uint8))
    small = np.asarray(Image.fromarray(mask).resize((48, 32), Image.Resampling.NEAREST))
    for moves, selected, values in (
        ("crop d.npy --size 192x128 --at 9,0 --fill -1", mask[:, 9:], slanted()[:, 9:]),
        ("crop d.npy --size 20x20 --at 5,6 + crop --size 30x30", mask[6:26, 5:25], slanted()[6:26, 5:25]),
        ("pyrdown d.npy --labels", mask[::2, ::2], slanted()[::2, ::2]),
        ("resize d.npy --factor 0.25 --filter nearest", small, slanted()[2::4, 2::4]),
    ):
        line = f"{moves} + {measure} --mask mask.png --json --device {device}"
        (found,), chosen = records(succeed(*line.split()))[0]["channels"], values[selected > 0]
        assert_allclose(
            [found["count"], found["min"], found["max"]], [chosen.size, chosen.min(), chosen.max()]
        )


@pytest.mark.parametrize(
    ("start", "encoding"),
    [
        ("crop d.npy --size 200x140", ""),
        ("crop d.npy --size 200x140", "--scale 1 --invalid -1"),
        (f"resize d.npy --factor 1 {RAW} + crop --size 200x140", ""),
        ("resize d.npy --size 192x192 --fit pad --filter nearest", ""),
    ],
)
def test_a_border_gives_no_points(start, encoding):
    end = f"+ reproject {encoding} --calib calib.txt -o out.ply"
    advice = re.search(r"--fill [^,]+", do(f"{start} --fill 0 {end}", 1))[0]
    # A crop is known to be of disparities, so its border is made of holes unasked.
    for fill in [advice] if "--fit pad" in start else [advice, ""]:
        do(f"{start} {fill} {end} --color left.png --overwrite")
        points, _ = read_cloud("out.ply")
        assert len(points) == 192 * 128
        assert_allclose(points @ NORMAL, DISTANCE, rtol=1e-5)
    if "--fit pad" in start:
        assert advice in do(f"{start} {end} --overwrite", 1)


def test_a_border_in_a_type_that_marks_no_holes():
    np.save("bytes.npy", np.full((128, 192), 19, np.uint8))
    end = "+ reproject --calib calib.txt --depth -o out.npy"
    advice = "convert --to-encoding raw, move any --encoding or --scale to that, and give --fill inf"
    assert advice in do(f"crop bytes.npy --size 194x128 {end}", 1)
    do(f"convert bytes.npy --to-encoding raw + crop --size 194x128 --fill inf {end}")
    assert_array_equal(np.load("out.npy")[0, :2], [np.nan, 3])
