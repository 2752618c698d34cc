"""A depth camera's files: clouds, pictures and scores."""

import csv
import json
import shlex

import numpy as np
import pytest

import gpuproc
from tests.cli.runner import records, run_cli, succeed
from tests.ops.score_reference import assert_depth_figures, depth_reference, random_depths
from tests.stereo.frames import Frame, assert_points, read_cloud, read_image, save
from tests.stereo.raw_rigs import ros
from tests.stereo.rigs import opencv_text, table

pytestmark = pytest.mark.usefixtures("here")
FX, FY, CX, CY = 517.25, 516.5, 9.5, 4.25
CAMERA = "--focal", FX, "--focal-y", FY, "--cx", CX, "--cy", CY
REPROJECT = "reproject", "depth", "--kind", "depth", "--scale", 5000
SCORE = "score", "ours", "--kind", "depth", "--truth", "truths", "--truth-scale", 1000


def points_of(depths, step=1):
    """NaN where a depth is not positive."""
    y, x = step * np.mgrid[: depths.shape[0], : depths.shape[1]]
    z = np.where(depths > 0, depths, np.nan)
    return np.dstack([(x - CX) * z / FX, (y - CY) * z / FY, z])


def lay_out_frame(name="a", seed=0):
    depths = random_depths((11, 23), seed)[1]
    colours = np.random.default_rng(seed).integers(0, 256, (11, 23, 3), np.uint8)
    save(f"depth/{name}.png", np.nan_to_num(np.rint(depths * 5000)).astype(np.uint16))
    save(f"rgb/{name}.png", colours)
    return depths, colours


def check_cloud(path, depths, colours, step=1):
    points, found = read_cloud(path)
    assert_points(points, points_of(depths, step)[depths > 0])
    np.testing.assert_array_equal(found, colours[depths > 0])


def test_frames_become_coloured_clouds(device):
    frames = {name: lay_out_frame(name, seed) for seed, name in enumerate("ab")}
    succeed(*REPROJECT, *CAMERA, "--color", "rgb", "-o", "clouds", "--device", device)
    for name, frame in frames.items():
        check_cloud(f"clouds/{name}.ply", *frame)


def test_the_camera_and_the_colours_follow_a_chain(device):
    depths, colours = lay_out_frame()
    halve = "pyrdown", "depth", "--kind", "depth"
    succeed(
        *halve, "+", "reproject", "--scale", 5000, *CAMERA, "--color", "rgb", "-o", "out", "--device", device
    )
    check_cloud("out/a.ply", depths[::2, ::2], colours[::2, ::2], step=2)


def test_a_stereo_calibration_gives_its_left_camera(device):
    frame = Frame(0)
    save("disparity.pfm", frame.stored())
    save("left.png", frame.picture)
    camera = "--q", " ".join(map(str, frame.rig.q().ravel())), "--device", device
    succeed("reproject", "disparity.pfm", *camera, "--depth", "-o", "depth.tif")
    succeed("reproject", "depth.tif", "--kind", "depth", *camera, "--color", "left.png", "-o", "a.ply")
    frame.check_cloud("a.ply")


MATRIX = np.array([[FX, 0, CX], [0, FY, CY], [0, 0, 1]])
NAMED = {"fx": FX, "fy": FY, "cx": CX, "cy": CY}


def camera_info(*distortion):
    projection = np.column_stack([MATRIX, np.zeros(3)])
    return ros(MATRIX, np.array([distortion]), np.eye(3), projection, size=(23, 11))


CAMERA_FILES = {
    "ros.yaml": camera_info(0, 0, 0, 0, 0),
    "opencv.yml": opencv_text(".yml", K=MATRIX),
    "open3d.json": json.dumps({"width": 23, "height": 11, "intrinsic_matrix": MATRIX.T.ravel().tolist()}),
    "realsense.json": json.dumps({"fx": FX, "fy": FY, "ppx": CX, "ppy": CY, "coeffs": [0] * 5}),
    "orbslam.yaml": "%YAML:1.0\n" + "".join(f"Camera.{name}: {value}\n" for name, value in NAMED.items()),
    "scenes.txt": table(MATRIX),
    "scannet.txt": table(np.block([[MATRIX, np.zeros((3, 1))], [np.array([[0, 0, 0, 1]])]])),
}


