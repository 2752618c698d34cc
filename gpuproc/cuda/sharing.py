"""Stream ordering for memory that other streams and libraries read."""

import contextlib
from typing import Any

from gpuproc.cuda.gpu import Buffer, Gpu, Stream


class ForeignStream:
    """A stream that is known only by its handle, in the form that CuPy accepts."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


def cupy_stream(stream: Any) -> Stream:
    """A CuPy stream for a CuPy or PyTorch stream, or for a handle."""
    if hasattr(stream, "ptr"):
        return stream
    import cupy

    return cupy.cuda.Stream.from_external(ForeignStream(getattr(stream, "cuda_stream", stream)))


class SharedMemory:
    """Memory that is written and recycled in the order of one stream, its home.

    CuPy's pool hands freed memory to the next work on the same stream at once. So before this memory is
    let go, its home waits for every other stream that was given it.
    """

    def __init__(self, gpu: Gpu, buffer: Buffer, home: Stream) -> None:
        self.gpu = gpu
        self.buffer = buffer
        self.home = home
        self._readers: dict[int, Stream] = {}

    def lend_to(self, stream: Stream) -> None:
        if stream.ptr != self.home.ptr:
            stream.wait_event(self.gpu.record(self.home))
            self._readers[stream.ptr] = stream

    def take_back(self) -> None:
        """Order the home stream after all that the other streams have queued so far."""
        for stream in self._readers.values():
            self.home.wait_event(self.gpu.record(stream))

    def __del__(self) -> None:
        if self._readers:
            # At interpreter exit CUDA may be gone already, and the memory with it.
            with contextlib.suppress(Exception), self.gpu.activated():
                self.take_back()
