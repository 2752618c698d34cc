"""Each command's own options reach its operation, alone and in chains."""

import csv
import io
import os
import re
from pathlib import Path

import cv2
import numpy as np
import plyfile
import pytest

from tests.cli.corpus import contents, noise, read, save
from tests.cli.runner import records, run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

DISPARITY = np.array([[4, 8, 0, 16], [2, 5, 10, 20], [40, 1, 8, 4]], np.float32)
RIG = "--focal", 100, "--baseline", 2, "--cx", 1, "--cy", 0.5
Q = np.array([[1, 0, 0, -1], [0, 1, 0, -0.5], [0, 0, 0, 100], [0, 0, 0.5, 0]])
POINTS = cv2.reprojectImageTo3D(DISPARITY, Q)
VALID = DISPARITY > 0


@pytest.fixture
def disparity():
    save("d.png", (DISPARITY * 256).astype(np.uint16))
    return "d.png", "--encoding", "kitti"


def test_pyrdown_levels_and_borders():
    image = save("a.png")
    succeed("pyrdown", "a.png", "-o", "out", "--levels", 2, "--all-levels", "--border", "replicate")
    for name in "a_L1.png", "a_L2.png":
        image = cv2.pyrDown(image, borderType=cv2.BORDER_REPLICATE)
        assert np.array_equal(read(f"out/{name}"), image)
    save("one.png", np.zeros((1, 1), np.uint8))
    succeed("pyrdown", "one.png", "-o", "edge.png", "--border", "constant", "--border-value", 64)
    assert read("edge.png") == 64 * (256 - 36) / 256


def test_pyrdown_of_disparities_halves_them_and_leaves_holes_out():
    save("d.png", np.array([[0, 512, 512, 0]] * 4, np.uint16))
    succeed("pyrdown", "d.png", "--encoding", "kitti", "-o", "half.png")
    assert set(read("half.png").flat) - {0} == {256}


def test_minmax_as_text_json_and_csv(device):
    image = save("a.png", noise(3, (9, 11), np.uint16))
    low, high, low_at, high_at = cv2.minMaxLoc(image)
    command = "minmax", "a.png", "--device", device
    assert succeed(*command) == f"a.png: min {low:.0f} at {low_at}, max {high:.0f} at {high_at}, 99 pixels\n"
    assert records(succeed(*command, "--json"))[0]["channels"] == [
        {"min": low, "min_loc": list(low_at), "max": high, "max_loc": list(high_at), "count": 99}
    ]
    header, row = csv.reader(io.StringIO(succeed(*command, "--csv")))
    assert len(header) == len(row)
    assert [row[0], *map(int, row[1:])] == ["a.png", 0, low, *low_at, high, *high_at, 99]


def test_minmax_json_is_strict_about_infinities_and_nothing():
    np.save("a.npy", np.array([[np.inf, 2, np.nan, -np.inf]], np.float32))
    np.save("b.npy", np.full((2, 2), np.nan, np.float32))
    a, b = (record["channels"][0] for record in records(succeed("minmax", ".", "--json")))
    assert (a["min"], a["max"], a["count"]) == ("-inf", "inf", 3)
    assert b == {"min": None, "min_loc": None, "max": None, "max_loc": None, "count": 0}
    assert succeed("minmax", ".", "--finite").splitlines() == [
        "./a.npy: min 2.0 at (1, 0), max 2.0 at (1, 0), 1 pixel",
        "./b.npy: no pixel selected",
    ]


def test_minmax_prints_the_fewest_digits_that_the_pixels_type_needs():
    np.save("single.npy", np.float32([[0.1, 0.3]]))
    np.save("double.npy", np.float32([[0.1, 0.3]]).astype(np.float64))
    double, single = (record["channels"][0] for record in records(succeed("minmax", ".", "--json")))
    assert (single["min"], single["max"], double["max"]) == (0.1, 0.3, 0.30000001192092896)


def test_minmax_masks_paired_by_name_and_a_summary():
    for name, values, mask in ("a", [5, 9, 1, 0], [1, 1, 0, 1]), ("b", [3, 200, 9, 0], [1, 0, 1, 1]):
        save(f"in/{name}.png", np.array([values], np.uint8))
        save(f"masks/{name}.png", np.array([mask], np.uint8))
    command = "minmax", "in", "--mask", "masks", "--ignore", 0, "--summary"
    assert succeed(*command).splitlines()[-1] == (
        "summary: min 3 at (0, 0) in in/b.png, max 9 at (1, 0) in in/a.png, 4 pixels"
    )
    summary = records(succeed(*command, "--json"))[-1]["summary"]
    assert (summary["files"], summary["channels"][0]["min_input"]) == (2, "in/b.png")


