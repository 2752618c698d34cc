"""What a run makes of all its inputs together: the JSON lines, summaries, one colour range and its legend."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.cli.corpus import fill, noise, read, save
from tests.cli.runner import records, run_cli, succeed

DISPARITY = np.float32([[4, 8, 1, 16], [2, 5, 10, 20], [40, 1, 8, 4]])
GRAY = noise(shape=(9, 12))
COLORDISP = "colordisp d.npy -o out"


@pytest.fixture(autouse=True)
def disparities(here):
    np.save("d.npy", DISPARITY)


def do(line):
    return succeed(*line.split())


def test_json_for_every_status_in_input_order(device):
    names = list(fill("in", 20, (2, 2)))
    Path("in", names[3]).write_bytes(b"not an image")
    save("out/0005.pgm", GRAY)
    line = f"convert in -o out --format pgm --skip-existing --json --device {device}"
    status, stdout, _ = run_cli(*line.split())
    found = records(stdout)
    expected = [
        {"input": f"in/{n}", "status": "ok", "outputs": [f"out/{n[:4]}.pgm"], "error": None, "warnings": []}
        for n in names
    ]
    expected[3] |= {"status": "failed", "outputs": [], "error": found[3]["error"]}
    expected[3] |= {"error_kind": "unsupported"}  # An addition, after the released fields.
    expected[5] |= {"status": "skipped"}
    assert isinstance(found[3]["error"], str)
    assert (status, stdout.splitlines()) == (1, [json.dumps(record) for record in expected])


@pytest.fixture
def extremes():
    """Twenty two-channel images with ties between files, and a bad file."""
    os.mkdir("in")
    pixels = np.full((20, 2, 3, 2), 50, np.uint8)
    pixels[[4, 18], 1, 2, 0] = 7
    pixels[[17, 19], 0, 1, 0] = 200
    pixels[11, 1, 0, 1] = 99
    for index, image in enumerate(pixels):
        np.save(f"in/{index:02}.npy", image)
    Path("in/bad.npy").touch()


def test_a_summary_is_by_channel_and_a_tie_goes_to_the_first_file(extremes, device):
    def ending(*options):
        status, stdout, _ = run_cli("minmax", "in", "--summary", "--device", device, *options)
        assert status == 1
        return stdout.splitlines()[-2:]

    assert ending() == [
        "summary channel 0: min 7 at (2, 1) in in/04.npy, max 200 at (1, 0) in in/17.npy, 120 pixels",
        "summary channel 1: min 50 at (0, 0) in in/00.npy, max 99 at (0, 1) in in/11.npy, 120 pixels",
    ]
    assert ending("--csv") == [
        '"",0,7,2,1,200,1,0,120,"in/04.npy","in/17.npy"',
        '"",1,50,0,0,99,0,1,120,"in/00.npy","in/11.npy"',
    ]
    names = "min", "min_loc", "min_input", "max", "max_loc", "max_input", "count"
    rows = [
        (7, [2, 1], "in/04.npy", 200, [1, 0], "in/17.npy", 120),
        (50, [0, 0], "in/00.npy", 99, [0, 1], "in/11.npy", 120),
    ]
    channels = [dict(zip(names, row, strict=True)) for row in rows]
    assert json.loads(ending("--json")[-1]) == {"summary": {"files": 20, "channels": channels}}


def test_a_summary_of_infinities_and_of_nothing():
    np.save("inf.npy", np.float32([[np.inf, -np.inf]]))
    np.save("nan.npy", np.float32([[np.nan]]))
    (found,) = records(do("minmax nan.npy inf.npy --summary --json"))[-1]["summary"]["channels"]
    assert (found["min"], found["max"], found["max_input"], found["count"]) == ("-inf", "inf", "inf.npy", 2)
    (found,) = records(do("minmax nan.npy --summary --json"))[-1]["summary"]["channels"]
    assert found == dict.fromkeys(["min", "min_loc", "min_input", "max", "max_loc", "max_input"]) | {
        "count": 0
    }
    assert do("minmax nan.npy --csv").splitlines() == [
        "input,channel,min,min_x,min_y,max,max_x,max_y,count",
        '"nan.npy",0,"","","","","","",0',
    ]


@pytest.fixture
def sequence():
    """Twenty KITTI maps, each with a hole. Together they span disparities 10 to 61."""
    values = np.array([[[0, 10 + index, 42 + index]] for index in range(20)])
    for index, disparity in enumerate(values):
        save(f"in/{index:02}.png", (disparity * 256).astype(np.uint16))
    return np.where(values > 0, (values - 10) * 5, 0)


BATCH_RANGE = "colordisp in --encoding kitti --colormap gray --range batch -o out"


def check_grays(expected):
    """Matplotlib's gray rounds some levels down by 1."""
    assert_allclose([read(f"out/{index:02}.png")[..., 0] for index in range(20)], expected, rtol=0, atol=1)


def test_a_batch_range_leaves_out_holes_and_reports_a_bad_file_once(sequence, device):
    Path("in/bad.png").touch()
    status, stdout, stderr = run_cli(*BATCH_RANGE.split(), "--json", "--device", device)
    assert (status, [record["status"] for record in records(stdout)]) == (1, ["ok"] * 20 + ["failed"])
    assert stderr.count("bad.png") == 1
    assert re.findall("--range .*", stderr) == ["--range 10.0:61.0"]
    check_grays(sequence)


def test_a_resumed_batch_range_still_measures_the_skipped_files(sequence):
    for index in 0, 19:
        save(f"out/{index:02}.png", np.dstack([sequence[index]] * 3).astype(np.uint8))
    assert run_cli(*BATCH_RANGE.split(), "--skip-existing", "-q") == (0, "", "")
    check_grays(sequence)


def test_a_batch_range_is_measured_where_it_stands_in_a_chain(sequence):
    line = "convert in --scale 512 --invalid 0 + colordisp --colormap gray --range batch + convert -o out"
    status, _, stderr = run_cli(*line.split(), "--format", "png")
    assert (status, re.findall("--range .*", stderr)) == (0, ["--range 5.0:30.5"])
    check_grays(sequence)


def test_a_legend_shows_the_range_in_use():
    for name, span in {
        "own": "",
        "batch": "--range batch",
        "fixed": "--range 1:40",
        "other": "--ndisp 9",
    }.items():
        (record,) = records(do(f"colordisp d.npy {span} --legend {name}.png -o out --overwrite --json"))
        assert record["outputs"] == ["out/d.png"]
    assert_array_equal(read("own.png"), read("fixed.png"))
    assert_array_equal(read("batch.png"), read("fixed.png"))
    assert not np.array_equal(read("other.png"), read("fixed.png"))


def test_a_legend_that_exists_follows_the_rule_for_outputs():
    line = "colordisp d.npy --ndisp 64 --legend bar.png -o"
    Path("bar.png").write_bytes(b"mine")
    assert run_cli(*line.split(), "first")[0] == 1
    assert os.listdir("first") == ["d.png"]
    do(f"{line} second --skip-existing")
    assert Path("bar.png").read_bytes() == b"mine"
    do(f"{line} third --overwrite")
    assert read("bar.png").shape[2] == 3


@pytest.mark.parametrize(
    ("option", "drawn"), [("--shard 0/2", True), ("--shard 1/2", False), ("--dry-run", False)]
)
def test_only_the_first_shard_of_a_real_run_draws_the_legend(option, drawn):
    do(f"{COLORDISP} --ndisp 64 --legend bar.png {option}")
    assert Path("bar.png").exists() == drawn
