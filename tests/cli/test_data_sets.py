"""convert makes a scraped folder uniform, and stats measures one."""

import csv
import io
import os
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

import gpuproc
from tests.cli.corpus import noise, save
from tests.cli.runner import records, run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")


def over_white(picture):
    flat, picture = Image.new("RGB", picture.size, "white"), picture.convert("RGBA")
    flat.paste(picture, mask=picture)
    return np.asarray(flat)


@pytest.fixture
def scraped():
    """What each file of the folder `in` looks like, by stem."""
    os.mkdir("in")
    rgba, expected = Image.fromarray(noise(1, (24, 40, 4))), {}
    names = "L gray.jpg,L gray8.png,1 bilevel.png,LA shade.png,RGB photo.jpg,CMYK print.jpg,CMYK press.tif,"
    for mode, name in map(
        str.split, (names + "RGBA logo.png,RGBA sticker.webp,P icon.png,P old.gif").split(",")
    ):
        rgba.convert(mode).save(f"in/{name}")
        expected[Path(name).stem] = over_white(Image.open(f"in/{name}"))
    for name, shape in {"gray16.png": (9, 7), "rgb16.tif": (9, 7, 3), "rgba16.png": (9, 7, 4)}.items():
        deep = save(f"in/{name}", noise(2, shape, np.uint16))
        ordered = deep if deep.ndim == 2 else deep[..., [2, 1, 0, 3][: shape[2]]]
        expected[Path(name).stem] = over_white(Image.fromarray(np.rint(ordered / 257).astype(np.uint8)))
    return expected


@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_a_scraped_folder_comes_out_as_8_bit_rgb(scraped, device, extension):
    options = "--channels", "rgb", "--type", "uint8", "--format", extension, "--device", device
    assert run_cli("convert", "in", *options, "-o", "out", "-q") == (0, "", "")
    assert sorted(path.stem for path in Path("out").iterdir()) == sorted(scraped)
    for stem, expected in scraped.items():
        made = Image.open(f"out/{stem}.{extension}")
        assert (made.mode, made.size) == ("RGB", expected.shape[1::-1])
        if extension == "png":
            assert_array_equal(
                cv2.imread(made.filename, cv2.IMREAD_UNCHANGED)[..., ::-1], expected, stem, strict=True
            )


def test_convert_heads_a_chain(scraped, device):
    start = "convert", "in", "--channels", "rgb", "--type", "uint8", "--device", device
    succeed(*start, "+", "pyrdown", "--format", "npy", "-o", "out")
    for stem, expected in scraped.items():
        assert_array_equal(np.load(f"out/{stem}.npy"), cv2.pyrDown(expected))
    summary = records(succeed(*start, "+", "stats", "--summary", "--json"))[-1]["summary"]
    pixels = np.concatenate([image.reshape(-1, 3) for image in scraped.values()])
    assert_allclose([channel["std"] for channel in summary["channels"]], pixels.std(axis=0))


@pytest.mark.parametrize("extension", ["png", "jpg", "tif", "webp"])
def test_a_profile_is_kept_only_where_it_still_fits(device, extension):
    colour = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    gray = struct.pack(">I12x4s16x4s92x", 132, b"GRAY", b"acsp")
    os.mkdir("in")
    Image.new("RGBA", (8, 8)).save("in/colour.png", icc_profile=colour)
    Image.new("LA", (8, 8)).save("in/gray.png", icc_profile=gray)
    for channels, expected in {
        "rgb": [colour, None],
        "gray": [None, None if extension == "webp" else gray],
    }.items():
        succeed(
            "convert", "in", "--channels", channels, "--format", extension, "-o", channels, "--device", device
        )
        paths = sorted(Path(channels).iterdir())
        assert [Image.open(path).info.get("icc_profile") for path in paths] == expected


def test_the_options_as_typed():
    np.save("a.npy", np.uint16([[[100, 65535], [4095, 0]]]))
    options = "--channels", "rgb", "--background", "10, 20, 30", "--type", "uint8", "--from-range", "0:255"
    succeed("convert", "a.npy", *options, "-o", "out")
    assert np.load("out/a.npy").tolist() == [[[100] * 3, [10, 20, 30]]]
    assert run_cli("convert", "a.npy", "--background", "white", "-o", "other")[0] == 2


@pytest.fixture
def mixed():
    os.mkdir("in")
    np.save("in/a.npy", np.uint8([[10, 30]]))
    np.save("in/b.npy", np.uint8([[[0, 50, 255], [40, 50, 1]], [[0, 50, 255], [40, 50, 1]]]))
    Image.fromarray(np.uint8([[[70, 100], [90, 200]]])).save("in/c.PNG")


