"""Stream ordering for memory that other streams and libraries read."""

import contextlib
import sys
from typing import Any

from gpuproc.cuda.gpu import Buffer, Gpu, Stream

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
    if handle not in DEFAULT_STREAMS and (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        current = torch.cuda.current_stream(gpu.index)
        if handle == current.cuda_stream:
            return current
    return handle


class SharedMemory:
    """Memory that is written and recycled in the order of one stream, its home.

    CuPy's pool hands freed memory to the next work on the same stream at once. So before this memory is
    let go, its home waits for every other stream that was given it.
    """

    __slots__ = ("_has_unknown_readers", "_readers", "buffer", "gpu", "home")

    def __init__(self, gpu: Gpu, buffer: Buffer, home: Stream) -> None:
        self.gpu = gpu
        self.buffer = buffer
        self.home = home
        self._readers: dict[int, Stream] = {}
        self._has_unknown_readers = False

    def lend_to(self, stream: Any) -> Stream:
        """Order a stream after the work that made the pixels, and give it as CuPy's."""
        queue = cupy_stream(stream)
        if queue.ptr != self.home.ptr:
            queue.wait_event(self.gpu.record(self.home))
            # A bare handle may be destroyed at any time, so it cannot be kept.
            if isinstance(stream, int) and stream not in DEFAULT_STREAMS:
                self._has_unknown_readers = True
            else:
                self._readers[queue.ptr] = queue
        return queue

    def take_back(self) -> None:
        """Order the home stream after all that the other streams have queued so far."""
        if self._has_unknown_readers:
            self.gpu.wait_for_all_streams()
            return
        for stream in self._readers.values():
            self.home.wait_event(self.gpu.record(stream))

    def __del__(self) -> None:
        if self._readers or self._has_unknown_readers:
            # At interpreter exit CUDA may be gone already, and the memory with it.
            with contextlib.suppress(Exception), self.gpu.activated():
                self.take_back()
