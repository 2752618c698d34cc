"""reproject and score with members from archives, and in chains that hand their kinds down."""

import os
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from tests.cli.runner import records, run_cli
from tests.cli.test_score_command import lay_out, lay_out_kitti, lay_out_middlebury
from tests.ops.score_reference import assert_figures, assert_table, kitti_table, middlebury_table, reference
from tests.stereo.frames import Frame, assert_points, read_cloud, read_image, save

pytestmark = pytest.mark.usefixtures("here")

CAMERA = "--focal 100 --baseline 2"


def do(line, status=0):
    """The standard output of a run that succeeds, or the standard error of one that fails."""
    found, stdout, stderr = run_cli(*shlex.split(line))
    assert found == status, stderr
    return stderr if status else stdout


def pack(folder, format="tar", with_top=False):
    """Replace the folder with an archive, so that nothing can be read from the folder."""
    shutil.make_archive(folder, format, *((".", folder) if with_top else (folder,)))
    shutil.rmtree(folder)
    return f"{folder}.{format}"


@pytest.fixture(params=[("tar", False), ("zip", True)], ids=["tar", "zip with a top folder"])
def packed(request):
    return lambda folder: pack(folder, *request.param)


def test_calibrations_and_colours_from_archives(packed, device):
    frames = [Frame(seed) for seed in range(3)]
    for number, frame in enumerate(frames):
        save(f"maps/{number}.pfm", frame.stored())
        save(f"cameras/{number}.txt", frame.rig.middlebury())
        save(f"left/{number}.png", frame.picture)
    do(f"reproject maps --calib {packed('cameras')} --color {packed('left')} -o out --device {device}")
    for number, frame in enumerate(frames):
        frame.check_cloud(f"out/{number}.ply")


@pytest.mark.parametrize("calib", ["ros.tar", "ros.tar/right.yaml"])
def test_both_files_of_a_ros_pair_are_read_from_their_archive(calib):
    frame = Frame(0, doffs=7)
    save("right.pfm", frame.stored())
    for side in "left", "right":
        save(f"ros/{side}.yaml", frame.rig.ros(side))
    pack("ros")
    do(f"reproject right.pfm --calib {calib} -o points.npy")
    assert_points(np.load("points.npy")[frame.valid], frame.points[frame.valid])


@pytest.mark.parametrize("calib", ["cameras.tar", "cameras.tar/a.txt"])
def test_an_archive_of_calibrations_is_never_replaced(calib):
    frame = Frame(0)
    save("a.pfm", frame.stored())
    save("cameras/a.txt", frame.rig.middlebury())
    before = Path(pack("cameras")).read_bytes()
    assert "cameras.tar" in do(f"reproject a.pfm --calib {calib} -o cameras.tar --overwrite", 2)
    assert Path("cameras.tar").read_bytes() == before


def test_a_bad_calibration_in_an_archive_fails_its_own_sample():
    frame = Frame(0)
    for name, text in ("a", frame.rig.middlebury()), ("b", "?"):
        save(f"maps/{name}.pfm", frame.stored())
        save(f"cameras/{name}.txt", text)
    stderr = do(f"reproject maps --calib {pack('cameras')} -o out", 1)
    assert "maps/b.pfm: calibration cameras.tar/b.txt" in stderr
    assert os.listdir("out") == ["a.ply"]


def test_a_calibration_through_a_pipe():
    frame = Frame(0)
    save("a.pfm", frame.stored())
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[frame.rig.middlebury()], daemon=True).start()
    do("reproject a.pfm --calib pipe -o points.npy")
    assert_points(np.load("points.npy")[frame.valid], frame.points[frame.valid])


def test_truths_and_masks_from_archives(packed, device):
    pairs = lay_out()
    for number, (_, truth) in enumerate(pairs):
        save(f"masks/{number:02}.png", (truth > 30).astype(np.uint8))
    line = f"score ours --truth {packed('truths')} --truth-encoding kitti --mask {packed('masks')}"
    *files, _ = records(do(f"{line} --json --device {device}"))
    for record, (prediction, truth) in zip(files, pairs, strict=True):
        assert_figures(record, reference(prediction, truth, truth > 30))
    os.remove("ours/01.pfm")
    assert "/01.png: this truth has no prediction" in do(line, 1)


def test_kitti_2015_from_its_archive(packed, device):
    table = kitti_table(lay_out_kitti())
    line = (
        f"score {packed('disp_0')} --benchmark kitti2015 --truth {packed('kitti')} --json --device {device}"
    )
    assert_table(records(do(line))[-1]["summary"]["pooled"]["table"], table)


def test_what_a_kitti_archive_lacks_is_named():
    lay_out_kitti()
    shutil.rmtree("kitti/training/obj_map")
    stderr = do(f"score disp_0 --benchmark kitti2015 --truth {pack('kitti')}", 2)
    assert "also needs kitti.tar/training/obj_map" in stderr


def test_middlebury_from_its_archive(packed, device):
    scenes = lay_out_middlebury("ours/{}.pfm", zoom=2)
    line = f"score ours --benchmark middlebury --truth {packed('MiddEval3')} --json --device {device}"
    *files, _ = records(do(line))
    for record, (name, scene) in zip(files, scenes.items(), strict=True):
        assert_table(record["table"], middlebury_table(*scene, 90, whole=name == "Teddy"))


def test_each_truth_in_an_archive_has_its_own_nodata(device):
    os.mkdir("truths")
    for name, nodata in ("a", 50), ("b", 12):
        save(f"ours/{name}.pfm", np.full((1, 2), 10, np.float32))
        tifffile.imwrite(
            f"truths/{name}.tif", np.float32([[12, 50]]), extratags=[(42113, "s", 0, str(nodata))]
        )
    *files, _ = records(do(f"score ours --truth {pack('truths')} --json --device {device}"))
    assert [(each["count"], each["epe"]) for each in files] == [(1, 2), (1, 40)]


