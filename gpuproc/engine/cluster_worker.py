"""What a Dask worker does: keep one engine warm, and put each task's files through it."""

import contextlib
import os
import threading
import time
from dataclasses import dataclass, field

from gpuproc.core.errors import Error, FatalError
from gpuproc.engine.engine import Engine
from gpuproc.engine.job import Result, Settings, Stats
from gpuproc.io.jobs import Job
from gpuproc.ops.base import Operation

_SECONDS_BETWEEN_STOP_CHECKS = 0.25


@dataclass(frozen=True, slots=True)
class Recipe:
    """What all the tasks of a run share. `folder` is where its relative paths start."""

    key: str
    steps: tuple[Operation, ...]
    settings: Settings
    folder: str


@dataclass(frozen=True, slots=True)
class Task:
    """A run of files. `absent` holds those of their outputs that did not exist when it was made.

    `key` and `going` also name events on the scheduler: one is set by the first attempt at this task,
    the other for as long as the client wants results. `deaths` counts the workers lost over these files.
    """

    recipe: Recipe
    key: str
    going: str
    jobs: tuple[Job, ...] = ()
    absent: frozenset[str] = frozenset()
    deaths: int = 0


@dataclass(slots=True)
class Reply:
    """`lost` says that an earlier attempt died with its worker, and that nothing was done this time."""

    worker: str = ""
    device: str = ""
    fallback: str | None = None
    results: list[Result] = field(default_factory=list)
    stats: Stats = field(default_factory=Stats)
    error: Error | None = None
    lost: bool = False


_busy = threading.Lock()
_warm: dict[str, tuple[Engine, contextlib.ExitStack]] = {}


def work(task: Task) -> Reply:
    from distributed import get_worker

    reply = Reply(worker=str(get_worker().name))
    with _busy:
        try:
            with _in_client_folder(task):
                engine = _engine(task.recipe)
                reply.device, reply.fallback = engine.device, engine.fallback
                if task.jobs and not _run(task, engine, reply):
                    _close_engine()
        except Error as error:
            reply.error = error
            _close_engine()
    return reply


def undo(task: Task) -> None:
    """Remove what an earlier attempt wrote, and nothing that was there before it."""
    for job in task.jobs:
        for path in task.absent.intersection(job.outputs(task.recipe.steps[-1].suffixes)):
            with contextlib.suppress(OSError):
                os.unlink(path)


def release(key: str) -> None:
    """Give a finished run's memory back. A task that is still at work will do so itself."""
    if _busy.acquire(blocking=False):
        try:
            if key in _warm:
                _close_engine()
        finally:
            _busy.release()


def _run(task: Task, engine: Engine, reply: Reply) -> bool:
    """Fill in the reply. False if the client stopped wanting it."""
    if not _ask_scheduler("event_is_set", task.going):
        return False
    if _ask_scheduler("event_is_set", task.key):
        reply.lost = True
        return True
    _ask_scheduler("event_set", task.key)
    if task.deaths:
        undo(task)
    seconds, files = engine.stats.seconds.copy(), engine.stats.files.copy()
    checked = time.monotonic()
    with contextlib.closing(engine.run(task.jobs)) as results:
        for result in results:
            reply.results.append(result)
            if time.monotonic() - checked > _SECONDS_BETWEEN_STOP_CHECKS:
                checked = time.monotonic()
                if not _ask_scheduler("event_is_set", task.going):
                    break
    reply.stats = Stats(engine.stats.seconds - seconds, engine.stats.files - files)
    return _ask_scheduler("event_is_set", task.going)


def _ask_scheduler(operation: str, event: str) -> bool:
    """What `distributed.Event` does, less a client of its own, which prints tracebacks as a worker stops."""
    from distributed import get_worker
    from distributed.utils import sync

    worker = get_worker()
    return bool(sync(worker.loop, getattr(worker.scheduler, operation), name=event))


def _in_client_folder(task: Task) -> contextlib.AbstractContextManager[None]:
    if os.path.isdir(task.recipe.folder):
        return contextlib.chdir(task.recipe.folder)
    if all(os.path.isabs(path) for job in task.jobs for path in (job.path, job.output) if path):
        return contextlib.nullcontext()
    raise FatalError(f"a worker cannot see {task.recipe.folder}: a cluster needs a shared file system")


def _engine(recipe: Recipe) -> Engine:
    if recipe.key not in _warm:
        _close_engine()
        resources = contextlib.ExitStack()
        _warm[recipe.key] = resources.enter_context(Engine(recipe.steps, recipe.settings)), resources
    return _warm[recipe.key][0]


def _close_engine() -> None:
    while _warm:
        _, (_, resources) = _warm.popitem()
        resources.close()
