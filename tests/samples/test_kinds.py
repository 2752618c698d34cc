"""A kind holds for the whole chain, whether an option or the path gives it."""

import numpy as np
import pytest
from PIL import Image

from tests.samples.data_sets import (
    IDS,
    attempt,
    depth,
    do,
    halved,
    ids,
    image_at,
    mask,
    palette_png,
    photo,
    read,
    refused,
    write,
)

CHAINS = [
    "resize in {} --factor 0.7 + pyrdown",
    "pyrdown in {} + resize --size 30x30 --fit pad",
    "crop in {} --size 40x30 + resize --factor 1.5 + pyrdown --levels 2",
    "stats in {} + resize --shorter 20 + convert --type uint16 + pyrdown",
]


@pytest.mark.parametrize("option", ["--kind mask", "--labels"])
@pytest.mark.parametrize("chain", CHAINS)
def test_no_step_of_a_chain_blends_a_mask(on_both, chain, option):
    write("in", {"a.png": mask(), "b.png": palette_png(mask())})
    do(f"{chain.format(option)} -o out")
    assert ids(image_at("out/a.png")) == ids(image_at("out/b.png")) == IDS


def test_labels_on_a_later_step_protects_the_earlier_ones(on_both):
    write("in", {"a.png": mask()})
    do("resize in --factor 0.7 + pyrdown --labels -o out")
    assert ids(image_at("out/a.png")) == IDS


@pytest.mark.parametrize("output", ["--format jpg -o out", "-o out.jpg"])
@pytest.mark.parametrize(
    "step", ["resize in/a.png --labels --factor 0.5", "crop in/a.png --kind mask --size 8x8"]
)
def test_a_mask_is_not_written_as_a_jpeg(step, output):
    write("in", {"a.png": mask()})
    assert "ids" in refused(f"{step} {output}")


@pytest.mark.parametrize("format", ["webp", "avif", "jxl", "jp2"])
def test_quality_never_changes_ids(format):
    write("in", {"a.png": mask()})
    if attempt(f"resize in --labels --factor 0.5 --format {format} --quality 10 -o out")[0] == 0:
        do("convert out --format png -o back")
        assert np.array_equal(np.atleast_3d(image_at("back/a.png"))[..., 0], halved(mask()))
    else:
        assert not read("out")


def test_a_mask_that_was_a_jpeg_is_written_without_loss():
    write("in", {"a.png": photo()})
    stored = write("masks", {"a.jpg": mask()})
    do("resize in --factor 0.5 --with mask=masks -o out")
    assert stored and np.array_equal(image_at("out/masks/a.png"), halved(image_at("masks/a.jpg")))


def test_convert_keeps_ids_or_fails(on_both):
    write("in", {"small.png": mask().astype(np.uint16), "large.png": mask().astype(np.uint16) * 100})
    status, _, stderr = attempt("convert in --kind mask --type uint8 -o out")
    assert status == 1 and "large.png" in stderr and list(read("out")) == ["small.png"]
    assert image_at("out/small.png").dtype == np.uint8 and np.array_equal(image_at("out/small.png"), mask())


@pytest.mark.parametrize(
    "chain",
    ["resize in {} --factor 0.5", "pyrdown in {}", "resize in {} --factor 1.5 + pyrdown + crop --size 40x40"],
)
@pytest.mark.parametrize("options", ["--kind depth", "--kind depth --scale 1000"])
def test_depths_keep_their_values(on_both, chain, options):
    holed = np.where(depth() == 0, 0, 5000).astype(np.uint16)
    write("in", {"a.png": holed, "b.npy": np.where(holed, 2.5, np.nan).astype(np.float32)})
    do(f"{chain.format(options)} -o out")
    assert 5000 in ids(image_at("out/a.png")) <= {0, 5000}
    floats = image_at("out/b.npy")
    assert np.allclose(floats[np.isfinite(floats) & (floats != 0)], 2.5)


def test_data_has_no_alpha(on_both):
    write("in", {"a.png": np.full((32, 48, 4), (10, 20, 30, 0), np.uint8)})
    do("resize in --kind data --factor 0.7 + resize --factor 0.7 -o out")
    assert (image_at("out/a.png") == (10, 20, 30, 0)).all()


def test_crop_pads_disparities_with_holes(on_both):
    write("in", {"a.npy": np.full((4, 6), 8, np.float32)})
    do("crop in --kind disparity --size 8x4 + resize --factor 2 -o out")
    made = image_at("out/a.npy")
    assert (made[:, 2:-2] == 16).all() and not np.isfinite(made[:, [0, 1, -2, -1]]).any()


