"""The recipes of docs/datasets.md, run as written on small trees in the data sets' layouts."""

import re
import shlex
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pytest
from PIL import Image

from tests.cli.runner import records, run_cli
from tests.ops import score_reference as scoring
from tests.stereo.frames import HEIGHT, WIDTH, Frame, assert_points, read_cloud, read_image, save
from tests.stereo.rigs import opencv_text
from tests.support import ROOT

_, *_PARTS = re.split(r"(?m)^##+ (.+)\n", (ROOT / "docs/datasets.md").read_text(encoding="utf-8"))
SECTIONS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def lines_of(section, language):
    blocks = re.findall(rf"(?s)```{language}\n(.*?)```", SECTIONS[section])
    return "".join(blocks).replace("\\\n", " ").splitlines()


@pytest.fixture
def follow(device, tmp_path, monkeypatch):
    """Runs a section's commands in the current folder, an empty one at first, and gives their stdout."""
    monkeypatch.chdir(tmp_path)

    def follow(section):
        assert [name for name in lines_of(section, "text") if not Path(name).is_file()] == []
        printed = ""
        for program, *arguments in map(shlex.split, lines_of(section, "sh")):
            status, stdout, stderr = run_cli(*arguments, "--device", device)
            assert (program, status) == ("gpuproc", 0), stderr
            assert "warning" not in stderr
            printed += stdout
        return printed

    return follow


def test_every_recipe_has_a_test():
    assert [name for name in SECTIONS if f"test_{name.lower().replace(' ', '_')}" not in globals()] == []


def test_from_a_download_to_a_cloud(follow):
    frames = {"000046": Frame(0, width=22, height=10), "000047": Frame(1, width=22, height=10)}
    for name, frame in frames.items():
        for folder, image in (
            ("image_2", frame.picture),
            ("image_3", ~frame.picture),
            ("disp_occ_0", frame.as_kitti()),
        ):
            save(f"kitti2015/training/{folder}/{name}_10.png", image[:10, :22])
        save(f"kitti2015/training/calib_cam_to_cam/{name}.txt", frame.rig.kitti_raw())
        save(
            f"predictions/{name}_10.pfm",
            np.float32(np.nan_to_num(frame.disparity[1:10:2, 1:22:2] / 2) + 1.25),
        )
    printed = follow("From a download to a cloud").splitlines()
    assert "1.250" in next(line for line in printed if "pooled" in line).split()
    # The centres of the new pixels, among the old ones.
    y, x = np.mgrid[:5, :11] * 2 + 0.5
    for name, frame in frames.items():
        true, picture = frame.disparity[1:10:2, 1:22:2], frame.picture[:10, :22]
        points, colors = read_cloud(f"clouds/{name}_10.ply")
        assert_points(points, frame.rig.point(x, y, np.nan_to_num(true) + 2.5).reshape(-1, 3))
        half = Image.fromarray(picture).resize((11, 5), Image.Resampling.BICUBIC)
        np.testing.assert_array_equal(colors, np.reshape(half, (-1, 3)))
        points, colors = read_cloud(f"true_clouds/{name}_10.ply")
        assert_points(points, frame.rig.point(x, y, true)[~np.isnan(true)])
        np.testing.assert_array_equal(colors, picture[1::2, 1::2][~np.isnan(true)])
        assert (
            Path(f"half/image_3/{name}_10.yml").read_text()
            == Path(f"half/disp_occ_0/{name}_10.yml").read_text()
        )


