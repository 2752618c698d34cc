"""Calibrations follow the pixels through resize, crop and pyrdown."""

import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuproc
from tests.cli.archives import read_tar, write_tar
from tests.cli.plane import CHAINS, DISTANCE, NORMAL, RAW, RIG, chain, save_rigs, save_scene, slanted
from tests.cli.runner import do, records, succeed
from tests.stereo.frames import save
from tests.stereo.rigs import StereoRig


@pytest.fixture(autouse=True)
def scene(here):
    save_scene()


def assert_on_the_plane(points, tolerance=1e-5, margin=2):
    """Filters bend a plane at the image's edge."""
    inner = points[margin : len(points) - margin, margin : points.shape[1] - margin]
    assert inner.size
    assert_allclose(inner @ NORMAL, DISTANCE, rtol=tolerance)


def opencv_points(disparities, calibration):
    storage = cv2.FileStorage(calibration, cv2.FILE_STORAGE_READ)
    assert tuple(storage.getNode(f"image_{side}").real() for side in ("height", "width")) == disparities.shape
    return cv2.reprojectImageTo3D(disparities, storage.getNode("Q").mat())


@pytest.mark.parametrize("encoding", [RAW, ""])
@pytest.mark.parametrize("names", CHAINS, ids="+".join)
def test_a_slanted_plane_stays_that_plane(names, encoding, device):
    do(f"{chain(names, encoding)} + reproject --calib calib.txt -o points.npy --device {device}")
    assert_on_the_plane(np.load("points.npy"))


@pytest.mark.parametrize("names", CHAINS, ids="+".join)
def test_opencv_and_we_find_the_plane_from_the_written_calibration(names, device):
    """--calib stands on the first step or the last, and is the input's either way."""
    line = chain(names, RAW)
    for given in line.replace("d.npy", "d.npy --calib calib.txt"), f"{line} --calib calib.txt":
        assert "warning" not in do(f"{given} -o out --overwrite --device {device}")
        assert_on_the_plane(opencv_points(np.load("out/d.npy"), "out/d.yml"))
    do("reproject out/d.npy --calib out -o points.npy")
    assert_on_the_plane(np.load("points.npy"))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ("--size 64x64 --fit stretch --filter bilinear", 1e-5),
        ("--size 32x32 --fit cover --filter box", 1e-5),
        ("--factor 1.5 --filter bilinear", 1e-5),
        ("--size 64x128 --fit stretch", 1e-5),
        # Half a pixel of the plane's slope.
        ("--factor 0.37", 4e-3),
    ],
)
def test_other_sizes(options, tolerance):
    do(f"resize d.npy {options} {RAW} + reproject --calib calib.txt -o points.npy")
    assert_on_the_plane(np.load("points.npy"), tolerance)


def test_each_level_has_its_own_and_can_be_shrunk_again(device):
    line = f"pyrdown d.npy {RAW} --levels 3 --all-levels --calib calib.txt -o out --json --device {device}"
    (record,) = records(succeed(*line.split()))
    assert record["outputs"] == [f"out/d_L{n}.{ending}" for ending in ("npy", "yml") for n in (1, 2, 3)]
    for level in 1, 2, 3:
        assert_on_the_plane(opencv_points(np.load(f"out/d_L{level}.npy"), f"out/d_L{level}.yml"))
    do("crop out/d_L1.npy --size 20x20 --calib out -o again")
    assert_on_the_plane(opencv_points(np.load("again/d_L1.npy"), "again/d_L1.yml"), margin=0)


def test_encoded_maps_and_cameras_by_numbers(device):
    rig = replace(RIG, fy=150, cx=95.5, cy=63.5)
    save("d.png", np.rint(slanted(rig) * 256).astype(np.uint16))
    camera = f"--focal 150 --baseline 0.5 --doffs 6 -o points.npy --overwrite --device {device}"
    do(f"pyrdown d.png --encoding kitti + crop --size 40x30 --at 9,7 + reproject {camera}")
    assert_on_the_plane(np.load("points.npy"), 5e-4)
    do(f"crop d.png --size 40x30 --at 9,7 + reproject --encoding kitti {camera}")
    assert_on_the_plane(np.load("points.npy"), 5e-4)


def test_a_pictures_calibration_is_for_disparities_in_its_own_pixels():
    assert "values are kept" not in do("resize left.png --factor 0.5 --calib calib.txt -o out")
    half = StereoRig(75, 70, 38.5, 24.875, 0.5, 3)
    assert_allclose(gpuproc.load_calibration("out/left.yml").matrix / 2, half.q(), atol=1e-12)


