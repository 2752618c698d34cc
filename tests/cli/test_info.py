import contextlib
import json
import shlex
import sys
import tomllib
from types import SimpleNamespace

import pytest

from gpuproc.cuda import compiler, diagnosis, probe
from tests.cli.runner import finish, start_cli, succeed
from tests.support import ROOT

pytest.importorskip("cuda.bindings.nvrtc")

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
HEALTHY = {
    "driver": "12.4",
    "gpus": [{"index": 0, "architecture": "sm_86"}],
    "cupy": {"cupy-cuda12x": "14.0"},
    "nvrtc": "12.9",
    "pytorch_cuda": None,
}
RTX_50 = [{"index": 0, "architecture": "sm_120"}]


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
        ({"driver": "13.0", "cupy": {}}, "not installed", install("cuda13")),
        ({"driver": "13.0", "cupy": {}, "pytorch_cuda": 13}, "not installed", install("cuda13")),
        ({"cupy": {}, "pytorch_cuda": 13}, "not installed", install("cuda12")),
        (
            {"driver": "13.0", "cupy": {}, "pytorch_cuda": 12},
            "not installed",
            [each.replace("12.8", "12.3") for each in install("cuda12")],
        ),
        ({"driver": "13.0", "pytorch_cuda": 13}, "with PyTorch", reinstall("cuda13", "cupy-cuda12x")),
        ({"driver": "12.8", "gpus": RTX_50, "nvrtc": "12.6"}, "12.6 is too old", install("cuda12")),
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


@pytest.mark.parametrize(
    ("requirement", "generation"),
    [
        ('cuda-toolkit[cublas,nvrtc]==13.0.3; platform_system == "Linux"', 13),
        ("nvidia-cuda-nvrtc-cu12==12.8.93", 12),
        ("filelock", None),
    ],
)
def test_the_cuda_of_pytorch_is_told_by_what_it_requires(tmp_path, monkeypatch, requirement, generation):
    (tmp_path / "torch-2.0.dist-info").mkdir()
    (tmp_path / "torch-2.0.dist-info" / "METADATA").write_text(f"Name: torch\nRequires-Dist: {requirement}\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert diagnosis._generation_of_pytorch() == generation


def test_a_card_that_nvrtc_does_not_know_leaves_the_run_to_the_cpu(monkeypatch):
    card = SimpleNamespace(architecture=120, activated=contextlib.nullcontext, free_bytes=int, activate=int)
    monkeypatch.setattr(probe, "visible_gpus", lambda: 1)
    monkeypatch.setattr(probe, "open_gpu", probe.open_gpu.__wrapped__)
    monkeypatch.setattr(probe.importlib.util, "find_spec", lambda _: True)
    monkeypatch.setattr("gpuproc.cuda.gpu.Gpu", lambda _: card)
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: (12, 6))
    gpu, why = probe.choose_device("auto")
    assert gpu is None and why.startswith("NVRTC 12.6 is too old for sm_120")
