"""What a file says of its pixels is honoured by the steps, and is in the outputs while it is true."""

import struct

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from tests.cli.runner import records, run_cli, succeed
from tests.codecs.files import by_openexr, noise, srgb_profile

IDS = np.random.default_rng(0).choice(np.array([0, 7, 15, 255], np.uint8), (24, 32))
PALETTE = np.random.default_rng(1).integers(0, 256, 768).tolist()
UTM_KEYS = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32633)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_labels(path):
    image = Image.fromarray(IDS)
    image.putpalette(PALETTE)
    image.save(path)


def save_elevation(path, nodata=-32768, dtype="i2"):
    """500 m, with a hole. Pixels are 30 m wide, and the corner is at (500000, 4100000)."""
    heights = np.full((32, 48), 500, dtype)
    heights[5:20, 7:30] = nodata
    tags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, 500000, 4100000, 0)),
        (34735, "H", len(UTM_KEYS), UTM_KEYS),
        (42113, "s", 0, str(nodata)),
    ]
    tifffile.imwrite(path, heights, extratags=tags)


def tiff_tags(path):
    with tifffile.TiffFile(path) as file:
        return {tag.code: tag.value for tag in file.pages[0].tags}


@pytest.mark.parametrize("extension", ["png", "tif"])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("pyrdown --labels", IDS[::2, ::2]),
        ("resize --labels --factor 0.5", IDS[1::2, 1::2]),
        ("crop --labels --size 8x6 --at 3,2", IDS[2:8, 3:11]),
        ("crop --size 8x6 --at 3,2 + resize --labels --factor 2", IDS[2:8, 3:11].repeat(2, 0).repeat(2, 1)),
        ("resize --labels --factor 0.5 + crop --size 4x4 --at top-left", IDS[1:8:2, 1:8:2]),
    ],
)
def test_labels_keep_their_ids_and_palette(device, extension, steps, expected):
    save_labels(f"in.{extension}")
    command, *rest = steps.split()
    succeed(command, f"in.{extension}", *rest, "-o", f"out.{extension}", "--device", device)
    made = Image.open(f"out.{extension}")
    assert made.mode == "P" and made.getpalette() == PALETTE
    np.testing.assert_array_equal(made, expected)


def test_labels_on_one_step_keep_the_ids_through_the_chain():
    save_labels("in.png")
    arguments = "crop", "in.png", "--labels", "--size", "32x24", "-o", "out.png", "+", "pyrdown"
    for last in ["--overwrite"], ["--overwrite", "--labels"]:
        succeed(*arguments, *last)
        np.testing.assert_array_equal(Image.open("out.png"), IDS[::2, ::2])


def test_without_labels_a_palette_gives_colours(device):
    save_labels("in.png")
    succeed("crop", "in.png", "--size", "32x24", "-o", "out.png", "--device", device)
    np.testing.assert_array_equal(Image.open("out.png"), Image.open("in.png").convert("RGB"))


def test_the_histogram_of_a_palette_s_ids_is_class_frequency(device):
    save_labels("in.png")
    (found,) = records(
        succeed("stats", "in.png", "--labels", "--histogram", 256, "--json", "--device", device)
    )
    assert found["channels"][0]["histogram"] == np.bincount(IDS.ravel()).tolist()


@pytest.mark.parametrize(
    ("steps", "scale", "corner"),
    [
        ("pyrdown", 60, (499985, 4100015)),
        ("resize --factor 0.5", 60, (500000, 4100000)),
        ("crop --size 20x20 --at 3,2", 30, (500090, 4099940)),
        ("crop --size 52x40", 30, (499940, 4100120)),
        ("resize --factor 0.25 + crop --size 16x8", 120, (499760, 4100000)),
        ("convert", 30, (500000, 4100000)),
    ],
)
def test_no_data_is_honoured_and_the_place_on_earth_follows(device, steps, scale, corner):
    save_elevation("in.tif")
    command, *rest = steps.split()
    succeed(command, "in.tif", *rest, "-o", "out.tif", "--device", device)
    assert np.unique(tifffile.imread("out.tif")).tolist() == [-32768, 500]
    tags = tiff_tags("out.tif")
    assert (tags[42113], tags[34735]) == ("-32768", UTM_KEYS)
    assert (tags[33550], tags[33922]) == ((scale, scale, 0), (0, 0, 0, *corner, 0))


