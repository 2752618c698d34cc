"""A page of shared memory on which workers show what they are at, so that a crash or a hang can be blamed."""

import mmap
import os

from gpuproc.engine.workers.memory_file import memory_file
from gpuproc.engine.workers.messages import MOST_FILES_AN_ORDER

NO_FILE = -1
# In place of the bytes of a file, while its steps run: they take as long as they take.
COMPUTING = -1

_FILE, _BYTES, _PROCESS = range(3)
_LINE = 64
_DESK_BYTES = _LINE + MOST_FILES_AN_ORDER


class Heartbeat:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory = memoryview(mmap.mmap(descriptor, 0))
        self._limit = self._memory[:8].cast("q")

    @classmethod
    def new(cls, desks: int) -> "Heartbeat":
        descriptor = memory_file(b"gpuproc-heartbeat")
        os.ftruncate(descriptor, _LINE + desks * _DESK_BYTES)
        return cls(descriptor)

    @property
    def limit(self) -> int:
        """No file of this number or higher is begun or written."""
        return self._limit[0]

    @limit.setter
    def limit(self, index: int) -> None:
        self._limit[0] = index

    def status(self, number: int) -> "WorkerStatus":
        return WorkerStatus(self._memory[_LINE + number * _DESK_BYTES :][:_DESK_BYTES], self._limit)


class WorkerStatus:
    """One worker's part. `written` marks, by position in its order, the files that it began to write."""

    def __init__(self, memory: memoryview, limit: memoryview) -> None:
        self._numbers, self.written, self._limit = memory[:_LINE].cast("q"), memory[_LINE:], limit

    def sit(self) -> None:
        self._numbers[_PROCESS] = os.getpid()

    def clear(self) -> None:
        self._numbers[_FILE], self._numbers[_BYTES] = NO_FILE, 0
        self.written[:] = bytes(len(self.written))

    def begin(self, index: int, nbytes: int = 0) -> bool:
        """Show the file, and how much of it is to be read, coded or written. False if it is not wanted."""
        self._numbers[_FILE], self._numbers[_BYTES] = index, nbytes
        return index < self._limit[0]

    @property
    def doing(self) -> tuple[int, int]:
        """What `begin` was last given."""
        return self._numbers[_FILE], self._numbers[_BYTES]

    def processor_time(self) -> list[bytes]:
        """Changes for as long as the worker computes."""
        try:
            with open(f"/proc/{self._numbers[_PROCESS]}/stat", "rb") as status:
                return status.read().rpartition(b")")[2].split()[11:13]
        except OSError:
            return []
