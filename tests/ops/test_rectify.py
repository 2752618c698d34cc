"""rectify: its maps and pixels against OpenCV's, its outputs, and what follows the frames."""

import json
import os
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

import gpuproc
from gpuproc.cuda.kept import KeptTables
from tests.cli.runner import records, run_cli, succeed
from tests.ops.raw_frames import ARRAYS, PAIRED, save, write_pair, write_three_cameras
from tests.stereo import raw_rigs
from tests.stereo.raw_rigs import (
    PAIR,
    SIZE,
    assert_gives_maps,
    assert_is_map,
    kalibr,
    places,
    read_opencv,
    write,
    write_opencv,
)

pytestmark = pytest.mark.usefixtures("here")
CAMERA = {"K": PAIR.K1, "D": PAIR.D1}


def noise(dtype=np.uint8, channels=3, seed=0):
    return np.random.default_rng(seed).integers(1, 256, (*SIZE[::-1], channels)).astype(dtype).squeeze()


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("[!.]*.*"))


@pytest.fixture
def rig():
    write_pair()


@pytest.mark.parametrize(("alpha", "size"), [(0, SIZE), (1, SIZE), (0.4, (130, 70))])
@pytest.mark.parametrize(
    "more", [[], [0.01], [0.01, 0.02, -0.01, 0.003], [0] * 4 + [1e-3, 2e-3, -1e-3, 3e-3]]
)
def test_the_maps_of_a_pinhole_pair_are_opencvs(device, alpha, size, more):
    pair = PAIR._replace(D1=np.hstack([PAIR.D1, [more]]), D2=np.hstack([PAIR.D2, [more]]))
    expected = pair.maps(pair.rectified(alpha, size), size)
    assert_gives_maps(pair._asdict(), expected, alpha=alpha, size=size, device=device)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_the_map_of_one_camera_is_opencvs(alpha):
    matrix = cv2.getOptimalNewCameraMatrix(PAIR.K1, PAIR.D1, SIZE, alpha, (50, 40))[0]
    expected = PAIR.maps((np.eye(3), np.eye(3), matrix, matrix), (50, 40))[:1]
    assert_gives_maps(CAMERA, expected, alpha=alpha, size=(50, 40))


@pytest.mark.parametrize("focal", [25, 80])
def test_a_fisheye_pair_gets_a_full_view_and_opencvs_maps(device, focal):
    """At the shorter focal length the lens sees more than 180 degrees."""
    matrices = {
        name: ARRAYS[name] * [[focal / 80, 1, 1], [1, focal / 80, 1], [1, 1, 1]] for name in ("K1", "K2")
    }
    pair = PAIR._replace(
        **matrices, D1=np.array([0.02, -0.01, 3e-3, -1e-3]), D2=np.array([0.01, 0, 0, -1e-3])
    )
    *views, calibration = gpuproc.rectify(
        places(), write("chain.yaml", kalibr(pair, "equidistant")), places(), device=device
    )
    q = calibration.matrix
    matrix = np.array([[q[2, 3], 0, -q[0, 3]], [0, q[2, 3], -q[1, 3]], [0, 0, 1]])
    assert 0.7 < q[2, 3] / focal < 1.4
    for view, expected in zip(
        views, pair.maps((*PAIR.rectified()[:2], matrix, matrix), module=cv2.fisheye), strict=True
    ):
        assert view[..., 2].all()
        assert_is_map(view, expected)


@pytest.mark.parametrize(
    ("dtype", "channels"), [(np.uint8, 1), (np.uint8, 3), (np.uint16, 3), (np.float32, 2)]
)
def test_pictures_are_bilinear_and_the_same_on_both_devices(gpu, dtype, channels):
    image = noise(dtype, channels)
    made = gpuproc.rectify(image, ARRAYS, image, device="cpu").right
    np.testing.assert_array_equal(gpuproc.rectify(image, ARRAYS, image, device="cuda").right, made)
    difference = made.astype(float) - cv2.remap(image, PAIR.maps()[1], None, cv2.INTER_LINEAR)
    assert abs(difference).mean() < 1
    assert abs(difference.mean()) < 0.1


