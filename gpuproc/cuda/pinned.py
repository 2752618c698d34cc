"""Copies between the host and a lane, through a pool of pinned buffers.

Pinning costs more than copying, so large images pass through in pieces. Workers share small buffers, and each
lane's own thread has a window for several files. A buffer is used again only after the event that follows its
last copy.
"""

import threading
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane

SLOT_BYTES = 4 << 20
WINDOW_BYTES = 64 << 20
# With so many buffers waiting for their copies, a thread waits too, rather than pin another.
_MOST_BUSY_SLOTS = 4
# If all lanes read at once they also finish at once, and the GPU and the cores take turns at being idle.
MOST_READING_LANES = 3

# Rows of device memory: address, pitch, bytes a row, and how many.
Rows = tuple[int, int, int, int]


class Slot:
    """A pinned buffer, in which rows lie packed."""

    def __init__(self, gpu: Gpu, nbytes: int) -> None:
        self.array = gpu.allocate_pinned(nbytes)
        self.view, self.ptr, self.copied = self.array.data, self.array.ctypes.data, gpu.new_event()

    def upload(self, lane: Lane, target: Rows) -> None:
        ptr, pitch, row_bytes, rows = target
        lane.gpu.copy_pinned(ptr, pitch, self.ptr, row_bytes, row_bytes, rows, lane.stream)
        lane.gpu.record_again(self.copied, lane.stream)

    def download(self, lane: Lane, source: Rows, place: int = 0) -> int:
        """Queue the copy, and give the place where it ends."""
        ptr, pitch, row_bytes, rows = source
        lane.gpu.copy_pinned(self.ptr + place, row_bytes, ptr, pitch, row_bytes, rows, lane.stream)
        return place + row_bytes * rows


class PinnedPool:
    def __init__(self, gpu: Gpu, files_a_window: int) -> None:
        self._gpu, self._files_a_window = gpu, files_a_window
        self._slots: deque[Slot] = deque()
        self._windows: dict[int, Slot] = {}
        self._thread = threading.local()
        self.turn_to_read = threading.Semaphore(MOST_READING_LANES)

    def upload(self, lane: Lane, target: DeviceImage, data: memoryview) -> None:
        """Queue the copies of packed rows on the lane."""
        source = np.asarray(data)  # NumPy copies without the GIL, where a memoryview would hold it.
        for rows in _pieces(target):
            slot, size = self.take(), rows[2] * rows[3]
            slot.array[:size], source = source[:size], source[size:]
            slot.upload(lane, rows)
            self.give_back(slot)

    def download(
        self, lane: Lane, source: Buffer | DeviceImage, before: bytes = b"", after: bytes = b""
    ) -> "Download":
        return Download(self, lane, source, before, after)

    def windowfuls(self, spans: Sequence[tuple[int, int]]) -> Iterator[slice]:
        """Cut ascending (start, end) spans, each a file's, into runs that fit a window."""
        first = 0
        for index, (_, end) in enumerate(spans):
            if index - first == self._files_a_window or end - spans[first][0] > WINDOW_BYTES:
                yield slice(first, index)
                first = index
        if spans:
            yield slice(first, len(spans))

    def window(self, nbytes: int) -> Slot:
        """The calling thread's window, once its last upload has ended."""
        thread = threading.get_ident()
        if window := self._windows.get(thread):
            self._gpu.wait_briefly(window.copied)
        if window is None or len(window.view) < nbytes:
            size = min(max(1 << nbytes.bit_length(), SLOT_BYTES), WINDOW_BYTES)
            window = self._windows[thread] = Slot(self._gpu, size)
        return window

    def take(self) -> Slot:
        if not hasattr(self._thread, "activated"):
            self._gpu.activate()
            self._thread.activated = True
        try:
            slot = self._slots.popleft()
        except IndexError:
            return Slot(self._gpu, SLOT_BYTES)
        if not self._gpu.has_happened(slot.copied) and len(self._slots) < _MOST_BUSY_SLOTS:
            self._slots.appendleft(slot)
            return Slot(self._gpu, SLOT_BYTES)
        self._gpu.wait_briefly(slot.copied)
        return slot

    def give_back(self, slot: Slot) -> None:
        self._slots.append(slot)

    def close(self) -> None:
        """Once the lanes are idle."""
        self._slots.clear()
        self._windows.clear()


class Download:
    """A file's bytes: some from the host, then a lane's memory, then some more from the host."""

    def __init__(
        self, pool: PinnedPool, lane: Lane, source: Buffer | DeviceImage, before: bytes, after: bytes
    ) -> None:
        self._pool, self._lane, self._source, self._before, self._after = pool, lane, source, before, after
        self.size = len(before) + (source if isinstance(source, Buffer) else source.spec).nbytes + len(after)
        self.is_small = self.size <= SLOT_BYTES

    def __iter__(self) -> Iterator[bytes | memoryview]:
        """Pieces that are valid until the next is asked for."""
        if self._before:
            yield self._before
        lane, slot = self._lane, self._pool.take()
        try:
            for rows in _pieces(self._source):
                end = slot.download(lane, rows)
                lane.gpu.record_again(slot.copied, lane.stream)
                lane.gpu.wait_briefly(slot.copied)
                yield slot.view[:end]
        finally:
            self._pool.give_back(slot)
        if self._after:
            yield self._after

    def queue_into(self, window: Slot, place: int) -> None:
        """All of it is there once the lane is idle."""
        end = place + len(self._before)
        window.view[place:end] = self._before
        for rows in _pieces(self._source):
            end = window.download(self._lane, rows, end)
        window.view[end : end + len(self._after)] = self._after


def _pieces(memory: Buffer | DeviceImage) -> Iterator[Rows]:
    """Whole rows where one fits a buffer, else parts of one."""
    if isinstance(memory, Buffer):
        pitch, row_bytes, height = 0, memory.nbytes, 1
    else:
        pitch, row_bytes, height = memory.pitch, memory.spec.row_bytes, memory.height
    if row_bytes > SLOT_BYTES:
        for y in range(height):
            for x in range(0, row_bytes, SLOT_BYTES):
                yield memory.ptr + y * pitch + x, pitch, min(SLOT_BYTES, row_bytes - x), 1
    elif row_bytes:
        for y in range(0, height, SLOT_BYTES // row_bytes):
            yield memory.ptr + y * pitch, pitch, row_bytes, min(SLOT_BYTES // row_bytes, height - y)