def test_an_old_middlebury_truth_needs_its_scale():
    save("ours.pfm", np.float32([[10, 10, 10]]))
    save("cones/disp2.png", np.uint8([[44, 0, 52]]))
    line = "score ours.pfm --truth cones/disp2.png --json"
    assert "give --truth-scale with --truth-invalid 0" in do(line, 1)
    assert_figures(records(do(f"{line} --truth-scale 4 --truth-invalid 0"))[0], {"count": 2, "epe": 2})


def test_steps_may_follow_score(device):
    pairs = lay_out()
    line = "score ours --truth truths --truth-encoding kitti + convert --format npy -o out"
    *files, _ = records(do(f"{line} --json --device {device}"))
    assert sorted(os.listdir("out")) == ["00.npy", "01.npy", "02.npy"]
    for record, pair in zip(files, pairs, strict=True):
        assert_figures(record, reference(*pair))
    assert_array_equal(np.load("out/00.npy"), read_image("ours/00.pfm"))


@pytest.fixture
def holes():
    """Scattered over a fifth of a map."""
    return np.random.default_rng(0).random((40, 60)) < 0.2


@pytest.mark.parametrize("name", ["map.pfm", "disp0.pfm"])
@pytest.mark.parametrize("step", ["resize --factor 0.5", "resize --factor 0.5 --filter bilinear", "pyrdown"])
def test_holes_of_minus_one_stay_holes_through_a_change_of_size(name, step, holes, device):
    holes[:, :12] = True
    save(name, np.where(holes, -1, 20).astype(np.float32))
    do(f"{step} {name} + reproject {CAMERA} --depth -o depth.npy --device {device}")
    depths = np.load("depth.npy")
    assert np.isnan(depths[:, :4]).all()
    assert_allclose(depths[~np.isnan(depths)], 100 * 2 / 20, rtol=1e-6)


@pytest.mark.parametrize("how", ["", "--filter bilinear"])
def test_depths_keep_their_values_and_their_density_through_resize(how, holes, device):
    save("map.pfm", np.where(holes, np.inf, 20).astype(np.float32))
    do(f"reproject map.pfm {CAMERA} --depth + resize --factor 0.5 {how} -o depth.npy --device {device}")
    depths = np.load("depth.npy")
    assert depths.shape == (20, 30) and np.isfinite(depths).mean() > 0.75
    assert_allclose(depths[~np.isnan(depths)], 100 * 2 / 20, rtol=1e-6)


@pytest.mark.parametrize("form", ["--depth", ""])
def test_a_border_around_depths_or_points_is_made_of_holes(form, device):
    save("map.pfm", np.full((4, 4), 20, np.float32))
    do(f"reproject map.pfm {CAMERA} {form} + crop --size 6x4 -o out.npy --device {device}")
    made = np.load("out.npy")
    assert np.isnan(made[:, [0, 5]]).all() and np.isfinite(made[:, 1:5]).all()


def test_a_mask_follows_the_stride(device):
    frame = Frame(0)
    save("maps/a.pfm", frame.stored())
    save("ids/a.png", ids := frame.picture[..., 0])
    do(f"reproject maps {CAMERA} --depth --stride 3 --with mask=ids -o out --device {device}")
    assert_array_equal(read_image("out/ids/a.png"), ids[::3, ::3])
    assert_allclose(read_image("out/images/a.tif"), 200 / frame.disparity[::3, ::3], rtol=1e-6)


def test_kitti_maps_need_no_encoding_where_their_folder_shows_it():
    frame = Frame(0)
    save("training/disp_occ_0/000000_10.png", frame.as_kitti())
    save("training/image_2/000000_10.png", frame.picture)
    save("calib.txt", frame.rig.middlebury())
    do("reproject training/disp_occ_0 --calib calib.txt --color training -o out")
    frame.check_cloud("out/000000_10.ply")


def test_a_border_of_the_files_own_nodata_gives_no_points():
    tifffile.imwrite("map.tif", np.full((4, 4), 20, np.uint8), extratags=[(42113, "s", 0, "255")])
    do(f"crop map.tif --size 6x4 + reproject {CAMERA} -o out.ply")
    assert len(next(read_cloud("out.ply"))) == 16


def test_each_view_in_an_archive_has_its_own_calibration_and_colours(device):
    frames = {
        f"{key}.{view}": Frame(2 * key + (view == "left")) for key in (0, 1) for view in ("left", "right")
    }
    for name, frame in frames.items():
        save(f"maps/{name}.pfm", frame.stored())
        save(f"cameras/{name}.txt", frame.rig.middlebury())
        save(f"colors/{name}.png", frame.picture)
    do(f"reproject {pack('maps')} --calib cameras --color colors -o out --device {device}")
    for name, frame in frames.items():
        frame.check_cloud(f"out/{name}.ply")


def test_a_matchers_holes_are_known_under_a_data_sets_name(device):
    save("Piano/disp0.pfm", np.float32([[20, -1]]))
    save("truth.pfm", np.float32([[21, 21]]))
    do(f"reproject Piano/disp0.pfm {CAMERA} --depth -o depth.npy --device {device}")
    assert_array_equal(np.load("depth.npy"), [[10, np.nan]])
    record, _ = records(do(f"score Piano/disp0.pfm --truth truth.pfm --json --device {device}"))
    assert (record["density"], record["epe"]) == (50, 1)
    do(f"crop Piano/disp0.pfm --size 2x1 -o same.npy --device {device}")
    assert_array_equal(np.load("same.npy"), [[20, -1]])
