"""One CUDA device, through CuPy. Every call into CUDA that the engine makes is a method here."""

import contextlib
import ctypes
import mmap
import threading
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.cuda.compiler import compile_cached
from gpuproc.cuda.kernel import Instance

Stream = Any
Event = Any

_ANY_DIRECTION = 4  # cudaMemcpyDefault
_OUT_OF_MEMORY = 2  # In the runtime's numbers and the driver's.
# About what it costs to let go of the GIL and get it back, when threads are waiting for it.
_SPIN_SECONDS = 100e-6


@dataclass(frozen=True, slots=True)
class Buffer:
    """A range of device memory, valid while `owner` lives."""

    ptr: int
    nbytes: int
    owner: Any

    def part(self, offset: int, nbytes: int) -> "Buffer":
        return Buffer(self.ptr + offset, nbytes, self.owner)


def _driver_holding_the_gil() -> ctypes.PyDLL:
    """For the calls that every file costs: see syscalls.py. CuPy repeats one that fails, to raise."""
    driver, pointer = ctypes.PyDLL("libcuda.so.1"), ctypes.c_void_p
    driver.cuMemcpyAsync.argtypes = pointer, pointer, ctypes.c_size_t, pointer
    driver.cuEventRecord.argtypes = pointer, pointer
    driver.cuEventQuery.argtypes = (pointer,)
    return driver