@pytest.mark.parametrize("step", ["pyrdown", "resize --factor 0.5 --filter box"])
def test_a_map_that_was_shrunk_as_a_picture_is_remarked_on(step):
    stderr = do(f"{step} d.npy --calib calib.txt -o wrong")
    advice = re.search(r"warning: values are kept.*(--kind disparity)", stderr)[1]
    assert "values are kept" not in do(f"{step} d.npy {advice} --calib calib.txt -o out")
    assert_on_the_plane(opencv_points(np.load("out/d.npy"), "out/d.yml"))
    save("d.png", np.ones((128, 192), np.uint16))
    assert "gpuproc: values are kept" in do(f"{step} d.png --calib calib.txt -o integers")


def test_cameras_and_doffs():
    save("kitti.txt", replace(RIG, doffs=-20).kitti(first=0))
    do("crop d.npy --size 9x9 --calib kitti.txt --cameras 0,1 --doffs 6 -o out")
    assert_on_the_plane(opencv_points(np.load("out/d.npy"), "out/d.yml"))


def test_in_python(device):
    steps = [gpuproc.PyrDown(encoding="raw", calib=Path("calib.txt")), gpuproc.Crop((20, 20))]
    (result,) = gpuproc.run("d.npy", steps, "out", device=device)
    assert result.outputs == ("out/d.npy", "out/d.yml")
    assert_on_the_plane(opencv_points(np.load("out/d.npy"), "out/d.yml"))
    (result,) = gpuproc.run("d.npy", gpuproc.Resize(factor=1, calib=RIG.q()), "same", device=device)
    assert_array_equal(gpuproc.load_calibration("same/d.yml").matrix, RIG.q())
    steps = [gpuproc.PyrDown(), gpuproc.Reproject(RIG.q(), form="dense")]
    ((_, points),) = gpuproc.load("d.npy", steps, device="cpu")
    assert_on_the_plane(points)
    with pytest.raises(gpuproc.UsageError, match="writes no image"):
        gpuproc.load("d.npy", gpuproc.PyrDown(calib="calib.txt"))


def test_numbers_of_any_size_read_back_exactly():
    q = np.array([1e-300, 1e22, -1e-05, 1 / 3] * 4).reshape(4, 4)
    list(gpuproc.run("d.npy", gpuproc.Crop((192, 128), calib=q), "out"))
    storage = cv2.FileStorage("out/d.yml", cv2.FILE_STORAGE_READ)
    assert_array_equal(storage.getNode("Q").mat(), q)
    assert_array_equal(gpuproc.load_calibration("out/d.yml").matrix, q)


def assert_all_on_the_plane(folder):
    assert len(os.listdir(folder)) == 40
    for n in range(20):
        assert_on_the_plane(opencv_points(cv2.imread(f"{folder}/{n}.pfm", -1), f"{folder}/{n}.yml"))


def test_a_folder_of_calibrations(device):
    save_rigs()
    do(f"pyrdown maps {RAW} --calib cameras -o out --device {device}")
    assert_all_on_the_plane("out")


def test_into_an_archive_and_out_of_one(device):
    save_rigs()
    line = f"pyrdown maps {RAW} --calib cameras -o half.tar --device {device}"
    do(line)
    members = dict(read_tar("half.tar"))
    assert list(members)[:4] == ["0.pfm", "0.yml", "1.pfm", "1.yml"]
    shutil.unpack_archive("half.tar", "out", filter="data")
    assert_all_on_the_plane("out")
    assert {each["status"] for each in records(succeed(*line.split(), "--skip-existing", "--json"))} == {
        "skipped"
    }
    # The old calibrations would be carried over, under the new ones' names.
    assert "both be packed as 0.yml" in do("crop half.tar --size 9x9 --calib out -o parts.tar", 2)
    write_tar("labelled.tar", {"0.pfm": members["0.pfm"], "0.cls": b"7"})
    do("crop labelled.tar --size 9x9 --calib out -o parts.tar")
    assert list(dict(read_tar("parts.tar"))) == ["0.pfm", "0.cls", "0.yml"]


def test_on_a_cluster():
    save_rigs()
    pytest.importorskip("distributed")
    moves = f"resize maps --factor 0.5 --filter box {RAW} + crop --size 12x12"
    do(f"{moves} --calib cameras -o out --cluster local")
    assert_all_on_the_plane("out")


def test_shards_and_a_dry_run():
    save_rigs()
    line = f"pyrdown maps {RAW} --calib cameras -o out"
    assert "maps/0.pfm -> out/0.pfm, out/0.yml" in succeed(*line.split(), "--dry-run")
    assert not os.path.exists("out")
    for shard in 0, 1:
        do(f"{line} --shard {shard}/2")
    assert_all_on_the_plane("out")


