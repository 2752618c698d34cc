"""A command forks its nursery before the heavy imports, where the run looks like one for worker processes."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.cli.corpus import fill, read
from tests.cli.runner import environment

# Prints, as the command exits, whether NumPy was loaded at each fork, and the children that it leaves.
WATCHED = """
import json, os, sys, psutil
from gpuproc.cli import console
from gpuproc.core import machine

cores, owner, forks, leave = int(sys.argv.pop(1)), os.getpid(), [], os._exit
machine.usable_cores = lambda: cores
sys.addaudithook(lambda event, _: event == "os.fork" and forks.append("numpy" in sys.modules))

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


def watched(line, cores=2):
    command = [sys.executable, "-c", WATCHED, str(cores), *line.split(), "--device", "cpu"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    assert "using threads" not in done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(("files", "cores", "forks"), [(16, 2, []), (17, 2, [False]), (17, 1, [True])])
def test_it_is_forked_early_for_more_than_a_handful_on_several_cores(files, cores, forks):
    images = fill("in", files)
    assert watched("pyrdown in -o out", cores) == [0, forks, 0]
    for name, image in images.items():
        np.testing.assert_array_equal(read(f"out/{name}"), cv2.pyrDown(image))


def test_one_that_no_engine_takes_is_ended():
    fill("in", 1)
    for index in range(20):
        Path(f"in/{index}.md").touch()
    assert watched("pyrdown in -o out") == [0, [False], 0]
    assert watched("pyrdown in") == [2, [False], 0]


def test_a_survey_takes_it_and_the_run_gets_another():
    fill("in", 17, shape=(8, 8))
    status, forks, left = watched("colordisp in --range batch -o out")
    assert (status, forks[0], left, len(list(Path("out").iterdir()))) == (0, False, 0, 17)
