"""Copies between the host and the GPU, through a pool of small pinned buffers: one a thread.

Pinning costs more than copying, so large images pass through in pieces. Every copy has ended by the time
its piece is handed on, so a buffer is never reused early and no other stream has anything to wait for.
"""

import threading
from collections.abc import Callable, Iterator

from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.cuda.image import DeviceImage

SLOT_BYTES = 4 << 20

# fill(piece, offset) puts the bytes from `offset` on into `piece`.
Fill = Callable[[memoryview, int], None]


class _Slot:
    def __init__(self, gpu: Gpu) -> None:
        gpu.activate()
        pinned = gpu.allocate_pinned(SLOT_BYTES)
        self.view, self.ptr, self.stream = pinned.data, pinned.ctypes.data, gpu.new_stream()


class PinnedPool:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._thread = threading.local()

    def upload(self, target: Buffer | DeviceImage, fill: Fill) -> None:
        """An image's bytes are its rows, packed."""
        slot, offset = self._slot(), 0
        for ptr, pitch, row_bytes, rows in _pieces(target, SLOT_BYTES):
            fill(slot.view[: row_bytes * rows], offset)
            self._gpu.copy_rows(ptr, pitch, slot.ptr, row_bytes, row_bytes, rows, slot.stream)
            slot.stream.synchronize()
            offset += row_bytes * rows

    def download(self, source: Buffer | DeviceImage) -> Iterator[memoryview]:
        """Pieces that are valid until the next is asked for. The work that makes them must have ended."""
        slot = self._slot()
        for ptr, pitch, row_bytes, rows in _pieces(source, SLOT_BYTES):
            self._gpu.copy_rows(slot.ptr, row_bytes, ptr, pitch, row_bytes, rows, slot.stream)
            slot.stream.synchronize()
            yield slot.view[: row_bytes * rows]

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