def test_minmax_reports_stored_values_unless_told_the_encoding(disparity):
    found = [
        records(succeed("minmax", "d.png", "--json", *told))[0]["channels"][0]
        for told in ([], disparity[1:], ["--scale", 512, "--invalid", 0])
    ]
    assert [(each["min"], each["max"]) for each in found] == [(0, 10240), (1, 40), (0.5, 20)]


@pytest.mark.parametrize("camera", [RIG, ("--q", " ".join(map(str, Q.flat)))])
def test_reproject_writes_a_coloured_cloud(disparity, camera, device):
    colours = save("left.png", noise(shape=(3, 4, 3)))[..., ::-1]
    succeed("reproject", *disparity, *camera, "--color", "left.png", "-o", "out", "--device", device)
    cloud = plyfile.PlyData.read("out/d.ply")["vertex"]
    np.testing.assert_allclose(np.transpose([cloud[axis] for axis in "xyz"]), POINTS[VALID], rtol=1e-6)
    assert np.array_equal(np.transpose([cloud[name] for name in ("red", "green", "blue")]), colours[VALID])


def test_reproject_dense_and_depth(disparity):
    command = "reproject", *disparity, *RIG
    succeed(*command, "--homogeneous", "--axes", "opengl", "--stride", 2, "-o", "dense.npy")
    dense = np.load("dense.npy")
    np.testing.assert_allclose(dense[1, 1], [*POINTS[2, 2] * [1, -1, -1], 1], rtol=1e-6)
    assert dense.shape == (2, 2, 4)
    assert np.isnan(dense[0, 1, :3]).all()
    succeed(*command, "--depth", "--depth-scale", 10, "--min-depth", 6, "--max-depth", 150, "-o", "depth.png")
    depth = POINTS[..., 2]
    assert np.array_equal(read("depth.png"), np.where((depth > 6) & (depth < 150), np.rint(depth * 10), 0))


def test_a_depth_png_with_no_scale_says_that_it_rounds(disparity):
    command = "reproject", *disparity, *RIG, "--depth", "--overwrite", "-o"
    assert "--depth-scale" in run_cli(*command, "z.png")[2]
    assert "--depth-scale" not in run_cli(*command, "z.png", "--depth-scale", 1)[2]
    assert "--depth-scale" not in run_cli(*command, "z.tif")[2]


def test_a_transposed_q_is_refused(disparity):
    status, _, stderr = run_cli("reproject", *disparity, "--q", " ".join(map(str, Q.T.flat)), "-o", "out")
    assert status == 2
    assert "Q is transposed" in stderr


def test_sixteen_bit_disparity_needs_a_scale(disparity):
    status, _, stderr = run_cli("reproject", "d.png", *RIG, "-o", "out", "-q")
    assert status == 1
    assert stderr.startswith("gpuproc: d.png: 16-bit disparity needs a scale")


@pytest.mark.parametrize("span", [("--ndisp", 51), ("--range", "0:51")])
def test_colordisp_range_map_and_layout(disparity, span):
    succeed("colordisp", *disparity, *span, "--colormap", "gray", "--layout", "rgba", "-o", "out")
    picture = read("out/d.png")
    assert np.array_equal(picture[..., 0], DISPARITY * 5)
    assert np.array_equal(picture[..., 3], VALID * 255)


def test_one_range_for_a_batch_is_printed_for_reuse_and_shared_by_shards(device):
    os.mkdir("in")
    for name, values in {"a": [10, 20], "b": [30, 61], "c": [np.inf, 11], "d": [12, 13]}.items():
        np.save(f"in/{name}.npy", np.array([values], np.float32))
    command = "colordisp", "in", "--colormap", "gray", "--device", device
    status, _, stderr = run_cli(*command, "--range", "batch", "--legend", "bar.png", "-o", "batch")
    assert status == 0
    assert [read(f"batch/{name}.png")[0, :, 0].tolist() for name in "ab"] == [[0, 50], [100, 255]]
    assert read("bar.png").ndim == 3
    succeed(*command, *re.search("--range .*", stderr)[0].split(), "-o", "again")
    for index in range(2):
        succeed(*command, "--range", "batch", "--shard", f"{index}/2", "-o", "shards")
    assert contents("again") == contents("shards") == contents("batch")


