"""minmax, stats and colordisp read each kind of image rightly, anywhere in a chain."""

import re
import tarfile

import numpy as np
import pytest
import tifffile

import gpuproc
from tests.cli.corpus import contents, read, save
from tests.cli.runner import records, run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

STORED = np.uint16([[0, 512, 1024, 1536]] * 2)


def found(line, device="cpu"):
    (record,) = records(succeed(*line.split(), "--json", "--device", device))
    (channel,) = record["channels"]
    return record | channel


def extremes(line, device="cpu"):
    record = found(line, device)
    return record["min"], record["max"], record["count"]


def test_minmax_gives_stored_values_and_leaves_out_the_holes_of_depths(device):
    save("disp_occ_0/a.png", STORED)
    save("z.png", STORED)
    assert extremes("minmax disp_occ_0/a.png", device) == (0, 1536, 8)
    assert extremes("minmax z.png --kind depth", device) == (512, 1536, 6)
    assert extremes("minmax z.png --kind depth --ignore 512", device) == (1024, 1536, 4)
    assert extremes("minmax z.png --kind depth --scale 512", device) == (1, 3, 6)


def test_depths_have_holes_at_0_and_at_their_own_no_data_value(device):
    tifffile.imwrite("z.tif", np.float32([[0, -9999, np.inf, 2, 3]]), extratags=[(42113, "s", 0, "-9999")])
    for command in "minmax", "stats":
        assert extremes(f"{command} z.tif --kind depth", device) == (2, 3, 2)
    status, _, stderr = run_cli("stats", "z.tif", "--kind", "depth", "--ignore", 2)
    assert status == 1 and "--mask in place of --ignore" in stderr


def test_stats_decodes_by_the_kind(device):
    save("disp_occ_0/a.png", STORED)
    save("z.png", STORED)
    record = found("stats disp_occ_0/a.png", device)
    assert (record["type"], record["mean"], record["count"]) == ("disparity", 4, 6)
    record = found("stats z.png --kind depth --scale 512", device)
    assert (record["type"], record["mean"], record["count"]) == ("depth", 2, 6)
    record = found("stats disp_occ_0/a.png --kind picture", device)
    assert (record["type"], record["mean"], record["count"]) == ("uint16", 768, 8)


def test_a_histogram_with_no_range_counts_stored_values_without_the_holes(device):
    save("disp_occ_0/a.png", STORED)
    record = found("stats disp_occ_0/a.png --histogram 64", device)
    assert (record["type"], record["histogram"][:3], record["count"]) == ("uint16", [2, 4, 0], 6)
    assert found("stats disp_occ_0/a.png --histogram 2 --range 0:10", device)["histogram"] == [4, 2]
    line = "crop disp_occ_0/a.png --size 2x2 --encoding kitti + stats --histogram 64"
    status, _, stderr = run_cli(*line.split())
    assert status == 2 and "needs a range" in stderr


def test_a_map_of_unknown_scale_is_measured_as_stored_without_its_holes(device):
    save("disp2.png", np.uint8([[0, 8, 16]]))
    assert extremes("stats disp2.png", device) == (8, 16, 2)


def test_masks_may_come_from_an_archive(device):
    save("in/a.png", STORED)
    save("masks/a.png", np.uint8([[0, 1, 1, 0]] * 2))
    with tarfile.open("masks.tar", "w") as archive:
        archive.add("masks/a.png", "a.png")
    for command in "minmax", "stats":
        assert extremes(f"{command} in --mask masks.tar", device) == (512, 1024, 4)


def test_the_border_of_a_mask_with_a_no_data_value_is_not_selected(device):
    save("a.png", STORED)
    tifffile.imwrite("mask.tif", np.ones((2, 4), "u1"), extratags=[(42113, "s", 0, "255")])
    assert found("crop a.png --size 6x6 + stats --mask mask.tif", device)["count"] == 8


def test_an_encoding_given_to_a_measuring_step_holds_for_the_later_steps(device):
    save("d.png", np.uint16([[0, 512, 512, 0]] * 4))
    succeed("minmax", "d.png", "--encoding", "kitti", "+", "pyrdown", "-o", "half.png", "--device", device)
    assert set(read("half.png").flat) - {0} == {256}


def test_python_hands_the_encoding_and_the_no_data_value_to_stats(device):
    save("d.png", np.uint16([[0, 512, 512, 0]] * 4))
    for step, mean in (gpuproc.PyrDown(encoding="kitti"), 1), (gpuproc.Resize(factor=2, nodata=0), 512):
        (result,) = gpuproc.run("d.png", [step, gpuproc.Stats()], device=device)
        assert result.channels[0].mean == mean


@pytest.mark.parametrize(
    ("path", "stored", "before", "options"),
    [
        ("disp_occ_0/a.png", STORED, "", "2.0:6.0"),
        ("in/disp2.png", np.uint8([[0, 8, 16, 24]] * 2), "", "8.0:24.0 --scale 1 --invalid 0"),
        ("in/a.png", STORED, "crop --size 4x2 --encoding kitti +", "2.0:6.0"),
        ("in/a.png", STORED, "convert --kind depth +", "512.0:1536.0 --scale 1 --invalid 0"),
    ],
)
def test_the_range_of_a_batch_is_decoded_by_the_kind(device, path, stored, before, options):
    save(path, stored)
    first, *rest = f"{before} colordisp --colormap gray --layout rgba --device {device}".split()
    status, _, stderr = run_cli(first, path, *rest, "--range", "batch", "-o", "batch")
    assert status == 0 and re.findall("--range (.*)", stderr) == [options]
    picture = read(f"batch/{path.split('/')[1]}")
    assert picture[0, :, 0].tolist() == [0, 0, 128, 255] and picture[0, :, 3].tolist() == [0, 255, 255, 255]
    succeed(first, path, *rest, "--range", *options.split(), "-o", "again")
    assert contents("again") == contents("batch")


def test_a_fixed_range_needs_the_scale():
    save("disp2.png", np.uint8([[0, 8]]))
    status, _, stderr = run_cli("colordisp", "disp2.png", "--ndisp", 64, "-o", "out")
    assert status == 1 and "scale is unknown" in stderr
