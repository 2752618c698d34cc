"""The CUDA driver calls that CuPy does not offer: contexts, and working during a graph capture."""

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
        words = ctypes.c_char_p()
        if library():
            library().cuGetErrorString(status, byref(words))
        super().__init__(f"CUDA driver error {status}: {(words.value or b'unknown').decode()}")
        self.status = status


@cache
def library() -> Any:
    """Return the driver's library, or None if there is no driver."""
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


@cache
def _quick() -> Any:
    """The library for calls that return at once. They keep the GIL, which is slow to regain during a run."""
    return ctypes.PyDLL("libcuda.so.1")


def check(status: int) -> None:
    if status:
        raise DriverError(status)


def version() -> int:
    number = c_int()
    check(library().cuDriverGetVersion(byref(number)))
    return number.value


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
    check(library().cuDeviceGet(byref(device), index))
    check(library().cuDevicePrimaryCtxRetain(byref(context), device))
    return context


class OnDevice:
    """A context manager that makes GPU `index` the calling thread's device.

    CuPy's `Device` would end by selecting GPU 0 on a thread that had no device, and so make a context there.
    """

    __slots__ = ("_before", "_goes_back", "_index")

    def __init__(self, index: int) -> None:
        self._index, self._before, self._goes_back = index, c_void_p(), False

    def __enter__(self) -> None:
        context = primary_context(self._index)
        _quick().cuCtxGetCurrent(byref(self._before))
        if self._before.value != context.value:
            check(_quick().cuCtxSetCurrent(context))
            # A thread with no context uses GPU 0. That context is left current, since CuPy relies on it.
            self._goes_back = bool(self._before.value or self._index)

    def __exit__(self, *exception: object) -> None:
        if self._goes_back:
            _quick().cuCtxSetCurrent(self._before)


def relax(mode: int = _RELAXED) -> int:
    """Let this thread allocate, free and wait while a graph is being captured. Return its earlier mode.

    In CUDA's default mode, any such call on any thread makes the capture fail.
    """
    swapped = c_int(mode)
    check(_quick().cuThreadExchangeStreamCaptureMode(byref(swapped)))
    return swapped.value


@contextmanager
def relaxed() -> Iterator[None]:
    before = relax()
    try:
        yield
    finally:
        relax(before)


def is_capturing(stream: int) -> bool:
    """True if the stream is capturing, or is the default stream and fails since one it waits for is."""
    status = c_int()
    return bool(_quick().cuStreamIsCapturing(c_void_p(stream), byref(status)) or status.value)


def has_happened(event: int) -> bool:
    return not _quick().cuEventQuery(c_void_p(event))


def record_context(index: int, event: int) -> None:
    """Record the event after the work queued on every stream of this GPU. This makes any capture fail."""
    if hasattr(_quick(), "cuCtxRecordEvent"):
        check(_quick().cuCtxRecordEvent(primary_context(index), c_void_p(event)))
    else:  # Before CUDA 12.5. An event that was never recorded counts as having happened.
        check(library().cuCtxSynchronize())
