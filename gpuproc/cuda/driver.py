"""The calls into CUDA's driver that CuPy does not offer: contexts, and living beside a graph capture."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_void_p
from functools import cache
from typing import Any

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


class DriverError(RuntimeError):
    def __init__(self, status: int) -> None:
        super().__init__(f"CUDA driver error {status}")
        self.status = status


@cache
def library() -> Any:
    """None if there is no driver."""
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


@cache
def _quick() -> Any:
    """For calls that return at once. They keep the GIL, which is slow to get back from a run's threads."""
    return ctypes.PyDLL("libcuda.so.1")


def _check(status: int) -> None:
    if status:
        raise DriverError(status)


def started_torch() -> Any:
    """`torch.cuda`, if the program has begun to use it."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_initialized() else None


def current_device() -> int | None:
    """The calling thread's GPU, or None if it has used none yet. Asking does not start CUDA."""
    # PyTorch can have a current device that it has not told the driver about.
    if torch := started_torch():
        return torch.current_device()
    device = c_int()
    return None if library() is None or _quick().cuCtxGetDevice(byref(device)) else device.value


@cache
def primary_context(index: int) -> c_void_p:
    """The context that CuPy and PyTorch use on this GPU. It is created if there is none."""
    device, context = c_int(), c_void_p()
    _check(library().cuDeviceGet(byref(device), index))
    _check(library().cuDevicePrimaryCtxRetain(byref(context), device))
    return context


class OnDevice:
    """Within it, GPU `index` is the calling thread's device.

    CuPy's `Device` would end by selecting GPU 0 on a thread that had no device, and so make a context there.
    """

    __slots__ = ("_before", "_goes_back", "_index")

    def __init__(self, index: int) -> None:
        self._index, self._before, self._goes_back = index, c_void_p(), False

    def __enter__(self) -> None:
        context = primary_context(self._index)
        _quick().cuCtxGetCurrent(byref(self._before))
        if self._before.value != context.value:
            _check(_quick().cuCtxSetCurrent(context))
            # To a thread, no context means GPU 0. That one is left in place, since CuPy counts on it.
            self._goes_back = bool(self._before.value or self._index)

    def __exit__(self, *exception: object) -> None:
        if self._goes_back:
            _quick().cuCtxSetCurrent(self._before)


def relax(mode: int = _RELAXED) -> int:
    """Let this thread allocate, free and wait while a graph is being captured. Gives its earlier mode.

    In CUDA's default mode, any such call on any thread makes the capture fail.
    """
    swapped = c_int(mode)
    _check(_quick().cuThreadExchangeStreamCaptureMode(byref(swapped)))
    return swapped.value


@contextmanager
def relaxed() -> Iterator[None]:
    before = relax()
    try:
        yield
    finally:
        relax(before)


def is_capturing(stream: int) -> bool:
    """The default stream gives an error while a stream that it waits for is capturing, and that counts."""
    status = c_int()
    return bool(_quick().cuStreamIsCapturing(c_void_p(stream), byref(status)) or status.value)


def has_happened(event: int) -> bool:
    return not _quick().cuEventQuery(c_void_p(event))


def record_context(index: int, event: int) -> None:
    """Put the event after the work that every stream of this GPU holds. It makes any capture fail."""
    if hasattr(_quick(), "cuCtxRecordEvent"):
        _check(_quick().cuCtxRecordEvent(primary_context(index), c_void_p(event)))
    else:  # Before CUDA 12.5. An event that was never recorded counts as having happened.
        _check(library().cuCtxSynchronize())
