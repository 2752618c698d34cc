"""`Gpu` over host memory. Work is done as it is queued, so streams and events have nothing to do."""

import contextlib
import ctypes
import threading
import time
import weakref
from functools import cache

import numpy as np

from gpuproc.core.errors import FatalError
from gpuproc.cuda.gpu import Buffer, Gpu
from tests.emulator.build import launcher

_libc = ctypes.CDLL(None)
_libc.free.argtypes = [ctypes.c_void_p]
_one_grid_at_a_time = threading.Lock()


class EmulatedCudaError(RuntimeError):
    pass


class _Launch(ctypes.Structure):
    _fields_ = (
        ("blocks", ctypes.c_uint),
        ("threads", ctypes.c_uint),
        ("shared", ctypes.c_ulong),
        ("count", ctypes.c_ulong),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("sizes", ctypes.POINTER(ctypes.c_ulong)),
    )


class _Immediate(contextlib.nullcontext):
    """A stream or an event."""

    ptr = 0

    def __init__(self):
        super().__init__()
        self.time = time.perf_counter()

    def synchronize(self):
        pass

    def wait_event(self, event):
        pass


class _Allocation:
    pass


class EmulatedGpu(Gpu):
    def __init__(self, capacity=4 << 30):
        self.index, self.name, self.architecture = 0, "emulated GPU", 90
        self.runtime_version = 0
        self.errors = (EmulatedCudaError,)
        self.capacity, self.allocated, self.peak = capacity, 0, 0
        self._accounting = threading.RLock()

    def activate(self):
        pass

    def activated(self):
        return contextlib.nullcontext()

    def free_bytes(self):
        return self.capacity - self.allocated

    def allocate(self, nbytes):
        with self._accounting:
            if nbytes > self.free_bytes():
                raise MemoryError(f"the GPU has no room for {nbytes} bytes")
            self.allocated += nbytes
            self.peak = max(self.peak, self.allocated)
        pointer, owner = ctypes.c_void_p(), _Allocation()
        assert _libc.posix_memalign(ctypes.byref(pointer), ctypes.c_size_t(256), ctypes.c_size_t(nbytes)) == 0
        ctypes.memset(pointer, 0xA5, min(nbytes, 64 << 20))
        weakref.finalize(owner, self._free, pointer.value, nbytes).atexit = False
        return Buffer(pointer.value, nbytes, owner)

    def _free(self, pointer, nbytes):
        _libc.free(pointer)
        with self._accounting:
            self.allocated -= nbytes

    def allocate_pooled(self, nbytes, stream):
        return self.allocate(nbytes)

    def release_pooled(self, stream):
        pass

    def allocate_pinned(self, nbytes):
        return np.empty(nbytes, np.uint8)

    def new_stream(self):
        return _Immediate()

    def current_stream(self):
        return _Immediate()

    def record(self, stream, timed=False):
        return _Immediate()

    def new_event(self):
        return _Immediate()

    def record_again(self, event, stream):
        pass

    def has_happened(self, event):
        return True

    def seconds_between(self, start, end):
        return end.time - start.time

    def copy(self, target, source, nbytes, stream):
        ctypes.memmove(target, source, nbytes)

    def copy_rows(self, target, target_pitch, source, source_pitch, row_bytes, rows, stream):
        for row in range(rows):
            ctypes.memmove(target + row * target_pitch, source + row * source_pitch, row_bytes)

    copy_pinned = copy_rows

    def fill(self, target, byte, nbytes, stream):
        ctypes.memset(target, byte, nbytes)

    def launch(self, kernel, blocks, threads, arguments, shared, stream):
        assert all(isinstance(item, np.generic | np.ndarray) and item.size == 1 for item in arguments)
        values = [np.array(item) for item in arguments]
        assert sum(value.nbytes for value in values) <= 4096, "kernel parameters are limited to 4 KiB"
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_ulong * len(values))(*(value.nbytes for value in values))
        with _one_grid_at_a_time:
            fault = launcher(kernel)(
                ctypes.byref(_Launch(blocks, threads, shared, len(values), pointers, sizes))
            )
        assert fault is None, f"{kernel.expression}: {fault.decode()}"


@cache
def open_emulated(index):
    if index:
        raise FatalError(f"there is no cuda:{index}: 1 GPU(s) are visible")
    return EmulatedGpu()
