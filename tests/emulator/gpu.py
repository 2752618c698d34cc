"""`Gpu` over host memory, with CUDA's rules for when work is done and when memory may be used again."""

import contextlib
import ctypes
import os
import threading
import weakref
from functools import cache

import numpy as np

from gpuproc.core.errors import FatalError
from gpuproc.cuda.compiler import nvrtc_version
from gpuproc.cuda.gpu import Buffer, Gpu
from tests.emulator.build import SANITIZE, launcher
from tests.emulator.limits import most_threads_and_shared_bytes
from tests.emulator.streams import Event, Stream

_libc = ctypes.CDLL(None)
_libc.free.argtypes = [ctypes.c_void_p]
_MOST_SPARE_BYTES = 1 << 20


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


class _Allocation:
    pass


class EmulatedGpu(Gpu):
    """`allocated` counts the bytes that the program holds, and `pinned` has the ranges that it has pinned."""

    def __init__(self, capacity=4 << 30):
        self.index, self.name, self.architecture, self.multiprocessors = 0, "emulated GPU", 90, 2
        self.driver_version = 0
        self.errors = (EmulatedCudaError,)
        self.capacity, self.allocated, self.peak = capacity, 0, 0
        self.pinned = {}
        self._accounting = threading.RLock()
        self._ranges, self._streams, self._thread = {}, [], threading.local()
        # For each stream and size, the block that was last freed: CuPy's pool hands it out again at once.
        self._spare = {}
        self.capturing, self._capture_faults = None, []
        self._default_stream = self.new_stream()

    def activate(self):
        self._thread.is_relaxed = True

    def activated(self):
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def in_background(self):
        before, self._thread.is_relaxed = getattr(self._thread, "is_relaxed", False), True
        try:
            yield
        finally:
            self._thread.is_relaxed = before

    @contextlib.contextmanager
    def capture(self):
        """As `torch.cuda.graph`, in CUDA's global mode. It raises at the end if the capture was spoilt."""
        self.capturing, self._capture_faults = self.new_stream(), []
        try:
            with self.capturing:
                yield
        finally:
            self.capturing = None
        if self._capture_faults:
            raise EmulatedCudaError(f"the capture failed: {self._capture_faults}")

    def spoil_capture(self, how):
        if self.capturing:
            self._capture_faults.append(f"{how} on {threading.current_thread().name}")

    def unsafe_call(self, what):
        if not getattr(self._thread, "is_relaxed", False):
            self.spoil_capture(what)

    def is_capturing(self, stream):
        return stream is self.capturing

    def may_be_capturing(self):
        return self.capturing is not None

    def free_bytes(self):
        return self.capacity - self.allocated

    def allocate(self, nbytes):
        self._count(nbytes)
        return self._own(self._malloc(nbytes), nbytes, None)

    def allocate_pooled(self, nbytes, stream):
        self._count(nbytes)
        return self._own(self._spare.pop((stream, nbytes), None) or self._malloc(nbytes), nbytes, stream)

    def allocate_many_pooled(self, sizes, stream):
        return [self.allocate_pooled(nbytes, stream) for nbytes in sizes]

    def release_pooled(self, stream):
        self.unsafe_call("memory was freed")
        for key in [key for key in list(self._spare) if key[0] is stream]:
            if pointer := self._spare.pop(key, None):
                self._free_in_order(pointer, stream)

    def _count(self, nbytes):
        with self._accounting:
            if nbytes > self.free_bytes():
                raise MemoryError(f"the GPU has no room for {nbytes} bytes")
            self.allocated += nbytes
            self.peak = max(self.peak, self.allocated)

    def _malloc(self, nbytes):
        self.unsafe_call("memory was allocated")
        pointer = ctypes.c_void_p()
        assert (
            _libc.posix_memalign(ctypes.byref(pointer), ctypes.c_size_t(256), ctypes.c_size_t(nbytes or 1))
            == 0
        )
        ctypes.memset(pointer, 0xA5, min(nbytes, 64 << 20))
        self._ranges[pointer.value] = nbytes
        return pointer.value

    def _own(self, pointer, nbytes, stream):
        owner = _Allocation()
        weakref.finalize(owner, self._let_go, pointer, nbytes, stream).atexit = False
        return Buffer(pointer, nbytes, owner)

    def _let_go(self, pointer, nbytes, stream):
        with self._accounting:
            self.allocated -= nbytes
        if stream is None:
            self.wait_for_all_streams()  # As cudaFree does.
            self._free(pointer)
        elif nbytes > _MOST_SPARE_BYTES or self._spare.setdefault((stream, nbytes), pointer) != pointer:
            self._free_in_order(pointer, stream)

    def _free_in_order(self, pointer, stream):
        stream.queue(lambda: self._free(pointer))

    def _free(self, pointer):
        ctypes.memset(pointer, 0x5A, min(self._ranges.pop(pointer), _MOST_SPARE_BYTES))
        _libc.free(pointer)

    def pin(self, ptr, nbytes):
        self.unsafe_call("memory was pinned")
        self.pinned[ptr] = nbytes
        return True

    def unpin(self, ptr):
        del self.pinned[ptr]

    def new_stream(self):
        self._streams.append(Stream(self))
        return self._streams[-1]

    def stream_stack(self):
        return vars(self._thread).setdefault("streams", [self._default_stream])

    def current_stream(self):
        return self.stream_stack()[-1]

    def record(self, stream):
        return Event(self, [stream])

    def record_all_streams(self):
        self.spoil_capture("an event was recorded on all streams")
        return Event(self, list(self._streams))

    def has_happened(self, event):
        return event.done

    def wait_for_all_streams(self):
        for stream in list(self._streams):
            stream.synchronize()

    def copy(self, target, source, nbytes, stream):
        self.copy_rows(target, nbytes, source, nbytes, nbytes, 1, stream)

    def copy_rows(self, target, target_pitch, source, source_pitch, row_bytes, rows, stream):
        """A pageable source is taken at once, as CUDA does. All else is left until it is waited for."""
        if not row_bytes * rows:
            return
        staged = None
        if not self._is_known(source):
            staged = ctypes.create_string_buffer(
                ctypes.string_at(source, source_pitch * (rows - 1) + row_bytes)
            )

        def move():
            start = source if staged is None else ctypes.addressof(staged)
            for row in range(rows):
                ctypes.memmove(target + row * target_pitch, start + row * source_pitch, row_bytes)

        stream.queue(move)

    def _is_known(self, address):
        ranges = [*self.pinned.copy().items(), *self._ranges.copy().items()]
        return any(start <= address < start + nbytes for start, nbytes in ranges)

    def fill(self, target, byte, nbytes, stream):
        stream.queue(lambda: ctypes.memset(target, byte, nbytes))

    def launch(self, kernel, blocks, threads, arguments, shared, stream):
        assert all(isinstance(item, np.generic | np.ndarray) and item.size == 1 for item in arguments)
        values, function = [np.array(item) for item in arguments], launcher(kernel)
        assert sum(value.nbytes for value in values) <= 4096, "kernel parameters are limited to 4 KiB"
        assert 0 < blocks < 2**31, "CUDA refuses such a grid"
        if not os.environ.get(SANITIZE) and nvrtc_version():
            most_threads, most_shared = most_threads_and_shared_bytes(kernel)
            assert threads <= most_threads and shared <= most_shared, "the smallest card refuses such a block"

        def run():
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            sizes = (ctypes.c_ulong * len(values))(*(value.nbytes for value in values))
            fault = function(ctypes.byref(_Launch(blocks, threads, shared, len(values), pointers, sizes)))
            assert fault is None, f"{kernel.expression}: {fault.decode()}"

        stream.queue(run)


@cache
def open_emulated(index):
    if index:
        raise FatalError(f"there is no cuda:{index}: 1 GPU(s) are visible")
    return EmulatedGpu()