def test_each_level_has_its_own_place(device):
    save_elevation("in.tif")
    succeed("pyrdown", "in.tif", "--levels", 2, "--all-levels", "-o", "out", "--device", device)
    assert [tiff_tags(f"out/in_L{level}.tif")[33550][0] for level in (1, 2)] == [60, 120]
    assert tiff_tags("out/in_L2.tif")[33922][3:5] == (499955, 4100045)


def test_files_of_one_batch_each_have_their_own_no_data(device, tmp_path):
    (tmp_path / "in").mkdir()
    markers = {"a": -9999.0, "b": 0.0, "c": np.nan, "d": -9999.0}
    for name, marker in markers.items():
        save_elevation(f"in/{name}.tif", marker, "f4")
    succeed("pyrdown", "in", "-o", "out", "--device", device)
    for name, marker in markers.items():
        np.testing.assert_array_equal(np.unique(tifffile.imread(f"out/{name}.tif")), np.unique([marker, 500]))
    found = records(succeed("stats", "in", "--json", "--device", device))
    assert {(each["channels"][0]["mean"], each["channels"][0]["count"]) for each in found} == {(500, 1191)}


def test_the_advice_on_a_sharp_filter_beside_no_data_works():
    save_elevation("in.tif")
    arguments = "resize", "in.tif", "--factor", 0.5, "-o", "out.tif", "--filter"
    status, _, stderr = run_cli(*arguments, "lanczos")
    assert status == 1 and "use bilinear" in stderr
    succeed(*arguments, "bilinear")
    assert np.unique(tifffile.imread("out.tif")).tolist() == [-32768, 500]


def test_new_values_keep_the_place_and_map_the_no_data(device):
    save_elevation("in.tif")
    succeed("convert", "in.tif", "--type", "uint8", "-o", "out.tif", "--device", device)
    assert 33922 in (tags := tiff_tags("out.tif")) and float(tags[42113]) == 0


def test_a_loss_is_said_once_and_only_of_what_an_input_had(device, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        save_elevation(f"in/{name}.tif", 0, "u2")
    stderr = run_cli("pyrdown", "in", "-o", "out", "--format", "png", "--device", device)[2]
    assert (
        stderr.count("do not keep the no-data value") == stderr.count("do not keep the GeoTIFF position") == 1
    )
    stderr = run_cli("pyrdown", "out", "--nodata", 0, "-o", "again", "--device", device)[2]
    assert "do not keep" not in stderr


def test_how_to_show_the_pixels_is_carried_until_they_are_recoloured(device):
    notes = PngImagePlugin.PngInfo()
    notes.add(b"gAMA", struct.pack(">I", 100000))
    notes.add(b"cICP", bytes((9, 16, 0, 1)))
    Image.fromarray(noise(1)[..., None].repeat(3, 2)).save(
        "in.png", pnginfo=notes, icc_profile=srgb_profile()
    )
    succeed("resize", "in.png", "--factor", 2, "+", "pyrdown", "-o", "same.png", "--device", device)
    info = Image.open("same.png").info
    assert info["gamma"] == 1 and info["icc_profile"] == Image.open("in.png").info["icc_profile"]
    with open("same.png", "rb") as file:
        assert b"cICP\x09\x10\0\x01" in file.read()
    succeed("colordisp", "in.png", "-o", "picture.png", "--device", device)
    assert not {"gamma", "icc_profile"} & set(Image.open("picture.png").info)


@pytest.mark.parametrize("steps", ["resize --factor 0.5", "pyrdown --premultiply"])
def test_a_band_that_is_not_alpha_weights_nothing(device, steps):
    pixels = np.tile(np.array([10, 20, 30, 0], np.uint8), (16, 16, 1))
    tifffile.imwrite("in.tif", pixels, photometric="rgb", extrasamples=["unspecified"])
    command, *rest = steps.split()
    succeed(command, "in.tif", *rest, "-o", "out.tif", "--device", device)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), pixels[:8, :8])
    assert tiff_tags("out.tif")[338] == (0,)
    succeed("convert", "in.tif", "--channels", "rgb", "-o", "rgb.png", "--device", device)
    np.testing.assert_array_equal(Image.open("rgb.png"), pixels[..., :3])