@pytest.mark.parametrize("name", CAMERA_FILES)
def test_the_files_of_one_camera(name):
    frame = lay_out_frame()
    save(f"cameras/a.{name.partition('.')[2]}", CAMERA_FILES[name])
    save(name, CAMERA_FILES[name])
    for calib in name, "cameras":
        succeed(*REPROJECT, "--calib", calib, "--color", "rgb", "-o", "a.ply", "--overwrite")
        check_cloud("a.ply", *frame)
    status, _, stderr = run_cli("reproject", "depth", "--scale", 1, "--calib", name, "-o", "b.ply")
    assert status == 2 and "If the inputs are depths, give --kind depth" in stderr


def test_a_camera_matrix_that_numpy_saved():
    frame = lay_out_frame()
    np.save("K.npy", MATRIX)
    succeed(*REPROJECT, "--calib", "K.npy", "--color", "rgb", "-o", "a.ply")
    check_cloud("a.ply", *frame)


@pytest.mark.parametrize("name", CAMERA_FILES)
def test_a_shrunk_frame_has_a_camera_of_its_own(name):
    depths, colours = lay_out_frame()
    save(name, CAMERA_FILES[name])
    save("small.png", colours[::2, ::2])
    succeed("pyrdown", "depth", "--kind", "depth", "--calib", name, "-o", "half")
    succeed("reproject", "half", *REPROJECT[2:], "--calib", "half", "--color", "small.png", "-o", "a.ply")
    check_cloud("a.ply", depths[::2, ::2], colours[::2, ::2], step=2)


def test_a_fault_in_the_file_of_one_camera_is_named():
    lay_out_frame()
    save("camera.json", json.dumps(NAMED | {"fy": None}))
    status, _, stderr = run_cli(*REPROJECT, "--calib", "camera.json", "-o", "a.ply")
    assert status == 2 and "calibration camera.json: fy" in stderr


def test_the_border_of_undistorted_depths_gives_no_points():
    save("a.pfm", np.full((11, 23), 2, np.float32))
    lens = {"K": np.array([[20, 0, 11], [0, 20, 5], [0, 0, 1]]), "D": np.eye(1, 5) / -3}
    save("camera.yml", opencv_text(".yml", **lens))
    undistort = "rectify", "a.pfm", "--kind", "depth", "--calib", "camera.yml", "--alpha", 1, "--fill"
    status, _, stderr = run_cli(*undistort, 5, "+", "reproject", "-o", "a.npy")
    assert status == 1 and "would become points: give --fill 0" in stderr
    succeed(*undistort, 0, "+", "reproject", "-o", "a.npy")
    depths = np.load("a.npy")[..., 2]
    assert np.isnan(depths).any() and np.nanmin(depths) == np.nanmax(depths) == 2


def test_a_lens_with_distortion_is_refused_with_two_ways_on(device):
    frame = lay_out_frame()
    save("camera.yaml", camera_info(0.2, 0, 0, 0, 0))
    status, _, stderr = run_cli(*REPROJECT, "--calib", "camera.yaml", "-o", "a.ply")
    assert status == 2 and "start the chain with rectify --calib" in stderr
    succeed(*REPROJECT, *stderr.rpartition("give ")[2].split()[:8], "--color", "rgb", "-o", "a.ply")
    check_cloud("a.ply", *frame)
    # So near the axis, this distortion moves no pixel.
    undistort = "rectify", "depth", "--kind", "depth", "--calib", "camera.yaml", "--device", device
    succeed(*undistort, "+", "reproject", "--scale", 5000, "--color", "rgb", "-o", "b.ply")
    check_cloud("b.ply", *frame)
    succeed(*undistort, "-o", "flat")
    succeed(
        "reproject",
        "flat",
        *REPROJECT[2:],
        "--calib",
        "flat/calibration.yml",
        "--color",
        "rgb",
        "-o",
        "c.ply",
    )
    check_cloud("c.ply", *frame)


