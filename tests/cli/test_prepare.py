"""The recipes of docs/prepare.md, run as written, against Pillow and NumPy."""

import io
import json
import re
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.cli.runner import run_cli
from tests.cli.scraped import scrape
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("here")

_, *_PARTS = re.split(r"(?m)^## (.+)\n", (ROOT / "docs/prepare.md").read_text(encoding="utf-8"))
SECTIONS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def lines_of(section, language):
    blocks = re.findall(rf"(?s)```{language}\n(.*?)```", SECTIONS[section])
    return "".join(blocks).replace("\\\n", " ").splitlines()


@pytest.fixture
def follow(device):
    """Runs a section's commands, and gives their stdout."""

    def follow(section):
        assert [name for name in lines_of(section, "text") if not Path(name).is_file()] == []
        printed = ""
        for line in lines_of(section, "sh"):
            program, *arguments = shlex.split(line)
            assert program == "gpuproc"
            status, stdout, stderr = run_cli(*arguments, "--device", device)
            assert status == 0 and "warning" not in stderr, stderr
            printed += stdout
        return printed

    return follow


def through_jpeg(picture):
    picture.save(file := io.BytesIO(), "JPEG", quality=95)
    return np.array(Image.open(file))


def prepared():
    """Makes the scraped folder, and gives what each output's name should hold."""
    expected = {}
    for name, picture in scrape().items():
        width, height = (256 * side // min(picture.size) for side in picture.size)
        across = picture.resize((width, picture.height), Image.Resampling.BILINEAR)
        left, top = round((width - 224) / 2), round((height - 224) / 2)
        middle = across.resize((width, height), Image.Resampling.BILINEAR).crop(
            (left, top, left + 224, top + 224)
        )
        expected[name.replace(".", "_") + ".jpg"] = through_jpeg(middle)
    return expected


def assert_normalises(printed, pictures):
    found = re.fullmatch(r" *from 0 to 1: mean=(.*), std=(.*)", printed.splitlines()[-1])
    pixels = np.reshape(list(pictures), (-1, 3)) / 255
    np.testing.assert_allclose(list(map(json.loads, found.groups())), [pixels.mean(0), pixels.std(0)], 1e-5)


def summary_row(printed):
    """Count, least, greatest, mean and standard deviation."""
    return [float(cell) for cell in re.search(r"(?m)^ *channel .*\n *0 (.*)", printed)[1].split()]


def test_every_recipe_has_a_test():
    assert [name for name in SECTIONS if f"test_{re.sub('[ -]', '_', name.lower())}" not in globals()] == []


def test_classification(follow):
    expected = prepared()
    printed = follow("Classification")
    assert {str(path.relative_to("train")) for path in Path("train").glob("*/*")} == expected.keys()
    for name, pixels in expected.items():
        np.testing.assert_array_equal(Image.open(f"train/{name}"), pixels, name)
    assert_normalises(printed, expected.values())


def test_shards(follow):
    expected = prepared()
    printed = follow("Shards")
    with tarfile.open("shards/shard-000000.tar") as shard:
        found = {member.name: shard.extractfile(member).read() for member in shard}
    classes = sorted(path.name for path in Path("scraped").iterdir() if path.is_dir())
    assert Path("shards/classes.txt").read_text().split() == classes
    assert len(found) == 2 * len(expected) and list(found)[::2] != sorted(expected)
    for name, pixels in expected.items():
        np.testing.assert_array_equal(Image.open(io.BytesIO(found[name])), pixels, name)
        assert classes[int(found[name.replace(".jpg", ".cls")])] == name.partition("/")[0]
    assert_normalises(printed, expected.values())


def test_segmentation(follow):
    ids = np.random.default_rng(0).choice(np.uint8([0, 7, 18]), (3, 7)).repeat(50, 0).repeat(43, 1)
    Path("images").mkdir(), Path("masks").mkdir()
    Image.fromarray(np.dstack([12 * ids] * 3)).save("images/street.jpg", quality=95)
    Image.fromarray(ids).save("masks/street.png")
    follow("Segmentation")

    # 301 x 150 becomes 512 x 255.
    mask, image = (
        np.array(Image.open("train/masks/street.png")),
        np.array(Image.open("train/images/street.jpg")),
    )
    inside = np.array(Image.fromarray(ids).resize((512, 255), Image.Resampling.NEAREST))
    np.testing.assert_array_equal(mask, np.pad(inside, ((128, 129), (0, 0)), constant_values=255))
    padded = Image.new("RGB", (512, 512))
    padded.paste(Image.open("images/street.jpg").resize((512, 255), Image.Resampling.BICUBIC), (0, 128))
    np.testing.assert_array_equal(image, through_jpeg(padded))
    assert np.mean(abs(image[128:383, :, 1] - 12.0 * inside) < 42) > 0.995


def test_class_frequencies(follow):
    Path("masks").mkdir()
    Image.fromarray(np.uint8([[0, 7, 7, 255, 18]])).save("masks/street.png")
    shares = [line.split() for line in follow("Class frequencies").splitlines()[-3:]]
    assert shares == [["0", "1", "25.000%"], ["7", "2", "50.000%"], ["18", "1", "25.000%"]]


def test_16_bit_images(follow):
    scan = np.random.default_rng(0).integers(100, 4096, (40, 60), np.uint16)
    Path("scans").mkdir()
    tifffile.imwrite("scans/well_1.tif", scan, compression="lzw")
    printed = follow("16-bit images")
    assert summary_row(printed) == pytest.approx([scan.size, scan.min(), scan.max(), scan.mean(), scan.std()])
    binned = tifffile.imread("binned/well_1.tif")
    assert binned.dtype == np.uint16
    # Each of the two passes rounds.
    np.testing.assert_allclose(binned, scan.reshape(20, 2, 30, 2).mean((1, 3)), rtol=0, atol=1)
    np.testing.assert_allclose(np.load("arrays/well_1.npy"), np.float32(binned / 4095), 1e-6)
    np.testing.assert_array_equal(Image.open("previews/well_1.png"), np.round(binned / 4095 * 255))


def test_missing_values(follow):
    tile = np.full((20, 30), 500, np.int16)
    tile[:, :10] = -32768
    Path("elevation").mkdir()
    tifffile.imwrite("elevation/tile.tif", tile)
    printed = follow("Missing values")
    np.testing.assert_array_equal(tifffile.imread("half/tile.tif"), tile[::2, ::2])
    assert summary_row(printed) == [100, 500, 500, 500, 0]