def test_a_pair_is_written_with_its_calibration(rig, device):
    status, stdout, stderr = run_cli(*PAIRED, "-o", "out", "--json", "--device", device)
    assert (status, files("out")) == (0, ["calibration.yml", "left/a.tif", "right/a.tif"])
    assert "Kalibr cameras 0 and 1, pinhole" in stderr
    assert "transform" not in records(stdout)[0]
    for side, expected in zip(("left", "right"), PAIR.maps(), strict=True):
        assert_is_map(gpuproc.imread(f"out/{side}/a.tif"), expected)
    for found, expected in zip(
        read_opencv("out/calibration.yml", "R1", "R2", "P1", "P2", "Q"), PAIR.rectified(), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert gpuproc.load_calibration("out/calibration.yml").size == SIZE


def test_each_map_is_made_once_in_a_run(rig, gpu, monkeypatch):
    made, get = [], KeptTables.get
    monkeypatch.setattr(KeptTables, "get", lambda *given: made.append(get(*given)) or made[-1])
    for name in range(24):
        save(f"l/{name}.tif", places())
        save(f"r/{name}.tif", places())
    results = list(gpuproc.run("l", gpuproc.Rectify("chain.yaml", "r"), "out", device="cuda", memory=4 << 20))
    assert len(made) > 2 == len({table.ptr for table in made})
    for result in results:
        assert_is_map(gpuproc.imread(result.outputs[1]), PAIR.maps()[1])


def test_masks_and_depths_take_the_nearest_pixel(device):
    mask, depth = noise(channels=1), noise(np.uint16, 1, seed=1) * 100
    for folder, image in ("l", noise()), ("r", noise()), ("m", mask), ("d", depth):
        save(f"{folder}/a.png", image)
    write("chain.yaml", kalibr())
    members = "--with", "mask=m", "--with", "depth:1000=d", "--mask-fill", 255
    succeed(*PAIRED, *members, "--alpha", 1, "-o", "out", "--device", device)
    places = PAIR.maps(PAIR.rectified(1))[0]
    is_clear = (abs(places % 1 - 0.5) > 0.002).all(axis=2)
    expected = cv2.remap(mask, places, None, cv2.INTER_NEAREST, borderValue=255)
    np.testing.assert_array_equal(gpuproc.imread("out/m/a.png")[is_clear], expected[is_clear])
    expected = on_new_axis(cv2.remap(depth, places, None, cv2.INTER_NEAREST), 1)
    assert abs(gpuproc.imread("out/d/a.png") - expected)[is_clear].max() < 0.51


def on_new_axis(depths, alpha=0):
    """Each raw pixel's point is turned by OpenCV's R1."""
    rectified = PAIR.rectified(alpha)
    raw = PAIR.maps(rectified)[0].reshape(-1, 1, 2).astype(float)
    rays = cv2.undistortPoints(raw, PAIR.K1, PAIR.D1, criteria=(cv2.TERM_CRITERIA_COUNT, 200, 0))
    return depths * (cv2.convertPointsToHomogeneous(rays) @ rectified[0][2]).reshape(depths.shape)


def test_a_wall_that_a_turned_camera_sees_stays_in_place(device):
    rotation, _, projection, _, _ = PAIR.rectified()
    write_opencv(
        "camera.yml", camera_matrix=PAIR.K1, distortion_coefficients=PAIR.D1, R1=rotation, P1=projection
    )
    save("wall.png", np.full(SIZE[::-1], 20000, np.uint16))
    chain = "wall.png", "--kind", "depth", "--scale", 10000, "--calib", "camera.yml", "+", "reproject"
    succeed("rectify", *chain, "-o", "points.npy", "--device", device)
    in_raw_frame = np.load("points.npy") @ rotation
    assert abs(in_raw_frame[..., 2] - 2).max() < 1e-4


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "f4", "f8"])
def test_holes_and_the_fill_are_not_taken_for_depths(device, dtype):
    depths = np.full(SIZE[::-1], 100, dtype)
    depths[10:20], depths[30:40] = 0, {"u": 0, "i": -1, "f": np.nan}[depths.dtype.kind]
    options = {"alpha": 1, "fill": 50, "device": device}
    made = gpuproc.rectify(depths, ARRAYS, depths, kind="depth", **options).left
    moved = gpuproc.rectify(depths, ARRAYS, depths, labels=True, **options).left
    assert made.dtype == dtype and (moved == 50).any()
    np.testing.assert_array_equal(made[moved != 100], moved[moved != 100])
    assert abs(made - on_new_axis(moved, 1))[moved == 100].max() < (0.001 if "f" in dtype else 0.501)