def test_arrays_with_limits_and_other_axes(device):
    depths = np.float32([[2, 0, -1, np.inf], [np.nan, 0.25, 9, 3.3]])
    camera = gpuproc.Rig(FX, cx=CX, cy=CY, focal_y=FY)
    points = gpuproc.reproject(depths, camera, kind="depth", max_depth=5, axes="ros", device=device)
    x, y, z = np.moveaxis(points_of(np.where(depths <= 5, depths, 0).astype(float)), 2, 0)
    np.testing.assert_allclose(points, np.dstack([z, -x, -y]), rtol=1e-7)
    np.testing.assert_array_equal(points[..., 0], z)
    by_matrix = gpuproc.reproject(depths, MATRIX, kind="depth", max_depth=5, axes="ros", device=device)
    np.testing.assert_array_equal(by_matrix, points)
    with pytest.warns(RuntimeWarning, match="depths are negative"):
        gpuproc.reproject(-depths, camera, kind="depth", device=device)
    with pytest.raises(gpuproc.InputError, match="the depths need a scale"):
        gpuproc.reproject(np.ones((2, 2), np.uint16), camera, kind="depth", device=device)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("reproject depth --kind depth --focal 500 -o out", 1, "the depths need a scale: give --scale"),
        ("reproject depth --scale 5000 --focal 500 -o out", 2, "or for --kind depth --focal alone"),
        ("reproject depth --kind depth --focal 500 --doffs 1 -o out", 2, "--doffs is for disparities"),
        (
            "reproject depth --kind depth --q '1 0 1 0 0 1 0 0 0 0 0 9 0 0 1 0' -o out",
            2,
            "not that of a pinhole",
        ),
        ("colordisp depth --kind depth --range 1:9 -o out", 1, "the depths need a scale"),
        ("score depth --truth rgb --align median", 2, "give --kind depth"),
        ("score depth --truth rgb --kind depth --benchmark eth3d", 2, "are for disparities"),
        ("score depth --truth disp_occ_0 --kind depth", 2, "holds disparities"),
        ("score depth --truth depth/a.png --kind depth --align median", 1, "the true depths need a scale"),
    ],
)
def test_what_cannot_work_is_named(line, status, message):
    lay_out_frame()
    save("disp_occ_0/a.png", read_image("depth/a.png"))
    found, _, stderr = run_cli(*shlex.split(line))
    assert found == status and message in stderr


def test_pictures_of_depths_have_black_holes_and_a_range_in_metres(device):
    stored = np.array([[0, 1000, 2000, 3000]], np.uint16)
    save("a.png", stored)
    expected = [[(0, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 0)]]
    for more in (), ("--range", "batch"), ("--scale", 1000, "--range", "1:3"):
        succeed(
            "colordisp", "a.png", "--kind", "depth", *more, "-o", "b.png", "--overwrite", "--device", device
        )
        np.testing.assert_array_equal(read_image("b.png"), expected)
    np.testing.assert_array_equal(gpuproc.colordisp(stored, kind="depth", device=device), expected)


def lay_out_predictions():
    pairs = [random_depths((5 + seed, 20 + 9 * seed), seed) for seed in range(3)]
    pairs = [(prediction.astype(np.float32), truth) for prediction, truth in pairs]
    for number, (prediction, truth) in enumerate(pairs):
        save(f"ours/{number}.pfm", prediction)
        save(f"truths/{number}.png", np.nan_to_num(np.rint(truth * 1000)).astype(np.uint16))
    return [(prediction.astype(float), truth) for prediction, truth in pairs]


def pooled(pairs):
    return depth_reference(*(np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1)))


