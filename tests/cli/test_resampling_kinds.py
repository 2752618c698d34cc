"""resize, crop, pyrdown and the random steps treat each member as its kind requires."""

import os

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuproc
from tests.cli.corpus import noise, read, save
from tests.cli.runner import do
from tests.ops.resizing import by_pillow, nearest, windowed

pytestmark = pytest.mark.usefixtures("here")

RANDOM = np.random.default_rng(0)
IDS = RANDOM.choice(np.uint8([0, 7, 20]), (16, 24))
DEPTHS = RANDOM.choice(np.uint16([0, 1000, 5000]), (16, 24))


@pytest.mark.parametrize("scale", ["", "--scale 5000"])
def test_depths_keep_their_values(device, scale):
    save("z.png", DEPTHS)
    for step, expected in [
        ("resize --factor 0.5", DEPTHS[1::2, 1::2]),
        ("pyrdown", DEPTHS[::2, ::2]),
        ("crop --size 26x16", windowed(DEPTHS, -1, 0, 26, 16)),
    ]:
        do(f"{step} z.png --kind depth {scale} -o out.png --overwrite --device {device}")
        assert_array_equal(read("out.png"), expected)


def test_a_filter_leaves_the_holes_of_depths_out(device):
    save("z.png", np.uint16([[0, 1000, 3000, 0], [2000, 3000, 0, 0]]))
    line = f"resize z.png --kind depth --factor 0.5 -o out.png --overwrite --device {device}"
    do(f"{line} --filter box")
    assert read("out.png").tolist() == [[2000, 0]]
    assert "negative weights" in do(f"{line} --filter lanczos", 2)
    assert "both 0 and 3000 mark holes" in do(f"{line} --nodata 3000", 1)
    do(f"{line} --filter box --scale 1000 --invalid=3000.0")
    assert read("out.png").tolist() == [[3000, 0]]


def test_depths_that_reproject_makes_keep_their_pixels(device):
    disparities = np.where(IDS == 0, np.inf, IDS).astype(np.float32)
    np.save("d.npy", disparities)
    depth = "reproject d.npy --focal 140 --baseline 1 --depth"
    do(f"{depth} + resize --size 12x10 --fit pad -o z.npy --device {device}")
    expected = np.where(IDS == 0, np.nan, 140 / disparities)[1::2, 1::2]
    assert_array_equal(np.load("z.npy"), windowed(expected, 0, -1, 12, 10, np.nan))


@pytest.mark.parametrize(
    ("options", "dtype", "hole"),
    [
        ("--encoding raw", "f4", np.inf),
        ("--kind disparity", "f4", np.inf),
        ("--encoding sgbm", "i2", -16),
        ("--scale 4 --invalid 255", "u1", 255),
        ("--encoding sgbm --fill 3", "i2", 3),
        ("--labels --mask-fill 255", "u1", 255),
    ],
)
def test_crop_pads_with_holes(device, options, dtype, hole):
    np.save("d.npy", np.array([[8, 9]], dtype))
    do(f"crop d.npy --size 4x1 {options} -o out.npy --device {device}")
    assert np.load("out.npy").tolist() == [[hole, 8, 9, hole]]


def test_the_crop_function_takes_an_encoding(device):
    assert gpuproc.crop(np.int16([[8]]), (3, 1), encoding="sgbm", device=device).tolist() == [[-16, 8, -16]]
    with pytest.raises(gpuproc.InputError, match="no value for a hole"):
        gpuproc.crop(np.uint8([[8]]), (3, 1), encoding="raw", device=device)


@pytest.mark.parametrize("step", ["crop --size 4x1", "resize --size 4x1 --fit pad"])
def test_a_border_that_would_pass_for_disparities_is_refused(step):
    np.save("d.npy", np.uint8([[8, 9]]))
    assert "no value for a hole" in do(f"{step} d.npy --encoding raw -o out.npy", 1)
    do(f"convert d.npy --to-encoding raw + {step} -o out.npy")
    assert np.load("out.npy").tolist() == [[np.inf, 8, 9, np.inf]]


def test_a_corner_that_leaves_a_map_still_needs_a_fill():
    np.save("d.npy", np.float32([[8, 9]]))
    assert "give --fill" in do("crop d.npy --size 2x1 --at 1,0 --encoding raw -o out.npy", 1)


