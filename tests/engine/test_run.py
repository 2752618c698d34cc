"""The engine from Python."""

import os
import threading

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc.cuda import probe
from tests.cli.corpus import fill, read


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return fill("in", 4)


def test_steps_over_a_folder(images, tmp_path, device):
    steps = [gpuproc.PyrDown(), gpuproc.PyrDown()]
    results = gpuproc.run(
        tmp_path / "in", steps, tmp_path / "out", format="tif", name="{stem}_q", device=device
    )
    for result, (name, image) in zip(results, images.items(), strict=True):
        assert (result.input, result.status) == (f"{tmp_path}/in/{name}", "ok")
        assert result.outputs == (f"{tmp_path}/out/{name[:4]}_q.tif",)
        assert np.array_equal(read(result.outputs[0]), cv2.pyrDown(cv2.pyrDown(image)))


def test_with_no_output_the_pixels_or_the_findings_come_back(images):
    (halved,) = gpuproc.run("in", gpuproc.PyrDown(), include="0002.*", device="cpu")
    assert np.array_equal(halved.images[0], cv2.pyrDown(images["0002.png"])[..., ::-1])
    (measured,) = gpuproc.run("in/0002.png", gpuproc.MinMax(), device="cpu")
    assert [found.max for found in measured.channels] == list(images["0002.png"].max((0, 1))[::-1])
    assert os.listdir() == ["in"]


def test_a_path_given_twice_comes_twice_unless_it_is_written(images, device):
    paths = ["in/0000.png", "in/0002.png", "in/0000.png"]
    assert [path for path, _ in gpuproc.load(paths, device=device)] == paths
    assert [result.input for result in gpuproc.run(paths, gpuproc.MinMax(), device=device)] == paths
    written = gpuproc.run(paths, gpuproc.PyrDown(), "out", device=device)
    assert [result.input for result in written] == paths[:2]


def test_numpy_integers_are_whole_numbers(images):
    options = {name: np.int64(50) for name in ("workers", "quality")} | {"memory": np.int64(1 << 30)}
    results = gpuproc.run("in", gpuproc.PyrDown(), "out", format="jpg", device="cpu", **options)
    assert [result.status for result in results] == ["ok"] * 4


def test_a_fall_back_to_the_cpu_draws_a_warning(images, monkeypatch):
    def no_gpu(index):
        raise gpuproc.FatalError("no card")

    monkeypatch.setattr(probe, "open_gpu", no_gpu)
    with pytest.warns(RuntimeWarning, match="using the CPU: no card"):
        assert {result.status for result in gpuproc.run("in", gpuproc.MinMax())} == {"ok"}


def test_leaving_the_loop_leaves_no_thread(images, device):
    before = set(threading.enumerate())
    for _ in gpuproc.run("in", gpuproc.PyrDown(), "out", device=device):
        break
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": []}, "one or more steps"),
        ({"steps": "pyrdown"}, "steps are operations"),
        ({"steps": gpuproc.pyrdown}, r"make one, as in gpuproc.PyrDown\("),
        ({"steps": gpuproc.PyrDown}, r"make one, as in gpuproc.PyrDown\("),
        ({"steps": gpuproc.MinMax()}, "only measure"),
        ({"steps": [gpuproc.PyrDown(), gpuproc.ColorDisp(encoding="kitti")]}, "holes and all"),
        ({"steps": [gpuproc.PyrDown(), gpuproc.MinMax(encoding="kitti")], "output": None}, "holes and all"),
        ({"output": None, "format": "png"}, "need an output"),
        ({"output": None, "cluster": "local"}, "give an output"),
        ({"existing": "keep"}, "existing"),
        ({"codec": "fast"}, "codec"),
        ({"device": "gpu"}, "device"),
        ({"quality": 101}, "quality"),
        ({"workers": 0}, "workers"),
        ({"memory": "4G"}, "memory"),
        ({"max_pixels": 0}, "max_pixels"),
        ({"shard": (2, 2)}, "shard"),
        ({"shard": "0/2"}, "shard"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_is_iterated(images, options, cause):
    with pytest.raises(gpuproc.UsageError, match=cause):
        gpuproc.run("in", **{"steps": gpuproc.PyrDown(), "output": "out"} | options)