@pytest.mark.parametrize(
    ("picture", "calibration"),
    [
        ("training/colored_1/000046_11.png", "training/calib/000046.txt"),
        ("training/obj_map/000046_10.png", "training/calib_cam_to_cam/000046.txt"),
        (
            "leftImg8bit/val/ulm/ulm_000001_000019_leftImg8bit.png",
            "camera/val/ulm/ulm_000001_000019_camera.json",
        ),
        ("training/final_right/cave_2/frame_0001.png", "training/camdata_left/cave_2/frame_0001.cam"),
        ("Piano/im1.png", "Piano/calib.txt"),
    ],
)
def test_pictures_find_their_calibration(picture, calibration, tmp_path):
    frame = Frame(0)
    save(f"{tmp_path}/set/{picture}", frame.picture)
    save(f"{tmp_path}/set/{calibration}", frame.rig.middlebury())
    line = "crop", tmp_path / "set", "-r", "--size", "5x5", "--at", "0,0", "--calib", tmp_path / "set"
    assert run_cli(*line, "-o", tmp_path / "out", "--device", "cpu")[0] == 0
    storage = cv2.FileStorage(f"{tmp_path}/out/{picture[:-3]}yml", cv2.FILE_STORAGE_READ)
    np.testing.assert_allclose(storage.getNode("Q").mat(), frame.rig.q(), atol=1e-9)


def test_kitti(follow):
    frames = {"000046": Frame(0), "000047": Frame(1)}
    for name, frame in frames.items():
        save(f"kitti2015/training/disp_occ_0/{name}_10.png", frame.as_kitti())
        save(f"kitti2015/training/image_2/{name}_10.png", frame.picture)
        save(f"kitti2015/training/image_2/{name}_11.png", ~frame.picture)
        save(f"kitti2015/training/calib_cam_to_cam/{name}.txt", frame.rig.kitti_raw())
        save(f"predictions/{name}_10.pfm", frame.stored())
    follow("KITTI")
    for name, frame in frames.items():
        frame.check_cloud(f"clouds/{name}_10.ply")
        depth = read_image(f"depth/{name}_10.png")
        np.testing.assert_allclose(depth, np.nan_to_num(256 * frame.depth), rtol=0, atol=0.51)
        np.testing.assert_array_equal(read_image(f"submission/disp_0/{name}_10.png"), frame.as_kitti())
        # The map's first 11.4 per cent run from black to blue.
        picture, share = read_image(f"pictures/{name}_10.png"), np.nan_to_num(frame.disparity) / 192 / 0.114
        np.testing.assert_allclose(picture[share < 0.95], np.outer(share[share < 0.95], (0, 0, 255)), atol=9)


def test_kitti_scores(follow):
    frame = prediction, occ, noc, objects = scoring.kitti_frame((9, 80), 0)
    for folder, image in (
        ("disp_occ_0", scoring.as_kitti(occ)),
        ("disp_noc_0", scoring.as_kitti(noc)),
        ("obj_map", objects),
    ):
        save(f"kitti2015/training/{folder}/000046_10.png", image)
    save("predictions/000046_10.pfm", scoring.as_floats(prediction))
    lines = follow("KITTI scores").splitlines()
    official = next(line for line in lines if line.endswith("All / All")).split()
    assert official[:4] == [f"{value:.2f}" for value in scoring.kitti_table([frame])["all"].values()]
    assert lines[-1].split()[2] == f"{scoring.reference(prediction, noc)['epe']:.3f}"
    np.testing.assert_array_equal(read_image("errors/000046_10.png").any(axis=2), ~np.isnan(occ))


def test_middlebury_scores(follow):
    scene = prediction, truth, mask = scoring.middlebury_scene((5, 20), 4, 0)
    save("MiddEval3/trainingQ/Motorcycle/disp0SGM.pfm", scoring.as_floats(prediction))
    save("MiddEval3/trainingQ/Motorcycle/calib.txt", "width=20\nndisp=25\n")
    save("MiddEval3/trainingF/Motorcycle/disp0GT.pfm", scoring.as_floats(truth))
    save("MiddEval3/trainingF/Motorcycle/mask0nocc.png", mask)
    titles, row, *_ = map(str.split, follow("Middlebury scores").splitlines())
    assert row[titles.index("avgErr")] == f"{scoring.middlebury_table(*scene, 100)['nonocc']['avgerr']:.3f}"


