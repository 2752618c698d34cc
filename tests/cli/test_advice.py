"""Wrong numbers are refused or warned of, and doing as the message says gives the right ones."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuproc
from tests.cli.corpus import read, save
from tests.cli.runner import records, run_cli, succeed
from tests.stereo.rigs import StereoRig, table

pytestmark = pytest.mark.usefixtures("here")

RIG = StereoRig(fx=100, fy=100, cx=27, cy=20.5, baseline=0.5, doffs=10, width=64, height=48)
CAMERA = "--focal 100 --baseline 2"


@pytest.fixture(autouse=True)
def maps(here):
    """A disparity of 20 in several forms, with one hole in the KITTI map."""
    np.save("d.npy", np.full((48, 64), 20, np.float32))
    np.save("one.npy", np.ones((1, 1), np.float32))
    stored = np.full((48, 64), 20 * 256, np.uint16)
    stored[0, 0] = 0
    save("d.png", stored)


def said(line, status):
    found, _, stderr = run_cli(*shlex.split(line))
    assert found == status, stderr
    return stderr


def result(line):
    """What a command writes to an NPY file, where it has no remark."""
    assert said(f"{line} -o out.npy --overwrite -q", 0) == ""
    return np.load("out.npy")


def centre(line):
    return result(line)[8, 8]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("pyrdown d.npy", "convert --to-encoding kitti", 10 * 256),
        ("pyrdown d.npy", "convert --format npy + convert --to-encoding sgbm", 10 * 16),
        ("pyrdown d.npy", "pyrdown --encoding raw", 5),
        ("resize d.npy --factor 0.5", "crop --size 9x9 + convert --to-encoding kitti", 10 * 256),
    ],
)
def test_a_map_that_shrinks_while_its_values_stay_is_refused(before, after, expected):
    assert f"give --encoding or --scale to {before.split()[0]}" in said(f"{before} + {after} -o refused", 2)
    assert centre(f"{before} --encoding raw + {after}") == expected


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("pyrdown d.npy + convert --scale 2 --to-encoding kitti", 10 * 256),
        ("pyrdown d.png + convert --scale 512", 10),
        ("pyrdown d.npy + filter --kernel half.npy + convert --to-encoding kitti", 10 * 256),
        ("filter d.npy --kernel half.npy + pyrdown + convert --to-encoding kitti", 10 * 256),
        ("pyrdown gray.npy + convert --to-encoding raw", 20),
    ],
)
def test_a_chain_that_may_have_made_up_for_it_is_only_warned_of(chain, expected, device):
    np.save("half.npy", np.full((1, 1), 0.5, np.float32))
    np.save("gray.npy", np.full((48, 64), 20, np.uint8))
    assert "warning: pyrdown changes the width" in said(f"{chain} -o out.npy --device {device}", 0)
    assert np.load("out.npy")[8, 8] == expected


def test_a_picture_over_the_maps_own_range_is_right_at_any_scale():
    np.save("ramp.npy", np.float32([np.arange(16)] * 8))
    shrink = "resize ramp.npy --factor 0.5 --filter nearest"
    said(f"{shrink} + convert --to-encoding kitti + colordisp --colormap gray -o out.npy", 0)
    assert_allclose(np.load("out.npy")[0, :, 0], np.linspace(0, 255, 8), atol=1)


def test_depths_shrink_with_their_values_kept():
    option = re.search("--kind depth", said("pyrdown d.npy + convert --to-encoding kitti -o out", 2))[0]
    for given in option, "--nodata nan":
        assert centre(f"pyrdown d.npy {given} + convert --to-encoding kitti") == 20 * 256


def test_depths_are_not_halved_with_the_width():
    depths = f"reproject d.npy {CAMERA} --depth"
    assert centre(f"{depths} + pyrdown --scale 1") == 10
    assert centre(f"{depths} + convert --to-encoding kitti + pyrdown") == 10 * 256


def test_the_same_in_python():
    with pytest.raises(gpuproc.UsageError, match="pyrdown changes the width"):
        list(gpuproc.run("d.npy", [gpuproc.PyrDown(), gpuproc.Convert(to_encoding="kitti")], "out"))


def test_what_is_right_with_unchanged_values_still_runs():
    assert centre(f"reproject d.npy {CAMERA} --depth + pyrdown + convert --to-encoding kitti") == 10 * 256
    assert centre("pyrdown d.npy + colordisp --ndisp 51 --colormap gray").tolist() == [100] * 3
    assert centre("filter d.npy --kernel one.npy + convert --to-encoding kitti") == 20 * 256
    assert "max 20.0" in succeed("pyrdown", "d.npy", "+", "minmax", "--encoding", "raw")
    succeed("pyrdown", "d.npy", "+", "colordisp", "--range", "batch", "-o", "picture.png")


@pytest.mark.parametrize(
    ("wrong", "status", "advice", "right", "expected"),
    [
        (
            "pyrdown d.png + convert --encoding kitti",
            2,
            "give the encoding to pyrdown",
            "pyrdown d.png --encoding kitti + convert --encoding kitti",
            10,
        ),
        (
            "filter d.png --kernel one.npy --keep-type + convert --encoding kitti",
            2,
            "a convert at the start",
            "convert d.png --encoding kitti + filter --kernel one.npy --keep-type",
            20,
        ),
        (
            f"filter d.png --kernel one.npy + reproject {CAMERA} --depth",
            1,
            "start the chain with convert and --encoding kitti",
            f"convert d.png --encoding kitti + filter --kernel one.npy + reproject {CAMERA} --depth",
            10,
        ),
        (
            "pyrdown d.png --encoding kitti + filter --kernel one.npy",
            2,
            "put + convert --to-encoding raw before it",
            "pyrdown d.png --encoding kitti + convert --to-encoding raw + filter --kernel one.npy",
            10,
        ),
        (
            f"reproject d.png {CAMERA} --depth",
            1,
            "give --encoding kitti",
            f"reproject d.png {CAMERA} --depth --encoding kitti",
            10,
        ),
        (
            "convert d.npy --invalid 20",
            2,
            "--scale 1",
            "convert d.npy --invalid 20 --scale 1",
            np.inf,
        ),
        (
            "convert d.png --encoding kitti --type uint8",
            2,
            "add + convert after it",
            "convert d.png --encoding kitti + convert --type uint8 --from-range 0:51",
            100,
        ),
        (
            "convert d.npy --type uint8",
            0,
            "give --from-range LO:HI",
            "convert d.npy --type uint8 --from-range 0:100",
            51,
        ),
    ],
)
def test_following_the_advice(wrong, status, advice, right, expected):
    assert advice in said(f"{wrong} -o first.npy", status)
    assert centre(right) == expected


def test_holes_in_other_data_are_not_sent_to_the_disparity_options():
    np.save("heights.npy", np.where(np.eye(32), -32768, 500).astype(np.int16))
    stderr = said("pyrdown heights.npy --invalid -32768 -o out", 2)
    assert "keeps the stored values" not in stderr
    nodata = re.search(r"--nodata \S+", stderr)[0]
    assert np.unique(result(f"pyrdown heights.npy {nodata}")).tolist() == [500]
    ignore = re.search(r"--ignore \S+", said("stats heights.npy --invalid -32768", 2))[0]
    assert (
        records(succeed("stats", "heights.npy", "--json", *ignore.split()))[0]["channels"][0]["mean"] == 500
    )


def test_a_kitti_map_saved_as_floats_keeps_its_holes():
    np.save("floats.npy", read("d.png").astype(np.float32))
    options = re.search("--scale .*", said("convert floats.npy --encoding kitti -o out -q", 1))[0]
    assert result(f"convert floats.npy {options}")[0, :2].tolist() == [np.inf, 20]


@pytest.mark.parametrize(("stored", "given"), [(-20, ""), (-320, "--scale 16"), (20, "--scale -1")])
def test_points_behind_the_camera(stored, given):
    np.save("signed.npy", np.full((48, 64), stored, np.float32))
    command = f"reproject signed.npy {CAMERA} --depth"
    scale = re.search(r"--scale [-\d.]+", said(f"{command} {given} -o first.npy", 0))[0]
    assert centre(f"{command} {scale}") == 10


def test_depth_in_millimetres():
    command = "reproject d.npy --focal 100 --baseline 0.25 --depth"
    option = re.search(r"--depth-scale \d+", said(f"{command} -o first.png", 0))[0]
    said(f"{command} {option} -o mm.png", 0)
    assert read("mm.png")[8, 8] == 1250


def plane(x, y):
    return 20 + x / 8 + y / 16


@pytest.mark.parametrize("rig", [RIG, replace(RIG, fy=90), replace(RIG, width=63, height=47)], ids=str)
@pytest.mark.parametrize("made_by", ["pyrdown", "resize", "crop"])
def test_a_calibration_of_another_size(rig, made_by):
    """The advice is the camera for this size, which puts the points where the original has them."""
    Path("calib.txt").write_text(rig.middlebury())
    if made_by == "pyrdown":
        x, y = np.meshgrid(np.arange(0, rig.width, 2), np.arange(0, rig.height, 2))
        shrink = 2
    elif made_by == "resize":
        shrink = rig.width / 20
        x, y = np.meshgrid(
            (np.arange(20) + 0.5) * shrink - 0.5, (np.arange(15) + 0.5) * rig.height / 15 - 0.5
        )
    else:
        x, y = np.meshgrid(np.arange(rig.width), np.arange(20))
        shrink = 1
    np.save("small.npy", plane(x, y) / shrink)
    stderr = said("reproject small.npy --calib calib.txt -o out -q", 1)
    assert made_by in stderr
    camera = re.search('--focal .*--doffs [-0-9.]+|--q ".*"', stderr)[0]
    assert_allclose(result(f"reproject small.npy {camera}"), rig.point(x, y, plane(x, y)), atol=1e-5)


def test_a_ros_disparity_image_has_the_principal_points_difference_already(device):
    for side in "left", "right":
        Path(f"{side}.yaml").write_text(RIG.ros(side))
    np.save("ros.npy", np.full((48, 64), 100 * 0.5 / 2, np.float32))
    command = f"reproject ros.npy --calib right.yaml --depth --device {device}"
    stderr = said(f"{command} -o first.npy", 0)
    assert np.load("first.npy")[8, 8] == pytest.approx(50 / 35)
    option = re.search(r"DisparityImage.*(--doffs 0)", stderr)[1]
    assert centre(f"{command} {option}") == 2
    assert "DisparityImage" not in said(f"{command} {option} -o second.npy", 0)


@pytest.mark.parametrize("camera", ["--calib calib.txt", "--calib .", "--calib q.txt", "--q '{q}'"])
def test_doffs_overrides_any_calibration(camera):
    Path("calib.txt").write_text(RIG.middlebury())
    Path("q.txt").write_text(table(RIG.q() * -3))
    points = centre(f"reproject d.npy {camera.format(q=table(RIG.q()))} --doffs 5")
    assert_allclose(points, replace(RIG, doffs=5).point(8, 8, 20), rtol=1e-6)


def test_doffs_is_refused_for_a_q_that_has_no_place_for_it():
    q = table(np.arange(1, 17).reshape(4, 4))
    assert "last row" in said(f"reproject d.npy --q '{q}' --doffs 5 -o out", 2)


@pytest.mark.parametrize("baseline", [0.5, 0])
def test_cameras_are_advised_only_if_they_would_do(baseline):
    Path("calib.txt").write_text("\n".join(replace(RIG, baseline=baseline).kitti(0).splitlines()[:2]))
    stderr = said("reproject d.npy --calib calib.txt -o out", 2)
    if baseline:
        assert "--cameras L,R among 0, 1" in stderr
        assert centre("reproject d.npy --calib calib.txt --cameras 0,1 --depth") == pytest.approx(50 / 30)
    else:
        assert "the baseline is zero" in stderr and "missing" not in stderr


def test_valid_disparities_near_0_stay_valid_under_kitti(device):
    np.save("near.npy", np.float32([[0, -0.0, 0.001, 1 / 256, 0.006, np.inf]]))
    assert result(f"convert near.npy --to-encoding kitti --device {device}").tolist() == [[1, 1, 1, 1, 2, 0]]
    np.save("below.npy", np.float32([[-0.001]]))
    assert "1 values do not fit" in said(f"convert below.npy --to-encoding kitti --device {device} -o b", 0)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_a_map_that_is_wholly_outside_the_colours_range(device, dtype):
    command = f"colordisp map.npy --colormap gray --device {device}"
    values = np.full((40, 600), 20, dtype)
    values[-1, -1] = 0
    np.save("map.npy", values)
    stderr = said(f"{command} --ndisp 51 --scale -1 -o first.npy", 0)
    assert "every value is at or below 0" in stderr
    assert centre(f"{command} --ndisp 51 {re.search('--scale [-0-9.]+', stderr)[0]}").tolist() == [100] * 3
    assert "--range image" in said(f"{command} --range -9:0 -o second.npy", 0)
    assert np.unique(result(f"{command} --range image")).tolist() == [0, 255]
    assert np.unique(result(f"{command} --range 0:10")).tolist() == [0, 255]


def test_one_value_in_range_anywhere_is_enough(device):
    for y in 0, 1500, 2999:
        values = np.full((3000, 3), -1, np.float32)
        values[y, 2] = 5
        np.save("map.npy", values)
        assert result(f"colordisp map.npy --ndisp 51 --colormap gray --device {device}").max() == 25


def test_an_all_negative_map_under_ndisp(device):
    with pytest.warns(RuntimeWarning, match="--scale -1"):
        gpuproc.colordisp(np.float32([[-5, np.inf, -60]]), ndisp=64, device=device)
    for unremarkable in [[0, 0]], [[np.nan, np.inf]]:
        np.save("map.npy", np.float32(unremarkable))
        result(f"colordisp map.npy --ndisp 64 --device {device}")


@pytest.mark.parametrize("sigma", [0.7, 2, 30])
def test_a_kernel_that_sums_to_nearly_nothing_is_not_scaled_by_its_sum(device, sigma):
    command = f"makefilter dog --sigma {sigma} --device {device} -o k.npy --normalize"
    assert "normalize by l2" in said(f"{command} sum", 2)
    said(f"{command} l2", 0)
    assert np.linalg.norm(np.load("k.npy")) == pytest.approx(1)


def test_a_filters_result_kept_in_the_inputs_type():
    image = save("a.png")
    np.save("box.npy", np.full((1, 3), 1 / 3, np.float32))
    assert "--keep-type" in said("filter a.png --kernel box.npy -o b.png", 2)
    said("filter a.png --kernel box.npy -o b.png --keep-type", 0)
    assert np.array_equal(read("b.png"), cv2.blur(image, (3, 1)))


def test_values_too_large_to_square(device):
    np.save("heights.npy", np.float64([[np.finfo("f8").min, 3, 5]]))
    option = re.search(r"--ignore\S+", said(f"stats heights.npy --device {device}", 1))[0]
    assert "mean 4, std 1" in succeed("stats", "heights.npy", option, "--device", device)