def test_depths_that_outgrow_their_type_are_holes_with_a_warning(device):
    depths = np.full(SIZE[::-1], 65500, np.uint16)
    depths[:20] = 7777
    for folder, image in ("l", noise()), ("r", noise()):
        save(f"{folder}/a.png", image)
    Path("d").mkdir()
    tifffile.imwrite("d/a.tif", depths, extratags=[(42113, "s", 0, "7777")])
    write("chain.yaml", kalibr())
    (record,) = records(succeed(*PAIRED, "--with", "depth:1000=d", "-o", "out", "--json", "--device", device))
    moved = gpuproc.rectify(depths, ARRAYS, depths, labels=True).left
    is_lost = on_new_axis(moved) > 65535.5
    np.testing.assert_array_equal(gpuproc.imread("out/d/a.tif") == 7777, is_lost | (moved == 7777))
    assert f"{is_lost.sum():,} depths" in record["warnings"][0]


def test_a_mask_that_a_later_step_reads_follows_too(device):
    mask = np.zeros(SIZE[::-1], np.uint8)
    mask[5:20, 5:20] = 1
    save("a.png", np.where(mask, 200, 7).astype(np.uint8))
    save("mask.png", mask)
    steps = gpuproc.Rectify(CAMERA, labels=True), gpuproc.MinMax(mask="mask.png")
    (result,) = gpuproc.run("a.png", steps, device=device)
    assert (result.channels[0].min, result.channels[0].max) == (200, 200)


def test_what_cannot_follow_a_lens_is_refused(rig):
    write("boxes/a.txt", "0 0.5 0.5 0.2 0.2\n")
    assert "boxes cannot follow a lens" in run_cli(*PAIRED, "--with", "boxes=boxes", "-o", "out")[2]
    assert "cannot be rectified" in run_cli(*PAIRED, "--kind", "disparity", "-o", "out")[2]
    write("l/a.txt", "0 0.5 0.5 0.2 0.2\n")
    status, _, stderr = run_cli(*PAIRED, "-o", "out")
    assert (status, "l/a.txt cannot follow a lens" in stderr) == (1, True)
    assert files("out") == ["calibration.yml"]
    succeed(*PAIRED, "--with", "copy=.txt", "-o", "kept")


def test_the_calibration_follows_the_later_steps(rig):
    succeed(*PAIRED, "-o", "out", "+", "crop", "--size", "40x30", "--at", "10,5")
    assert_is_map(gpuproc.imread("out/right/a.tif"), PAIR.maps()[1][5:35, 10:50])
    expected = np.array([[1, 0, -10], [0, 1, -5], [0, 0, 1]]) @ PAIR.rectified()[3]
    np.testing.assert_allclose(read_opencv("out/calibration.yml", "P2")[0], expected, atol=1e-4)


def test_outputs_that_differ_each_have_their_calibration(rig):
    succeed(*PAIRED, "-o", "tiles", "+", "tile", "--size", "48x64")
    assert files("tiles/left") == ["a_0_0.tif", "a_0_0.yml", "a_48_0.tif", "a_48_0.yml"]
    assert files("tiles/right") == ["a_0_0.tif", "a_48_0.tif"]
    first, second = (gpuproc.load_calibration(f"tiles/left/a_{x}_0.yml").matrix[0, 3] for x in (0, 48))
    assert second - first == pytest.approx(48)


def test_a_pair_in_an_archive_can_be_resized_with_its_calibration(rig):
    succeed(*PAIRED, "-o", "out.tar")
    with tarfile.open("out.tar") as archive:
        assert [name for name in archive.getnames() if name[0] == "a"] == [
            "a.left.tif",
            "a.right.tif",
            "a.yml",
        ]
    succeed("resize", "out.tar", "--factor", 0.5, "-o", "half")
    assert gpuproc.load_calibration("half/a.yml").size == (48, 32)


def test_a_description_gets_the_new_size():
    save("a.png", noise())
    write("a.json", json.dumps({"width": SIZE[0], "height": SIZE[1]}))
    with tarfile.open("in.tar", "w") as archive:
        archive.add("a.png")
        archive.add("a.json")
    assert not next(iter(gpuproc.run("in.tar", gpuproc.Rectify(CAMERA, size=(40, 30)), "out"))).error
    assert json.loads(Path("out/a.json").read_text()) == {"width": 40, "height": 30}


