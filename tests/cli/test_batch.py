"""What every batch command shares."""

import os
import pty
import re
import termios
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.cli.corpus import contents, fill, noise, read, save
from tests.cli.runner import finish, records, run_cli, start_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "GPUPROC_DEVICE": ""}


def test_a_tree_is_mirrored_and_a_bad_file_fails_alone(device):
    images = {name: save(f"in/{name}", noise(len(name))) for name in ("a.png", "s/b.TIF", "s/t/c.ppm")}
    Path("in/s/bad.png").write_bytes(Path("in/a.png").read_bytes()[:-40])
    status, stdout, stderr = run_cli("pyrdown", "in", "-r", "-o", "out", "--json", "--device", device)
    assert status == 1
    assert sorted(contents("out")) == list(images)
    for name, image in images.items():
        assert np.array_equal(read(f"out/{name}"), cv2.pyrDown(image))
    found = records(stdout)
    assert [(record["input"], record["status"], record["outputs"]) for record in found] == [
        ("in/a.png", "ok", ["out/a.png"]),
        ("in/s/b.TIF", "ok", ["out/s/b.TIF"]),
        ("in/s/bad.png", "failed", []),
        ("in/s/t/c.ppm", "ok", ["out/s/t/c.ppm"]),
    ]
    complaint, closing = stderr.splitlines()
    assert complaint == f"gpuproc: in/s/bad.png: {found[2]['error']}"
    assert re.fullmatch(r"4 files, 1 failed, [0-9.]+ s, [0-9.,]+ files/s, on .+", closing)


def test_existing_outputs_fail_or_are_skipped_or_replaced():
    images = fill("in", 2)
    os.mkdir("out")
    Path("out/0000.png").write_bytes(b"mine")
    command = "pyrdown", "in", "-o", "out", "--json"
    status, stdout, stderr = run_cli(*command)
    assert (status, [record["status"] for record in records(stdout)]) == (1, ["failed", "ok"])
    assert "--overwrite" in stderr
    status, stdout, stderr = run_cli(*command, "--skip-existing")
    assert (status, [record["status"] for record in records(stdout)]) == (0, ["skipped", "skipped"])
    assert stderr.startswith("2 files, 0 failed, 2 skipped")
    assert Path("out/0000.png").read_bytes() == b"mine"
    succeed(*command, "--overwrite")
    assert np.array_equal(read("out/0000.png"), cv2.pyrDown(images["0000.png"]))


def test_resuming_completes_an_input_that_has_some_of_its_outputs():
    save("a.png")
    command = "pyrdown", "a.png", "--levels", 3, "--all-levels", "-o", "out"
    succeed(*command)
    whole = contents("out")
    os.unlink("out/a_L2.png")
    succeed(*command, "--skip-existing")
    assert contents("out") == whole


def test_a_dry_run_lists_the_plan_and_touches_nothing():
    fill("in", 2)
    save("out/0001_half.jpg")
    before = contents(".")
    command = "pyrdown", "in", "--format", "jpg", "--name", "{stem}_half", "--dry-run"
    assert succeed(*command, "-o", "out", "--skip-existing").splitlines() == [
        "in/0000.png -> out/0000_half.jpg",
        "in/0001.png -> out/0001_half.jpg (skipped)",
    ]
    assert [record["status"] for record in records(succeed(*command, "-o", "out", "--json"))] == [
        "ok",
        "failed",
    ]
    succeed(*command, "-o", "new")
    assert contents(".") == before
    assert not os.path.exists("new")


def test_fail_fast_stops_and_still_accounts_for_the_files_it_had_begun():
    fill("in", 100, (4, 4))
    Path("in/0002.png").write_bytes(b"")
    status, stdout, stderr = run_cli("pyrdown", "in", "-o", "out", "--fail-fast", "--workers", 2, "--json")
    found = records(stdout)
    assert (status, [record["status"] for record in found[:3]]) == (1, ["ok", "ok", "failed"])
    assert [Path(path).name for record in found for path in record["outputs"]] == sorted(os.listdir("out"))
    assert f"{len(found)} of 100 files, 1 failed" in stderr


