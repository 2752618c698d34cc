"""Resizing, converting, measuring, scoring and archives in one command, and the advice that they give."""

import re
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.runner import records, run_cli, succeed
from tests.cli.scraped import scrape

pytestmark = pytest.mark.usefixtures("here")

HEIGHTS = np.random.default_rng(0).integers(100, 900, (12, 16))


def measured(line, device):
    """The one file's channels, which must draw no warning."""
    (record,) = records(succeed(*shlex.split(line), "--json", "--device", device))
    assert record["warnings"] == []
    return [
        [channel[name] for name in ("count", "min", "max", "mean", "std")] for channel in record["channels"]
    ]


def figures(values):
    values = np.asarray(values, float)
    return pytest.approx([values.size, values.min(), values.max(), values.mean(), values.std()])


def complaint(line, device):
    return run_cli(*shlex.split(line), "--device", device)[2].splitlines()[0]


def test_stats_after_resize_and_crop_with_a_mask_of_the_new_size(device):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))
    picture.save("a.png")
    Image.fromarray(mask := np.tri(10, 12, dtype=bool)).save("mask.png")
    kept = np.array(picture.resize((30, 20), Image.Resampling.BICUBIC))[5:15, 9:21]
    line = "resize a.png --shorter 20 + crop --size 12x10 + stats"
    assert measured(line, device) == [figures(kept[..., channel]) for channel in range(3)]
    assert measured(f"{line} --mask mask.png", device) == [figures(each) for each in kept[mask].T]


@pytest.mark.parametrize("step", ["resize --factor 0.5", "pyrdown"])
@pytest.mark.parametrize("crop", ["", "+ crop --size 8x6"])
def test_stats_leaves_out_the_holes_of_the_step_before(device, step, crop):
    np.save("a.npy", np.where(np.arange(16) < 8, -32768, np.full((12, 16), 500)).astype(np.int16))
    ((count, *rest),) = measured(f"{step} a.npy --nodata -32768 {crop} + stats", device)
    assert 0 < count < 48 and rest == [500, 500, 500, 0]


@pytest.mark.parametrize(("dtype", "hole"), [("f4", -3.4028235e38), ("f4", 9.96921e36), ("f8", -1.797e308)])
@pytest.mark.parametrize(("option", "scale"), [("", 1), ("--scale 3", 3), ("--encoding raw", 1)])
def test_the_advice_of_stats_leaves_the_holes_out(device, dtype, hole, option, scale):
    np.save("a.npy", np.where(HEIGHTS < 300, hole, HEIGHTS).astype(dtype))
    advice = re.search("if it marks holes, give ([^(]+)", complaint(f"stats a.npy {option}", device))[1]
    assert measured(f"stats a.npy {advice}", device) == [figures(HEIGHTS[HEIGHTS >= 300] / scale)]


def test_after_a_resize_the_advice_of_stats_is_nodata(device):
    np.save("a.npy", np.where(np.arange(16) < 8, -3.4028235e38, np.full((12, 16), 500)).astype("f4"))
    assert "give that step --nodata" in complaint("resize a.npy --factor 0.5 + stats", device)
    line = "resize a.npy --factor 0.5 --nodata -3.4028235e38 + stats"
    assert measured(line, device) == [pytest.approx([24, 500, 500, 500, 0], abs=1e-3)]


@pytest.mark.parametrize(
    ("output", "archive", "legend"),
    [("e.tar", "e.tar", "e_legend.png"), ("e --pack 2", "e/shard-000000.tar", "e/legend.png")],
)
def test_the_legend_lies_beside_an_archive_of_error_pictures(device, output, archive, legend):
    np.save("a.npy", HEIGHTS.astype("f4"))
    succeed(*shlex.split(f"score a.npy --truth a.npy -o {output} --device {device}"))
    with tarfile.open(archive) as pictures:
        assert Image.open(pictures.extractfile("a.png")).getcolors() == [(HEIGHTS.size, (49, 54, 149))]
    assert (49, 54, 149) in [color for _, color in Image.open(legend).getcolors(1 << 16)]


@pytest.mark.parametrize("command", ["convert", "resize --factor 1"])
@pytest.mark.parametrize(("extension", "refused"), [("jpg", 4), ("bmp", 3)])
def test_the_advice_of_a_format_mends_the_whole_folder(device, command, extension, refused):
    pictures = scrape()
    line = f"{command} scraped -r --name {{stem}}_{{ext}} --format {extension} --overwrite -o out"
    line += f" --device {device}"
    errors = run_cli(*line.split())[2]
    (advice,) = set(found := re.findall(r"cannot hold .* add this step: (.*)", errors))
    assert len(found) == refused
    succeed(*line.split(), *advice.split())
    for name, picture in pictures.items():
        picture.save(f"expected.{extension}", quality=95)
        written = Image.open(f"out/{name.replace('.', '_')}.{extension}")
        np.testing.assert_array_equal(written, Image.open(f"expected.{extension}"), name)


def test_the_advice_of_a_format_asks_for_the_range_of_floats(device):
    np.save("a.npy", HEIGHTS.astype("f4"))
    advice = complaint("convert a.npy -o a.bmp", device).partition("add this step: ")[2]
    succeed(
        "convert",
        "a.npy",
        "-o",
        "a.bmp",
        *advice.replace("BLACK:WHITE", "0:1275").split(),
        "--device",
        device,
    )
    np.testing.assert_array_equal(Image.open("a.bmp"), np.dstack([np.round(HEIGHTS / 5)] * 3))


@pytest.mark.parametrize(("extension", "mode"), [("pcx", "RGB"), ("sgi", "RGB"), ("pbm", "1")])
def test_a_format_that_is_only_read_becomes_png_and_cannot_be_asked_for(extension, mode):
    picture = Image.fromarray(HEIGHTS.astype(np.uint8)).convert(mode)
    picture.save(f"a.{extension}")
    succeed("crop", f"a.{extension}", "--size", "16x12", "-o", "out")
    np.testing.assert_array_equal(Image.open("out/a.png").convert("RGB"), picture.convert("RGB"))
    status, _, errors = run_cli("convert", "out", "--format", extension, "-o", "again")
    assert status == 1 and "read but not written" in errors and not list(Path().glob("again/*"))