def test_kitti_2012(follow):
    frames = {"000046": Frame(0), "000047": Frame(1)}
    for name, frame in frames.items():
        frame.picture[:] = frame.picture[..., :1]
        save(f"kitti2012/training/disp_occ/{name}_10.png", frame.as_kitti())
        save(f"kitti2012/training/image_0/{name}_10.png", frame.picture[..., 0])
        save(f"kitti2012/training/colored_0/{name}_10.png", ~frame.picture)
        save(f"kitti2012/training/calib/{name}.txt", frame.rig.kitti(first=0))
        save(f"kitti2012/training/disp_noc/{name}_10.png", frame.as_kitti())
        save(f"predictions/{name}_10.pfm", frame.stored() + np.float32(2.5))
    assert follow("KITTI 2012").splitlines()[1].split()[:5] == ["100.00", "0.00", "0.00", "0.00", "2.500"]
    for name, frame in frames.items():
        frame.check_cloud(f"clouds/{name}_10.ply")


def test_kitti_raw(follow):
    frames = {"2011_09_26": Frame(0), "2011_09_28": Frame(1)}
    for day, frame in frames.items():
        save(f"raw/{day}/calib_cam_to_cam.txt", frame.rig.kitti_raw())
        save(f"raw/{day}/{day}_drive_0001_sync/image_02/data/0000000005.png", frame.picture)
        save(f"predictions/{day}_drive_0001_sync/0000000005.pfm", frame.stored())
    follow("KITTI raw")
    for day, frame in frames.items():
        frame.check_cloud(f"clouds/{day}_drive_0001_sync/0000000005.ply")


def test_middlebury(follow):
    frames = {"Motorcycle": Frame(0, baseline=193, doffs=31), "Piano": Frame(1, baseline=178, doffs=-1.5)}
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[2:5], mask[5:7] = 255, 128
    for name, frame in frames.items():
        save(f"MiddEval3/trainingQ/{name}/disp0GT.pfm", frame.stored())
        save(f"MiddEval3/trainingQ/{name}/calib.txt", frame.rig.middlebury())
        save(f"MiddEval3/trainingQ/{name}/im0.png", frame.picture)
        save(f"MiddEval3/trainingQ/{name}/im1.png", ~frame.picture)
        save(f"MiddEval3/trainingQ/{name}/mask0nocc.png", mask)
    for (name, frame), record in zip(frames.items(), records(follow("Middlebury")), strict=True):
        frame.check_cloud(f"clouds/{name}/disp0GT.ply")
        (found,), chosen = record["channels"], frame.disparity[frame.valid & (mask > 0)]
        assert (found["min"], found["max"], found["count"]) == (chosen.min(), chosen.max(), chosen.size)


def test_cityscapes(follow):
    frames = {"train/ulm/ulm_000001_000019": Frame(0), "val/bonn/bonn_000001_000019": Frame(1)}
    for name, frame in frames.items():
        save(f"cityscapes/disparity/{name}_disparity.png", frame.stored(np.uint16, 256, 1, hole=0))
        save(f"cityscapes/camera/{name}_camera.json", frame.rig.cityscapes())
        save(f"cityscapes/leftImg8bit/{name}_leftImg8bit.png", frame.picture)
    follow("Cityscapes")
    for name, frame in frames.items():
        assert np.any(frame.depth > 80)
        frame.check_cloud(f"clouds/{name}_disparity.ply", frame.depth <= 80)
        np.testing.assert_allclose(read_image(f"depth/{name}_disparity.tif"), frame.depth, rtol=1e-6)


def test_sceneflow(follow):
    rig = {"fx": 1050, "fy": 1050, "baseline": 1, "cx": (WIDTH - 1) / 2, "cy": (HEIGHT - 1) / 2}
    frames = {"TRAIN/A/0000": Frame(0, holes=False, **rig), "TRAIN/B/0000": Frame(1, holes=False, **rig)}
    for name, frame in frames.items():
        save(f"flyingthings3d/disparity/{name}/left/0006.pfm", frame.stored())
        save(f"flyingthings3d/disparity/{name}/right/0006.pfm", frame.stored(scale=9))
        save(f"flyingthings3d/frames_cleanpass/{name}/left/0006.png", frame.picture)
    follow("SceneFlow")
    values = np.array([frame.disparity for frame in frames.values()])
    colors = matplotlib.colormaps["turbo"]((values - values.min()) / np.ptp(values))[..., :3]
    for (name, frame), expected in zip(frames.items(), colors, strict=True):
        frame.check_cloud(f"clouds/{name}/left/0006.ply")
        np.testing.assert_allclose(read_image(f"pictures/{name}/left/0006.png"), 255 * expected, atol=1)
        assert not Path(f"clouds/{name}/right").exists()