@pytest.mark.parametrize("dtype", ["u1", "i8", "?"])
@pytest.mark.parametrize("fit", ["--size 12x10 --fit pad", "--factor 0.5 + crop --size 12x10"])
def test_only_pictures_take_the_filter_and_the_fill(device, dtype, fit):
    left, right = save("left/a.png", noise(0, (16, 24, 3))), save("right/a.png", noise(1, (16, 24, 3)))
    save("maps/a.png", DEPTHS)
    os.mkdir("masks")
    np.save("masks/a.npy", IDS.astype(dtype))
    members = "--with picture=right --with mask=masks --with disparity:kitti=maps"
    do(f"resize left {members} --filter lanczos {fit} --fill 1,1,1 -o out --device {device}")
    for found, inner, fill in [
        (read("out/images/a.png"), by_pillow(left, (12, 8), "lanczos"), 1),
        (read("out/right/a.png"), by_pillow(right, (12, 8), "lanczos"), 1),
        (np.load("out/masks/a.npy"), IDS.astype(dtype)[1::2, 1::2], 0),
        (read("out/maps/a.png"), DEPTHS[1::2, 1::2] // 2, 0),
    ]:
        assert_array_equal(found, windowed(inner, 0, -1, 12, 10, fill))


def test_every_level_has_its_members(device):
    picture = save("in/a.png", noise(0, (16, 24, 3)))
    save("in/a.seg.png", IDS)
    line = "pyrdown in --with mask=.seg.png --levels 2 --all-levels + crop --size 4x4 --at 1,0"
    do(f"{line} -o out --device {device}")
    for level in 1, 2:
        picture, step = cv2.pyrDown(picture), 2**level
        assert_array_equal(read(f"out/a_L{level}.png"), picture[:4, 1:5])
        assert_array_equal(read(f"out/a_L{level}.seg.png"), IDS[::step, ::step][:4, 1:5])


@pytest.mark.parametrize("options", ["--filter lanczos", "--nodata 0", "--encoding raw"])
def test_a_mask_that_its_path_shows_is_never_blended_or_scaled(device, options):
    save("obj_map/a.png", IDS)
    do(f"resize obj_map --size 9x7 --fit stretch {options} -o out --device {device}")
    assert_array_equal(read("out/a.png"), nearest(IDS, (9, 7)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("resize a.png --kind mask --factor 2 --filter box", "would blend the ids"),
        ("resize a.png --factor 2 --labels + resize --factor 2 --filter box", "would blend the ids"),
        ("resize a.png --factor 2 --filter box + crop --size 2x2 --labels", "would blend the ids"),
        ("pyrdown a.png --kind mask --nodata 0", "would blend the ids"),
        ("pyrdown a.png --kind disparity --nodata 0", "--scale and --invalid"),
        ("resize a.png --kind disparity --factor 2 --filter bicubic", "negative weights"),
        ("pyrdown a.png + crop --size 2x2 --encoding raw", "give --encoding or --scale to pyrdown"),
        ("crop a.png --size 2x2 --labels --encoding raw", "not both"),
    ],
)
def test_options_that_contradict_the_kind(line, cause):
    save("a.png", IDS)
    assert cause in do(f"{line} -o out", 2)


def test_labels_on_any_step_protect_the_whole_chain(device):
    save("a.png", IDS)
    do(f"pyrdown a.png + resize --factor 0.5 + crop --size 6x4 --labels -o out.png --device {device}")
    assert_array_equal(read("out.png"), IDS[2::4, 2::4])


def test_the_encoding_of_a_measuring_step_holds_after_it(device):
    save("d.png", DEPTHS)
    do(f"minmax d.png --encoding kitti + resize --factor 0.5 -o out.png --device {device}")
    assert_array_equal(read("out.png"), DEPTHS[1::2, 1::2] // 2)


def test_a_crop_that_is_wider_than_a_cover_has_a_border_for_every_member(device):
    save("in/a.png", np.full((16, 24), 9, np.uint8))
    os.mkdir("masks")
    np.save("masks/a.npy", np.ones((16, 24), np.int64))
    do(f"resize in --with mask=masks --size 8x8 --fit cover + crop --size 12x8 -o out --device {device}")
    inside = windowed(np.ones((8, 8), np.uint8), -2, 0, 12, 8)
    assert_array_equal(read("out/images/a.png"), 9 * inside)
    assert_array_equal(np.load("out/masks/a.npy"), inside)


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_mask_for_measuring_follows_the_draws(device, is_joined):
    """The mask selects the pixels of value 200, wherever they have gone."""
    marked = RANDOM.random((30, 41)) < 0.5
    save("mask.png", marked.astype(np.uint8))
    for number in range(20):
        save(f"in/{number:02}.png", np.where(marked, 200, 10).astype(np.uint8))
    steps = [gpuproc.RandomResizedCrop(64, filter="nearest"), gpuproc.RandomFlip()][:: 1 if is_joined else -1]
    results = list(gpuproc.run("in", [*steps, gpuproc.MinMax(mask="mask.png")], device=device))
    counts = set()
    for result in results:
        (channel,) = result.channels
        assert (channel.min, channel.max) == (200, 200)
        counts.add(channel.count)
    assert len(counts) > 10


@pytest.mark.parametrize("measure", [gpuproc.MinMax, gpuproc.Stats])
@pytest.mark.parametrize(
    "step", [gpuproc.RandomFlip(), gpuproc.RandomResizedCrop(32, filter="nearest")], ids=["flip", "crop"]
)
def test_a_mask_that_would_still_fit_follows_the_draws(device, step, measure):
    """The step keeps the size, so a mask that stayed behind would select other pixels with no error."""
    marked = noise(0, (32, 32)) < 128
    save("mask.png", marked.astype(np.uint8))
    save("a.png", np.where(marked, 200, 10).astype(np.uint8))
    results = list(gpuproc.run(["a.png"] * 12, [step, measure(mask="mask.png")], device=device))
    assert [result.error for result in results] == [None] * 12
    assert {(result.channels[0].min, result.channels[0].max) for result in results} == {(200, 200)}


@pytest.mark.parametrize("dtype", ["u1", "i8"])
def test_each_lone_mask_has_its_own_draws(device, dtype):
    columns = np.tile(np.arange(100, dtype=dtype), (100, 1))
    np.save("a.npy", columns)
    crop = gpuproc.RandomResizedCrop(1, labels=True)
    loaded = gpuproc.load(["a.npy"] * 12, crop, device=device)
    for position, (_, image) in enumerate(loaded):
        left, _, width, _ = crop.box(position, 100, 100)
        assert (image if device == "cpu" else image.to_host()).item() == left + width // 2


def test_a_random_crop_scales_disparities_with_each_box(device):
    np.save("d.npy", np.full((50, 60), 12, np.float32))
    crop = gpuproc.RandomResizedCrop(30, encoding="raw")
    loaded = gpuproc.load(["d.npy"] * 6, [crop, gpuproc.RandomFlip()], device=device)
    for position, (_, image) in enumerate(loaded):
        width = crop.box(position, 60, 50)[2]
        np.testing.assert_allclose(image if device == "cpu" else image.to_host(), 12 * 30 / width, rtol=1e-6)
