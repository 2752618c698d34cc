"""Memory that the owner of a run shares with its workers, and pins for the GPU.

It is made of memfd segments, since /dev/shm is only 64 MB in a container. Only the owner allocates regions.
"""

import bisect
import contextlib
import ctypes
import itertools
import mmap
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gpuproc.core.spec import Array, round_up
from gpuproc.core.turns import waiting
from gpuproc.engine.workers.messages import Region

if TYPE_CHECKING:
    from gpuproc.cuda.gpu import Gpu

SEGMENT_BYTES = 128 << 20
# A larger region gets a segment of its own. This limits their total size, unless only one is in use.
_MAX_OVERSIZE_BYTES = 1 << 30
_HUGE_PAGE = 2 << 20
_MFD_CLOEXEC, _MAP_FIXED, _MADV_POPULATE_WRITE, _MADV_COLLAPSE = 1, 0x10, 23, 25

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long
_libc.mmap.restype = ctypes.c_void_p
_libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_numbers = itertools.count()


def memory_file(label: bytes) -> int:
    """Do what `os.memfd_create` does, which conda's Python lacks."""
    descriptor: int = _libc.memfd_create(label, _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return descriptor


def map_segment(descriptor: int, populate: bool) -> Array:
    """Map a whole file at an address that is aligned for huge pages. Raise MemoryError on failure."""
    nbytes = os.fstat(descriptor).st_size
    try:
        space = np.frombuffer(mmap.mmap(-1, nbytes + _HUGE_PAGE, mmap.MAP_PRIVATE), np.uint8)
    except OSError as error:
        raise MemoryError(error.strerror) from None
    pages = space[-space.ctypes.data % _HUGE_PAGE :][:nbytes]
    flags = mmap.MAP_SHARED | _MAP_FIXED | mmap.MAP_POPULATE * populate
    address = pages.ctypes.data
    if _libc.mmap(address, nbytes, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, 0) != address:
        raise MemoryError("shared memory cannot be mapped")
    return pages


class Segment:
    """One memfd file, with its free ranges in `gaps`. It is kept for reuse if `lasts` is true."""

    def __init__(self, nbytes: int, lasts: bool) -> None:
        self.number, self.nbytes, self.lasts = next(_numbers), nbytes, lasts
        self.descriptor = memory_file(b"gpuproc-buffer")
        try:
            os.ftruncate(self.descriptor, nbytes)
            self.pages = map_segment(self.descriptor, populate=False)
        except BaseException:
            os.close(self.descriptor)
            raise
        self.ptr: int = self.pages.ctypes.data
        # Huge pages are ten times faster to make, pin, map and free. They need Linux 6.1.
        self.pages[::_HUGE_PAGE] = 0
        if _libc.madvise(self.ptr, nbytes, _MADV_COLLAPSE):
            _libc.madvise(self.ptr, nbytes, _MADV_POPULATE_WRITE)
        self.gaps = [(0, nbytes)]
        self._pinning = threading.Lock()
        self._pinned_for: Gpu | None = None
        self.is_ready = False  # True once pinning has been tried.

    def take(self, nbytes: int) -> Region | None:
        for position, (start, end) in enumerate(self.gaps):
            if end - start >= nbytes:
                self.gaps[position : position + 1] = [(start + nbytes, end)] if end - start > nbytes else []
                return Region(self.number, start, nbytes, self.lasts)
        return None

    def give_back(self, start: int, end: int) -> None:
        first = last = bisect.bisect(self.gaps, (start, end))
        if first and self.gaps[first - 1][1] == start:
            first, start = first - 1, self.gaps[first - 1][0]
        if last < len(self.gaps) and self.gaps[last][0] == end:
            last, end = last + 1, self.gaps[last][1]
        self.gaps[first:last] = [(start, end)]

    @property
    def is_idle(self) -> bool:
        return self.gaps == [(0, self.nbytes)]

    def pin(self, gpu: "Gpu") -> None:
        with self._pinning:
            if not self.is_ready:
                self._pinned_for = gpu if gpu.pin(self.ptr, self.nbytes) else None
                self.is_ready = True

    def close(self) -> None:
        if self._pinned_for is not None:
            self._pinned_for.unpin(self.ptr)
        os.close(self.descriptor)
        del self.pages


class SharedBuffer:
    """Owns segments and allocates regions in them. It grows as it is used, to about `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._segments: dict[int, Segment] = {}
        self._retired: set[int] = set()
        self._is_closed = False
        self._changed, self._changes = threading.Condition(), 0
        # A separate lock, so that regions can be taken and given back while a segment is made.
        self._growing = threading.Lock()

    def __getitem__(self, region: Region) -> Segment:
        return self._segments[region.segment]

    def address(self, region: Region, gpu: "Gpu") -> int:
        """Pin a region's segment, and return the region's address for a copy to or from the GPU."""
        if not (segment := self[region]).is_ready:
            waiting(segment.pin, gpu)
        return segment.ptr + region.offset

    def grow(self, nbytes: int) -> None:
        """Grow to `nbytes` before the memory is needed, with a thread for each segment."""

        def add() -> None:
            with contextlib.suppress(MemoryError):  # `take` will try again.
                self._add(size, True, 0)

        size = min(nbytes, SEGMENT_BYTES) or 1
        with self._growing:
            missing = 0 if self._is_closed else min(nbytes, self._max_bytes) - self._held(lasting=True)
            with contextlib.ExitStack() as threads, contextlib.suppress(RuntimeError):  # No more threads.
                for _ in range(0, missing, size):
                    thread = threading.Thread(target=add, name="gpuproc-buffer", daemon=True)
                    thread.start()
                    threads.callback(thread.join)

    def take(self, nbytes: int) -> Region | None:
        """Allocate a region. Return None if one must be given back first. Raise MemoryError if none fits."""
        nbytes = round_up(nbytes or 1, mmap.PAGESIZE)
        lasts = nbytes <= SEGMENT_BYTES
        if region := self._find(nbytes):
            return region
        with self._growing:
            if region := self._find(nbytes):
                return region
            held = self._held(lasts)
            fits_later = any(each.nbytes >= nbytes for each in self._usable(lasting=True))
            if lasts and fits_later and held >= self._max_bytes:
                return None
            if not lasts and held and held + nbytes > _MAX_OVERSIZE_BYTES:
                return None
            return self._add(min(2 * max(nbytes, held), SEGMENT_BYTES) if lasts else nbytes, lasts, nbytes)

    def wait_for(self, nbytes: int, is_wanted: Callable[[], bool]) -> Region | None:
        """Wait for a region. Return None if `is_wanted` is false, which is checked after each `wake`."""
        while True:
            seen = self._changes
            if not is_wanted():
                return None
            if region := self.take(nbytes):
                return region
            with self._changed:
                if seen == self._changes:
                    self._changed.wait()

    def wake(self) -> None:
        with self._changed:
            self._changes += 1
            self._changed.notify_all()

    def trim(self, region: Region, nbytes: int) -> Region:
        """Give back all but the start of a region."""
        kept = round_up(nbytes, mmap.PAGESIZE)
        if kept < region.nbytes:
            self.give_back(region._replace(offset=region.offset + kept, nbytes=region.nbytes - kept))
        return region._replace(nbytes=kept)

    def give_back(self, region: Region) -> None:
        with self._changed:
            segment = self[region]
            segment.give_back(region.offset, region.offset + region.nbytes)
            if not segment.lasts and segment.is_idle:
                self._segments.pop(region.segment).close()
            self.wake()

    def abandon(self, region: Region) -> None:
        """Stop using a region's segment, because a stalled read may still write to the region."""
        self._retired.add(region.segment)
        self.wake()

    def close(self) -> None:
        self._is_closed = True
        with self._growing:
            while self._segments:
                self._segments.popitem()[1].close()

    def _find(self, nbytes: int) -> Region | None:
        with self._changed:
            for segment in self._usable(lasting=True):
                if region := segment.take(nbytes):
                    return region
        return None

    def _usable(self, lasting: bool) -> list[Segment]:
        segments = list(self._segments.values())
        return [each for each in segments if each.lasts == lasting and each.number not in self._retired]

    def _held(self, lasting: bool) -> int:
        return sum(segment.nbytes for segment in self._usable(lasting))

    def _add(self, nbytes: int, lasts: bool, taken: int) -> Region | None:
        try:
            segment = Segment(round_up(nbytes, _HUGE_PAGE), lasts)
        except OSError as error:
            raise MemoryError(error.strerror) from None
        region = segment.take(taken) if taken else None
        self._segments[segment.number] = segment
        self.wake()
        return region
