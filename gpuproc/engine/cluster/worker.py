"""What a Dask worker does: keep one engine warm, and put each task's files through it."""

import contextlib
import os
import threading
import time
from dataclasses import dataclass, field

from gpuproc.core.errors import Error, FatalError
from gpuproc.engine.engine import Engine
from gpuproc.engine.results import Results, Timings
from gpuproc.engine.settings import Settings
from gpuproc.ops.step import Step, Summary
from gpuproc.samples.table import Samples

_SECONDS_BETWEEN_STOP_CHECKS = 0.25
NO_SAMPLES = Samples((), ())


@dataclass(frozen=True, slots=True)
class Setup:
    """What all the tasks of a run share. `folder` is where its relative paths start."""

    key: str
    steps: tuple[Step, ...]
    settings: Settings
    folder: str


@dataclass(frozen=True, slots=True)
class Task:
    """Consecutive samples, numbered from `first`. `fresh` numbers those that were yet to be written.

    `key` and `going` also name events on the scheduler: one is set by the first attempt at this task,
    the other for as long as the client wants results. `deaths` counts the workers lost over these files.
    """

    setup: Setup
    key: str
    going: str
    samples: Samples = NO_SAMPLES
    first: int = 0
    fresh: frozenset[int] = frozenset()
    deaths: int = 0


@dataclass(slots=True)
class Answer:
    """`lost` says that an earlier attempt died with its worker, and that nothing was done this time."""

    worker: str = ""
    device: str = ""
    fallback: str | None = None
    results: list[Results] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    stats: Timings = field(default_factory=Timings)
    error: Error | None = None
    lost: bool = False


_busy = threading.Lock()
_warm: dict[str, tuple[Engine, contextlib.ExitStack]] = {}


def work(task: Task) -> Answer:
    from distributed import get_worker

    answer = Answer(worker=str(get_worker().name))
    with _busy:
        try:
            with _in_client_folder(task):
                engine = _engine(task.setup)
                answer.device, answer.fallback = engine.device, engine.fallback
                if task.samples and not _run(task, engine, answer):
                    _close_engine()
        except Error as error:
            answer.error = error
            _close_engine()
    return answer


def release(key: str) -> None:
    """Give a finished run's memory back. A task that is still at work will do so itself."""
    if _busy.acquire(blocking=False):
        try:
            if key in _warm:
                _close_engine()
        finally:
            _busy.release()


def _run(task: Task, engine: Engine, answer: Answer) -> bool:
    """Fill in the answer. False if the client stopped wanting it."""
    if not _ask_scheduler("event_is_set", task.going):
        return False
    if _ask_scheduler("event_is_set", task.key):
        answer.lost = True
        return True
    _ask_scheduler("event_set", task.key)
    # What an earlier attempt wrote is whole, and another run may count on it, so it stays.
    ours = [index - task.first for index in task.fresh] if task.deaths else []
    engine.stats = answer.stats
    checked = time.monotonic()
    with contextlib.closing(engine.run(task.samples, task.first, ours)) as run:
        for results in run:
            answer.results.append(results)
            if time.monotonic() - checked > _SECONDS_BETWEEN_STOP_CHECKS:
                checked = time.monotonic()
                if not _ask_scheduler("event_is_set", task.going):
                    engine.stop()
    answer.summaries = engine.summaries
    return _ask_scheduler("event_is_set", task.going)


def _ask_scheduler(operation: str, event: str) -> bool:
    """What `distributed.Event` does, less a client of its own, which prints tracebacks as a worker stops."""
    from distributed import get_worker
    from distributed.utils import sync

    worker = get_worker()
    return bool(sync(worker.loop, getattr(worker.scheduler, operation), name=event))


def _in_client_folder(task: Task) -> contextlib.AbstractContextManager[None]:
    if os.path.isdir(task.setup.folder):
        return contextlib.chdir(task.setup.folder)
    spools = task.setup.settings.spool_folder
    if all(
        os.path.isabs(path)
        for each in task.samples.members()
        for path in (each.path, spools or each.output)
        if path
    ):
        return contextlib.nullcontext()
    raise FatalError(f"a worker cannot see {task.setup.folder}: a cluster needs a shared file system")


def _engine(setup: Setup) -> Engine:
    if setup.key not in _warm:
        _close_engine()
        resources = contextlib.ExitStack()
        _warm[setup.key] = resources.enter_context(Engine(setup.steps, setup.settings)), resources
    return _warm[setup.key][0]


def _close_engine() -> None:
    while _warm:
        _, (_, resources) = _warm.popitem()
        resources.close()
