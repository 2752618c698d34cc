"""The engine spread over a Dask cluster that shares a file system. Only paths and results travel."""

import contextlib
import logging
import math
import os
import re
import signal
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing import resource_tracker
from typing import Any, Self

from gpuproc.codecs.gpu.workers import default_count
from gpuproc.core.errors import Error, FatalError, UsageError
from gpuproc.cuda.probe import parse_device, visible_gpus
from gpuproc.engine import cluster_worker
from gpuproc.engine.chain import check_chain
from gpuproc.engine.cluster_worker import Recipe, Reply, Task
from gpuproc.engine.job import Result, Settings, Stats
from gpuproc.io.jobs import Job, Jobs
from gpuproc.io.output_folders import prepare_output_folders
from gpuproc.ops.base import Operation

# A GPU's codecs need hundreds of files in flight; on the CPU short tasks balance better.
_GPU_TASK_FILES = range(1024, 4097)
_CPU_TASK_FILES = range(1, 257)
_TASKS_A_WORKER = 4
_PARTS_OF_A_LOST_TASK = 8
_RETRIES = 2
_CORES_A_CPU_WORKER = 8
_CONNECT_SECONDS = 10
_LOCAL_START_SECONDS = 120
_POLL_SECONDS = 2


@dataclass(frozen=True, slots=True)
class _Pending:
    task: Task
    future: Any


