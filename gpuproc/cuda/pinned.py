"""Copies between the host and the GPU, through a pool of small pinned buffers: one a thread.

Pinning costs more than copying, so large images pass through in pieces. Every copy has ended by the time
its piece is handed on, so a buffer is never reused early and no other stream has anything to wait for.
"""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.cuda.image import DeviceImage

SLOT_BYTES = 4 << 20
_MARGIN = 4096

# fill(piece, offset) puts the bytes from `offset` on into `piece`.
Fill = Callable[[memoryview, int], None]


class _Slot:
    def __init__(self, gpu: Gpu) -> None:
        gpu.activate()
        pinned = gpu.allocate_pinned(SLOT_BYTES + 2 * _MARGIN)
        self.view, self.ptr = pinned.data, pinned.ctypes.data
        self._gpu, self._stream = gpu, gpu.new_stream()

    def copy(
        self, target: int, target_pitch: int, source: int, pitch: int, row_bytes: int, rows: int
    ) -> None:
        if rows == 1:
            self._gpu.copy_pinned(target, source, row_bytes, self._stream)
        else:
            self._gpu.copy_rows(target, target_pitch, source, pitch, row_bytes, rows, self._stream)
        self._stream.synchronize()


class PinnedPool:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._thread = threading.local()

    def upload(self, target: Buffer | DeviceImage, fill: Fill) -> None:
        """An image's bytes are its rows, packed."""
        slot, offset = self._slot(), 0
        for ptr, pitch, row_bytes, rows in _pieces(target, SLOT_BYTES):
            fill(slot.view[: row_bytes * rows], offset)
            slot.copy(ptr, pitch, slot.ptr, row_bytes, row_bytes, rows)
            offset += row_bytes * rows

    def upload_bytes(self, target: Buffer | DeviceImage, data: memoryview) -> None:
        # NumPy copies without the GIL, where a memoryview would hold it.
        source = np.asarray(data)
        self.upload(target, lambda piece, at: np.copyto(np.asarray(piece), source[at : at + len(piece)]))

    def download(
        self, source: Buffer | DeviceImage, before: bytes = b"", after: bytes = b""
    ) -> Iterator[bytes | memoryview]:
        """Pieces that are valid until the next is asked for. The work that makes them must have ended.

        The bytes `before` and `after` share a piece with the rest where they can, which saves two writes.
        """
        slot = self._slot()
        if len(before) > _MARGIN:
            yield before
            before = b""
        start, end = _MARGIN - len(before), _MARGIN
        slot.view[start:end] = before
        for index, (ptr, pitch, row_bytes, rows) in enumerate(_pieces(source, SLOT_BYTES)):
            if index:
                yield slot.view[start:end]
                start = _MARGIN
            slot.copy(slot.ptr + _MARGIN, row_bytes, ptr, pitch, row_bytes, rows)
            end = _MARGIN + row_bytes * rows
        slot.view[end : end + len(after)] = after
        yield slot.view[start : end + len(after)]

    def _slot(self) -> _Slot:
        if not hasattr(self._thread, "slot"):
            self._thread.slot = _Slot(self._gpu)
        return self._thread.slot


def _pieces(memory: Buffer | DeviceImage, most: int) -> Iterator[tuple[int, int, int, int]]:
    """Address, pitch, bytes a row and rows: whole rows where one fits, else parts of one."""
    if isinstance(memory, Buffer):
        pitch, row_bytes, height = 0, memory.nbytes, 1
    else:
        pitch, row_bytes, height = memory.pitch, memory.spec.row_bytes, memory.height
    if row_bytes > most:
        for y in range(height):
            for x in range(0, row_bytes, most):
                yield memory.ptr + y * pitch + x, pitch, min(most, row_bytes - x), 1
    elif row_bytes:
        for y in range(0, height, most // row_bytes):
            yield memory.ptr + y * pitch, pitch, row_bytes, min(most // row_bytes, height - y)
