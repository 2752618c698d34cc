"""Every step takes a file's own no-data value as a hole, or fails the file."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.cli.runner import records, run_cli, succeed

HOLES = np.zeros((16, 24), bool)
HOLES[4:10, 6:14] = True
TYPES = pytest.mark.parametrize(("dtype", "nodata"), [("f4", -9999), ("i4", -9999), ("u1", 255)])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(nodata, dtype, values=50, holes=HOLES):
    pixels = np.where(holes, nodata, values).astype(dtype)
    kind = "rgb" if pixels.ndim == 3 else None
    tifffile.imwrite("in.tif", pixels, photometric=kind, extratags=[(42113, "s", 0, str(nodata))])


def found(steps, device):
    command, *rest = steps.split()
    record = records(succeed(command, "in.tif", *rest, "--json", "--device", device))[0]
    assert not record["warnings"]
    return record


def made(steps, device):
    """The pixels, and their no-data value."""
    found(f"{steps} -o out.tif --overwrite", device)
    with tifffile.TiffFile("out.tif") as file:
        tag = file.pages[0].tags.get(42113)
        return file.asarray(), tag and float(tag.value)


@TYPES
@pytest.mark.parametrize(
    "steps", ["minmax", "minmax --ignore 7", "minmax --scale 1", "stats --ignore 7", "stats --encoding raw"]
)
def test_it_is_not_measured(device, dtype, nodata, steps):
    save(nodata, dtype)
    (channel,) = found(steps, device)["channels"]
    assert (channel["min"], channel["max"], channel["count"]) == (50, 50, (~HOLES).sum())


@TYPES
def test_it_is_no_disparity(device, dtype, nodata):
    save(nodata, dtype)
    depth, _ = made("reproject --focal 100 --baseline 1 --depth", device)
    np.testing.assert_array_equal(depth, np.where(HOLES, np.nan, 2))
    padded, _ = made("crop --size 26x16 + reproject --focal 100 --baseline 1 --depth", device)
    np.testing.assert_array_equal(padded, np.pad(depth, [(0, 0), (1, 1)], constant_values=np.nan))
    assert np.array_equal(made("convert --to-encoding kitti", device)[0], np.where(HOLES, 0, 50 * 256))
    for option in "", "--range batch":
        assert np.array_equal(made(f"colordisp --layout rgba {option}", device)[0][..., 3] == 0, HOLES)
    for steps in "pyrdown --scale 1", "resize --factor 0.5 --encoding raw --filter box":
        half, tag = made(steps, device)
        assert set(half.flat) == {25, nodata} and tag == nodata


@TYPES
def test_it_is_not_scored(device, dtype, nodata):
    save(nodata, dtype)
    tifffile.imwrite("flat.tif", np.full(HOLES.shape, 51, "f4"))
    record = found("score --truth flat.tif", device)
    assert (record["epe"], record["density"]) == (1, 100 * (~HOLES).mean())
    record = records(succeed("score", "flat.tif", "--truth", "in.tif", "--json", "--device", device))[0]
    assert (record["epe"], record["count"], record["warnings"]) == (1, (~HOLES).sum(), [])


@TYPES
def test_filter_makes_a_hole_where_its_kernel_covers_one(device, dtype, nodata):
    save(nodata, dtype)
    Path("row.txt").write_text("1 1 1\n")
    covered = HOLES | np.roll(HOLES, 1, 1) | np.roll(HOLES, -1, 1)
    response, tag = made("filter --kernel row.txt", device)
    np.testing.assert_array_equal(response, np.where(covered, np.nan, 150))
    assert np.isnan(tag)
    response, tag = made("filter --kernel row.txt --keep-type", device)
    assert np.array_equal(response, np.where(covered, nodata, 150)) and tag == nodata


def test_a_saturated_response_is_no_hole(device):
    save(255, "u1", [200, 1, 2], HOLES[..., None])
    Path("gain.txt").write_text("2\n")
    response, _ = made("filter --kernel gain.txt --keep-type", device)
    assert np.array_equal(response, np.where(HOLES[..., None], 255, [254, 2, 4]))


@pytest.mark.parametrize(
    ("dtype", "nodata", "value", "options", "marker", "expected"),
    [
        ("i2", -32768, 500, "--type float32 --from-range 0:1000", np.nan, 0.5),
        ("i2", -32768, 200, "--type uint8 --from-range 0:1000", 0, 51),
        ("i2", -32768, 0, "--type uint8 --from-range 0:1000", 0, 1),
        ("u2", 65535, 65500, "--type uint8", 255, 254),
        ("f4", -9999, 0.2, "--type uint8", 0, 51),
        ("f4", np.nan, 0, "--type uint8", 0, 1),
        ("f8", -1.7e308, 5, "--type float32", np.nan, 5),
    ],
)
def test_convert_keeps_holes_apart_from_values(device, dtype, nodata, value, options, marker, expected):
    save(nodata, dtype, value)
    pixels, tag = made(f"convert {options}", device)
    np.testing.assert_array_equal(pixels, np.where(HOLES, marker, expected))
    np.testing.assert_equal(tag, marker)


def test_grey_is_a_hole_where_a_colour_is(device):
    save(-9999, "f4", 50, HOLES[..., None] & [False, True, False])
    assert np.array_equal(made("convert --channels gray", device)[0], np.where(HOLES, -9999, 50))


@pytest.mark.parametrize(
    ("steps", "advice", "advised", "values"),
    [
        ("pyrdown --nodata 7", "leave out --nodata", "pyrdown", {512, 65535}),
        ("resize --factor 2 --nodata 7", "leave out --nodata", "resize --factor 2", {512, 65535}),
        (
            "convert --encoding kitti",
            "--scale 256 --invalid=65535.0",
            "convert --scale 256 --invalid=65535.0",
            {2, np.inf},
        ),
        (
            "filter --kernel bank.npz --reduce argmax",
            "--reduce max",
            "filter --kernel bank.npz --reduce max --keep-type",
            {1024, 65535},
        ),
    ],
)
def test_a_file_with_no_right_result_fails_with_advice_that_works(steps, advice, advised, values):
    save(65535, "u2", 512)
    np.savez("bank.npz", once=[[1]], twice=[[2]])
    command, *rest = steps.split()
    status, _, stderr = run_cli(command, "in.tif", *rest, "-o", "out.tif")
    assert status == 1 and advice in stderr and not Path("out.tif").exists()
    assert set(made(advised, "cpu")[0].flat) == values
