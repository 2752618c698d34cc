"""One loop over a loader, made safe against what a training program may do to it."""

import os
import sys
import threading
import traceback
import warnings
from collections.abc import Generator, Iterator
from itertools import takewhile
from typing import TypeVar

from gpuproc.core.errors import UsageError

T = TypeVar("T")


class Access:
    """Lets one thread at a time use a loader, and only in the process where the loader is running."""

    def __init__(self) -> None:
        self.process: int | None = None
        self._lock = threading.RLock()

    @property
    def is_forked(self) -> bool:
        return self.process not in (None, os.getpid())

    def take(self) -> threading.RLock:
        """The lock to hold. In a forked child, a thread that is gone may be holding it."""
        if self.is_forked:
            raise UsageError(
                "this loader was started before the process was forked, and its workers are the parent's:"
                " use it in the process that started it, or make a new loader here"
            )
        return self._lock


class Pass(Iterator[T]):
    """A generator that threads can share. After an exception it raises, where a generator would just end."""

    def __init__(self, items: Generator[T, None, None], access: Access) -> None:
        self._items, self._access = items, access
        self._is_broken = False

    def __next__(self) -> T:
        with self._access.take():
            if self._is_broken:
                raise UsageError("this loop was ended by an error or an interrupt: start a new one")
            self._access.process, self._is_broken = os.getpid(), True
            item = next(self._items, None)
            self._is_broken = False
        if item is None:
            raise StopIteration
        return item

    def close(self) -> None:
        if not self._access.is_forked:
            with self._access.take():
                self._items.close()


def warn(message: str) -> None:
    """At the caller's own line, however many generators lie between."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = takewhile(lambda module: module.startswith("gpuproc."), modules)
    warnings.warn(message, RuntimeWarning, stacklevel=len(list(ours)) + 1)