def test_sintel(follow):
    frames = {name: Frame(seed, holes=False, baseline=0.1) for seed, name in enumerate(["alley_1", "cave_2"])}
    for name, frame in frames.items():
        save(f"sintel/training/disparities/{name}/frame_0001.png", frame.as_sintel())
        save(f"sintel/training/camdata_left/{name}/frame_0001.cam", frame.rig.sintel())
        save(f"sintel/training/final_left/{name}/frame_0001.png", frame.picture)
        save(f"sintel/training/clean_left/{name}/frame_0001.png", ~frame.picture)
    follow("Sintel")
    for name, frame in frames.items():
        frame.check_cloud(f"clouds/{name}/frame_0001.ply")
        np.testing.assert_array_equal(read_image(f"floats/{name}/frame_0001.pfm"), frame.disparity)


def test_ros(follow):
    frame = Frame(0)
    for side in ("left", "right"):
        save(f"camera/{side}.yaml", frame.rig.ros(side))
    save("disparity/frame0000.tif", frame.stored(hole=-1))
    save("left_rect/frame0000.png", frame.picture)
    follow("ROS")
    frame.points = frame.points[..., (2, 0, 1)] * (1, -1, -1)
    frame.check_cloud("clouds/frame0000.ply")


def test_opencv(follow):
    frame = Frame(0, doffs=3)
    save("extrinsics.yml", opencv_text(".yml", Q=frame.rig.q()))
    save("disparity/0001.tif", frame.stored(np.int16, 16, hole=-16))
    save("left/0001.png", frame.picture)
    follow("OpenCV")
    frame.check_cloud("clouds/0001.ply")
    points, expected = np.load("points/0001.npy"), cv2.reprojectImageTo3D(frame.stored(), frame.rig.q())
    assert_points(points[frame.valid], expected[frame.valid])
    assert np.isnan(points[~frame.valid]).all()


def test_the_real_motorcycle(follow, public_data):
    scene = public_data / "middlebury/MotorcycleQ"
    for path in scene.iterdir():
        save(f"MiddEval3/trainingQ/Motorcycle/{path.name}", path.read_bytes())
    follow("Middlebury")
    points, colors = read_cloud("clouds/Motorcycle/disp0GT.ply")
    assert len(points) == 360_593
    disparity = np.frombuffer((scene / "disp0GT.pfm").read_bytes()[-4 * 741 * 497 :], "<f4")
    disparity = disparity.reshape(497, 741)[::-1].astype(float)
    valid = np.isfinite(disparity)
    np.testing.assert_allclose(points[:, 2], 999.421 * 193.001 / (disparity[valid] + 32.778), rtol=1e-6)
    np.testing.assert_array_equal(colors, read_image(scene / "im0.png")[valid])


def test_the_real_kitti_frame(follow, public_data):
    for name in ("disp_occ_0/000046_10.png", "image_2/000046_10.png"):
        save(f"kitti2015/training/{name}", (public_data / "kitti2015" / name).read_bytes())
    calibration = (public_data / "kitti_raw/calib_cam_to_cam.txt").read_bytes()
    save("kitti2015/training/calib_cam_to_cam/000046.txt", calibration)
    save("predictions/000046_10.pfm", Frame(0).stored())
    follow("KITTI")
    points, colors = read_cloud("clouds/000046_10.ply")
    assert len(points) == 55_068
    stored = read_image("kitti2015/training/disp_occ_0/000046_10.png")
    np.testing.assert_allclose(points[:, 2], 384.38148 * 256 / stored[stored > 0], rtol=1e-6)
    np.testing.assert_array_equal(colors, read_image("kitti2015/training/image_2/000046_10.png")[stored > 0])
