"""Keep memory that was exported to another library out of the pool until no stream can be using it.

The library tells us only the stream on which it took the memory. It may then use any other, and PyTorch
ignores `record_stream` for memory that is not its own. So we wait for an event after the work of all streams.
"""

import threading
from collections import deque
from functools import cache
from typing import NamedTuple

from gpuproc.cuda.gpu import Buffer, Event, Gpu, Stream

# Small buffers share an event, until they are this many or this large together.
_BUFFERS_AN_EVENT = 256
_BYTES_AN_EVENT = 16 << 20
# Past this, the streams that will reuse the memory wait for the event, so that no more has to be allocated.
_MOST_WAITING_BYTES = 512 << 20


class _Waiting(NamedTuple):
    event: Event
    buffers: list[tuple[Buffer, Stream]]
    nbytes: int


class Recycler:
    """Owns exported buffers until they are safe to reuse. A buffer's `home` is its stream in the pool."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._exported: dict[int, tuple[Buffer, Stream]] = {}
        self._returned: deque[tuple[Buffer, Stream]] = deque()
        self._returned_bytes = 0
        self._waiting: deque[_Waiting] = deque()
        self._lock = threading.Lock()

    def hold(self, key: int, buffer: Buffer, home: Stream) -> None:
        """Hold the buffer from now on, so that an interrupted destructor cannot free it early."""
        self._exported[key] = buffer, home

    def give_back(self, key: int) -> None:
        """The other library has released the buffer. Destructors call this, on any thread and at any time."""
        self._returned.append(returned := self._exported[key])
        self._returned_bytes += returned[0].nbytes
        del self._exported[key], returned
        if self._returned_bytes >= _BYTES_AN_EVENT or len(self._returned) >= _BUFFERS_AN_EVENT:
            self.collect(_MOST_WAITING_BYTES)

    def collect(self, most_waiting_bytes: int = 0) -> None:
        """Give memory back to the pool. During a graph capture, that is left to a later call."""
        if not (self._returned or self._waiting) or self._lock.locked():
            return
        with self._lock, self._gpu.in_background():
            if not self._gpu.may_be_capturing():
                self._record()
                self._release(most_waiting_bytes)

    def _record(self) -> None:
        # Counted first: one that is returned after the event is recorded must wait for the next event.
        if count := len(self._returned):
            event, self._returned_bytes = self._gpu.record_all_streams(), 0
            buffers = [self._returned[at] for at in range(count)]
            self._waiting.append(_Waiting(event, buffers, sum(buffer.nbytes for buffer, _ in buffers)))
            for _ in buffers:
                self._returned.popleft()

    def _release(self, most_waiting_bytes: int) -> None:
        # Waiting is the last resort, since the event also comes after the decoding of later batches.
        while self._waiting:
            oldest = self._waiting[0]
            if not self._gpu.has_happened(oldest.event):
                if 0 < most_waiting_bytes >= sum(each.nbytes for each in self._waiting):
                    return
                for home in {home.ptr: home for _, home in oldest.buffers}.values():
                    home.wait_event(oldest.event)
            self._waiting.popleft()


@cache
def recycler(gpu: Gpu) -> Recycler:
    return Recycler(gpu)
