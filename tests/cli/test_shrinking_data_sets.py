"""Shrinking a whole data set: the paths show its maps and masks, and each is treated as what it is."""

import cv2
import numpy as np
import pytest

import gpuproc
from tests.cli.runner import records, succeed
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
PICTURES = dict.fromkeys(
    ["set/training/image_2/000001_10.png", "set/Piano/im0.png"], 200 * np.eye(8, dtype="u1")
)
STEPS = ["pyrdown", "resize --factor 0.5", "resize --factor 0.5 --filter bilinear"]


@pytest.fixture(autouse=True)
def data_set(here):
    for name, image in (MAPS | MASKS | PICTURES).items():
        save(name, image)


def results_of(line):
    """Each input's output. There must be no warning."""
    found = records(succeed(*line.split(), "--json"))
    assert not any(each["warnings"] for each in found)
    return {each["input"]: read_image(each["outputs"][0]) for each in found}


def assert_halved(made, image, step="pyrdown"):
    """Every value is half the map's one disparity, or a hole. The blur of pyrdown closes these holes."""
    values = set(made.ravel())
    assert values - {image[0, 1]} == {image[0, 0] / 2}
    assert step != "pyrdown" or len(values) == 1


@pytest.mark.parametrize("step", [*STEPS, "resize --factor 0.5 --filter lanczos"])
def test_maps_are_halved_and_masks_gain_no_id(step, device):
    made = results_of(f"{step} set -r -o out --device {device}")
    for name, image in MAPS.items():
        assert_halved(made[name], image, step)
    first = 0 if step == "pyrdown" else 1
    for name, image in MASKS.items():
        np.testing.assert_array_equal(made[name], image[first::2, first::2])


def test_pictures_are_blurred():
    made = results_of("pyrdown set -r -o out")
    for name, image in PICTURES.items():
        np.testing.assert_array_equal(made[name], cv2.pyrDown(image))


@pytest.mark.parametrize("options", ["--filter nearest", "--filter mode + crop --size 4x4"])
def test_a_resize_that_does_not_blend_still_halves_the_maps(options):
    made = results_of(f"resize set -r --factor 0.5 {options} -o out")
    for name, image in MAPS.items():
        assert_halved(made[name], image, "resize")


def test_a_stated_kind_overrules_the_path():
    name, image = next(iter(MAPS.items()))
    made = results_of(f"pyrdown {name} --kind picture -o a.png")
    np.testing.assert_array_equal(made[name], cv2.pyrDown(image))


@pytest.mark.parametrize("step", STEPS)
def test_a_mask_is_no_disparity_map(step):
    made = results_of(f"{step} set/Piano --encoding raw -o out")
    assert set(made["set/Piano/mask0nocc.png"].ravel()) == {128, 255}
    assert_halved(made["set/Piano/disp0GT.pfm"], MAPS["set/Piano/disp0GT.pfm"], step)


def test_a_picture_of_a_map_is_a_picture():
    (colored,) = results_of("colordisp set/Piano/disp0GT.pfm -o full").values()
    (made,) = results_of("colordisp set/Piano/disp0GT.pfm + pyrdown -o out").values()
    np.testing.assert_array_equal(made, cv2.pyrDown(colored))


def test_from_within_the_folder_and_from_python(device, monkeypatch):
    monkeypatch.chdir("set/training/disp_occ_0")
    for inputs in ".", "000001_10.png":
        ((_, made),) = gpuproc.load(inputs, gpuproc.PyrDown(), device=device)
        assert set((made if device == "cpu" else made.to_host()).ravel()) == {20 * 256}
