"""resize and crop on the command line, alone and in chains."""

import os
from shlex import split as words

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cli.corpus import noise, read, save
from tests.cli.runner import run_cli, succeed
from tests.ops.resizing import by_pillow, windowed

pytestmark = pytest.mark.usefixtures("here")


def test_a_folder_of_mixed_sizes_and_types_with_a_bad_file(device):
    shapes = {"a": (40, 60, 3), "b": (90, 45, 3), "c": (30, 30), "d": (50, 100, 4), "e": (10, 15, 3)}
    images = {name: save(f"in/{name}.png", noise(0, shape)) for name, shape in shapes.items()}
    with open("in/bad.png", "wb") as file:
        file.write(b"no picture")
    status, _, errors = run_cli(*words("resize in --shorter 20 + crop --size 16x16 -o out --device"), device)
    assert (status, errors.count("bad.png")) == (1, 1)
    for name, image in images.items():
        height, width = (20 * side // min(image.shape[:2]) for side in image.shape[:2])
        expected = windowed(
            by_pillow(image, (width, height), "bicubic"), width // 2 - 8, height // 2 - 8, 16, 16
        )
        assert_array_equal(read(f"out/{name}.png"), expected)


@pytest.mark.parametrize("size", ["4x2", "4X2", " 4 x 2", "4\u00d72"])
def test_sizes_places_and_fills_as_they_are_typed(size):
    image = save("a.png")
    succeed("crop", "a.png", "--size", size, "--at", "-1, 5", "--fill", "1, 2,3", "-o", "b.png")
    assert_array_equal(read("b.png"), windowed(image, -1, 5, 4, 2, (3, 2, 1)))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("resize a.png --size 0x10", "--size"),
        ("resize a.png --size 224", "--size"),
        ("resize a.png --shorter 0", "--shorter"),
        ("resize a.png --factor 0", "factor"),
        ("resize a.png", "--size"),
        ("resize a.png --size 9x9 --fill 3", "--fill needs --fit pad"),
        ("resize a.png --size 20000x20000", "--size asks for"),
        ("resize a.png --shorter 100 --max-pixels 9999", "--shorter asks for"),
        ("resize a.png --factor 2 --labels --filter bilinear", "--filter"),
        ("resize a.png --factor 2 --nodata 0 --filter lanczos", "--filter"),
        ("pyrdown a.png --labels --nodata 0", "--labels or --nodata"),
        ("crop a.png", "--size"),
        ("crop a.png --size 10x0", "--size"),
        ("crop a.png --size 2x2 --at middle", "--at"),
        ("pyrdown a.png + crop --size 20000x20000", "--size asks for"),
    ],
)
def test_a_bad_option_is_named_before_any_output(line, named):
    save("a.png")
    status, _, errors = run_cli(*words(line), "-o", "out/")
    assert (status, os.listdir()) == (2, ["a.png"])
    assert named in errors


def test_a_result_past_the_limit_fails_its_file_until_the_limit_is_raised(device):
    save("in/large.png", noise(0, (20, 20)))
    save("in/small.png", noise(0, (5, 5)))
    line = *words("resize in --factor 3 -o out --skip-existing --device"), device, "--max-pixels"
    status, _, errors = run_cli(*line, 3599)
    assert (status, os.listdir("out")) == (1, ["small.png"])
    assert "--factor asks for 60 x 60 pixels, over the limit of 3,599 (--max-pixels)" in errors
    succeed(*line, 3600)
    assert read("out/large.png").shape == (60, 60)


def test_only_what_a_crop_keeps_counts_towards_the_limits(device):
    save("a.png", np.full((100, 100, 3), 77, np.uint8))
    succeed(
        *words("resize a.png --factor 1000 + crop --size 8x8 -o b.png --memory 8M --device"),
        device,
    )
    assert_array_equal(read("b.png"), np.full((8, 8, 3), 77))


def test_memory_holds_for_a_large_image_made_small_and_a_small_one_made_huge(device):
    np.save("large.npy", np.full((2000, 2000), 9, np.uint8))
    np.save("tiny.npy", np.full((4, 4), 9, np.uint8))
    succeed(*words("resize large.npy --longer 10 -o a.npy --memory 24M --device"), device)
    assert_array_equal(np.load("a.npy"), np.full((10, 10), 9))
    line = *words("resize tiny.npy --longer 3000 -o b.npy --device"), device, "--memory"
    status, _, errors = run_cli(*line, "4M")
    assert status == 1 and "raise --memory" in errors
    succeed(*line, "64M")
    assert_array_equal(np.load("b.npy"), np.full((3000, 3000), 9))


def test_an_encoding_is_handed_along_the_chain(device):
    save("d.png", np.full((8, 8), 10 * 256, np.uint16))
    line = "resize d.png --factor 2 --encoding kitti + crop --size 4x4 + resize --factor 1.5"
    succeed(*words(line), "+", "convert", "--to-encoding", "raw", "-o", "d.npy", "--device", device)
    assert_array_equal(np.load("d.npy"), np.full((6, 6), 30))


def test_holes_are_not_blended_before_they_are_decoded():
    save("d.png", np.uint16([[0, 256]]))
    status, _, errors = run_cli(*words("resize d.png --factor 2 + colordisp --encoding kitti -o out"))
    assert status == 2 and "resize would blend the stored values" in errors


def test_depths_are_not_scaled():
    np.save("d.npy", np.full((4, 4), 2, np.float32))
    line = words("reproject d.npy --focal 10 --baseline 1 --depth + resize --factor 2 -o z.npy")
    for options in "", "--encoding raw", "--filter nearest", "--filter bilinear":
        succeed(*line, *words(options), "--overwrite")
        assert_array_equal(np.load("z.npy"), np.full((8, 8), 5))
