"""Finding a usable GPU, or saying why there is none."""

import ctypes
import importlib.util
import os
import re
import threading
from functools import cache
from typing import TYPE_CHECKING

from gpuproc.core.errors import FatalError, UsageError
from gpuproc.core.machine import is_command
from gpuproc.cuda.driver import current_device, library as _driver, version as driver_version

if TYPE_CHECKING:
    from gpuproc.cuda.gpu import Gpu

OLDEST_ARCHITECTURE = 75
_SUITS_EVERY_EXTRA = 13000

_warmed_up: set[int] = set()
# For each GPU that is open, the process that opened it.
_opened: dict[int, int] = {}


def parse_device(device: str | None, default: str = "auto") -> tuple[str, int | None]:
    """Return "auto", "cuda" or "cpu", and the index if one is given. None reads GPUPROC_DEVICE."""
    name = (os.environ.get("GPUPROC_DEVICE") or default) if device is None else str(device)
    if not (match := re.fullmatch(r"cpu|(?:auto|cuda)(?::([0-9]{1,4}))?", name)):
        source = "GPUPROC_DEVICE" if device is None else "device"
        raise UsageError(f"{source} {name!r} is not one of auto, cuda, cuda:N, cpu")
    return name.partition(":")[0], int(match[1]) if match[1] else None


def index_or_current(index: int | None) -> int:
    return (current_device() or 0) if index is None else index


def pinned_device(device: str | None) -> str:
    """Add the index of the calling thread's GPU, if it has one, for use later or on another thread."""
    kind, index = parse_device(device)
    if kind != "cpu" and index is None:
        index = current_device()
    return kind if index is None else f"{kind}:{index}"


def choose_device(device: str | None, default: str = "auto") -> tuple["Gpu | None", str | None]:
    """Return the GPU to use, or None. The second value says why `auto` found no usable GPU."""
    kind, index = parse_device(device, default)
    if kind == "cpu":
        return None, None
    try:
        return open_gpu(index_or_current(index)), None
    except FatalError as error:
        if kind == "cuda":
            raise
        return None, str(error)


@cache
def open_gpu(index: int) -> "Gpu":
    if set(_opened.values()) - {os.getpid()}:
        raise FatalError("CUDA was started before this process was forked: use the spawn start method")
    count = visible_gpus()
    if count == 0:
        raise FatalError("no NVIDIA GPU is visible" if _driver() else "no NVIDIA driver was found")
    if index >= count:
        raise FatalError(f"there is no cuda:{index}: {count} GPU(s) are visible")
    if importlib.util.find_spec("cupy") is None:
        raise FatalError("CuPy is not installed; `gpuproc info` gives the command")
    from gpuproc.cuda.command_gpu import CommandGpu
    from gpuproc.cuda.compiler import OLDEST_NVRTC, oldest_nvrtc_for, require_nvrtc
    from gpuproc.cuda.gpu import Gpu

    try:
        # An older driver may not suit the installed extra, and CuPy then says so before any work is done.
        is_direct = index in _warmed_up and is_command() and driver_version() >= _SUITS_EVERY_EXTRA
        gpu = CommandGpu(index) if is_direct else Gpu(index)
        if index in _warmed_up:
            gpu.activate()
        with gpu.activated():
            gpu.free_bytes()
    except (ImportError, RuntimeError, OSError) as error:
        cause = " ".join(str(error).split())[:200]
        raise FatalError(f"CUDA does not start ({cause}); see `gpuproc info`") from error
    if gpu.architecture < OLDEST_ARCHITECTURE:
        raise FatalError(f"{gpu.name} is sm_{gpu.architecture}; sm_{OLDEST_ARCHITECTURE} or later is needed")
    if importlib.util.find_spec("cuda.bindings") is None:
        raise FatalError("cuda-bindings is not installed; `gpuproc info` gives the command")
    # Loading NVRTC takes time, so it is done here only for cards that an older one would not know.
    if oldest_nvrtc_for(gpu.architecture) > OLDEST_NVRTC:
        require_nvrtc(gpu.architecture)
    _opened[index] = os.getpid()
    return gpu


os.register_at_fork(after_in_child=open_gpu.cache_clear)


def has_opened() -> bool:
    return bool(_opened)


def is_warming_up() -> bool:
    return bool(_warmed_up)


def has_driver() -> bool:
    return _driver() is not None


def visible_gpus() -> int:
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return 0
    return count.value


def warm_up(index: int, is_short: bool = False) -> None:
    """Make this the process's GPU, and create its context while NumPy is imported."""

    def create_context() -> None:
        handle, context, driver = ctypes.c_int(), ctypes.c_void_p(), _driver()
        if driver and not driver.cuInit(0) and not driver.cuDeviceGet(ctypes.byref(handle), index):
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), handle)

    if index in _warmed_up:
        return
    _warmed_up.add(index)
    # Otherwise NumPy sets it as it is imported, and a `setenv` can crash the driver's `getenv`.
    os.environ.setdefault("OPENBLAS_MAIN_FREE", "1")
    if is_short:  # A context with fewer work queues starts and ends sooner, but overlaps fewer batches.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "2")
    threading.Thread(target=create_context, name="gpuproc-warm-up").start()
