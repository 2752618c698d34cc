"""One CUDA device, through CuPy. Every call into CUDA that the engine makes is a method here."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpuproc.core.turns import waiting
from gpuproc.cuda import driver
from gpuproc.cuda.compiler import compile_cached, compile_with_neighbours
from gpuproc.cuda.kernel import Instance

Stream = Any
Event = Any

_ANY_DIRECTION = 4  # cudaMemcpyDefault
_OUT_OF_MEMORY = 2  # In the runtime's numbers and the driver's.
# PyTorch hands out its streams of one priority in turn, from a pool of this size.
_TORCH_STREAMS = 32


@dataclass(slots=True)
class Buffer:
    """A range of device memory, valid while `owner` lives."""

    ptr: int
    nbytes: int
    owner: Any

    def part(self, offset: int, nbytes: int) -> "Buffer":
        return Buffer(self.ptr + offset, nbytes, self.owner)


class Gpu:
    """One CUDA device. It owns the kernels loaded on it; callers own the memory and streams they ask for."""

    def __init__(self, index: int) -> None:
        import cupy

        self._cuda = cupy.cuda
        self._runtime = cupy.cuda.runtime
        self._pool = cupy.get_default_memory_pool()
        self._functions: dict[Instance, tuple[Any, Any]] = {}
        self._loading: dict[Instance, threading.Lock] = {}
        self._torch_streams: list[int] = []
        self.index = index
        properties = self._runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.architecture: int = properties["major"] * 10 + properties["minor"]
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.driver_version: int = driver.version()
        self.errors: tuple[type[Exception], ...] = (
            self._runtime.CUDARuntimeError,
            cupy.cuda.driver.CUDADriverError,
            driver.DriverError,
        )

    def activate(self) -> None:
        """Set up one of our own threads permanently, as `in_background` does for a block."""
        self._runtime.setDevice(self.index)
        driver.relax()

    def activated(self) -> Any:
        """A context in which this is the calling thread's device."""
        return driver.OnDevice(self.index)

    @contextlib.contextmanager
    def in_background(self) -> Iterator[None]:
        """As `activated`, for work on our own streams. It does not disturb a graph capture on any thread."""
        with self.activated(), driver.relaxed():
            yield

    def is_capturing(self, stream: Stream) -> bool:
        return driver.is_capturing(stream.ptr)

    def may_be_capturing(self) -> bool:
        """True if this thread's streams or PyTorch's are capturing. CUDA cannot say it of a whole GPU."""
        streams = [self.current_stream().ptr]
        if torch := driver.started_torch():
            if not self._torch_streams:
                self._torch_streams = [torch.Stream(self.index).cuda_stream for _ in range(_TORCH_STREAMS)]
            streams += [torch.current_stream(self.index).cuda_stream, *self._torch_streams]
        return any(map(driver.is_capturing, streams))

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
        if stream is self.current_stream():
            memory = self._cuda.alloc(nbytes)
        else:
            with stream:
                memory = self._cuda.alloc(nbytes)
        return Buffer(memory.ptr, nbytes, memory)

    def allocate_many_pooled(self, sizes: Sequence[int], stream: Stream) -> list[Buffer]:
        with stream:
            pieces = list(map(self._cuda.alloc, sizes))
        return [Buffer(memory.ptr, nbytes, memory) for memory, nbytes in zip(pieces, sizes, strict=True)]

    def release_pooled(self, stream: Stream) -> None:
        """Return to the driver what the pool keeps idle for `stream`."""
        self._pool.free_all_blocks(stream)

    def pin(self, ptr: int, nbytes: int) -> bool:
        """Pin host memory, and return True on success. Where that fails (WSL2), copies are only slower."""
        try:
            self._runtime.hostRegister(ptr, nbytes, 0)
        except self._runtime.CUDARuntimeError:
            return False
        return True

    def unpin(self, ptr: int) -> None:
        # A lost context has unpinned it already.
        with contextlib.suppress(*self.errors), self.in_background():
            self._runtime.hostUnregister(ptr)

    def new_stream(self) -> Stream:
        return self._cuda.Stream(non_blocking=True)

    def current_stream(self) -> Stream:
        return self._cuda.get_current_stream(self.index)

    def record(self, stream: Stream) -> Event:
        """Record an event after the work on `stream`.

        Waiting for it sleeps, while waiting for a stream spins.
        """
        event = self._cuda.Event(block=True, disable_timing=True)
        event.record(stream)
        return event

    def record_all_streams(self) -> Event:
        """Record an event after the work on all streams.

        Ask `may_be_capturing` first: this breaks a capture.
        """
        event = self._cuda.Event(disable_timing=True)
        driver.record_context(self.index, event.ptr)
        return event

    def has_happened(self, event: Event) -> bool:
        return driver.has_happened(event.ptr)

    def copy(self, target: int, source: int, nbytes: int, stream: Stream) -> None:
        self._runtime.memcpyAsync(target, source, nbytes, _ANY_DIRECTION, stream.ptr)

    def copy_to_pageable(self, target: int, source: int, nbytes: int, stream: Stream) -> None:
        """Returns once the bytes are there."""
        self.copy(target, source, nbytes, stream)
        stream.synchronize()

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
            self._copy_rectangle((target, target_pitch), (source, source_pitch), row_bytes, rows, stream)

    def _copy_rectangle(
        self, target: tuple[int, int], source: tuple[int, int], row_bytes: int, rows: int, stream: Stream
    ) -> None:
        """Each end is an address and a pitch."""
        self._runtime.memcpy2DAsync(*target, *source, row_bytes, rows, _ANY_DIRECTION, stream.ptr)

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
        _, function = self._functions.get(kernel) or waiting(self._load, kernel)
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
        compile = partial(compile_cached, afresh=True) if afresh else compile_with_neighbours
        return self._module_of(*compile(kernel, self.architecture, self.driver_version))

    def _module_of(self, name: str, cubin: bytes) -> tuple[Any, Any]:
        module = self._cuda.Module()
        module.load(cubin)
        return module, module.get_function(name)
