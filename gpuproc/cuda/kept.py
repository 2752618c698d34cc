"""Tables that a step makes once and that stay on the GPU for all its batches, such as a lens's map."""

import threading
from collections.abc import Callable, Hashable

from gpuproc.cuda.gpu import Buffer, Gpu


class KeptTables:
    """It owns the tables, which take at most `most_bytes`. None is dropped before `close`."""

    def __init__(self, gpu: Gpu, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._gpu, self._tables, self._lock = gpu, dict[Hashable, Buffer](), threading.Lock()

    def get(self, key: Hashable, nbytes: int, fill: Callable[[Buffer], None]) -> Buffer | None:
        """The table, or None if there is no room. Every lane reads it, so `fill` must wait for its work."""
        with self._lock:
            if key not in self._tables:
                if nbytes + sum(each.nbytes for each in self._tables.values()) > self.most_bytes:
                    return None
                fill(table := self._gpu.allocate(nbytes))
                self._tables[key] = table
            return self._tables[key]

    def close(self) -> None:
        self._tables.clear()
