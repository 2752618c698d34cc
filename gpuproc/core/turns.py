"""Threads that run Python in turns, from one real wait to the next.

NumPy and CuPy release the GIL in hundreds of calls for each batch. If another thread wants it just then, each
call becomes a switch between cores, and the switches cost several times as much as the work. A thread that
waits for its turn does not want the GIL. Turns only save time: they are no way to exclude another thread.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# After this long a thread goes on without its turn, so that one which is blocked holds up no other.
_PATIENCE_SECONDS = 0.03


class _Own(threading.local):
    turns: "Turns | None" = None
    has_turn = False


_own = _Own()


class Turns:
    """A context in which this thread takes turns with the others that are in it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        _own.has_turn = self._lock.acquire(timeout=_PATIENCE_SECONDS)
        _own.turns = self

    def __exit__(self, *exception: object) -> None:
        has_turn, _own.turns, _own.has_turn = _own.has_turn, None, False
        if has_turn:
            self._lock.release()


def waiting(wait: Callable[..., T], *arguments: Any) -> T:
    """Call a function that blocks. If this thread takes turns, the others have theirs meanwhile."""
    if (turns := _own.turns) is None:
        return wait(*arguments)
    turns.__exit__()
    try:
        return wait(*arguments)
    finally:
        turns.__enter__()
