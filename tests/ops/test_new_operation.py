"""Adding an operation takes one folder and one line: here trim/, in a copy of the package."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gpuproc
from tests.cli.corpus import noise, read, save
from tests.cli.runner import environment
from tests.stereo.rigs import StereoRig
from tests.support import ROOT

EXPORT = "from gpuproc.ops.trim.function import Trim as Trim, trim as trim\n"


@pytest.fixture
def python(tmp_path):
    """Runs Python in `tmp_path`, where the copy comes first on the path."""
    shutil.copytree(ROOT / "gpuproc", tmp_path / "gpuproc")
    shutil.copytree(ROOT / "tests/ops/trim", tmp_path / "gpuproc/ops/trim")
    with open(tmp_path / "gpuproc/__init__.pyi", "a") as stub:
        stub.write(EXPORT)

    def python(*args, status=0):
        variables = environment() | {"GPUPROC_DEVICE": "cpu"}
        done = subprocess.run(
            [sys.executable, *args], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return " ".join((done.stdout + done.stderr).split())

    return python


def test_it_is_a_command(python, tmp_path):
    def command(line, status=0):
        return python("-m", "gpuproc", *line.split(), status=status)

    image = save(tmp_path / "a.png")
    assert "trim Drop rows from one edge." in command("--help")
    assert "--rows N How many rows to drop. Default: 1." in command("trim --help")
    assert "'--rows': 10 is not in the range" in command("trim a.png --rows 10 -o b.png", status=2)
    command("trim a.png + trim --rows 3 --edge bottom -o b.png")
    assert np.array_equal(read(tmp_path / "b.png"), image[1:-3])


def test_the_other_members_and_the_calibration_follow_it(python, tmp_path, device, request):
    is_emulated = device == "cuda" and "emulated_gpu" in request.fixturenames
    rig = StereoRig(fx=150, fy=140, cx=9.5, cy=7.25, baseline=0.5, doffs=6, width=20, height=14)
    (tmp_path / "calib.txt").write_text(rig.middlebury())
    members = noise(0, (14, 20, 3)), noise(1, (14, 20)), noise(2, (14, 20), "u2")
    for folder, image in zip(("pictures", "masks", "maps"), members, strict=True):
        save(tmp_path / folder / "a.png", image)
    line = (
        "trim pictures --with mask=masks --with disparity:kitti=maps --rows 3"
        f" --with calibration=calib.txt -o out --device {device}"
    )
    python("-m", "tests.emulator" if is_emulated else "gpuproc", *line.split())
    for folder, image in zip(("images", "masks", "maps"), members, strict=True):
        assert np.array_equal(read(tmp_path / "out" / folder / "a.png"), image[3:])
    written = gpuproc.load_calibration(tmp_path / "out/calib/a.yml")
    np.testing.assert_allclose(written.matrix, replace(rig, cy=4.25).q(), atol=1e-12)


def test_it_is_a_function_and_a_step(python, tmp_path):
    image = save(tmp_path / "a.png")
    code = (
        "from gpuproc import *\n"
        "imwrite('function.png', trim(imread('a.png'), 2))\n"
        "list(run('a.png', Trim(2), 'step.png'))\n"
        "Trim(edge='left')"
    )
    assert python("-c", code, status=1).endswith("UsageError: unknown edge 'left': choose from top, bottom")
    for name in "function.png", "step.png":
        assert np.array_equal(read(tmp_path / name), image[2:])