class Cluster:
    """Stands where an Engine does. `address` is a scheduler's, or "local" to start one.

    `notice` is told when the run is held up for want of workers.
    """

    def __init__(
        self, steps: Sequence[Operation], settings: Settings, address: str, notice: Callable[[str], None]
    ) -> None:
        check_chain(steps)
        if not re.fullmatch(r"local|((tcp|tls|ucx|wss?)://)?[^/\s]+:[0-9]{1,5}/?", address):
            raise UsageError(
                f"a cluster is local or a scheduler's address, as tcp://HOST:PORT; got {address!r}"
            )
        try:
            import distributed
        except ImportError as error:
            raise FatalError("a cluster needs Dask: python -m pip install distributed") from error
        self.stats = Stats()
        self._distributed = distributed
        self._is_local, self._notice = address == "local", notice
        self._devices: dict[str, str] = {}
        self._resources = contextlib.ExitStack()
        settings = replace(settings, device=settings.device or os.environ.get("GPUPROC_DEVICE") or None)
        parse_device(settings.device)
        try:
            with _failures_as_fatal(f"cannot use the cluster {address}"):
                self._resources.enter_context(_quiet_logs())
                if self._is_local:
                    address, settings = self._start_local(settings)
                self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
                self._resources.callback(self._client.close)
                self._recipe = Recipe(_new_key(), tuple(steps), settings, os.getcwd())
                self._resources.callback(self._release_engines)
                # An empty task waits for the first worker, and finds out what it runs on.
                first = self._reply(self._submit(Task(self._recipe, _new_key(), _new_key())))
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
        return f"{count} worker{'s' * (count != 1)}: {', '.join(sorted(set(self._devices.values())))}"

    def run(self, jobs: Sequence[Job]) -> Generator[Result, None, None]:
        """Results in input order, with a few tasks a worker in flight."""
        pending: deque[_Pending] = deque()
        going = self._event(_new_key())
        start, stopping = 0, False
        try:
            with _failures_as_fatal("the cluster failed"):
                going.set()
                while pending or (start < len(jobs) and not stopping):
                    workers = max(1, len(self._client.nthreads()))
                    while start < len(jobs) and not stopping and len(pending) < workers * _TASKS_A_WORKER:
                        end = start + self._task_size(len(jobs), workers)
                        pending.append(self._submit(self._task(tuple(jobs[start:end]), going.name)))
                        start = end
                    reply = self._next_reply(pending)
                    failed = any(result.status == "failed" for result in reply.results)
                    if failed and self._recipe.settings.fail_fast:
                        stopping = True
                        going.clear()
                    yield from reply.results
                    if reply.error is not None:
                        raise reply.error
            prepare_output_folders(Jobs.of(jobs))
        finally:
            with contextlib.suppress(Exception):
                going.clear()
                self._client.cancel([item.future for item in pending])
                for item in pending:
                    self._event(item.task.key).clear()

    def _task_size(self, files: int, workers: int) -> int:
        sizes = self._task_files
        balanced = min(max(files // (workers * _TASKS_A_WORKER), sizes[0]), sizes[-1])
        return min(balanced, math.ceil(files / workers))

    def _task(self, jobs: tuple[Job, ...], going: str) -> Task:
        absent: frozenset[str] = frozenset()
        if self._recipe.settings.existing != "overwrite":
            suffixes = self._recipe.steps[-1].suffixes
            absent = frozenset(p for job in jobs for p in job.outputs(suffixes) if not os.path.lexists(p))
        return Task(self._recipe, _new_key(), going, jobs, absent)

    def _submit(self, task: Task) -> _Pending:
        future = self._client.submit(cluster_worker.work, task, key=task.key, priority=task.deaths)
        return _Pending(task, future)

    def _next_reply(self, pending: deque[_Pending]) -> Reply:
        """A task whose worker died is done again in parts, which corners a file that kills workers."""
        while (reply := self._reply(pending[0])).lost:
            task = pending.popleft().task
            if len(task.jobs) == 1 and task.deaths >= _RETRIES:
                cluster_worker.undo(task)
                cause = "every worker that took this file died"
                return Reply(results=[Result(task.jobs[0].path, "failed", error=cause)])
            size = math.ceil(len(task.jobs) / _PARTS_OF_A_LOST_TASK)
            parts = [task.jobs[start : start + size] for start in range(0, len(task.jobs), size)]
            again = [replace(task, key=_new_key(), jobs=part, deaths=task.deaths + 1) for part in parts]
            pending.extendleft(reversed([self._submit(part) for part in again]))
        pending.popleft()
        return reply

    def _reply(self, item: _Pending) -> Reply:
        try:
            reply = self._wait_for(item.future)
        except self._distributed.KilledWorker:
            if not item.task.jobs:
                raise
            if not self._event(item.task.key).is_set():  # Dask also blames the tasks that only queued there.
                return self._reply(self._submit(replace(item.task, key=_new_key())))
            reply = Reply(lost=True)
        # Cancelled first: were its worker to die now, Dask would otherwise run the task again.
        item.future.cancel()
        self._event(item.task.key).clear()
        if reply.device:
            self._devices[reply.worker] = reply.device
        self.stats.seconds.update(reply.stats.seconds)
        self.stats.files.update(reply.stats.files)
        return reply

    def _wait_for(self, future: Any) -> Reply:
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
            elif idle > _LOCAL_START_SECONDS:
                raise FatalError("the local cluster's workers died and did not start again")

    def _event(self, name: str) -> Any:
        return self._distributed.Event(name, self._client)

    def _release_engines(self) -> None:
        self._client.run(cluster_worker.release, self._recipe.key, on_error="ignore")

    def _start_local(self, settings: Settings) -> tuple[str, Settings]:
        import dask

        environments = _local_environments(settings.device or "auto")
        if settings.workers is None:
            settings = replace(settings, workers=min(default_count(), _cores() // len(environments)) or 1)
        config = {
            # A forked process could not use CUDA once this one has counted the GPUs.
            "distributed.worker.multiprocessing-method": "spawn",
            # Else Dask gives up for good on a worker that is down again 15 s after it died.
            "distributed.deploy.lost-worker-timeout": "8760h",
            # Dask's own GPU monitor keeps a worker from starting where NVML numbers the cards otherwise.
            "distributed.diagnostics.nvml": False,
        }
        self._resources.enter_context(dask.config.set(config))
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="gpuproc-"))
        with _children_deaf_to_ctrl_c():
            cluster = self._distributed.LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                processes=True,
                memory_limit=0,
                host="127.0.0.1",
                protocol="tcp",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                worker_dashboard_address=None,
                silence_logs=logging.CRITICAL,
                local_directory=folder,
            )
        self._resources.enter_context(cluster)
        for name, environment in enumerate(environments):
            options = cluster.new_spec["options"] | {"env": environment}
            cluster.worker_spec[name] = cluster.new_spec | {"options": options}
        _start_workers(cluster)
        return cluster.scheduler_address, settings


def _start_workers(cluster: Any) -> None:
    """Awaiting the cluster starts them and raises what stops one, which `scale` would only log."""
    try:
        cluster.sync(lambda: cluster, callback_timeout=_LOCAL_START_SECONDS)
    except RuntimeError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise RuntimeError(f"a worker did not start ({cause})") from error
    cluster.wait_for_workers(len(cluster.worker_spec), _LOCAL_START_SECONDS)


def _local_environments(device: str) -> list[dict[str, str]]:
    """One a worker: each sees a GPU of its own, or else they share the cores."""
    if device.startswith("cuda:"):
        return [{}]
    if device != "cpu" and (count := visible_gpus()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",")[:count] if visible else map(str, range(count))
        return [{"CUDA_VISIBLE_DEVICES": name.strip()} for name in names]
    return [{} for _ in range(max(2, _cores() // _CORES_A_CPU_WORKER))]


@contextlib.contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal, and stopping the workers is this one's business.

    Threads started in here inherit the signal mask, and so do the processes that they ever start.
    """
    resource_tracker.ensure_running()  # Starting it later would clear the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _cores() -> int:
    from dask.system import CPU_COUNT

    return CPU_COUNT


def _new_key() -> str:
    return f"gpuproc-{uuid.uuid4().hex}"


@contextlib.contextmanager
def _failures_as_fatal(context: str) -> Iterator[None]:
    from concurrent.futures import CancelledError

    try:
        yield
    except Error:
        raise
    except (Exception, CancelledError) as error:
        cause = re.sub("gpuproc-[0-9a-f]{32}", "a task", " ".join(str(error).split())) or type(error).__name__
        raise FatalError(f"{context}: {cause}") from error


@contextlib.contextmanager
def _quiet_logs() -> Iterator[None]:
    """Dask logs tracebacks for what it goes on to mend; what it cannot mend reaches us as an exception."""
    names = "distributed", "distributed.client", "tornado.application"
    loggers = [logging.getLogger(name) for name in names]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
