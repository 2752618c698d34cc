"""Reading many files at once, where storage is slow to answer.

Files in the page cache are quickest to read one by one, so the threads start only once a read has waited.
They hand over whole files, since a network disk would wait again on a second open. A file that gives any
trouble is left to the caller's own read, which reports it.
"""

import contextlib
import os
import resource
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from gpuproc.core.errors import InputError
from gpuproc.core.machine import memory_ulimit
from gpuproc.io.sources.files import has_changed, open_regular

# How many files, and how many bytes of them, a worker holds ahead of the one that it is at.
FILES_AHEAD, BYTES_AHEAD = 32, 32 << 20
_THREADS = 16
_MOST_BYTES = BYTES_AHEAD // 2
# One read in so many is checked for waiting, and reads no more than so much of a large file.
_PROBE_EVERY, _PROBE_BYTES = 8, 256 << 10


class Fetched(NamedTuple):
    status: os.stat_result
    data: bytes


class _Request:
    """`nbytes` is what it has taken of BYTES_AHEAD."""

    def __init__(self, path: str) -> None:
        self.path, self.nbytes, self.is_done = path, 0, False
        self.fetched: Fetched | None = None


class Prefetcher:
    """A context in which `prefetched` serves this thread. `paths` gives the files still to come, in order."""

    def __init__(self, paths: Callable[[], Iterable[str]]) -> None:
        self._paths, self._reads = paths, 0
        self._coming: deque[_Request] | None = None

    def __enter__(self) -> Self:
        _current.prefetcher = self
        return self

    def __exit__(self, *exception: object) -> None:
        _current.prefetcher = None
        if self._coming is not None:
            with self._lock:
                self._drop(len(self._coming))

    def take(self, path: str) -> Fetched | None:
        if self._coming is not None:
            return self._wait_for(path)
        self._reads += 1
        if self._reads % _PROBE_EVERY != 1:
            return None
        waits = _waits()
        fetched = _fetch(path, _PROBE_BYTES, lambda _: True)
        if _waits() > waits and not memory_ulimit():  # The threads' stacks would count against that limit.
            self._start(path)
        return fetched

    def _start(self, done: str) -> None:
        paths = dict.fromkeys(self._paths())
        paths.pop(done, None)
        self._coming = deque(map(_Request, paths))
        self._started = self._held = 0
        self._lock = threading.Lock()
        self._has_room, self._has_bytes, self._has_arrived = (
            threading.Condition(self._lock) for _ in range(3)
        )
        with contextlib.suppress(RuntimeError):  # With fewer threads, or none, it is only slower.
            for _ in range(min(_THREADS, len(paths))):
                # A thread that is stuck in a read must not keep the process from ending.
                threading.Thread(target=self._serve, name="gpuproc-prefetch", daemon=True).start()

    def _wait_for(self, path: str) -> Fetched | None:
        """Files before this one were not wanted after all."""
        assert self._coming is not None
        with self._lock:
            place = next((at for at, each in enumerate(self._coming) if each.path == path), None)
            if place is None:
                return None
            self._drop(place)
            request = self._coming[0]
            self._has_arrived.wait_for(lambda: request.is_done or not self._started)
            self._drop(1)
            return request.fetched

    def _drop(self, count: int) -> None:
        assert self._coming is not None
        for _ in range(count):
            request = self._coming.popleft()
            self._held, request.is_done = self._held - request.nbytes, True
        self._started = max(self._started - count, 0)
        self._has_room.notify(count if self._coming else _THREADS)
        self._has_bytes.notify_all()

    def _serve(self) -> None:
        while request := self._next_request():
            fetched = _fetch(request.path, _MOST_BYTES, lambda size: self._reserve(request, size))
            with self._lock:
                request.fetched, request.is_done = fetched, True
                self._has_arrived.notify()

    def _next_request(self) -> _Request | None:
        coming = self._coming
        assert coming is not None
        with self._lock:
            self._has_room.wait_for(lambda: self._started < FILES_AHEAD or self._started == len(coming))
            if self._started == len(coming):
                return None
            self._started += 1
            return coming[self._started - 1]

    def _reserve(self, request: _Request, nbytes: int) -> bool:
        """Wait for room. The next file always has it. False if this one is no longer wanted."""
        coming = self._coming
        assert coming is not None
        with self._lock:
            self._has_bytes.wait_for(
                lambda: request.is_done or request is coming[0] or self._held + nbytes <= BYTES_AHEAD
            )
            if not request.is_done:
                request.nbytes, self._held = nbytes, self._held + nbytes
            return not request.is_done


class _Current(threading.local):
    prefetcher: Prefetcher | None = None


_current = _Current()


def prefetched(path: str) -> Fetched | None:
    """The whole file, if this thread's Prefetcher has read it. Otherwise the caller reads it."""
    prefetcher = _current.prefetcher
    return None if prefetcher is None else prefetcher.take(path)


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def _fetch(path: str, most_bytes: int, reserve: Callable[[int], bool]) -> Fetched | None:
    with contextlib.suppress(InputError, ValueError, MemoryError), open_regular(path) as (descriptor, status):
        if status.st_size > most_bytes:
            os.read(descriptor, 1)  # That shows whether the storage waits.
        elif reserve(status.st_size):
            data = os.read(descriptor, status.st_size)
            if len(data) == status.st_size and not has_changed(descriptor, status):
                return Fetched(status, data)
    return None