def test_one_calibration_is_never_written_for_frames_of_two_sizes():
    save("l/a.png", noise())
    save("l/b.png", noise()[:-4])
    a, b = gpuproc.run("l", gpuproc.Rectify(CAMERA), "out")
    assert (a.error, files("out")) == (None, ["a.png", "calibration.yml"])
    assert "it is 96 x 60 and the first frame is not" in b.error
    with pytest.raises(gpuproc.UsageError, match="is the calibration of other outputs"):
        gpuproc.run("l/b.png", gpuproc.Rectify(CAMERA), "out")


def test_a_calibration_is_not_replaced_by_the_new_one():
    save("l/a.png", noise())
    before = Path(write_opencv("out/calibration.yml", **CAMERA)).read_bytes()
    assert run_cli("rectify", "l", "--calib", "out/calibration.yml", "-o", "out", "--overwrite")[0] == 2
    assert Path("out/calibration.yml").read_bytes() == before


def test_frames_of_another_camera_are_refused_and_the_advice_works():
    raw_rigs.write_euroc("mav0")
    for camera in "cam0", "cam1":
        save(f"mav0/{camera}/data/1.tif", places())
    given = "rectify", "mav0/cam1/data", "--calib", "mav0", "-o", "out"
    assert "give the left views as the inputs" in run_cli(*given, "--right", "mav0/cam0/data")[2]
    assert "give --cameras 1" in run_cli(*given)[2]
    assert not os.path.exists("out")
    succeed(*given, "--cameras", 1)
    expected = cv2.getOptimalNewCameraMatrix(PAIR.K2, PAIR.D2, SIZE, 0)[0]
    np.testing.assert_allclose(read_opencv("out/calibration.yml", "camera_matrix")[0], expected, atol=1e-4)


def test_swapped_folders_are_refused(rig):
    os.rename("r", "right")
    status, _, stderr = run_cli("rectify", "right", "--right", "l", "--calib", "chain.yaml", "-o", "out")
    assert (status, "give the left views as the inputs" in stderr) == (2, True)


def test_two_views_in_a_shard_never_share_a_lens(rig):
    with tarfile.open("in.tar", "w") as archive:
        archive.add("l/a.tif", "a.left.tif")
        archive.add("r/a.tif", "a.right.tif")
    given = "rectify", "in.tar", "--calib", "chain.yaml", "-o", "out"
    assert "give it as --right" in run_cli(*given)[2]
    succeed(*given, "--right", ".right.tif")
    assert_is_map(gpuproc.imread("out/right/a.right.tif"), PAIR.maps()[1])


@pytest.mark.parametrize(
    ("more", "says"),
    [
        ("-o one.tif", "names one file"),
        ("-o out --size 20000x20000", "over the limit"),
        ("-o out + rectify --calib chain.yaml", "give none to rectify"),
        ("-o out + reproject --focal 80 --baseline 1", "give none to reproject"),
    ],
)
def test_what_cannot_work_is_refused_before_any_output(rig, more, says):
    status, _, stderr = run_cli(*PAIRED, *more.split())
    assert (status, says in stderr, os.path.exists("out")) == (2, True, False)


def test_loaders_take_one_camera(rig):
    one, pair = gpuproc.Rectify("chain.yaml", size=(40, 30)), gpuproc.Rectify("chain.yaml", "r")
    assert next(iter(gpuproc.batches("l", one))).images.shape == (1, 3, 30, 40)
    for loader in gpuproc.load, gpuproc.batches:
        with pytest.raises(gpuproc.UsageError, match=r"gpuproc\.run"):
            loader("l", pair)


def test_right_frames_of_another_camera_are_refused_and_the_advice_works():
    write_three_cameras()
    given = "rectify", "cam0", "--right", "cam2", "--calib", "three.yaml", "-o", "out"
    status, _, stderr = run_cli(*given)
    assert (status, "give --cameras 0,2" in stderr) == (2, True)
    succeed(*given, "--cameras", "0,2")
    assert_is_map(gpuproc.imread("out/right/a.tif"), PAIR.maps()[1])


def test_the_output_folder_serves_as_the_calibration_of_its_views(rig):
    succeed(*PAIRED, "-o", "out")
    save("maps/a.pfm", np.full(SIZE[::-1], 4, np.float32))
    succeed("reproject", "maps", "--calib", "out", "--format", "npy", "-o", "points")
    expected = cv2.reprojectImageTo3D(gpuproc.imread("maps/a.pfm"), PAIR.rectified()[4])
    np.testing.assert_allclose(np.load("points/a.npy"), expected, 1e-3, 1e-4)
