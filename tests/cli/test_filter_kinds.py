"""filter mixes values, so it refuses the kinds that must not be mixed. Other steps may follow it."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuproc
from tests.cli.corpus import noise, read, save
from tests.cli.runner import records, run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(autouse=True)
def kernels(here):
    np.save("row.npy", np.ones((1, 3), "f4"))
    np.savez("bank.npz", left=[[1, 0, 0]], zero=[[0, 0, 0]], right=[[0, 0, 1]])


def test_later_steps_run_on_each_response_of_a_bank(device):
    image = save("a.png", noise(shape=(12, 16))).astype("f4")
    succeed("filter", "a.png", "--kernel", "bank.npz", "+", "pyrdown", "-o", "out", "--device", device)
    for name, taps in np.load("bank.npz").items():
        assert_allclose(read(f"out/a_{name}.tif"), cv2.pyrDown(cv2.filter2D(image, -1, taps.astype("f4"))))


def test_the_indices_of_argmax_are_a_mask_that_can_be_coloured(device):
    save("a.png", noise(shape=(12, 16)) | 1)
    argmax = f"filter a.png --kernel bank.npz --reduce argmax --device {device} +".split()
    succeed(*argmax, "resize", "--factor", 0.7, "-o", "ids.png")
    assert set(read("ids.png").flat) == {0, 2}
    succeed(*argmax, "colordisp", "--colormap", "gray", "-o", "picture.png")
    assert set(read("picture.png").flat) == {0, 255}


def test_a_stated_mask_is_refused():
    save("a.png", np.uint8([[1, 2, 4]]))
    status, _, stderr = run_cli("filter", "a.png", "--kernel", "row.npy", "--kind", "mask", "-o", "out")
    assert status == 2 and "--kind data" in stderr
    succeed("filter", "a.png", "--kernel", "row.npy", "--kind", "data", "-o", "out.tif")
    assert read("out.tif").tolist() == [[5, 7, 8]]


def test_a_mask_known_only_by_its_path_is_filtered():
    save("obj_map/a.png", np.uint8([[1, 2, 4]]))
    succeed("filter", "obj_map/a.png", "--kernel", "row.npy", "-o", "out.tif")
    assert read("out.tif").tolist() == [[5, 7, 8]]


def test_encoded_disparities_are_refused_by_their_path_and_in_python():
    save("disp_occ_0/a.png", np.uint16([[256, 256, 256, 0]]))
    status, _, stderr = run_cli("filter", "disp_occ_0", "--kernel", "row.npy", "-o", "out")
    assert status == 1 and "convert --to-encoding raw" in stderr and not list(Path("out").glob("*"))
    succeed(
        "convert",
        "disp_occ_0/a.png",
        "--to-encoding",
        "raw",
        "+",
        "filter",
        "--kernel",
        "row.npy",
        "-o",
        "out.npy",
    )
    assert np.load("out.npy")[0, :3].tolist() == [3, 3, np.inf]
    with pytest.raises(gpuproc.UsageError, match="blend encoded"):
        list(gpuproc.run("disp_occ_0", [gpuproc.PyrDown(encoding="kitti"), gpuproc.Filter("row.npy")]))


def test_the_holes_of_depths_are_not_taken_for_values(device):
    save("z.png", np.uint16([[10, 10, 10, 0, 10]]))
    command = "filter", "z.png", "--kind", "depth", "--kernel", "row.npy", "--device", device
    succeed(*command, "-o", "floats.npy")
    assert_array_equal(np.load("floats.npy"), [[30, 30, np.nan, np.nan, np.nan]])
    succeed(*command, "--keep-type", "-o", "kept.png")
    assert read("kept.png").tolist() == [[30, 30, 0, 0, 0]]


def test_the_responses_of_a_bank_are_summarized_under_their_files_format():
    save("a[1].png", np.uint8([[1, 3]]))
    np.savez("gains.npz", **{"gain=0.5": [[0.5]], "gain=2": [[2]]})
    lines = records(
        succeed("filter", "a[1].png", "--kernel", "gains.npz", "+", "stats", "--summary", "--json")
    )
    summary = lines[-1]["summary"]
    assert (summary["formats"], summary["channels"][0]["mean"]) == ({"png": 2}, 2.5)