def test_a_depth_map_from_reproject_keeps_its_pixels_and_values(on_both):
    disparities = np.where(np.random.default_rng(0).random((64, 96)) < 0.1, np.nan, 10).astype(np.float32)
    write("in", {"a.npy": disparities})
    do("reproject in --focal 100 --baseline 0.2 --depth + resize --factor 0.5 --format npy -o out")
    made = image_at("out/a.npy")
    assert np.isfinite(made).mean() > 0.85 and np.allclose(made[np.isfinite(made)], 2)


MASK_PATHS = [
    "VOC2012/SegmentationClass/2007_000032.png",
    "gtFine/train/aachen/aachen_000000_000019_gtFine_labelIds.png",
    "Motorcycle/mask0nocc.png",
]


@pytest.mark.parametrize("path", MASK_PATHS)
def test_a_path_shows_a_mask(on_both, path):
    write("in", {path: palette_png(mask()) if "VOC" in path else mask(), "photo.png": mask()})
    do("resize in -r --factor 0.5 -o out")
    assert np.array_equal(image_at(f"out/{path}"), halved(mask()))
    assert ids(image_at("out/photo.png")) > IDS or ids(image_at("out/photo.png")) - IDS
    do("resize in -r --kind picture --factor 0.5 -o blended")
    assert not np.array_equal(image_at(f"blended/{path}"), halved(mask()))


def test_a_mask_that_its_path_shows_is_no_jpeg_unless_the_user_says_so():
    write("in", {MASK_PATHS[0]: palette_png(mask())})
    line = "resize in -r --factor 0.5 --format jpg -o out"
    status, _, stderr = attempt(line)
    assert status and "--kind picture" in stderr and not read("out")
    do(f"{line} --kind picture")
    assert Image.open("out/VOC2012/SegmentationClass/2007_000032.jpg").mode == "RGB"


@pytest.mark.parametrize("step", ["resize {} -r --factor 0.5", "pyrdown {} -r"])
@pytest.mark.parametrize("source", ["in", "in.tar"])
@pytest.mark.parametrize(
    ("path", "stored", "half"),
    [
        ("training/disp_occ_0/000046_10.png", 2560, 1280),
        ("disparity/val/ulm/ulm_000000_000019_disparity.png", 2561, 1281),
    ],
)
def test_a_path_shows_disparities_and_their_encoding(on_both, step, source, path, stored, half):
    write(source, {path: np.where(depth(), stored, 0).astype(np.uint16)})
    do(f"{step.format(source)} -o out")
    assert half in ids(image_at(f"out/{path}")) <= {0, half}


def test_a_member_takes_its_encoding_from_its_path(on_both):
    write("image_2", {"000046_10.png": photo()})
    write("disp_occ_0", {"000046_10.png": np.where(depth(), 2560, 0).astype(np.uint16)})
    do("resize image_2 --factor 0.5 --with disparity=disp_occ_0 -o out")
    assert np.array_equal(image_at("out/disp_occ_0/000046_10.png"), halved(np.where(depth(), 1280, 0)))


def test_an_unknown_scale_is_refused_only_where_it_matters(on_both):
    write("in", {"disp1.png": np.where(depth(), 120, 0).astype(np.uint8)})
    do("pyrdown in -o half")
    assert 60 in ids(image_at("half/disp1.png")) <= {0, 60}
    line = "reproject in --focal 100 --baseline 0.3 --depth --format npy -o out"
    status, _, stderr = attempt(line)
    assert status and "--scale with --invalid 0" in stderr and not read("out")
    do(f"{line} --scale 4 --invalid 0")
    assert np.allclose(image_at("out/disp1.npy"), np.where(depth(), 1, np.nan), equal_nan=True)


@pytest.mark.parametrize(
    "line",
    [
        "resize in --kind depth --labels --factor 0.5",
        "reproject in --kind mask --focal 1 --baseline 1",
        "resize in --kind mask --encoding kitti --factor 0.5",
        "resize in --kind mask --factor 0.5 + pyrdown --kind depth",
        "resize in --kind mask --factor 0.5 --filter bicubic",
    ],
)
def test_kinds_that_contradict_are_refused(line):
    write("in", {"a.png": depth()})
    assert refused(f"{line} -o out")