def test_each_file_is_aligned_and_the_totals_follow(device):
    pairs = lay_out_predictions()
    *files, last = records(succeed(*SCORE, "--align", "median", "--json", "-o", "errors", "--device", device))
    each, summary = [depth_reference(*pair, align="median") for pair in pairs], last["summary"]
    for record, expected in zip(files, each, strict=True):
        assert_depth_figures(record, expected)
    assert_depth_figures(summary["mean"], {key: np.mean([one[key] for one in each]) for key in each[0]})
    aligned = [(ours * one["scale"], truth) for (ours, truth), one in zip(pairs, each, strict=True)]
    assert_depth_figures(summary["pooled"], pooled(aligned))
    assert summary["worst"][0]["input"] == f"ours/{np.argmax([one['abs_rel'] for one in each])}.pfm"
    assert read_image("errors/0.png").shape == (5, 20, 3) and read_image("errors/legend.png").ndim == 3


def test_the_table_and_the_csv_have_the_figures_of_depths():
    expected = pooled(lay_out_predictions())
    lines = [line.split() for line in succeed(*SCORE).splitlines()]
    assert lines[0] == [*expected, "file"]
    assert lines[5][2] == f"{expected['abs_rel']:.4f}"
    rows = list(csv.DictReader(succeed(*SCORE, "--csv").splitlines()))
    assert float(rows[3]["silog"]) == pytest.approx(expected["silog"])


def test_a_truth_takes_the_scale_of_predictions_that_are_whole_numbers_too():
    save("a.png", np.array([[1000, 3000]], np.uint16))
    save("b.png", np.array([[1000, 2000]], np.uint16))
    _, stdout, stderr = run_cli(
        "score", "a.png", "--truth", "b.png", "--kind", "depth", "--scale", 1000, "--json"
    )
    assert records(stdout)[0]["sq_rel"] == 0.25 and "read with the predictions' scale" in stderr


@pytest.mark.parametrize(("baseline", "depth_scale", "scale"), [(0.1, 1000, 1000), (100, 0.001, 1)])
def test_scaled_depths_are_scored_only_in_a_stated_unit(baseline, depth_scale, scale, device):
    save("a.pfm", np.float32([[10, 20, 50, np.inf]]))  # 5, 2.5 and 1 m.
    save("floats.pfm", np.float32([[5, 2, 2, 1]]))
    save("whole.png", np.uint16([[1280, 512, 512, 256]]))
    depths = "reproject", "a.pfm", "--focal", 500, "--baseline", baseline, "--depth-scale", depth_scale
    for truth in ["floats.pfm"], ["whole.png", "--truth-scale", 256]:
        chain = *depths, "--depth", "--device", device, "+", "score", "--truth", *truth, "--json"
        status, _, stderr = run_cli(*chain)
        assert status == 2 and "give it --scale" in stderr and f" {scale} if the" in stderr
        (record, _) = records(succeed(*chain, "--scale", scale))
        assert (record["density"], record["warnings"]) == (75, [])
        assert (record["abs_rel"], record["rmse"]) == pytest.approx((0.75 / 3, (1.25 / 3) ** 0.5))


def test_disparities_are_scored_as_depths_after_reproject(device):
    save("a.pfm", np.float32([[10, 20, np.inf]]))
    save("truth.pfm", np.float32([[5, 2, 1]]))
    depths = "reproject", "a.pfm", "--focal", 500, "--baseline", 0.1, "--depth", "--device", device
    record = records(succeed(*depths, "+", "score", "--truth", "truth.pfm", "--json"))[0]
    assert (record["count"], record["abs_rel"]) == (3, 0.125)


def test_from_python_and_on_a_cluster():
    pytest.importorskip("distributed")
    expected, step = (
        pooled(lay_out_predictions()),
        gpuproc.Score("truths", truth_encoding=gpuproc.Encoding(1000)),
    )
    assert_depth_figures(gpuproc.summarize(step, gpuproc.run("ours", step, kind="depth")).pooled, expected)
    summary = records(succeed(*SCORE, "--json", "--cluster", "local", "--workers", 2))[-1]["summary"]
    assert_depth_figures(summary["pooled"], expected)