def test_convert_between_encodings_warns_of_what_does_not_fit():
    np.save("d.npy", np.array([[1.5, 300, np.nan]], np.float32))
    status, stdout, stderr = run_cli(
        "convert", "d.npy", "--to-encoding", "kitti", "-o", "d.png", "--json", "-q"
    )
    assert (status, read("d.png").tolist()) == (0, [[384, 0, 0]])
    assert stderr == f"gpuproc: d.npy: warning: {records(stdout)[0]['warnings'][0]}\n"


def test_a_type_that_cannot_hold_the_pixels_is_that_files_failure(disparity):
    status, _, stderr = run_cli("convert", "d.png", "-o", "d.jpg", "-q")
    assert status == 1
    assert "JPEG cannot hold" in stderr
    assert not Path("d.jpg").exists()


def test_a_chain_gives_what_its_steps_give_one_by_one(disparity, device):
    colour = "colordisp", *disparity, "--ndisp", 64
    succeed(*colour, "-o", "colour.png")
    succeed(*colour, "--device", device, "+", "pyrdown", "-o", "out", "+", "pyrdown")
    assert np.array_equal(read("out/d.png"), cv2.pyrDown(cv2.pyrDown(read("colour.png"))))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("pyrdown d.png --scale 4", 20),
        ("pyrdown d.png --scale 4 + pyrdown", 10),
        ("pyrdown d.png --scale 4 + convert + convert --to-encoding kitti", 20),
    ],
)
def test_an_encoding_is_handed_down_a_chain(steps, expected):
    save("d.png", np.full((8, 8), 160, np.uint8))
    succeed(*steps.split(), "+", "colordisp", "--ndisp", 51, "--colormap", "gray", "-o", "out.png")
    assert set(read("out.png").flat) == {5 * expected}


@pytest.mark.parametrize(
    ("steps", "status", "cause"),
    [
        ("filter d.png --kernel one.npy + reproject RIG --depth", 1, "needs a scale"),
        ("filter d.png --kernel one.npy + pyrdown + colordisp --ndisp 64", 1, "needs a scale"),
        ("filter d.png --kernel one.npy + convert --to-encoding kitti", 1, "needs a scale"),
        ("convert d.npy --to-encoding kitti + filter --kernel one.npy", 2, "blend encoded"),
        ("pyrdown d.png --scale 4 + filter --kernel one.npy", 2, "blend encoded"),
        (
            "filter d.png --kernel one.npy --keep-type + reproject RIG --encoding kitti",
            2,
            "filter would blend",
        ),
        ("pyrdown d.png + convert --encoding kitti", 2, "pyrdown would blend"),
        ("pyrdown d.png + convert + colordisp --scale 4 --invalid 0", 2, "pyrdown would blend"),
        ("pyrdown d.png + pyrdown --encoding sgbm", 2, "pyrdown would blend"),
    ],
)
def test_a_chain_that_would_misread_its_values_is_refused(disparity, steps, status, cause):
    np.save("one.npy", np.ones((1, 1), np.float32))
    np.save("d.npy", DISPARITY)
    found, _, stderr = run_cli(*steps.replace("RIG", " ".join(map(str, RIG))).split(), "-o", "out")
    assert (found, list(Path("out").glob("*"))) == (status, [])
    assert cause in stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("convert d.png --encoding kitti + filter", ""),
        ("filter d.png", "--scale 256"),
        ("filter d.npy", ""),
    ],
)
def test_filtered_disparities_keep_their_scale(disparity, before, after):
    np.save("one.npy", np.ones((1, 1), np.float32))
    np.save("d.npy", DISPARITY)
    succeed(*before.split(), "--kernel", "one.npy", "+", "reproject", *RIG, *after.split(), "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy")[VALID], POINTS[VALID], rtol=1e-6)


def test_a_chain_can_end_in_a_measurement(disparity, device):
    stdout = succeed("reproject", *disparity, *RIG, "--depth", "+", "minmax", "--json", "--device", device)
    (found,) = records(stdout)[0]["channels"]
    assert (found["min"], found["max"], found["count"]) == (5, 200, 11)
