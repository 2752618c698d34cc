"""score on files: pairing, totals, the benchmarks' folders, and what must not pass for a score."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from tests.cli.runner import records, run_cli, succeed
from tests.ops.score_reference import (
    as_floats,
    as_kitti,
    assert_figures,
    assert_table,
    eth3d_table,
    kitti_2012_table,
    kitti_frame,
    kitti_table,
    middlebury_scene,
    middlebury_table,
    random_pair,
    reference,
)
from tests.stereo.frames import read_image, save

pytestmark = pytest.mark.usefixtures("here")
SCORE = "score", "ours", "--truth", "truths", "--truth-encoding", "kitti"


def lay_out(count=3):
    pairs = [random_pair((5 + seed % 3, 20 + 9 * seed), seed) for seed in range(count)]
    for number, (prediction, truth) in enumerate(pairs):
        save(f"ours/{number:02}.pfm", as_floats(prediction))
        save(f"truths/{number:02}.png", as_kitti(truth))
    return pairs


def pooled(pairs):
    return reference(*(np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1)))


def test_each_file_the_pool_the_mean_and_the_worst(device):
    pairs = lay_out(20)
    *files, last = records(succeed(*SCORE, "--json", "--device", device, "--workers", 2))
    each, summary = [reference(*pair) for pair in pairs], last["summary"]
    for record, expected in zip(files, each, strict=True):
        assert_figures(record, expected)
    assert (summary["files"], list(summary["pooled"]["bad"])) == (20, ["0.5", "1", "2", "3", "4"])
    assert_figures(summary["pooled"], pooled(pairs))
    assert_figures(
        summary["mean"], {key: np.mean([one[key] for one in each]) for key in ("epe", "rms", "d1")}
    )
    assert summary["mean"]["bad"]["2"] == pytest.approx(np.mean([one["bad"][2] for one in each]))
    worst = np.argsort([-one["d1"] for one in each])[:5]
    assert [entry["input"] for entry in summary["worst"]] == [f"ours/{number:02}.pfm" for number in worst]


def test_the_table_names_which_total_is_which():
    pairs = lay_out()
    lines = succeed(*SCORE, "--thresholds", "1,2").splitlines()
    assert lines[0].split() == ["count", "density", "epe", "rms", "D1", "bad1", "bad2", "file"]
    assert lines[1].endswith("  ours/00.pfm")
    assert lines[5].endswith("pooled over the pixels of 3 files") and lines[6].endswith("mean of 3 files")
    assert lines[5].split()[2] == f"{pooled(pairs)['epe']:.3f}"
    assert lines[9].endswith(f"ours/0{np.argmax([reference(*pair)['d1'] for pair in pairs])}.pfm")


def test_csv_keeps_a_name_as_text():
    pairs = lay_out()
    os.rename("ours", "=ours")
    rows = list(csv.DictReader(succeed("score", "=ours", *SCORE[2:], "--csv").splitlines()))
    assert [row["over"] for row in rows] == ["file"] * 3 + ["pooled", "mean"]
    assert rows[0]["input"] == "./=ours/00.pfm"
    assert float(rows[3]["bad0.5"]) == pytest.approx(pooled(pairs)["bad"][0.5])


def test_a_truth_with_no_prediction_fails_by_name_and_leaves_no_total(device):
    pairs = lay_out()
    os.remove("ours/01.pfm")
    status, stdout, stderr = run_cli(*SCORE, "--json", "--device", device)
    *_, lacking, last = records(stdout)
    assert (status, lacking["input"], lacking["status"], lacking["epe"]) == (
        1,
        "truths/01.png",
        "failed",
        None,
    )
    assert "truths/01.png: this truth has no prediction (--subset" in stderr and "3 files, 1 failed" in stderr
    assert [last["summary"][key] for key in ("files", "unscored", "pooled", "mean")] == [2, 1, None, None]
    assert run_cli(*SCORE)[1].splitlines()[-1] == "no total, because only 2 of 3 files were scored"
    assert_figures(
        records(succeed(*SCORE, "--subset", "--json"))[-1]["summary"]["pooled"], pooled(pairs[::2])
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: os.remove("truths/01.png"), "no truth: looked for 01.* in truths"),
        (lambda: save("truths/01.tif", np.ones((2, 2), "u2")), "more than one truth matches"),
        (
            lambda: save("truths/01.png", np.ones((2, 2), "u2")),
            "the prediction is 29 x 6 but the truth is 2 x 2",
        ),
        (lambda: os.truncate("truths/01.png", 200), "truths/01.png: the PNG is truncated"),
    ],
)
def test_a_bad_pair_fails_with_its_file_and_cause(spoil, message, device):
    lay_out()
    spoil()
    status, stdout, stderr = run_cli(*SCORE, "--device", device)
    assert status == 1 and f"ours/01.pfm: {message}" in stderr
    assert "pooled" not in stdout and "01.pfm" not in stdout


def test_a_part_of_a_run_has_no_total():
    lay_out(12)
    assert "no total" in succeed(*SCORE, "--shard", "1/3")
    succeed(*SCORE, "-o", "errors")
    os.remove("errors/01.png")
    assert "only 1 of 12" in succeed(*SCORE, "-o", "errors", "--skip-existing")


def test_truths_are_not_their_own_predictions():
    lay_out()
    status, _, stderr = run_cli("score", "truths", *SCORE[2:], "--encoding", "kitti")
    assert status == 1 and "no truth but the input itself" in stderr


def test_no_truth_counts_twice():
    pairs = lay_out()
    save("ours/01.tif", as_floats(pairs[1][1]))
    status, _, stderr = run_cli(*SCORE)
    assert status == 2 and "ours/01.pfm and ours/01.tif would both be scored against truths/01.png" in stderr
    summary = records(succeed(*SCORE, "--include", "*.pfm", "--json"))[-1]["summary"]
    assert_figures(summary["pooled"], pooled(pairs))


def test_the_encoding_of_a_16_bit_truth():
    prediction, truth = random_pair((6, 20))
    save("ours/a.png", as_kitti(prediction))
    save("floats/a.pfm", as_floats(prediction))
    for folder in "truths", "set/training/disp_occ_0":
        save(f"{folder}/a.png", as_kitti(truth))
    status, _, stderr = run_cli("score", "floats", "--truth", "truths")
    assert status == 1 and "floats/a.pfm: a 16-bit truth needs a scale: give --truth-encoding kitti" in stderr
    assert "read as kitti too" in run_cli("score", "ours", "--truth", "truths", "--encoding", "kitti")[2]
    for line in (
        "floats --truth truths --truth-encoding kitti",
        "floats --truth truths --truth-scale 256 --truth-invalid 0",
        "ours --truth truths --encoding kitti",
        "floats --truth set",
    ):
        assert_figures(records(succeed("score", *line.split(), "--json"))[0], reference(prediction, truth))


def test_after_another_step(device):
    save("ours/a.png", np.full((8, 12), 20 * 256, np.uint16))
    save("truths/a.pfm", np.full((4, 6), 11.5, np.float32))
    line = "pyrdown ours --encoding kitti + score --truth truths --json --device"
    assert_figures(records(succeed(*line.split(), device))[0], {"count": 24, "epe": 1.5})


def test_pictures_and_their_legend(device):
    pairs = lay_out()
    assert "pooled" in succeed(*SCORE, "-o", "errors", "--device", device)
    legend = set(map(tuple, read_image("errors/legend.png").reshape(-1, 3)))
    for number, (prediction, truth) in enumerate(pairs):
        picture = read_image(f"errors/{number:02}.png")
        np.testing.assert_array_equal(~picture.any(axis=2), np.isnan(truth))
        assert (picture[prediction == truth] == (49, 54, 149)).all()
        assert set(map(tuple, picture.reshape(-1, 3))) <= legend
    succeed("score", "ours/00.pfm", *SCORE[2:], "--subset", "-o", "one.png")
    assert Path("one_legend.png").read_bytes() == Path("errors/legend.png").read_bytes()


def test_no_picture_replaces_a_truth():
    lay_out()
    status, _, stderr = run_cli(*SCORE, "-o", "truths", "--overwrite")
    assert status == 2 and "would overwrite the input truths/00.png" in stderr


def lay_out_kitti():
    frames = [kitti_frame((9 + seed, 75 + seed), seed) for seed in range(3)]
    for number, (prediction, occ, noc, objects) in enumerate(frames):
        maps = {"disp_occ_0": occ, "disp_noc_0": noc, "disp_occ_1": noc, "../../disp_0": prediction}
        save(f"kitti/training/obj_map/00000{number}_10.png", objects)
        for folder, disparities in maps.items():
            save(f"kitti/training/{folder}/00000{number}_10.png", as_kitti(disparities))
    return frames


@pytest.mark.parametrize("truth", ["kitti", "kitti/training/", "kitti/training/disp_occ_0"])
def test_kitti_2015_as_downloaded(truth, device):
    table, line = (
        kitti_table(lay_out_kitti()),
        ("score", "disp_0", "--benchmark", "kitti2015", "--truth", truth),
    )
    summary = records(succeed(*line, "--json", "--device", device))[-1]["summary"]
    assert_table(summary["pooled"]["table"], table)
    row = next(row for row in succeed(*line).splitlines() if row.endswith("Noc / All"))
    assert row.split()[:4] == [f"{value:.2f}" for value in table["noc"].values()]


def test_what_a_kitti_folder_lacks_is_named():
    lay_out_kitti()
    line = "score", "disp_0", "--benchmark", "kitti2015", "--truth"
    assert (
        "name kitti/training/disp_occ_0 or kitti/training/disp_noc_0"
        in run_cli(*line[:2], "--truth", "kitti")[2]
    )
    assert "the folder that holds disp_occ_0" in run_cli(*line, "kitti/training/disp_noc_0")[2]
    os.remove("kitti/training/obj_map/000001_10.png")
    os.remove("disp_0/000002_10.png")
    status, _, stderr = run_cli(*line, "kitti")
    assert (
        status == 1 and "disp_0/000001_10.png: kitti/training/obj_map/000001_10.png: No such file" in stderr
    )
    assert stderr.count("has no prediction") == 1 and "disp_occ_0/000002_10.png: this truth" in stderr
    shutil.rmtree("kitti/training/obj_map")
    assert "also needs kitti/training/obj_map" in run_cli(*line, "kitti")[2]


def lay_out_middlebury(predictions, zoom=1):
    scenes = {
        name: middlebury_scene((5, 21 + seed), zoom, seed) for seed, name in enumerate(["Piano", "Teddy"])
    }
    for name, (prediction, truth, mask) in scenes.items():
        folder = f"MiddEval3/trainingF/{name}"
        save(predictions.format(name), as_floats(prediction))
        for view in 0, 1:
            save(f"{folder}/disp{view}GT.pfm", as_floats(truth + view))
            save(f"{folder}/im{view}.png", mask)
        save(f"{folder}/mask0nocc.png", mask)
        save(f"{folder}/calib.txt", f"width={truth.shape[1]}\r\nndisp=90\r\nisint={int(name == 'Teddy')}\r\n")
    return scenes


@pytest.mark.parametrize(
    "predictions", ["MiddEval3/trainingF/{}/disp0SGM.pfm", "ours/{}/disp0.pfm", "ours/{}.pfm"]
)
def test_middlebury_as_downloaded(predictions, device):
    scenes = lay_out_middlebury(predictions, zoom=2)
    line = "score", predictions.format("*"), "--truth", "MiddEval3", "--benchmark", "middlebury"
    *files, _ = records(succeed(*line, "--json", "--device", device))
    tables = [middlebury_table(*scene, 90, whole=name == "Teddy") for name, scene in scenes.items()]
    for record, table in zip(files, tables, strict=True):
        assert_table(record["table"], table)
    titles, first = (row.split() for row in succeed(*line).splitlines()[:2])
    assert first[titles.index("totbad2")] == f"{tables[0]['nonocc']['totbad2']:.2f}"
    os.remove(predictions.format("Piano"))
    status, _, stderr = run_cli(*line)
    assert (status, stderr.count("has no prediction")) == (1, 1) and "Piano/disp0GT.pfm: this truth" in stderr


def test_middleburys_range_is_that_of_the_pictures_that_were_matched(device):
    scene = lay_out_middlebury("MiddEval3/trainingQ/{}/disp0SGM.pfm", zoom=4)["Piano"]
    line = (
        "score MiddEval3/trainingQ/Piano --benchmark middlebury --truth MiddEval3/trainingF --subset --json"
    )
    line = [*line.split(), "--device", device]
    os.remove("MiddEval3/trainingF/Piano/calib.txt")
    assert "add one, or give --ndisp" in run_cli(*line)[2]
    assert_table(records(succeed(*line, "--ndisp", 70))[0]["table"], middlebury_table(*scene, 70))
    save("MiddEval3/trainingQ/Piano/calib.txt", "width=21\nndisp=15\n")
    assert_table(records(succeed(*line))[0]["table"], middlebury_table(*scene, 60))


def test_a_shrunk_middlebury_scene_keeps_its_range(device):
    save("full/Piano/disp0GT.pfm", np.full((4, 8), 80, np.float32))
    save("full/Piano/mask0nocc.png", np.full((4, 8), 255, np.uint8))
    camera = "cam0=[90 0 4; 0 90 2; 0 0 1]\ndoffs=0\nbaseline=100\n"
    save("full/Piano/calib.txt", camera + "width=8\nheight=4\nndisp=90\nisint=1\n")
    succeed("resize", "full", "-r", "--factor", 0.5, "--calib", "full", "-o", "half")
    succeed("pyrdown", "half", "-r", "--calib", "half", "-o", "quarter")
    assert gpuproc.load_calibration("half/Piano/disp0GT.yml").ndisp == 45
    save("ours/Piano.pfm", np.full((1, 2), 70, np.float32))
    line = "score", "ours", "--truth", "quarter", "--benchmark", "middlebury", "--json", "--device", device
    assert records(succeed(*line))[0]["epe"] == 90 / 4 - 80 / 4


def test_kitti_2012_as_downloaded(device):
    frames = [kitti_frame((9 + seed, 75), seed)[:3] for seed in range(2)]
    for number, frame in enumerate(frames):
        for folder, disparities in zip(("../../ours", "disp_occ", "disp_noc"), frame, strict=True):
            Path("kitti/training").mkdir(parents=True, exist_ok=True)
            save(f"kitti/training/{folder}/00000{number}_10.png", as_kitti(disparities))
    lines = succeed("score", "ours", "--truth", "kitti", "--benchmark", "kitti2012", "--device", device)
    mean = np.mean([list(kitti_2012_table(*frame)["noc"].values()) for frame in frames], axis=0)
    row = next(row for row in lines.splitlines() if row.endswith("Noc / All"))
    assert list(map(float, row.split()[:6])) == pytest.approx(mean, abs=0.005)


def test_eth3d_as_downloaded(device):
    scenes = {name: middlebury_scene((5, 90 + seed), 1, seed) for seed, name in enumerate(["a_1l", "a_1s"])}
    for name, (prediction, truth, mask) in scenes.items():
        save(f"low_res_two_view/{name}.pfm", as_floats(prediction))
        save(f"eth3d/two_view_training_gt/{name}/disp0GT.pfm", as_floats(truth))
        save(f"eth3d/two_view_training_gt/{name}/mask0nocc.png", mask)
    line = "score", "low_res_two_view", "--truth", "eth3d", "--benchmark", "eth3d", "--device", device
    *files, last = records(succeed(*line, "--json"))
    tables = [eth3d_table(*scene) for scene in scenes.values()]
    for record, table in zip(files, tables, strict=True):
        assert_table(record["table"], table)
    mean, pooled = (last["summary"][total]["table"]["all"]["a90"] for total in ("mean", "pooled"))
    assert (mean, pooled) == (np.mean([table["all"]["a90"] for table in tables]), None)
    assert succeed(*line).split()[:2] == ["coverage", "bad0.5"]


def test_masks_pair_by_the_truths_names(device):
    scenes = lay_out_middlebury("ours/{}.pfm")
    line = "score ours --truth MiddEval3 --mask MiddEval3/trainingF --mask-value 255 --json --device"
    *files, _ = records(succeed(*line.split(), device))
    for record, (prediction, truth, mask) in zip(files, scenes.values(), strict=True):
        assert_figures(record, reference(prediction, truth, mask == 255))


def test_only_the_view_that_was_predicted_is_wanted():
    for name in "ours/A/left/1", "set/A/left/1", "set/A/right/1", "set/B/left/1", "set/B/right/1":
        save(f"{name}.pfm", np.ones((2, 2), np.float32))
    _, stdout, _ = run_cli("score", "ours", "-r", "--truth", "set", "--json")
    assert [record["input"] for record in records(stdout)[:-1]] == ["ours/A/left/1.pfm", "set/B/left/1.pfm"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--csv --json", "not both"),
        ("--mask-value 255", "--mask-value needs --mask"),
        ("--mask truths --benchmark middlebury", "selects its own pixels"),
        ("--ndisp 9", "--ndisp needs --benchmark middlebury"),
        ("--thresholds 1;2", "numbers with commas"),
        ("--truth-scale 4", "not both"),
        ("--mask absent", "--mask absent: no such file"),
    ],
)
def test_options_that_cannot_work(more, message):
    lay_out(1)
    status, _, stderr = run_cli(*SCORE, *more.split())
    assert status == 2 and message in stderr


def test_from_python(device):
    pairs, step = lay_out(), gpuproc.Score("truths", truth_encoding="kitti")
    results = list(gpuproc.run("ours", step, device=device))
    assert_figures(results[1].channels, reference(*pairs[1]))
    assert_figures(gpuproc.summarize(step, results).pooled, pooled(pairs))
    assert gpuproc.summarize(step, results[::-1]).mean == gpuproc.summarize(step, results).mean
    os.remove("ours/01.pfm")
    with pytest.raises(gpuproc.InputError, match=r"truths/01\.png: this truth has no prediction"):
        gpuproc.summarize(step, gpuproc.run("ours", step, device=device))


def test_on_a_cluster():
    pytest.importorskip("distributed")
    table, line = kitti_table(lay_out_kitti()), "score disp_0 --benchmark kitti2015 --truth kitti --json"
    summary = records(succeed(*line.split(), "--cluster", "local", "--workers", 2))[-1]["summary"]
    assert_table(summary["pooled"]["table"], table)
