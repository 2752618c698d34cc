"""The threads that read, write and do the host's share of the pixel work."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from gpuproc.core.errors import FatalError, InputError

Item = TypeVar("Item")
Value = TypeVar("Value")

HOST_BYTES = 2 << 30
# Past this, threads only queue for the GIL.
_MOST_DEFAULT_WORKERS = 32


def default_count() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_WORKERS)


def submit(pool: Executor, work: Callable[..., Value], *arguments: object) -> Future[Value]:
    try:
        return pool.submit(work, *arguments)
    except RuntimeError as error:
        raise FatalError(f"{error}; give a lower --workers") from error


class Workers:
    def __init__(self, count: int | None) -> None:
        self.count = count or default_count()
        self.pool = ThreadPoolExecutor(self.count, "gpuproc-worker")
        self.stopping = False
        self._held = 0
        self._released = threading.Condition()
        self._turn = threading.Lock()

    def stop(self) -> None:
        """Begin no further file."""
        self.stopping = True

    def map(self, work: Callable[[Item], Value], items: Sequence[Item]) -> list[Value | InputError]:
        """Each item's value or InputError. Any other error is raised, but only once all work has ended."""
        values: list[Value | InputError] = [InputError("the run was stopped")] * len(items)
        # The threads share one iterator: a future for each item would cost more than a small file does.
        remaining = iter(list(enumerate(items)))

        def drain() -> None:
            for index, item in remaining:
                if self.stopping:
                    return
                try:
                    values[index] = work(item)
                except InputError as error:
                    values[index] = InputError(str(error))  # The traceback would keep its pixels alive.

        futures = []
        try:
            for _ in range(min(self.count, len(items))):
                futures.append(submit(self.pool, drain))
        finally:
            wait(futures)
        for future in futures:
            future.result()
        return values

    @contextmanager
    def holding(self, nbytes: int) -> Iterator[None]:
        """Wait until so much host memory may be used. What is larger than the allowance goes alone."""
        with self._turn, self._released:
            self._released.wait_for(lambda: not self._held or self._held + nbytes <= HOST_BYTES)
            self._held += nbytes
        try:
            yield
        except MemoryError:
            raise InputError(f"not enough memory: it needs about {nbytes >> 20:,} MiB") from None
        finally:
            with self._released:
                self._held -= nbytes
                self._released.notify()
