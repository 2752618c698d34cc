"""`auto` on a machine with a GPU that has not been started."""

import os
import threading

import numpy as np
import pytest
import tifffile

import gpuproc
from gpuproc.core import machine
from gpuproc.cuda import probe
from gpuproc.engine import device_choice
from gpuproc.engine.engine import Engine
from gpuproc.engine.plan.planning import Destination
from gpuproc.engine.settings import Settings
from gpuproc.io.find import first_look
from tests.cli.runner import run_cli
from tests.support import plan


@pytest.fixture(autouse=True)
def two_cores_and_a_gpu(emulated_gpu, monkeypatch):
    monkeypatch.setattr(probe, "has_driver", lambda: True)
    monkeypatch.setattr(probe, "_opened", {})
    monkeypatch.setattr(probe, "_warmed_up", set())
    for module in machine, first_look:
        monkeypatch.setattr(module, "usable_cores", lambda: 2)


def folder_of(path, files, side):
    """Flat images, whose bytes say nothing of their pixels."""
    path.mkdir(parents=True)
    gpuproc.imwrite(path / "0.png", np.zeros((side, side, 3), np.uint8))
    for number in range(1, files):
        os.link(path / "0.png", path / f"{number}.png")
    return path


def chosen(folder, step=None, writes=True, **settings):
    steps = [step or gpuproc.PyrDown()]
    samples = plan(folder, steps, Destination(f"{folder}-out") if writes else None)
    with Engine(steps, Settings(**settings), samples) as engine:
        return engine.device.split()[0]


@pytest.mark.parametrize(
    ("files", "side", "device"),
    [(1, 64, "cpu"), (200, 64, "cpu"), (5000, 8, "cuda:0"), (3, 1000, "cpu"), (200, 1000, "cuda:0")],
)
def test_the_work_decides_and_not_the_count(tmp_path, files, side, device):
    assert chosen(folder_of(tmp_path / "in", files, side)) == device


@pytest.mark.parametrize("wish", [{"device": "cuda"}, {"memory": 1 << 28}, {"writes": False}], ids=str)
def test_the_callers_wishes_keep_the_gpu(tmp_path, wish):
    assert chosen(folder_of(tmp_path / "in", 1, 8), **wish) == "cuda:0"


def test_a_gpu_that_has_started_is_used(tmp_path):
    probe._opened[0] = os.getpid()
    assert chosen(folder_of(tmp_path / "in", 1, 8)) == "cuda:0"


@pytest.mark.parametrize(("files", "device"), [(1, "cpu"), (2000, "cuda:0")])
def test_the_headers_decide_even_if_cuda_is_starting(tmp_path, files, device):
    probe._warmed_up.add(0)
    assert chosen(folder_of(tmp_path / "in", files, 1)) == device


def test_cuda_that_is_starting_takes_a_smaller_run(tmp_path):
    folder = folder_of(tmp_path / "in", 6, 1500)
    assert chosen(folder) == "cpu"
    probe._warmed_up.add(0)
    assert chosen(folder) == "cuda:0"


@pytest.mark.parametrize(("name", "starts"), [("large.png", True), ("large.pfm", False), ("in/0.png", False)])
def test_a_list_starts_cuda_early_only_if_its_files_look_slow(tmp_path, monkeypatch, name, starts):
    monkeypatch.setattr(probe, "_driver", lambda: None)
    folder_of(tmp_path / "in", 1, 8)
    for large in "large.png", "large.pfm":
        with open(tmp_path / large, "wb") as file:
            file.truncate(1 << 26)
    (tmp_path / "list.txt").write_text(f"{tmp_path / name}\n")
    _, _, stderr = run_cli("pyrdown", "--files-from", tmp_path / "list.txt", "-o", tmp_path / "out")
    assert "on cpu (quicker" in stderr and bool(probe._warmed_up) == starts


def test_a_frame_counts_for_its_share_of_the_file(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (200, 64, 64), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", frames, compression="zlib", photometric="minisblack")
    line = "pyrdown", tmp_path / "a.tif", "--frame", "all", "-o", tmp_path / "out", "--device", "auto"
    status, _, stderr = run_cli(*line)
    assert status == 0 and stderr.strip().endswith("on cpu (quicker than starting CUDA)")


def test_a_step_that_is_slow_on_the_cpu_takes_the_gpu(tmp_path):
    folder, kernel = folder_of(tmp_path / "in", 3, 1000), np.random.default_rng(0).random((31, 31))
    assert (chosen(folder), chosen(folder, gpuproc.Filter(kernel))) == ("cpu", "cuda:0")


def test_a_header_that_stalls_does_not_hold_up_the_choice(tmp_path, monkeypatch):
    stall = threading.Event()
    monkeypatch.setattr(device_choice, "_seconds", lambda *_: stall.wait())
    try:
        assert chosen(folder_of(tmp_path / "in", 1, 8)) == "cuda:0"
    finally:
        stall.set()


def test_the_closing_line_says_why_and_bad_files_fail_in_their_turn(tmp_path):
    folder = folder_of(tmp_path / "in", 2, 8)
    (folder / "bad.png").write_bytes(b"")
    status, _, stderr = run_cli("pyrdown", folder, "-o", tmp_path / "out")
    failure, closing = stderr.splitlines()
    assert status == 1 and failure.endswith("bad.png: the file is empty")
    assert closing.endswith("on cpu (quicker than starting CUDA)")


def test_the_early_estimate_counts_what_the_run_would_read(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "small.png").write_bytes(bytes(1000))
    with open(tmp_path / "deep" / "large.png", "wb") as file:
        file.truncate(1 << 30)
    assert first_look.seconds_to_gain([str(tmp_path), str(tmp_path / "missing")], recursive=False) < 0.001
    assert first_look.seconds_to_gain([str(tmp_path)], recursive=True) > 0.2
    assert first_look.seconds_to_gain([f"{tmp_path}/*/*.png"], recursive=False) > 0.2