@pytest.mark.parametrize(
    ("options", "factors"), [((), b"\x22\x11\x11"), (("--subsampling", 444), b"\x11" * 3)]
)
def test_subsampling_reaches_the_encoder(options, factors):
    np.save("a.npy", np.zeros((9, 9, 3), np.uint8))
    succeed("convert", "a.npy", "-o", "a.jpg", *options)
    assert Path("a.jpg").read_bytes().partition(b"\xff\xc0")[2][9:16:3] == factors


def test_quality_reaches_the_encoder():
    save("a.png")
    for quality in 30, 95:
        succeed("convert", "a.png", "-o", f"{quality}.jpg", "--quality", quality)
    succeed("convert", "a.png", "-o", "default.jpg")
    assert os.path.getsize("30.jpg") < os.path.getsize("95.jpg") == os.path.getsize("default.jpg")


def test_quiet_and_stats():
    fill("in", 3)
    assert run_cli("pyrdown", "in", "-o", "quiet", "-q") == (0, "", "")
    stderr = run_cli("pyrdown", "in", "-o", "out", "--format", "jpg", "--stats")[2]
    assert re.search(r"decode png cpu +3\n", stderr)
    assert re.search(r"encode jpeg cpu +3\n", stderr)
    assert re.search(r" [0-9.]+ s\n", stderr)


def test_shards_together_write_what_one_run_does():
    fill("in/sub", 12)
    succeed("pyrdown", "in", "-r", "-o", "whole")
    done = [
        [
            record["input"]
            for record in records(succeed("pyrdown", "in", "-r", "-o", "out", "--json", "--shard", shard))
        ]
        for shard in ("0/3", "1/3", "2/3")
    ]
    assert all(done)
    assert len({path for paths in done for path in paths}) == sum(map(len, done))
    assert contents("out") == contents("whole")


def test_an_empty_shard_is_no_error():
    save("a.png")
    statuses = [run_cli("pyrdown", "a.png", "-o", "out", "--shard", f"{index}/2")[0] for index in range(2)]
    assert (statuses, os.listdir("out")) == ([0, 0], ["a.png"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pyrdown -o out", "no input given"),
        ("pyrdown gone -o out", "does not exist"),
        ("pyrdown in", "-o FOLDER"),
        ("pyrdown in -o in", "would overwrite the input"),
        ("pyrdown in -o in --overwrite", "would overwrite the input"),
        ("pyrdown in -o one.png", "2 inputs"),
        ("pyrdown in -o out --name same", "both be written"),
        ("pyrdown in -o out --overwrite --skip-existing", "not both"),
        ("pyrdown in -o out --level 2", "--levels"),
        ("pyrdown in -o out --border-value 3", "--border constant"),
        ("pyrdown in -o out --encoding kitti --scale 2", "not both"),
        ("pyrdown in -o out --invalid 0", "needs --scale"),
        ("pyrdown in -o out --scale 0", "scale"),
        ("pyrdown in -o out --quality 80", "JPEG"),
        ("pyrdown in -o out --subsampling 444", "--subsampling is for JPEG"),
        ("pyrdown in -o out --format jpg --subsampling 422", "444"),
        ("minmax in --subsampling 444", "writes no files"),
        ("pyrdown in -o out --format xyz", "no known"),
        ("pyrdown in -o out --device gpu", "cuda"),
        ("pyrdown in -o out --codec gpu", "gpu"),
        ("pyrdown in -o out --memory lots", "512M"),
        ("pyrdown in -o out --memory 4", "512M"),
        ("pyrdown in -o out --workers 0", "--workers"),
        ("pyrdown in -o out --shard 3/3", "from 0"),
        ("pyrdown in -o out -0", "--files-from"),
        ("pyrdown --files-from gone -o out", "No such file"),
        ("minmax in -o out", "writes no files"),
        ("minmax in --json --csv", "not both"),
        ("stats in --json --csv", "not both"),
        ("minmax in --mask gone.png", "gone.png"),
        ("convert in -o out", "--format"),
        ("colordisp in -o out --ndisp 4 --range 0:4", "not both"),
        ("colordisp in -o out --ndisp nan", "ndisp"),
        ("colordisp in -o out --range 4", "LO:HI"),
        ("colordisp in -o out --colormap nonesuch", "nonesuch"),
        ("colordisp in -o out --legend bar.png", "one range"),
        ("colordisp in -o out --ndisp 4 --legend in/0000.png --overwrite", "would overwrite the input"),
        ("colordisp in -o out --ndisp 4 --legend out/0000.png", "also the output"),
        ("reproject in -o out", "--calib"),
        ("reproject in -o out --focal 5", "--baseline"),
        ("reproject in -o out --q 1,2,3", "16"),
        ("reproject in -o out --calib gone.txt", "gone.txt"),
        ("reproject in -o out --focal 5 --baseline 1 --format png", "--depth"),
        ("reproject in -o out --focal 5 --baseline 1 --depth-scale 2", "needs --depth"),
        ("colordisp in + reproject --focal 5 --baseline 1 -o out", "needs disparities"),
        ("colordisp in + pyrdown + colordisp -o out", "needs disparities"),
        ("colordisp in + pyrdown --encoding sintel -o out", "needs disparities"),
        ("colordisp in + minmax --encoding sintel", "needs disparities"),
        ("colordisp in + convert --to-encoding kitti -o out", "needs disparities"),
        ("reproject in --focal 5 --baseline 1 + colordisp -o out", "needs disparities"),
        ("minmax in + pyrdown", "-o FOLDER"),
        ("pyrdown in + pyrdown in -o out", "first step"),
        ("pyrdown in -o a + pyrdown -o b", "different values"),
        ("pyrdown in -o out +", "each side of a +"),
        ("pyrdown in -o out + info", "got info"),
        ("pyrup in", "pyrup"),
        ("--device cpu pyrdown in -o out", "the command comes first"),
        ("pyrdown in -o -", "standard output"),
        ("pyrdown - -o out", "--files-from -"),
        ("pyrdown in -o out --cluster locale", "tcp://HOST:PORT"),
    ],
)
def test_a_usage_error_is_one_line_and_comes_before_any_output(line, cause):
    fill("in", 2, (4, 4))
    before = contents(".")
    status, stdout, stderr = run_cli(*line.split())
    assert (status, stdout) == (2, "")
    assert re.fullmatch(f"gpuproc: .*{re.escape(cause)}.*\n", stderr)
    assert (contents("."), os.listdir()) == (before, ["in"])


