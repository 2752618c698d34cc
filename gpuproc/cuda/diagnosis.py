"""Report which parts of CUDA this machine has, and the command that installs what is missing."""

import ctypes
import importlib.metadata
import os
import re
import shlex
import sys
from typing import Any

import numpy as np

from gpuproc.core.errors import FatalError
from gpuproc.cuda.compiler import compile_cubin, nvrtc_version, oldest_nvrtc_for
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.probe import OLDEST_ARCHITECTURE, choose_device

SQUARES = Kernel("cuda/diagnosis.cu", "squares")

_THREADS = 64
_GENERATIONS = (12, 13)
_NVRTC_OF_THE_EXTRAS = oldest_nvrtc_for(120)
_CUPY_DISTRIBUTIONS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")
# They are loaded in preference to CUDA 12's, whichever CuPy is installed.
_CUDA_13_LIBRARIES = ("nvidia-cuda-nvrtc", "nvidia-cuda-runtime")
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


def diagnose() -> dict[str, Any]:
    """Return the report as plain values, ready for JSON."""
    driver, gpus = _ask_driver()
    found = {
        "driver": driver,
        "gpus": gpus,
        "cupy": _cupy_wheels(),
        "nvrtc": ".".join(map(str, nvrtc_version() or ())) or None,
    }
    pytorch = {"pytorch_cuda": _generation_of_pytorch()}
    gpu, why_not = choose_device("auto")
    failures: tuple[type[BaseException], ...] = (FatalError, MemoryError, *(gpu.errors if gpu else ()))
    try:
        kernel = _try_kernel(gpu)
    except failures as error:
        kernel = f"failed: {error}"
        why_not = why_not or f"the test kernel {kernel}"
    device = "cpu" if gpu is None else f"cuda:{gpu.index}"
    problems = find_problems(found | pytorch, why_not)
    return found | {"kernel": kernel, "device": device, "problems": problems} | pytorch


def requirements(generation: int, oldest_nvrtc: tuple[int, int]) -> list[str]:
    """The packages of the extra `cuda12` or `cuda13`."""
    major, minor = max((generation, 0), oldest_nvrtc)
    suffix = "-cu12" if generation == 12 else ""
    return [
        f"cupy-cuda{generation}x>=14",
        f"cuda-bindings=={generation}.*",
        f"nvidia-cuda-nvrtc{suffix}>={major}.{minor},<{generation + 1}",
        f"nvidia-cuda-runtime{suffix}=={generation}.*",
    ]