def test_premultiplied_colour_is_not_weighted_twice(device, tmp_path):
    pixels = np.zeros((2, 2, 4), np.float32)
    pixels[:, 0], pixels[:, 1] = (0.5, 0.25, 0, 0.5), (0, 0, 1, 1)
    (tmp_path / "in.exr").write_bytes(by_openexr({"RGBA": pixels}))
    succeed("resize", "in.exr", "--factor", 0.5, "--filter", "box", "-o", "out.exr", "--device", device)
    with OpenEXR.File("out.exr") as file:
        assert file.channels()["RGBA"].pixels.tolist() == [[[0.25, 0.125, 0.5, 0.75]]]
    succeed("convert", "in.exr", "--channels", "rgb", "-o", "flat.npy", "--device", device)
    assert np.load("flat.npy")[0].tolist() == [[1, 0.75, 0.5], [0, 0, 1]]


def test_ten_bits_stay_ten_bits_and_convert_knows_their_white(device, tmp_path):
    pixels = np.zeros((16, 16, 3), np.uint16)
    pixels[:, 8:] = 1023
    (tmp_path / "in.jp2").write_bytes(imagecodecs.jpeg2k_encode(pixels, bitspersample=10, reversible=True))
    succeed("resize", "in.jp2", "--factor", 2, "-o", "out.jp2", "--device", device)
    made = (tmp_path / "out.jp2").read_bytes()
    assert made[made.index(b"ihdr") + 14] == 10 - 1 and imagecodecs.jpeg2k_decode(made).max() == 1023
    succeed("convert", "in.jp2", "--type", "uint8", "--channels", "rgba", "-o", "out.png", "--device", device)
    assert np.asarray(Image.open("out.png"))[0, 7:9].tolist() == [[0, 0, 0, 255], [255] * 4]
    succeed("convert", "in.jp2", "--channels", "rgba", "-o", "out.npy", "--device", device)
    assert np.load("out.npy")[0, 0].tolist() == [0, 0, 0, 1023]


def warnings_of(*arguments):
    return records(succeed(*arguments, "--json"))[0]["warnings"]


@pytest.mark.parametrize(
    "steps", ["convert --type float64 + pyrdown", "resize --labels --size 16x20 --fit pad"]
)
def test_no_data_outlasts_wider_floats_and_fills_the_padding_of_labels(device, steps):
    save_elevation("in.tif", -9999, "f4")
    command, *rest = steps.split()
    assert not warnings_of(command, "in.tif", *rest, "-o", "out.tif", "--device", device)
    assert np.unique(tifffile.imread("out.tif")).tolist() == [-9999, 500]


@pytest.mark.parametrize("extension", ["gif", "bmp", "tga", "pcx"])
def test_other_formats_palettes_give_ids_too(device, extension):
    image = Image.fromarray(IDS)
    image.putpalette(PALETTE)
    image.save(f"in.{extension}", optimize=False)
    succeed("pyrdown", f"in.{extension}", "--labels", "-o", "out.png", "--device", device)
    assert Image.open("out.png").getpalette() == PALETTE
    np.testing.assert_array_equal(Image.open("out.png"), IDS[::2, ::2])


def test_under_labels_a_mask_is_read_as_ids(device):
    save_labels("in.png")
    options = "--labels", "--mask", "in.png", "--mask-value", 7, "--json", "--device", device
    (found,) = records(succeed("stats", "in.png", *options))[0]["channels"]
    assert (found["count"], found["mean"]) == ((IDS == 7).sum(), 7)


@pytest.mark.parametrize("name", ["in.pgm", "in.tif"])
def test_twelve_bits_are_known_in_other_formats_and_after_a_filter(device, name, tmp_path):
    white = np.full((4, 6), 4095, np.uint16)
    (tmp_path / "in.pgm").write_bytes(b"P5 6 4 4095\n" + white.astype(">u2").tobytes())
    tifffile.imwrite("in.tif", white, bitspersample=12)
    (tmp_path / "one.txt").write_text("1\n")
    steps = "--kernel", "one.txt", "--keep-type", "+", "convert", "--type", "uint16"
    succeed("filter", name, *steps, "-o", "out.npy", "--device", device)
    assert np.unique(np.load("out.npy")).tolist() == [65535]
