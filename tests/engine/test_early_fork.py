"""A command forks its fork server before it plans the run or starts CUDA."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.cli.archives import pictures, write_tar
from tests.cli.corpus import fill, read
from tests.cli.runner import environment

# Prints, as the command exits, which of three modules were loaded at each fork, and the children left.
WATCHED = """
import json, os, sys, psutil
from gpuproc.cli import console
from gpuproc.cuda import probe

owner, forks, leave = os.getpid(), [], os._exit
probe.has_driver = lambda: True
names = "numpy", "gpuproc.cli.batch", "cupy"
loaded = lambda: [name for name in names if name in sys.modules]
sys.addaudithook(lambda event, _: event == "os.fork" and forks.append(loaded()))

def report(status):
    if os.getpid() == owner:
        print(json.dumps([status, forks, len(psutil.Process().children(recursive=True))]), flush=True)
    leave(status)

os._exit = report
console()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def watched(line, device="cpu"):
    command = [sys.executable, "-c", WATCHED, *line.split(), "--device", device]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    assert "using threads" not in done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("files", [2, 17])
def test_it_is_forked_after_the_shared_imports(files):
    images = fill("in", files)
    assert watched("pyrdown in -o out") == [0, [["numpy"]], 0]
    for name, image in images.items():
        np.testing.assert_array_equal(read(f"out/{name}"), cv2.pyrDown(image))


def test_one_image_needs_none_but_one_archive_does():
    fill("in", 1)
    write_tar("a.tar", pictures("1.png", "2.png"))
    assert watched("pyrdown in -o out") == [0, [], 0]
    assert watched("pyrdown a.tar -o unpacked") == [0, [["numpy"]], 0]


def test_it_is_forked_before_any_heavy_import_where_cuda_is_started():
    fill("in", 2)
    assert watched("pyrdown in -o out", "cuda:99") == [3, [[]], 0]


def test_one_that_no_engine_takes_is_ended():
    fill("in", 2)
    assert watched("pyrdown in") == [2, [["numpy"]], 0]


def test_a_survey_takes_it_and_the_run_gets_another():
    fill("in", 17, shape=(8, 8))
    status, (first, *later), children = watched("colordisp in --range batch -o out")
    assert (status, first, children) == (0, ["numpy"], 0)
    # If a thread of the first pass has not quite ended, forking is unsafe, and an interpreter is started.
    assert later in ([], [["numpy", "gpuproc.cli.batch"]])
    assert len(list(Path("out").iterdir())) == 17