def find_problems(found: dict[str, Any], why_not: str | None) -> list[dict[str, str | None]]:
    """List the problems. Each has a `cause`, and as `fix` a shell command or None."""
    problems: list[tuple[str, str | None]] = []
    newest = int(found["driver"].split(".")[0]) if found["driver"] else _GENERATIONS[-1]
    if found["driver"] is None:
        problems.append(("No NVIDIA driver was found. A GPU needs version 525 or later of it.", None))
    elif newest < _GENERATIONS[0]:
        problems.append(("The NVIDIA driver is too old for CUDA 12: install version 525 or later.", None))
    elif not found["gpus"] and "CUDA_VISIBLE_DEVICES" in os.environ:
        problems.append(("CUDA_VISIBLE_DEVICES leaves no GPU visible.", "unset CUDA_VISIBLE_DEVICES"))
    elif not found["gpus"]:
        problems.append(("The driver finds no GPU; nvidia-smi may say why.", None))

    wheels, pytorch = list(found["cupy"]), found["pytorch_cuda"]
    architectures = [int(gpu["architecture"].removeprefix("sm_")) for gpu in found["gpus"]]
    oldest_nvrtc = max(map(oldest_nvrtc_for, [OLDEST_ARCHITECTURE, *architectures]))
    possible = [n for n in _GENERATIONS if oldest_nvrtc[0] <= n <= newest] or [oldest_nvrtc[0]]
    suitable = [n for n in possible if f"cupy-cuda{n}x" in wheels]
    generation = pytorch if pytorch in possible else (suitable or possible)[-1]
    pip = [sys.executable, "-m", "pip"]
    # PyTorch pins its own NVRTC, which is kept if it is new enough.
    floor = oldest_nvrtc if pytorch == generation else max(oldest_nvrtc, _NVRTC_OF_THE_EXTRAS)
    install = shlex.join([*pip, "install", *requirements(generation, floor)])
    too_new = _CUDA_13_LIBRARIES if newest < 13 else ()
    reinstall = f"{shlex.join([*pip, 'uninstall', '-y', *wheels, *too_new])} && {install}"
    nvrtc = tuple(map(int, found["nvrtc"].split("."))) if found["nvrtc"] else None
    if len(wheels) > 1:
        problems.append((f"{' and '.join(wheels)} are both installed, and overwrite each other.", reinstall))
    elif not wheels:
        problems.append(("CuPy is not installed.", install))
    elif not suitable and wheels != ["cupy"]:
        problems.append((f"{wheels[0]} does not suit this driver.", reinstall))
    elif suitable and generation not in suitable:
        problems.append((f"{wheels[0]} conflicts with PyTorch, which uses CUDA {pytorch}.", reinstall))
    elif nvrtc is None:
        problems.append(("NVRTC, which compiles the kernels, is missing.", install))
    elif nvrtc < oldest_nvrtc:
        problems.append((f"NVRTC {found['nvrtc']} is too old for this GPU.", install))
    elif nvrtc[0] > max(newest, _GENERATIONS[0]):
        problems.append((f"NVRTC {found['nvrtc']} is newer than the driver.", reinstall))
    elif why_not and not problems:
        problems.append((f"The GPU cannot be used: {why_not}", None))
    return [{"cause": cause, "fix": fix} for cause, fix in problems]


def _try_kernel(gpu: Gpu | None) -> str:
    # Compile separately, since the launch may find the kernel in the cache.
    compile_cubin(SQUARES[()], gpu.architecture if gpu else OLDEST_ARCHITECTURE)
    if gpu is None:
        return "compiled, but there is no GPU to run it"
    with gpu.activated():
        lane = Lane(gpu, gpu.new_stream())
        target = lane.filled(4 * _THREADS)
        lane.launch(SQUARES[()], 1, _THREADS, target)
        if not np.array_equal(lane.download(target, np.uint32), np.arange(_THREADS) ** 2):
            raise FatalError("it gave a wrong answer")
    return "compiled and ran"


def _ask_driver() -> tuple[str | None, list[dict[str, Any]]]:
    """Return the driver's CUDA version and the GPUs. Its library is used, since CuPy may be missing."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None, []

    def integer(function: Any, *arguments: int) -> int:
        value = ctypes.c_int()
        function(ctypes.byref(value), *arguments)
        return value.value

    version = integer(driver.cuDriverGetVersion)
    gpus = []
    for index in range(integer(driver.cuDeviceGetCount) if driver.cuInit(0) == 0 else 0):
        device = integer(driver.cuDeviceGet, index)
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        major = integer(driver.cuDeviceGetAttribute, _CAPABILITY_MAJOR, device)
        minor = integer(driver.cuDeviceGetAttribute, _CAPABILITY_MINOR, device)
        gpus.append(
            {
                "index": index,
                "name": name.value.decode(),
                "architecture": f"sm_{major}{minor}",
                "memory": memory.value,
            }
        )
    return f"{version // 1000}.{version % 1000 // 10}" if version else None, gpus


def _cupy_wheels() -> dict[str, str]:
    return {
        name: distribution.version
        for name in _CUPY_DISTRIBUTIONS
        for distribution in importlib.metadata.distributions(name=name)
    }


def _generation_of_pytorch() -> int | None:
    """Return the CUDA major version of the wheels that PyTorch pins. Ours must match it."""
    for distribution in importlib.metadata.distributions(name="torch"):
        if found := re.search(r"(?:-cu|cuda-toolkit\S*?==)(1[23])\b", " ".join(distribution.requires or ())):
            return int(found[1])
    return None
