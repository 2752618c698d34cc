"""Shrinking a whole data set: its maps and masks draw a warning whose advice gives the right result."""

import re
import shlex

import cv2
import numpy as np
import pytest

import gpuproc
from tests.cli.runner import records, run_cli, succeed
from tests.stereo.frames import read_image, save

pytestmark = pytest.mark.usefixtures("here")
SPARSE = np.indices((8, 12)).sum(axis=0) % 3 == 0
MAPS = {
    "set/training/disp_occ_0/000001_10.png": (SPARSE * 40 * 256).astype(np.uint16),
    "set/Piano/disp0GT.pfm": np.where(SPARSE, 40, np.inf).astype(np.float32),
}
MASKS = {
    "set/training/obj_map/000001_10.png": (SPARSE * 7).astype(np.uint8),
    "set/Piano/mask0nocc.png": np.where(SPARSE, 128, 255).astype(np.uint8),
}
PICTURES = dict.fromkeys(["set/training/image_2/000001_10.png", "set/Piano/im0.png"], np.eye(8, dtype="u1"))
STEPS = ["pyrdown", "resize --factor 0.5", "resize --factor 0.5 --filter bilinear"]


@pytest.fixture(autouse=True)
def data_set(here):
    for name, image in (MAPS | MASKS | PICTURES).items():
        save(name, image)


def warnings_of(line, *more):
    return {each["input"]: each["warnings"] for each in records(run_cli(*line.split(), "--json", *more)[1])}


@pytest.mark.parametrize("step", STEPS)
def test_the_warnings_advice_keeps_maps_right(step, device):
    warnings = warnings_of(f"{step} set -r -o plain --device {device}")
    assert [name for name in PICTURES if warnings[name]] == []
    for name, image in MAPS.items():
        advice = shlex.split(re.search(r"own with (.*)", warnings[name][0])[1])
        (record,) = records(succeed(*step.split(), name, *advice, "-o", "right", "--json"))
        assert record["warnings"] == []
        values = set(read_image(record["outputs"][0]).ravel())
        assert values - {image[0, 1]} == {image[0, 0] / 2}
        assert step != "pyrdown" or len(values) == 1


@pytest.mark.parametrize("step", STEPS[:2])
def test_the_warnings_advice_adds_no_label(step, device):
    warnings = warnings_of(f"{step} set -r -o plain --device {device}")
    for name, image in MASKS.items():
        advice = shlex.split(re.search(r"own with (.*)", warnings[name][0])[1])
        (record,) = records(succeed(*step.split(), name, *advice, "-o", "right", "--json"))
        assert record["warnings"] == []
        first = step != "pyrdown"
        np.testing.assert_array_equal(read_image(record["outputs"][0]), image[+first::2, +first::2])


@pytest.mark.parametrize("options", ["--filter nearest", "--filter mode + crop --size 2x2"])
def test_a_resize_that_does_not_blend_harms_maps_only(options):
    warnings = warnings_of(f"resize set -r --factor 0.5 {options} -o out")
    assert {name for name in warnings if warnings[name]} == set(MAPS)


def test_plain_pyrdown_keeps_its_result():
    name, image = next(iter(MAPS.items()))
    assert f"{name}: warning: its path shows KITTI disparities" in run_cli("pyrdown", name, "-o", "a.png")[2]
    np.testing.assert_array_equal(read_image("a.png"), cv2.pyrDown(image))


@pytest.mark.parametrize("step", STEPS)
def test_a_mask_is_no_disparity_map(step):
    warnings = warnings_of(f"{step} set/Piano --encoding raw -o out")
    assert "treated here as disparities" in warnings["set/Piano/mask0nocc.png"][0]
    assert warnings["set/Piano/disp0GT.pfm"] == []


def test_a_picture_of_a_map_is_a_picture():
    assert warnings_of("colordisp set/Piano/disp0GT.pfm + pyrdown -o out") == {"set/Piano/disp0GT.pfm": []}


def test_from_within_the_folder_and_from_python(device, monkeypatch):
    monkeypatch.chdir("set/training/disp_occ_0")
    for inputs in ".", "000001_10.png":
        (result,) = gpuproc.run(inputs, gpuproc.PyrDown(), device=device)
        assert "--encoding kitti" in result.warnings[0]
