"""rotate on files: what goes with the pixels is still true afterwards, or the file is refused."""

import math
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gpuproc
from tests.cli.corpus import noise
from tests.cli.runner import records, run_cli, succeed
from tests.cli.test_geotiff import camera, process, rasterio, save, seen_at
from tests.support import SAMPLE_DATA

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]
TURNS = ["--degrees 90", "--flip vertical", "--degrees 30 --expand", "--degrees -100 --flip horizontal"]
CALIBRATION = SAMPLE_DATA / "stereo" / "calib.txt"


def command(text, device="cpu"):
    return run_cli(*text.split(), "--device", device)


def numbered(width=48, height=32):
    return np.arange(1, width * height + 1, dtype="u2").reshape(height, width)


def origins(made, width=48):
    """The centres of the pixels of `numbered`, before and after."""
    rows, columns = made.nonzero()
    old_rows, old_columns = np.divmod(made[rows, columns].astype(int) - 1, width)
    return np.array([old_columns, old_rows]) + 0.5, np.array([columns, rows]) + 0.5


def test_members_follow_by_their_kinds(device):
    os.mkdir("in")
    picture, ids, depths = noise(0, (32, 48, 3)), noise(1, (32, 48)) % 5, numbered()
    for name, pixels in ("a.png", picture), ("a.seg.png", ids), ("a.depth.png", depths):
        gpuproc.imwrite(f"in/{name}", pixels)
    members = "--with mask=.seg.png --with depth=.depth.png --mask-fill 255"
    assert command(f"rotate in {members} --degrees 25 --fill 114 -o out", device)[0] == 0
    expected = Image.fromarray(picture).rotate(25, Image.Resampling.BICUBIC, fillcolor=(114,) * 3)
    assert_array_equal(gpuproc.imread("out/a.png"), expected)
    assert_array_equal(gpuproc.imread("out/a.seg.png"), Image.fromarray(ids).rotate(25, fillcolor=255))
    assert_array_equal(gpuproc.imread("out/a.depth.png"), Image.fromarray(depths.astype("i4")).rotate(25))


@pytest.mark.parametrize("turn", TURNS)
def test_gdal_and_the_transform_place_each_pixel_where_it_was(device, turn):
    save("in.tif", numbered())
    (record,) = records(command(f"rotate in.tif --labels {turn} -o out.tif --json", device)[1])
    with rasterio.open("in.tif") as before, rasterio.open("out.tif") as after:
        old, new = origins(after.read(1))
        assert_allclose(~before.transform * (after.transform * new), old, atol=0.501)
        assert after.crs == before.crs
    assert_allclose((np.linalg.inv(record["transform"]) @ [*new, np.ones(len(new[0]))])[:2], old, atol=0.501)


def test_a_files_own_no_data_value_fills_the_border_and_is_not_blended(device):
    save("in.tif", np.where(numbered() % 7, 40, -9999).astype("i2"), nodata=-9999)
    with process("rotate --degrees 30", device) as file:
        assert file.nodata == file.read(1)[0, 0] == -9999
        assert set(np.unique(file.read(1))) == {40, -9999}


def test_bicubic_does_not_pass_the_white_of_twelve_bits(device):
    with open("in.pgm", "wb") as file:
        file.write(b"P5 8 8 4095\n" + np.array([0, 0, 4095, 4095] * 16, ">u2").tobytes())
    ((_, image),) = gpuproc.load("in.pgm", gpuproc.Rotate(30), device=device)
    assert (image if device == "cpu" else image.to_host()).max() == 4095


def test_rpcs_follow_quarter_turns_and_refuse_others():
    save("in.tif", numbered(), rpcs=camera())
    assert "RPC model" in command("rotate in.tif --degrees 30 -o out.tif")[2]
    assert not os.path.exists("out.tif")
    x, y = seen_at(camera())
    with process("rotate --degrees 90") as file:
        assert math.dist(seen_at(file.rpcs), (y, 48 - x)) < 1e-6


