"""Work done out of order, and handed on in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, wait
from itertools import islice
from typing import TypeVar

from gpuproc.codecs.gpu.workers import submit

Item = TypeVar("Item")
Value = TypeVar("Value")


def in_order(
    pool: Executor,
    work: Callable[[Item], Value],
    items: Iterable[Item],
    ahead: int,
    hurry: Callable[[], None] = lambda: None,
    weigh: Callable[[Item], float] = lambda _: 0,
) -> Generator[Value, None, None]:
    """Like `pool.map`, but at most `ahead` items in front of its reader, which bounds memory.

    The items in front also weigh at most 1 together, unless there is only one.
    If it is left early it calls `hurry`, and waits for the work that has begun.
    """
    pending: deque[Future[Value]] = deque()
    weights: deque[float] = deque(maxlen=ahead)
    try:
        for item in items:
            weights.append(weigh(item))
            while pending and sum(islice(reversed(weights), len(pending) + 1)) > 1:
                yield _first(pending)
            pending.append(submit(pool, work, item))
            while pending and (len(pending) >= ahead or pending[0].done()):
                yield _first(pending)
        while pending:
            yield _first(pending)
    finally:
        if pending:
            begun = [future for future in pending if not future.cancel()]
            hurry()
            wait(begun)


def _first(pending: deque[Future[Value]]) -> Value:
    # It stays in the queue until it has ended, in case the wait is interrupted.
    value = pending[0].result()
    pending.popleft()
    return value
