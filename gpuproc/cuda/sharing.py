"""Stream ordering for memory that other streams and libraries read."""

import contextlib
from typing import Any

from gpuproc.cuda.driver import started_torch
from gpuproc.cuda.gpu import Buffer, Gpu, Stream
from gpuproc.cuda.recycling import recycler

# The two handles of the legacy default stream, which is never destroyed.
DEFAULT_STREAMS = (0, 1)


class ForeignStream:
    """Another library's stream, which it keeps alive, or a bare handle, in the form that CuPy accepts."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, getattr(self._stream, "cuda_stream", self._stream)


def cupy_stream(stream: Any) -> Stream:
    """A CuPy stream for a CuPy or PyTorch stream, or for a handle."""
    if hasattr(stream, "ptr"):
        return stream
    import cupy

    return cupy.cuda.Stream.from_external(ForeignStream(stream))


def owner_of(handle: int, gpu: Gpu) -> Any:
    """The stream object behind a handle if it is CuPy's or PyTorch's current stream, or else the handle."""
    if handle == (current := gpu.current_stream()).ptr:
        return current
    if handle not in DEFAULT_STREAMS and (torch := started_torch()):
        current = torch.current_stream(gpu.index)
        if handle == current.cuda_stream:
            return current
    return handle


class SharedMemory:
    """Owns a buffer that is written and reused in the order of one stream, its `home`.

    CuPy's pool hands freed memory to the next work on the same stream at once. So before this memory is
    freed, its home waits for the other streams that we have used it on. Once it has been exported to another
    library, any stream may be using it, and it goes to the recycler instead.
    """

    __slots__ = ("_is_exported", "_readers", "buffer", "gpu", "home")

    def __init__(self, gpu: Gpu, buffer: Buffer, home: Stream) -> None:
        self._readers: dict[int, Stream] = {}
        self._is_exported = False
        self.gpu = gpu
        self.buffer = buffer
        self.home = home

    def export(self) -> None:
        recycler(self.gpu).hold(id(self), self.buffer, self.home)
        self._is_exported = True

    def use_on(self, stream: Any) -> Stream:
        """Make `stream` wait for the work that wrote the pixels, and return it as a CuPy stream."""
        gpu, queue = self.gpu, cupy_stream(stream)
        if queue.ptr != self.home.ptr:
            if gpu.is_capturing(queue) and not gpu.is_capturing(self.home):
                # A stream that is capturing cannot wait for work from outside its graph.
                with gpu.in_background():
                    gpu.record(self.home).synchronize()
            else:
                queue.wait_event(gpu.record(self.home))
            # A bare handle may be destroyed at any time, so it cannot be kept.
            if isinstance(stream, int) and stream not in DEFAULT_STREAMS:
                self.export()
            else:
                self._readers[queue.ptr] = queue
        return queue

    def wait_for_readers(self) -> None:
        """Make the home stream wait for all the work that the other streams have queued so far."""
        if self._is_exported and not self.gpu.may_be_capturing():
            self.home.wait_event(self.gpu.record_all_streams())
            return
        for stream in self._readers.values():
            if not self.gpu.is_capturing(stream):
                self.home.wait_event(self.gpu.record(stream))

    def __del__(self) -> None:
        if not (self._readers or self._is_exported):
            return
        # At interpreter exit CUDA may be gone already, and the memory with it.
        with contextlib.suppress(Exception):
            if not self._is_exported:
                with self.gpu.activated():
                    if any(map(self.gpu.is_capturing, (self.home, *self._readers.values()))):
                        self.export()
                    else:
                        self.wait_for_readers()
            if self._is_exported:
                recycler(self.gpu).give_back(id(self))