class Gpu:
    def __init__(self, index: int) -> None:
        import cupy

        self._cuda = cupy.cuda
        self._runtime = cupy.cuda.runtime
        self._pool = cupy.get_default_memory_pool()
        self._functions: dict[Instance, tuple[Any, Any]] = {}
        self._loading: dict[Instance, threading.Lock] = {}
        self._driver = _driver_holding_the_gil()
        self.index = index
        properties = self._runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.architecture: int = properties["major"] * 10 + properties["minor"]
        self.runtime_version: int = self._runtime.runtimeGetVersion()
        self.errors: tuple[type[Exception], ...] = (
            self._runtime.CUDARuntimeError,
            cupy.cuda.driver.CUDADriverError,
        )

    def activate(self) -> None:
        """Make this the calling thread's device."""
        self._runtime.setDevice(self.index)

    def activated(self) -> Any:
        """A context in which this is the calling thread's device."""
        return self._cuda.Device(self.index)

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError) or getattr(error, "status", None) == _OUT_OF_MEMORY

    def free_bytes(self) -> int:
        return self._runtime.memGetInfo()[0]

    def allocate(self, nbytes: int) -> Buffer:
        """Memory straight from the driver, returned to it with its last reference. Raises MemoryError."""
        try:
            memory = self._cuda.Memory(nbytes)
        except self._runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError(f"the GPU has no room for {nbytes} bytes") from error
            raise
        return Buffer(memory.ptr, nbytes, memory)

    def allocate_pooled(self, nbytes: int, stream: Stream) -> Buffer:
        """Memory from CuPy's pool, which reuses it only in the order of `stream`."""
        with stream:
            memory = self._cuda.alloc(nbytes)
        return Buffer(memory.ptr, nbytes, memory)

    def release_pooled(self, stream: Stream) -> None:
        """Return to the driver what the pool keeps idle for `stream`."""
        self._pool.free_all_blocks(stream)

    def allocate_pinned(self, nbytes: int) -> Array:
        """Huge pages are pinned several times as fast as those that CUDA would allocate."""
        pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_DONTFORK)
            pages.madvise(mmap.MADV_HUGEPAGE)
        array = np.frombuffer(pages, np.uint8)
        array[:: mmap.PAGESIZE] = 0  # Faulted in here, and not under the driver's lock.
        try:
            self._runtime.hostRegister(array.ctypes.data, nbytes, 0)
        except self._runtime.CUDARuntimeError:  # Not every platform lets a program pin its own pages.
            memory = self._cuda.PinnedMemory(nbytes)
            view: Any = (ctypes.c_uint8 * nbytes).from_address(memory.ptr)
            view.owner = memory
            return np.frombuffer(view, np.uint8)
        weakref.finalize(array, self._unpin, array.ctypes.data, pages).atexit = False
        return array

    def _unpin(self, ptr: int, pages: mmap.mmap) -> None:
        """`pages` stay mapped until this has ended."""
        with contextlib.suppress(*self.errors), self.activated():
            self._runtime.hostUnregister(ptr)

    def new_stream(self) -> Stream:
        return self._cuda.Stream(non_blocking=True)

    def current_stream(self) -> Stream:
        return self._cuda.get_current_stream(self.index)

    def record(self, stream: Stream, timed: bool = False) -> Event:
        """An event after all that `stream` holds. Its `synchronize` sleeps, where a stream's spins."""
        event = self._cuda.Event(block=True, disable_timing=not timed)
        event.record(stream)
        return event

    def new_event(self) -> Event:
        return self._cuda.Event(block=True, disable_timing=True)

    def record_again(self, event: Event, stream: Stream) -> None:
        if self._driver.cuEventRecord(event.ptr, stream.ptr):
            event.record(stream)

    def has_happened(self, event: Event) -> bool:
        return not self._driver.cuEventQuery(event.ptr)

    def wait_briefly(self, event: Event) -> None:
        """Wait for an event that is about to happen."""
        patience = time.perf_counter() + _SPIN_SECONDS
        while not self.has_happened(event):
            if time.perf_counter() > patience:
                event.synchronize()
                return

    def seconds_between(self, start: Event, end: Event) -> float:
        return self._cuda.get_elapsed_time(start, end) / 1000

    def copy(self, target: int, source: int, nbytes: int, stream: Stream) -> None:
        self._runtime.memcpyAsync(target, source, nbytes, _ANY_DIRECTION, stream.ptr)

    def copy_pinned(
        self,
        target: int,
        target_pitch: int,
        source: int,
        pitch: int,
        row_bytes: int,
        rows: int,
        stream: Stream,
    ) -> None:
        """A `copy_rows` to or from pinned memory."""
        if rows > 1 or self._driver.cuMemcpyAsync(target, source, row_bytes, stream.ptr):
            self.copy_rows(target, target_pitch, source, pitch, row_bytes, rows, stream)

    def copy_rows(
        self,
        target: int,
        target_pitch: int,
        source: int,
        source_pitch: int,
        row_bytes: int,
        rows: int,
        stream: Stream,
    ) -> None:
        if rows == 1 or target_pitch == source_pitch == row_bytes:
            self.copy(target, source, row_bytes * rows, stream)
        else:
            self._runtime.memcpy2DAsync(
                target, target_pitch, source, source_pitch, row_bytes, rows, _ANY_DIRECTION, stream.ptr
            )

    def fill(self, target: int, byte: int, nbytes: int, stream: Stream) -> None:
        self._runtime.memsetAsync(target, byte, nbytes, stream.ptr)

    def launch(
        self,
        kernel: Instance,
        blocks: int,
        threads: int,
        arguments: Sequence[Any],
        shared: int,
        stream: Stream,
    ) -> None:
        _, function = self._functions.get(kernel) or self._load(kernel)
        function((blocks,), (threads,), tuple(arguments), shared, stream)

    def _load(self, kernel: Instance) -> tuple[Any, Any]:
        with self._loading.setdefault(kernel, threading.Lock()):
            if kernel not in self._functions:
                try:
                    self._functions[kernel] = self._module_and_function(kernel, afresh=False)
                except self.errors as error:
                    if self.is_out_of_memory(error):
                        raise
                    # The cache may hold the work of an NVRTC that is too new for this driver.
                    self._functions[kernel] = self._module_and_function(kernel, afresh=True)
        return self._functions[kernel]

    def _module_and_function(self, kernel: Instance, afresh: bool) -> tuple[Any, Any]:
        name, cubin = compile_cached(kernel, self.architecture, self.runtime_version, afresh)
        module = self._cuda.Module()
        module.load(cubin)
        return module, module.get_function(name)
