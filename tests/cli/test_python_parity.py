"""Python does what the command line does, with the same results."""

import itertools
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuproc
from tests.cli.corpus import contents
from tests.cli.runner import records, run_cli, succeed

MAPS = {"a": [10, 20], "b": [30, 61], "c": [np.inf, 11], "d": [12, 61]}
BATCH = gpuproc.ColorDisp(range="batch", colormap="gray")


@pytest.fixture(autouse=True)
def maps(here):
    os.mkdir("in")
    for name, values in MAPS.items():
        np.save(f"in/{name}.npy", np.float32([values]))


def do(line):
    return succeed(*line.split())


def statuses(*args, **options):
    return [result.status for result in gpuproc.run(*args, **options)]


def test_one_range_for_a_batch_is_shared_by_shards(device):
    do(f"colordisp in --range 10:61 --colormap gray -o fixed --device {device}")
    assert statuses("in", BATCH, "whole", device=device) == ["ok"] * 4
    shards = [statuses("in", BATCH, "shards", device=device, shard=(index, 2)) for index in range(2)]
    assert all(shards)
    assert contents("whole") == contents("shards") == contents("fixed")


def test_a_batchs_range_is_that_of_the_step_before():
    do("pyrdown in --scale 1 + colordisp --range batch --colormap gray -o command")
    assert statuses("in", [gpuproc.PyrDown(encoding="raw"), BATCH], "python") == ["ok"] * 4
    assert contents("python") == contents("command")
    values = [gpuproc.imread(f"python/{name}.png")[0, 0, 0] for name in MAPS]
    assert (min(values), max(values)) == (0, 255)


def test_a_batchs_range_and_summary_on_a_cluster():
    pytest.importorskip("distributed")
    do("colordisp in --range 10:61 --colormap gray -o fixed")
    assert statuses("in", BATCH, "cluster", cluster="local") == ["ok"] * 4
    assert contents("cluster") == contents("fixed")
    step = gpuproc.MinMax(finite=True)
    (found,) = gpuproc.summarize(step, gpuproc.run("in", step, cluster="local")).channels
    assert (found.min, found.max, found.max_input, found.count) == (10, 61, "in/b.npy", 7)


def test_a_summary_leaves_out_failures_and_merges_shards(device):
    step = gpuproc.MinMax(finite=True)
    printed = records(run_cli("minmax", "in", "gone", "--finite", "--summary", "--json")[1])[-1]["summary"]
    summary = gpuproc.summarize(step, gpuproc.run(["in", "gone"], step, device=device))
    assert summary.files == printed["files"] == 4
    expected = printed["channels"][0] | {"min_loc": (0, 0), "max_loc": (1, 0)}
    assert {name: getattr(summary.channels[0], name) for name in expected} == expected
    shards = (gpuproc.run("in", step, device=device, shard=(index, 2)) for index in range(2))
    (merged,) = gpuproc.summarize(step, itertools.chain(*shards)).channels
    assert (merged.min, merged.max, merged.count) == (10, 61, 7)


def test_only_findings_can_be_summarized():
    with pytest.raises(gpuproc.UsageError, match="a step that measures"):
        gpuproc.summarize(gpuproc.PyrDown(), [])
    with pytest.raises(gpuproc.UsageError, match="must include MinMax"):
        gpuproc.summarize(gpuproc.MinMax(), list(gpuproc.run("in", gpuproc.Convert())))


def test_a_legend():
    do("colordisp in --range batch --colormap turbo --legend bar.png -o out")
    assert_array_equal(gpuproc.legend(range=(10, 61), colormap="turbo"), gpuproc.imread("bar.png"))
    assert_array_equal(gpuproc.legend(ndisp=np.array(64)), gpuproc.legend(range=(0, 64)))
    with pytest.raises(gpuproc.UsageError, match="needs ndisp or a range"):
        gpuproc.legend(range="batch")


def test_a_preview():
    do("makefilter dog --sigma 1 --theta 0,90 --preview sheet.png")
    bank = gpuproc.makefilter("dog", sigma=1, theta=[0, 90])
    assert_array_equal(gpuproc.preview(bank), gpuproc.imread("sheet.png"))
    colours = set(map(tuple, gpuproc.preview([[-1, 1]]).reshape(-1, 3).tolist()))
    assert {(20, 60, 150), (150, 20, 35)} <= colours


@pytest.mark.parametrize(
    ("line", "make_step"),
    [
        ("filter in --kernel k.npy", lambda: gpuproc.Filter("k.npy")),
        ("reproject in --focal 100 --baseline 2", lambda: gpuproc.Reproject(gpuproc.Rig(100, 2))),
    ],
)
def test_a_kernels_file_and_a_camera_from_numbers(line, make_step):
    np.save("k.npy", [[1, 2]])
    do(f"{line} -o command")
    assert statuses("in", make_step(), "python") == ["ok"] * 4
    assert contents("python") == contents("command")


def test_convert(device):
    do("convert in/c.npy --to-encoding kitti -o c.png")
    stored = gpuproc.convert(np.load("in/c.npy"), to_encoding="kitti", device=device)
    assert_array_equal(stored, gpuproc.imread("c.png"), strict=True)
    assert gpuproc.convert(stored, encoding="kitti", device=device).tolist() == [MAPS["c"]]
    assert gpuproc.convert(stored) is stored
    with pytest.warns(RuntimeWarning, match="1 values do not fit"):
        gpuproc.convert(np.float32([[300]]), to_encoding="kitti", device=device)