def test_stats_pools_grey_as_colour_and_alpha_apart(mixed, device):
    first, *_, last = records(succeed("stats", "in", "--summary", "--json", "--device", device))
    channel = {"count": 2, "min": 10, "max": 30, "mean": 20, "std": 10, "histogram": None}
    assert [first[name] for name in ("width", "height", "type", "channels")] == [2, 1, "uint8", [channel]]
    summary, grays = last["summary"], [10, 30, 70, 90]
    pooled = [grays + [0, 40] * 2, grays + [50] * 4, grays + [255, 1] * 2, [100, 200]]
    for found, values in zip(summary["channels"], pooled, strict=True):
        assert [found["count"], found["mean"], found["std"]] == pytest.approx(
            [len(values), np.mean(values), np.std(values)]
        )
    assert (summary["files"], summary["sizes"]) == (3, {"2x1": 2, "2x2": 1})
    assert summary["formats"] == {"npy": 2, "png": 1}
    assert summary["types"]["uint8"]["colors"] == {"gray": 1, "gray+alpha": 1, "rgb": 1}


def test_mixed_types_are_reported_apart_and_failures_left_out(mixed):
    np.save("in/d.npy", np.uint16([[0, 65535]]))
    Path("in/e.npy").write_bytes(b"no image")
    status, stdout, _ = run_cli("stats", "in", "--summary", "--json")
    *_, failed, last = records(stdout)
    assert (status, failed["channels"], failed["width"]) == (1, None, None)
    assert (last["summary"]["files"], last["summary"]["channels"]) == (4, None)
    assert last["summary"]["types"]["uint16"]["channels"][0]["mean"] == 32767.5
    assert "from 0 to 1: mean=[0.5], std=[0.5]" in run_cli("stats", "in", "--summary")[1]
    assert run_cli("stats", "in/e.npy", "--summary")[:2] == (1, "summary: 0 files\n")


def test_the_table_of_class_frequencies():
    save("in/a.png", np.uint8([[0, 7, 7, 255]]))
    save("in/b.png", np.uint8([[7, 40]]))
    options = "--histogram", 19, "--range", "0:18", "--ignore", 255, "--summary"
    assert [" ".join(line.split()) for line in succeed("stats", "in", *options).splitlines()] == [
        "in/a.png: 4 x 1 uint8 gray, count 3, min 0, max 7, mean 4.66666667, std 3.29983165",
        "in/b.png: 2 x 1 uint8 gray, count 2, min 7, max 40, mean 23.5, std 16.5",
        "summary: 2 files",
        "sizes: 2 x 1 (1), 4 x 1 (1)",
        "formats: png (2)",
        "uint8: 2 files: gray (2)",
        "channel count min max mean std",
        f"0 5 0 40 12.2 {np.std([0, 7, 7, 7, 40]):.9g}",
        f"from 0 to 1: mean=[{12.2 / 255:.6g}], std=[{np.std([0, 7, 7, 7, 40]) / 255:.6g}]",
        "value count share",
        "0 1 20.000%",
        "7 3 60.000%",
        "outside 1 20.000%",
    ]


def test_csv_keeps_names_as_text_and_has_a_column_for_each_bin():
    np.save("=a;b.npy", np.float32([[0.1, 0.9, np.nan]]))
    np.save("none.npy", np.float32([[np.nan]]))
    stdout = succeed("stats", "=a;b.npy", "none.npy", "--csv", "--summary", "--histogram", 2)
    first, empty, pooled = csv.DictReader(io.StringIO(stdout))
    assert [first[name] for name in ("input", "width", "min", "bin_0", "bin_1")] == [
        "./=a;b.npy",
        "3",
        "0.1",
        "1",
        "1",
    ]
    assert (empty["count"], empty["mean"], empty["bin_1"]) == ("0", "", "0")
    assert (pooled["input"], pooled["type"], float(pooled["std"])) == ("", "float32", pytest.approx(0.4))


@pytest.mark.parametrize("command", ["minmax", "stats"])
def test_middleburys_unoccluded_pixels(command, device):
    save("Scene/mask0nocc.png", np.uint8([[0, 128, 255, 255]]))
    gpuproc.imwrite("Scene/disp0GT.pfm", np.float32([[1, 2, 3, 4]]))
    line = command, ".", "-r", "--include", "*.pfm", "--mask-value", 255, "--json", "--device", device
    (found,) = records(succeed(*line, "--mask", "."))[0]["channels"]
    assert (found["count"], found["min"]) == (2, 3)
    assert run_cli(*line)[0] == 2


def test_stats_takes_the_encoding_of_the_step_before():
    save("d.png", np.full((4, 4), 2560, np.uint16))
    (record,) = records(succeed("pyrdown", "d.png", "--encoding", "kitti", "+", "stats", "--json"))
    assert (record["type"], record["channels"][0]["mean"]) == ("disparity", 5)


def test_python_gives_the_commands_summary(mixed):
    step = gpuproc.Stats(histogram=4)
    pooled = gpuproc.summarize(step, gpuproc.run("in", step))
    printed = records(succeed("stats", "in", "--histogram", 4, "--summary", "--json"))[-1]["summary"]
    assert [(each.std, each.histogram.tolist()) for each in pooled.channels] == [
        (each["std"], each["histogram"]) for each in printed["channels"]
    ]