def test_without_a_gpu_auto_says_why_and_cuda_never_falls_back():
    save("a.png")
    status, _, stderr = finish(start_cli("convert", "a.png", "-o", "b.ppm", "--memory", "1G", env=NO_GPU))
    why, closing = stderr.splitlines()
    assert status == 0
    assert why.startswith("gpuproc: using the CPU: no NVIDIA")
    assert closing.endswith("on cpu")
    process = start_cli("convert", "a.png", "-o", "c.ppm", env=NO_GPU | {"GPUPROC_DEVICE": "cuda"})
    status, _, stderr = finish(process)
    assert (status, len(stderr.splitlines())) == (3, 1)
    assert not os.path.exists("c.ppm")


@pytest.mark.real_gpu
def test_with_a_gpu_auto_takes_it(gpu):
    image = save("a.png")
    # So small a run is for the CPU, unless it has an option that is the GPU's.
    arguments = "pyrdown", "a.png", "-o", "b.png", "--memory", "1G"
    status, _, stderr = finish(start_cli(*arguments, env={"GPUPROC_DEVICE": ""}))
    assert (status, len(stderr.splitlines())) == (0, 1)
    assert gpu.name in stderr
    assert np.array_equal(read("b.png"), cv2.pyrDown(image))


def test_a_terminal_gets_a_bar_that_makes_way_for_complaints():
    fill("in", 3)
    Path("in/0001.png").write_bytes(b"")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert finish(start_cli("convert", "in", "--format", "ppm", "-o", "out", stderr=terminal))[0] == 1
    shown = b""
    while b"on cpu" not in shown:
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"0/3" in shown
    assert b"\rgpuproc: in/0001.png: the file is empty\r\n" in shown


@pytest.mark.parametrize(
    ("words", "expected"),
    [("gpuproc col", "colordisp"), ("gpuproc colordisp in + pyrdown --all", "--all-levels")],
)
def test_shell_completion_follows_a_chain(words, expected):
    asked = {"_GPUPROC_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert finish(start_cli(env=asked)) == (0, f"plain,{expected}\n", "")