def test_outputs_that_exist(device):
    line = f"pyrdown d.npy {RAW} --calib calib.txt -o out --device {device}"
    save("out/d.yml", "mine")
    assert "out/d.yml exists" in do(line, 1)
    assert os.listdir("out") == ["d.yml"] and Path("out/d.yml").read_text() == "mine"
    do(f"{line} --overwrite")
    assert records(succeed(*line.split(), "--skip-existing", "--json"))[0]["status"] == "skipped"
    os.remove("out/d.yml")
    assert records(succeed(*line.split(), "--skip-existing", "--json"))[0]["status"] == "ok"
    assert_on_the_plane(opencv_points(np.load("out/d.npy"), "out/d.yml"))


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        (replace(RIG, width=96).middlebury(), "calibration is for 96 x 128"),
        ("?", "not a known"),
        (None, "no calib"),
    ],
)
def test_a_file_whose_calibration_is_unfit_leaves_nothing(calibration, cause, device):
    shutil.copy("d.npy", "e.npy")
    save("cameras/e.txt", RIG.middlebury())
    if calibration:
        save("cameras/d.txt", calibration)
    assert cause in do(f"crop d.npy e.npy --size 9x9 --calib cameras -o out --device {device}", 1)
    assert sorted(os.listdir("out")) == ["e.npy", "e.yml"]


def test_a_calibration_is_never_replaced():
    do("crop d.npy --size 192x128 --calib calib.txt -o set")
    for side in "left", "right":
        save(f"set/{side}.yml", RIG.ros(side))
    before = {path: path.read_bytes() for path in Path("set").iterdir()}
    for line in "d.npy --calib set", "d.npy --calib set/d.yml", "left.png --calib set/right.yml":
        assert "would overwrite the input set/" in do(f"pyrdown {line} --format tif -o set --overwrite", 2)
    assert {path: path.read_bytes() for path in Path("set").iterdir()} == before


def test_an_array_beside_a_packed_picture_is_copied_and_they_share_a_calibration():
    shutil.copy("left.png", "d.png")
    do("crop d.npy d.png --size 9x9 --calib calib.txt -o out.tar")
    members = read_tar("out.tar")
    assert sorted(members) == ["d.npy", "d.png", "d.yml"] and members["d.npy"] == Path("d.npy").read_bytes()


def test_two_inputs_with_one_stem():
    shutil.copy("left.png", "d.png")
    line = "crop d.npy d.png --size 9x9 --calib calib.txt -o out"
    stderr = do(line, 2)
    assert "d.yml" in stderr and not os.path.exists("out")
    advice = re.search("--name '.*'", stderr)[0]
    made = [
        name for each in records(succeed(*shlex.split(f"{line} {advice} --json"))) for name in each["outputs"]
    ]
    assert len(set(made)) == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pyrdown d.npy --calib calib.txt + minmax", "writes no image"),
        ("pyrdown d.npy --calib calib.txt + reproject --calib calib.txt -o out", "writes no image"),
        (
            "resize d.npy --factor 1 --calib calib.txt + crop --size 9x9 --calib calib.txt -o out",
            "one step only",
        ),
        ("pyrdown d.npy --doffs 0 -o out", "--doffs needs --calib"),
        ("crop d.npy --size 9x9 --cameras 0,1 -o out", "--cameras needs --calib"),
        ("pyrdown d.npy --calib gone.txt -o out", "no such file"),
    ],
)
def test_refusals(line, cause):
    assert cause in do(line, 2)
    assert not os.path.exists("out")


def test_a_calibration_follows_each_samples_own_draws(device):
    save_rigs()
    flip = gpuproc.RandomFlip()
    for result in gpuproc.run("maps", [flip, gpuproc.Crop((20, 20), calib="cameras")], "out", device=device):
        assert result.status == "ok"
    assert_all_on_the_plane("out")
    list(
        gpuproc.run(
            "maps", [flip, gpuproc.Reproject("cameras", form="dense")], "points", format="npy", device=device
        )
    )
    points = [np.load(f"points/{number}.npy") for number in range(20)]
    for each in points:
        assert_on_the_plane(each)
    assert {bool(each[0, 0, 0] < each[0, -1, 0]) for each in points} == {False, True}


def test_a_calibration_follows_each_samples_own_box(device):
    save_rigs()
    steps = [gpuproc.RandomResizedCrop(16, scale=(0.3, 1), encoding="raw"), gpuproc.RandomFlip()]
    results = list(
        gpuproc.run("maps", [*steps, gpuproc.Crop((16, 16), calib="cameras")], "out", device=device)
    )
    assert len(results) == 20
    for disparities, calibration in (result.outputs for result in results):
        # The nearest pixel is up to half a pixel of the plane's slope away.
        assert_on_the_plane(opencv_points(cv2.imread(disparities, -1), calibration), 4e-3)


def test_the_calibration_must_be_the_inputs():
    do(f"pyrdown d.npy {RAW} --calib calib.txt -o half")
    assert "calibration is for 96 x 64" in do(f"pyrdown d.npy {RAW} + reproject --calib half -o out", 1)
