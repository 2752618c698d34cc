"""The engine spread over a Dask cluster that shares a file system. Only paths and results travel."""

import contextlib
import logging
import math
import os
import re
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Any, Self

from gpuproc.core.errors import KILLED, Error, FatalError, UsageError
from gpuproc.cuda.probe import parse_device
from gpuproc.engine.cluster import worker as cluster_worker
from gpuproc.engine.cluster.local import START_SECONDS, start_local
from gpuproc.engine.cluster.worker import Answer, Setup, Task
from gpuproc.engine.results import FAILED, Details, Results, Timings
from gpuproc.engine.settings import Settings
from gpuproc.io.output.folders import prepare_output_folders
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Step
from gpuproc.samples.table import Samples, all_outputs_of

# A GPU's codecs need hundreds of files in flight; on the CPU short tasks balance better.
_GPU_TASK_FILES = range(1024, 4097)
_CPU_TASK_FILES = range(1, 257)
_TASKS_PER_WORKER = 4
_PARTS_PER_LOST_TASK = 8
_RETRIES = 2
_CONNECT_SECONDS = 10
_POLL_SECONDS = 2


@dataclass(frozen=True, slots=True)
class _Pending:
    task: Task
    future: Any


class Cluster:
    """Has the interface of Engine. `address` is a scheduler's address, or "local" to start a cluster.

    `notice` is called when the run has to wait for workers.
    """

    def __init__(
        self, steps: Sequence[Step], settings: Settings, address: str, notice: Callable[[str], None]
    ) -> None:
        self._chain = Chain(steps, settings.kind)
        if not re.fullmatch(r"local|((tcp|tls|ucx|wss?)://)?[^/\s]+:[0-9]{1,5}/?", address):
            raise UsageError(
                f"a cluster is local or a scheduler's address, as tcp://HOST:PORT; got {address!r}"
            )
        try:
            import distributed
        except ImportError as error:
            raise FatalError("a cluster needs Dask: python -m pip install distributed") from error
        self.stats = Timings()
        self.summaries = [step.summary() for step in self._chain.measuring]
        self._distributed = distributed
        self._is_local, self._notice = address == "local", notice
        self._devices: dict[str, str] = {}
        self._resources = contextlib.ExitStack()
        settings = replace(settings, device=settings.device or os.environ.get("GPUPROC_DEVICE") or None)
        parse_device(settings.device)
        try:
            with _failures_as_fatal(f"cannot use the cluster {address}"):
                self._resources.enter_context(_quiet_logs())
                security = None  # Dask's configuration then applies.
                if self._is_local:
                    address, security, settings = start_local(settings, self._resources)
                self._client = distributed.Client(
                    address, timeout=_CONNECT_SECONDS, set_as_default=False, security=security
                )
                self._resources.callback(self._client.close)
                self._setup = Setup(_new_key(), tuple(steps), settings, os.getcwd())
                self._resources.callback(self._release_engines)
                # An empty task waits for the first worker, and finds out what it runs on.
                first = self._answer(self._submit(Task(self._setup, _new_key(), _new_key())))
                if first.error is not None:
                    raise first.error
        except BaseException:
            self.close()
            raise
        self.fallback = first.fallback
        self._task_files = _CPU_TASK_FILES if first.device == "cpu" else _GPU_TASK_FILES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(Exception):  # The scheduler may be gone, which has been reported.
            self._resources.close()

    @property
    def device(self) -> str:
        count = len(self._devices)
        return f"{count} worker{'' if count == 1 else 's'}: {', '.join(sorted(set(self._devices.values())))}"

    def run(self, samples: Samples) -> Generator[Results, None, None]:
        """Yield results in input order. A few tasks for each worker are submitted at a time."""
        pending: deque[_Pending] = deque()
        wanted = self._event(_new_key())
        start, stopping = 0, False
        try:
            with _failures_as_fatal("the cluster failed"):
                wanted.set()
                while pending or (start < len(samples) and not stopping):
                    workers = max(1, len(self._client.nthreads()))
                    max_pending = workers * _TASKS_PER_WORKER
                    while start < len(samples) and not stopping and len(pending) < max_pending:
                        end = start + self._task_size(len(samples), workers)
                        pending.append(self._submit(self._task(samples.part(start, end), start, wanted.name)))
                        start = end
                    answer = self._next_answer(pending)
                    failed = any(FAILED in results.statuses for results in answer.results)
                    if failed and self._setup.settings.fail_fast:
                        stopping = True
                        wanted.clear()
                    yield from answer.results
                    if answer.error is not None:
                        raise answer.error
            if self._setup.settings.spool_folder is None:
                prepare_output_folders(samples.output_folders())
        finally:
            with contextlib.suppress(Exception):
                wanted.clear()
                self._client.cancel([item.future for item in pending])
                for item in pending:
                    self._event(item.task.key).clear()

    def _task_size(self, files: int, workers: int) -> int:
        sizes = self._task_files
        balanced = min(max(files // (workers * _TASKS_PER_WORKER), sizes[0]), sizes[-1])
        return min(balanced, math.ceil(files / workers))

    def _task(self, samples: Samples, first: int, wanted: str) -> Task:
        existing, fresh = self._setup.settings.existing, []
        if existing != "overwrite" and samples.outputs is not None:
            suffixes, is_taken = self._chain.suffixes, any if existing == "fail" else all
            for index, sample in enumerate(samples, first):
                if not is_taken(map(os.path.lexists, all_outputs_of(sample, suffixes))):
                    fresh.append(index)
        return Task(self._setup, _new_key(), wanted, samples, first, frozenset(fresh))

    def _submit(self, task: Task) -> _Pending:
        future = self._client.submit(cluster_worker.work, task, key=task.key, priority=task.deaths)
        return _Pending(task, future)

    def _next_answer(self, pending: deque[_Pending]) -> Answer:
        """Wait for the first task. If its worker died, redo it in parts, to find the file at fault."""
        while (answer := self._answer(pending[0])).lost:
            task = pending.popleft().task
            if len(task.samples) == 1 and task.deaths >= _RETRIES:
                details = {0: Details(KILLED)}
                return Answer(results=[Results(task.samples, (), bytes([FAILED]), details)])
            size = math.ceil(len(task.samples) / _PARTS_PER_LOST_TASK)
            parts = []
            for start in range(0, len(task.samples), size):
                samples, first = task.samples.part(start, start + size), task.first + start
                part = replace(task, key=_new_key(), samples=samples, first=first, deaths=task.deaths + 1)
                parts.append(self._submit(part))
            pending.extendleft(reversed(parts))
        pending.popleft()
        return answer

    def _answer(self, item: _Pending) -> Answer:
        try:
            answer = self._wait_for(item.future)
        except self._distributed.KilledWorker:
            if not item.task.samples:
                raise
            if not self._event(item.task.key).is_set():  # The task was only queued on that worker.
                return self._answer(self._submit(replace(item.task, key=_new_key())))
            answer = Answer(lost=True)
        # Cancel first. Otherwise Dask would run the task again if its worker died now.
        item.future.cancel()
        self._event(item.task.key).clear()
        if answer.device:
            self._devices[answer.worker] = answer.device
        self.stats.merge(answer.stats)
        for summary, part in zip(self.summaries, answer.summaries, strict=False):
            summary.merge(part)
        return answer

    def _wait_for(self, future: Any) -> Answer:
        idle = 0
        while True:
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                if future.done():  # The error may be the task's own.
                    return future.result()
            idle = 0 if self._client.nthreads() else idle + _POLL_SECONDS
            if idle and not self._is_local:
                self._notice("waiting for a worker to join the cluster")
            elif idle > START_SECONDS:
                raise FatalError("the local cluster's workers died and did not start again")

    def _event(self, name: str) -> Any:
        return self._distributed.Event(name, self._client)

    def _release_engines(self) -> None:
        self._client.run(cluster_worker.release, self._setup.key, on_error="ignore")


def _new_key() -> str:
    return f"gpuproc-{uuid.uuid4().hex}"


@contextlib.contextmanager
def _failures_as_fatal(context: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (Exception, CancelledError) as error:
        cause = re.sub("gpuproc-[0-9a-f]{32}", "a task", " ".join(str(error).split())) or type(error).__name__
        raise FatalError(f"{context}: {cause}") from error


@contextlib.contextmanager
def _quiet_logs() -> Iterator[None]:
    """Hide the tracebacks that Dask logs for errors it recovers from. Other errors are raised."""
    names = "distributed", "distributed.client", "tornado.application", "tornado.general", "tornado.access"
    loggers = [logging.getLogger(name) for name in names]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
