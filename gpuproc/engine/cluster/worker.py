"""What a Dask worker does: keep one engine open, and run each task's samples through it."""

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
    """Consecutive samples, numbered from `first`. `fresh` has the indices of those that had no outputs yet.

    `key` and `wanted` also name events on the scheduler. The first attempt at this task sets `key`, and
    `wanted` is set while the client wants results. `deaths` counts the workers that died on these samples.
    """

    setup: Setup
    key: str
    wanted: str
    samples: Samples = NO_SAMPLES
    first: int = 0
    fresh: frozenset[int] = frozenset()
    deaths: int = 0


@dataclass(slots=True)
class Answer:
    """A task's result. `lost` means that an earlier attempt's worker died, so nothing was done now."""

    worker: str = ""
    device: str = ""
    fallback: str | None = None
    results: list[Results] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    stats: Timings = field(default_factory=Timings)
    error: Error | None = None
    lost: bool = False


_busy = threading.Lock()
_engines: dict[str, Engine] = {}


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
    """Free a finished run's memory. A task that is still running does this itself."""
    if _busy.acquire(blocking=False):
        try:
            if key in _engines:
                _close_engine()
        finally:
            _busy.release()


def _run(task: Task, engine: Engine, answer: Answer) -> bool:
    """Fill in the answer. Return False if the client no longer wants it."""
    if not _ask_scheduler("event_is_set", task.wanted):
        return False
    if _ask_scheduler("event_is_set", task.key):
        answer.lost = True
        return True
    _ask_scheduler("event_set", task.key)
    # Keep the outputs of an earlier attempt: they are complete, and another run may rely on them.
    ours = [index - task.first for index in task.fresh] if task.deaths else []
    engine.stats = answer.stats
    checked = time.monotonic()
    with contextlib.closing(engine.run(task.samples, task.first, ours)) as run:
        for results in run:
            answer.results.append(results)
            if time.monotonic() - checked > _SECONDS_BETWEEN_STOP_CHECKS:
                checked = time.monotonic()
                if not _ask_scheduler("event_is_set", task.wanted):
                    engine.stop()
    answer.summaries = engine.summaries
    return _ask_scheduler("event_is_set", task.wanted)


def _ask_scheduler(operation: str, event: str) -> bool:
    """Do what `distributed.Event` does, but without a client, which prints tracebacks when it stops."""
    from distributed import get_worker
    from distributed.utils import sync

    worker = get_worker()
    return bool(sync(worker.loop, getattr(worker.scheduler, operation), name=event))


def _in_client_folder(task: Task) -> contextlib.AbstractContextManager[None]:
    if os.path.isdir(task.setup.folder):
        return contextlib.chdir(task.setup.folder)
    spools = task.setup.settings.spool_folder
    paths = (path for each in task.samples.members() for path in (each.path, spools or each.output))
    if all(map(os.path.isabs, filter(None, paths))):
        return contextlib.nullcontext()
    raise FatalError(f"a worker cannot see {task.setup.folder}: a cluster needs a shared file system")


def _engine(setup: Setup) -> Engine:
    if setup.key not in _engines:
        _close_engine()
        _engines[setup.key] = Engine(setup.steps, setup.settings)
    return _engines[setup.key]


def _close_engine() -> None:
    while _engines:
        _engines.popitem()[1].close()