@pytest.mark.parametrize(
    ("given", "steps", "expected"),
    [
        ((300, 300), "rotate in.png --degrees 30", (300, 300)),
        ((200, 100), "rotate in.png --degrees 90", (100, 200)),
        ((300, 300), "resize in.png --factor 0.5 + rotate --degrees 45", (150, 150)),
        ((200, 100), "resize in.png --size 48x64 --fit stretch + rotate --degrees 30", (200, 200)),
        ((300, 300), "resize in.png --size 48x64 --fit stretch + rotate --degrees 30", None),
    ],
)
def test_the_physical_size(given, steps, expected):
    Image.fromarray(noise(0, (32, 48))).save("in.png", dpi=given)
    assert command(f"{steps} -o out.png")[0] == 0
    assert Image.open("out.png").info.get("dpi") == (expected and pytest.approx(expected, rel=1e-3))


def test_pixels_that_are_not_square_are_not_skewed(device):
    Image.fromarray(noise(0, (32, 48))).save("in.png", dpi=(200, 100))
    status, _, message = command("rotate in.png --degrees 30 -o out.png", device)
    assert status == 1 and "first make them square" in message
    assert not os.path.exists("out.png")


@pytest.mark.parametrize(("turn", "axes"), [("--flip horizontal", 1), ("--degrees 180", (0, 1))])
def test_a_mirrored_disparity_map_and_its_calibration_give_the_same_points(device, turn, axes):
    path = SAMPLE_DATA / "stereo" / "disparity.pfm"
    options = f"--kind disparity {turn} -o out.pfm --device {device}"
    succeed("rotate", path, "--calib", CALIBRATION, *options.split())
    (written,) = (name for name in os.listdir() if name != "out.pfm")
    before = gpuproc.reproject(gpuproc.imread(path), gpuproc.load_calibration(CALIBRATION))
    after = gpuproc.reproject(gpuproc.imread("out.pfm"), gpuproc.load_calibration(written))
    assert_allclose(after, np.flip(before, axes), rtol=1e-5, atol=1e-3)


def test_the_calibration_of_a_turned_pair_is_for_distances_in_its_own_pixels():
    gpuproc.imwrite("in.png", noise(0, (32, 48, 3)))
    rig = gpuproc.Calibration.from_rig(100, 2, 20, 10)
    steps = gpuproc.Resize((24, 32), "stretch"), gpuproc.Rotate(90, calib=rig)
    (result,) = gpuproc.run("in.png", steps, "out/")
    x, y, z, w = gpuproc.load_calibration(result.outputs[1]).matrix @ (15, 3, 4, 1)
    # That pixel was (40.5, 15) before, and a distance of 4 along the turned rows was a disparity of 8.
    assert_allclose(np.array([x, y, z]) / w, np.array([40.5 - 20, 15 - 10, 100]) * 2 / 8)


def test_disparities_are_not_turned_and_the_advice_works():
    np.save("in.npy", np.full((4, 6), 5, "f4"))
    status, _, message = command("rotate in.npy --kind disparity --degrees 90 -o out.npy")
    assert status == 2 and "use reproject or colordisp first" in message
    assert "along a row" in command("rotate in.npy --degrees 90 + colordisp -o out.png")[2]
    assert command("colordisp in.npy + rotate --degrees 90 -o out.png")[0] == 0
    assert command("reproject in.npy --focal 10 --baseline 2 --depth + rotate --degrees 90 -o z.tif")[0] == 0
    assert_array_equal(gpuproc.imread("z.tif"), np.full((6, 4), 4))


def test_two_channels_of_data_keep_their_values_with_a_notice():
    np.save("in.npy", flow := noise(0, (4, 6, 2)).astype("f4"))
    assert "optical flow" in command("rotate in.npy --degrees 90 -o out.npy")[2]
    assert_array_equal(np.load("out.npy"), np.rot90(flow))


@pytest.mark.parametrize(
    "steps",
    [
        "crop in.png --size 20x12 + rotate --degrees 90 + crop --size 30x30",
        "crop in.png --size 20x12 + rotate --degrees 30 --expand",
        "rotate in.png --degrees 30 + crop --size 70x70",
        "rotate in.png --degrees 40 + crop --size 16x16 + rotate --degrees -40 --expand",
    ],
)
def test_a_mask_of_the_inputs_size_selects_no_border_pixel(device, steps):
    for name in "in.png", "mask.png":
        gpuproc.imwrite(name, np.full((32, 48), 200, "u1"))
    (record,) = records(command(f"{steps} + stats --mask mask.png --json", device)[1])
    (whole,) = records(command(f"{steps} + stats --ignore 0 --json", device)[1])
    assert record["channels"] == whole["channels"]
