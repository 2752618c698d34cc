"""Copies between the host and a lane, through a pool of small pinned buffers that threads share.

Pinning costs more than copying, so large images pass through in pieces. A buffer is used again only after
the event that follows its last copy.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane

SLOT_BYTES = 4 << 20
_MARGIN = 4096
# With so many buffers waiting for their copies, a thread waits too, rather than pin another.
_MOST_BUSY_SLOTS = 4

# fill(piece, offset) puts the bytes from `offset` on into `piece`.
Fill = Callable[[memoryview, int], None]


class _Slot:
    def __init__(self, gpu: Gpu) -> None:
        pinned = gpu.allocate_pinned(SLOT_BYTES + 2 * _MARGIN)
        self.view, self.ptr, self.copied = pinned.data, pinned.ctypes.data, gpu.new_event()

    def copy(
        self, lane: Lane, target: int, target_pitch: int, source: int, pitch: int, row_bytes: int, rows: int
    ) -> None:
        if rows == 1:
            lane.gpu.copy_pinned(target, source, row_bytes, lane.stream)
        else:
            lane.gpu.copy_rows(target, target_pitch, source, pitch, row_bytes, rows, lane.stream)
        lane.gpu.record_again(self.copied, lane.stream)


class PinnedPool:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._slots: deque[_Slot] = deque()
        self._thread = threading.local()

    def upload(self, lane: Lane, target: Buffer | DeviceImage, fill: Fill) -> None:
        """Queue the copies on the lane. An image's bytes are its rows, packed."""
        offset = 0
        for ptr, pitch, row_bytes, rows in _pieces(target):
            slot = self._take()
            try:
                fill(slot.view[: row_bytes * rows], offset)
                slot.copy(lane, ptr, pitch, slot.ptr, row_bytes, row_bytes, rows)
            finally:
                self._slots.append(slot)
            offset += row_bytes * rows

    def upload_bytes(self, lane: Lane, target: Buffer | DeviceImage, data: memoryview) -> None:
        # NumPy copies without the GIL, where a memoryview would hold it.
        source = np.asarray(data)
        self.upload(
            lane, target, lambda piece, at: np.copyto(np.asarray(piece), source[at : at + len(piece)])
        )

    def download(
        self, lane: Lane, source: Buffer | DeviceImage, before: bytes = b"", after: bytes = b""
    ) -> Iterator[bytes | memoryview]:
        """Pieces that are valid until the next is asked for.

        The bytes `before` and `after` share a piece with the rest where they can, which saves two writes.
        """
        if len(before) > _MARGIN:
            yield before
            before = b""
        slot, start, end = self._take(), _MARGIN - len(before), _MARGIN
        try:
            slot.view[start:end] = before
            for index, (ptr, pitch, row_bytes, rows) in enumerate(_pieces(source)):
                if index:
                    yield slot.view[start:end]
                    start = _MARGIN
                slot.copy(lane, slot.ptr + _MARGIN, row_bytes, ptr, pitch, row_bytes, rows)
                self._gpu.wait_briefly(slot.copied)
                end = _MARGIN + row_bytes * rows
            slot.view[end : end + len(after)] = after
            yield slot.view[start : end + len(after)]
        finally:
            self._slots.append(slot)

    def close(self) -> None:
        """Once the lanes are idle."""
        self._slots.clear()

    def _take(self) -> _Slot:
        if not hasattr(self._thread, "activated"):
            self._gpu.activate()
            self._thread.activated = True
        try:
            slot = self._slots.popleft()
        except IndexError:
            return _Slot(self._gpu)
        if self._gpu.has_happened(slot.copied):
            return slot
        if len(self._slots) < _MOST_BUSY_SLOTS:
            self._slots.appendleft(slot)
            return _Slot(self._gpu)
        self._gpu.wait_briefly(slot.copied)
        return slot


def _pieces(memory: Buffer | DeviceImage) -> Iterator[tuple[int, int, int, int]]:
    """Address, pitch, bytes a row and rows: whole rows where one fits a buffer, else parts of one."""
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
