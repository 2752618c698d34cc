"""Shared memory in which each worker shows its current file, so that a crash or hang fails that file."""

import mmap
import os

from gpuproc.engine.workers.messages import MAX_FILES_PER_ORDER
from gpuproc.engine.workers.shared_buffer import memory_file

NO_FILE = -1
# Shown in place of a file's size while its steps run. Steps have no time limit.
COMPUTING = -1

_FILE, _BYTES, _PROCESS = range(3)
_LINE = 64
_STATUS_BYTES = _LINE + MAX_FILES_PER_ORDER


class Heartbeat:
    """The whole of that memory: the limit, which the owner sets, and the status of each worker."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory = memoryview(mmap.mmap(descriptor, 0))
        self._limit = self._memory[:8].cast("q")

    @classmethod
    def new(cls, workers: int) -> "Heartbeat":
        descriptor = memory_file(b"gpuproc-heartbeat")
        os.ftruncate(descriptor, _LINE + workers * _STATUS_BYTES)
        return cls(descriptor)

    @property
    def limit(self) -> int:
        """Workers neither start nor write a sample with this index or a higher one."""
        return self._limit[0]

    @limit.setter
    def limit(self, index: int) -> None:
        self._limit[0] = index

    def status(self, number: int) -> "WorkerStatus":
        return WorkerStatus(self._memory[_LINE + number * _STATUS_BYTES :][:_STATUS_BYTES], self._limit)


class WorkerStatus:
    """One worker's status. `written` marks, by position in its order, the samples it began to write."""

    def __init__(self, memory: memoryview, limit: memoryview) -> None:
        self._numbers, self.written, self._limit = memory[:_LINE].cast("q"), memory[_LINE:], limit

    def record_pid(self) -> None:
        self._numbers[_PROCESS] = os.getpid()

    def clear(self) -> None:
        self._numbers[_FILE], self._numbers[_BYTES] = NO_FILE, 0
        self.written[:] = bytes(len(self.written))

    def begin(self, index: int, nbytes: int = 0) -> bool:
        """Show a sample and the bytes to read, encode or write. Return False if it is past the limit."""
        self._numbers[_FILE], self._numbers[_BYTES] = index, nbytes
        return index < self._limit[0]

    @property
    def current(self) -> tuple[int, int]:
        """The last arguments of `begin`."""
        return self._numbers[_FILE], self._numbers[_BYTES]

    def processor_time(self) -> list[bytes]:
        """Return the worker's CPU time, which changes while it computes."""
        try:
            with open(f"/proc/{self._numbers[_PROCESS]}/stat", "rb") as status:
                return status.read().rpartition(b")")[2].split()[11:13]
        except OSError:
            return []
