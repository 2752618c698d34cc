"""A budget of GPU memory, from which each batch gets one large block (an arena) that is then reused."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpuproc.cuda.gpu import Buffer, Gpu


class Arenas:
    """Owns the arenas. A batch holds one for the length of a `with` block."""

    def __init__(self, gpu: Gpu, budget: int) -> None:
        """`budget` may be lowered later, and then applies from the next request on."""
        self.budget = budget
        self._gpu = gpu
        self._idle: list[Buffer] = []
        self._in_use = 0
        self._returned = threading.Condition()
        # Held while waiting, so that a large request is not starved by small ones.
        self._turn = threading.Lock()

    @contextmanager
    def reserve(self, nbytes: int) -> Iterator[Buffer]:
        """Wait for an arena, and yield it. Raise MemoryError if the GPU is full while none is in use."""
        with self._turn, self._returned:
            while (arena := self._find(nbytes)) is None:
                self._returned.wait()
            self._in_use += arena.nbytes
        try:
            # The caller's view does not own the memory, so a stray reference cannot break the budget.
            yield Buffer(arena.ptr, arena.nbytes, None)
        finally:
            with self._returned:
                self._in_use -= arena.nbytes
                self._idle.append(arena)
                del arena
                self._returned.notify()

    def close(self) -> None:
        """Free the idle arenas."""
        with self._returned:
            self._idle.clear()

    def _find(self, nbytes: int) -> Buffer | None:
        if self._in_use and self._in_use + nbytes > self.budget:
            return None
        self._idle.sort(key=lambda arena: arena.nbytes)
        self._free_idle_until(self.budget)
        for index in range(len(self._idle)):
            if self._idle[index].nbytes >= nbytes:
                return self._idle.pop(index)
        self._free_idle_until(self.budget - nbytes)
        try:
            return self._gpu.allocate(nbytes)
        except MemoryError:
            if not self._idle and not self._in_use:
                raise
        if not self._idle:
            return None
        self._idle.clear()
        return self._find(nbytes)

    def _free_idle_until(self, held: int) -> None:
        while self._idle and self._in_use + sum(arena.nbytes for arena in self._idle) > held:
            del self._idle[0]
