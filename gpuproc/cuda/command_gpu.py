"""The GPU of a command, through the driver alone.

CuPy takes 0.1 to 0.2 s to import, and a command shares no array or stream with it.
"""

import contextlib
import ctypes
from collections.abc import Sequence
from typing import Any

from gpuproc.cuda import driver
from gpuproc.cuda.gpu import Buffer, Event, Gpu, Stream

# The numbers of cuda.h.
_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76
_NON_BLOCKING, _SLEEPING_WITHOUT_TIMING, _UNIFIED = 1, 3, 4
_NO_CONTEXT = 201


class _Handle:
    """Owns something that the driver has made, and gives it back with the last reference."""

    def __init__(self, gpu: "CommandGpu", ptr: int, destroy: str | None) -> None:
        self._gpu, self.ptr, self._destroy = gpu, ptr, destroy

    def __del__(self) -> None:
        if self._destroy:
            with contextlib.suppress(driver.DriverError):  # A lost context has destroyed it already.
                self._gpu.call(self._destroy, self.ptr)


class _Stream(_Handle):
    def synchronize(self) -> None:
        self._gpu.call("cuStreamSynchronize", self.ptr)

    def wait_event(self, event: Event) -> None:
        self._gpu.call("cuStreamWaitEvent", self.ptr, event.ptr, 0)


class _Event(_Handle):
    def synchronize(self) -> None:
        self._gpu.call("cuEventSynchronize", self.ptr)


class _InUse:
    """Memory that is freed only after the work of a stream."""

    def __init__(self, buffer: Buffer, stream: Stream) -> None:
        self._buffer, self._stream = buffer, stream

    def __del__(self) -> None:
        with contextlib.suppress(driver.DriverError):
            self._stream.synchronize()


class CommandGpu(Gpu):
    """It has no pool of memory, and exports nothing to other libraries."""

    def __init__(self, index: int) -> None:
        self.index, self.errors = index, (driver.DriverError,)
        self._library, self._functions, self._loading = driver.library(), {}, {}
        device, name = self._made("cuDeviceGet", index), ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", ctypes.addressof(name), len(name), device)
        self.name = name.value.decode()
        self.multiprocessors, major, minor = (
            self._made("cuDeviceGetAttribute", each, device) for each in (_MULTIPROCESSORS, _MAJOR, _MINOR)
        )
        self.architecture, self.driver_version = 10 * major + minor, driver.version()

    def call(self, name: str, *numbers: int) -> None:
        """Call a function of the driver. Each argument, an address too, is passed as 64 bits."""
        function, arguments = getattr(self._library, name), list(map(ctypes.c_uint64, numbers))
        if (status := function(*arguments)) == _NO_CONTEXT:  # On a thread that was not activated.
            with self.activated():
                status = function(*arguments)
        driver.check(status)

    def _made(self, name: str, *numbers: int) -> int:
        """Call a function whose first argument receives its result."""
        result = ctypes.c_uint64()
        self.call(name, ctypes.addressof(result), *numbers)
        return result.value

    def activate(self) -> None:
        self.call("cuCtxSetCurrent", driver.primary_context(self.index).value or 0)

    def free_bytes(self) -> int:
        total = ctypes.c_uint64()
        return self._made("cuMemGetInfo_v2", ctypes.addressof(total))

    def allocate(self, nbytes: int) -> Buffer:
        try:
            memory = _Handle(self, self._made("cuMemAlloc_v2", max(nbytes, 1)), "cuMemFree_v2")
        except driver.DriverError as error:
            if self.is_out_of_memory(error):
                raise MemoryError(f"the GPU has no room for {nbytes} bytes") from error
            raise
        return Buffer(memory.ptr, nbytes, memory)

    def allocate_pooled(self, nbytes: int, stream: Stream) -> Buffer:
        buffer = self.allocate(nbytes)
        return Buffer(buffer.ptr, nbytes, _InUse(buffer, stream))

    def release_pooled(self, stream: Stream) -> None:
        pass

    def pin(self, ptr: int, nbytes: int) -> bool:
        try:
            self.call("cuMemHostRegister_v2", ptr, nbytes, 0)
        except driver.DriverError:
            return False
        return True

    def unpin(self, ptr: int) -> None:
        with contextlib.suppress(driver.DriverError):
            self.call("cuMemHostUnregister", ptr)

    def new_stream(self) -> Stream:
        return _Stream(self, self._made("cuStreamCreate", _NON_BLOCKING), "cuStreamDestroy_v2")

    def current_stream(self) -> Stream:
        return _Stream(self, 0, None)

    def record(self, stream: Stream) -> Event:
        event = _Event(self, self._made("cuEventCreate", _SLEEPING_WITHOUT_TIMING), "cuEventDestroy_v2")
        self.call("cuEventRecord", event.ptr, stream.ptr)
        return event

    def copy(self, target: int, source: int, nbytes: int, stream: Stream) -> None:
        if nbytes:
            self.call("cuMemcpyAsync", target, source, nbytes, stream.ptr)

    def _copy_rectangle(
        self, target: tuple[int, int], source: tuple[int, int], row_bytes: int, rows: int, stream: Stream
    ) -> None:
        # CUDA_MEMCPY2D. Each end has x, y, the type of memory, a host address, an address, an array, a pitch.
        ends = [word for ptr, pitch in (source, target) for word in (0, 0, _UNIFIED, 0, ptr, 0, pitch)]
        request = (ctypes.c_uint64 * 16)(*ends, row_bytes, rows)
        self.call("cuMemcpy2DAsync_v2", ctypes.addressof(request), stream.ptr)

    def fill(self, target: int, byte: int, nbytes: int, stream: Stream) -> None:
        if nbytes:
            self.call("cuMemsetD8Async", target, byte & 255, nbytes, stream.ptr)

    def _module_of(self, name: str, cubin: bytes) -> tuple[Any, Any]:
        image, symbol = ctypes.create_string_buffer(cubin), ctypes.create_string_buffer(name.encode())
        module = self._made("cuModuleLoadData", ctypes.addressof(image))
        function = self._made("cuModuleGetFunction", module, ctypes.addressof(symbol))

        def launch(
            grid: tuple[int], block: tuple[int], values: Sequence[Any], shared: int, on: Stream
        ) -> None:
            table = (ctypes.c_char_p * len(values))(*[value.tobytes() for value in values])
            sizes = *grid, 1, 1, *block, 1, 1, shared
            self.call("cuLaunchKernel", function, *sizes, on.ptr, ctypes.addressof(table), 0)

        return image, launch
