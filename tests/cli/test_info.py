import json
import shlex
import sys
import tomllib

import pytest

from gpuproc.cuda import diagnosis
from tests.cli.runner import finish, start_cli, succeed
from tests.support import ROOT

pytest.importorskip("cuda.bindings.nvrtc")

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
HEALTHY = {
    "driver": "12.4",
    "gpus": [{"index": 0}],
    "cupy": {"cupy-cuda12x": "14.0"},
    "nvrtc": "12.9",
    "nvjpeg": None,
}


def install(extra):
    return [sys.executable, "-m", "pip", "install", *EXTRAS[extra]]


def reinstall(extra, *wheels):
    cuda_13 = "nvidia-cuda-nvrtc", "nvidia-cuda-runtime"
    unwanted = wheels + cuda_13 if extra == "cuda12" else wheels
    return [sys.executable, "-m", "pip", "uninstall", "-y", *unwanted, "&&", *install(extra)]


def test_a_kernel_is_compiled_and_run(gpu):
    found = json.loads(succeed("info", "--json"))
    assert (found["kernel"], found["device"]) == ("compiled and ran", "cuda:0")


def test_with_no_gpu_it_says_what_is_missing():
    status, stdout, stderr = finish(start_cli("info", env={"CUDA_VISIBLE_DEVICES": ""}))
    assert (status, stderr) == (0, "")
    assert "GPU      not found\n" in stdout
    assert "--device auto takes cpu\n" in stdout
    assert "No NVIDIA driver" in stdout or "unset CUDA_VISIBLE_DEVICES" in stdout


@pytest.mark.real_gpu
def test_the_driver_and_cupy_name_the_same_card(gpu):
    found = json.loads(succeed("info", "--json"))
    assert (found["gpus"][0]["name"], found["gpus"][0]["architecture"]) == (
        gpu.name,
        f"sm_{gpu.architecture}",
    )


def test_a_healthy_machine_has_no_problems():
    assert diagnosis.find_problems(HEALTHY, None) == []


@pytest.mark.parametrize(
    ("change", "cause", "fix"),
    [
        ({"driver": None, "gpus": []}, "No NVIDIA driver", None),
        ({"driver": "11.8"}, "too old", None),
        ({"gpus": []}, "nvidia-smi", None),
        ({"cupy": {}}, "not installed", install("cuda12")),
        ({"nvrtc": None}, "NVRTC", install("cuda12")),
        ({"nvrtc": "13.0"}, "newer than the driver", reinstall("cuda12", "cupy-cuda12x")),
        ({"nvrtc": "12.2"}, "12.2 is too old", install("cuda12")),
        ({"driver": "13.0", "cupy": {"cupy-cuda13x": "14"}, "nvrtc": None}, "NVRTC", install("cuda13")),
        ({"cupy": {"cupy-cuda13x": "14"}}, "does not suit", reinstall("cuda12", "cupy-cuda13x")),
        (
            {"cupy": {"cupy-cuda12x": "14", "cupy-cuda13x": "14"}},
            "overwrite each other",
            reinstall("cuda12", "cupy-cuda12x", "cupy-cuda13x"),
        ),
        (
            {"driver": "13.0", "cupy": {"cupy-cuda12x": "14", "cupy-cuda13x": "14"}},
            "overwrite each other",
            reinstall("cuda13", "cupy-cuda12x", "cupy-cuda13x"),
        ),
    ],
)
def test_each_problem_comes_with_the_command_that_mends_it(monkeypatch, change, cause, fix):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (problem,) = diagnosis.find_problems(HEALTHY | change, None)
    assert cause in problem["cause"]
    assert (problem["fix"] and shlex.split(problem["fix"])) == fix
