"""The engine spread over a Dask cluster that shares a file system. Only paths and results travel."""

import contextlib
import logging
import math
import os
import tempfile
import uuid
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from gpuproc.batch import cluster_worker
from gpuproc.batch.chain import check_chain
from gpuproc.batch.cluster_worker import Recipe, Reply, Task
from gpuproc.batch.job import Job, Result, Settings, Stats
from gpuproc.batch.plan import prepare_output_folders
from gpuproc.cuda.probe import parse_device, visible_gpus
from gpuproc.errors import Error, FatalError
from gpuproc.ops.base import Operation

# A GPU's codecs need hundreds of files in flight; on the CPU short tasks balance better.
_GPU_TASK_FILES = range(1024, 4097)
_CPU_TASK_FILES = range(1, 257)
_TASKS_A_WORKER = 4
_CORES_A_CPU_WORKER = 8
_CONNECT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class _Pending:
    task: Task
    future: Any


class Cluster:
    """Stands where an Engine does. `address` is a scheduler's, or "local" to start one."""

    def __init__(self, steps: Sequence[Operation], settings: Settings, address: str) -> None:
        check_chain(steps)
        try:
            import distributed
        except ImportError as error:
            raise FatalError("a cluster needs Dask: python -m pip install distributed") from error
        self.stats = Stats()
        self._distributed = distributed
        self._devices: dict[str, str] = {}
        self._resources = contextlib.ExitStack()
        settings = replace(settings, device=settings.device or os.environ.get("GPUPROC_DEVICE") or None)
        parse_device(settings.device)
        try:
            with _failures_as_fatal(f"cannot use the cluster {address}"):
                self._resources.enter_context(_quiet_logs())
                if address == "local":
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
            prepare_output_folders(jobs)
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
        return _Pending(task, self._client.submit(cluster_worker.work, task, key=task.key, pure=False))

    def _next_reply(self, pending: deque[_Pending]) -> Reply:
        """Dask gives up on a task that kills several workers. Halving it finds the file that does so."""
        while True:
            try:
                reply = self._reply(pending[0])
            except self._distributed.KilledWorker:
                task = pending.popleft().task
                self._event(task.key).clear()
                cluster_worker.undo(task)
                if len(task.jobs) == 1:
                    cause = "every worker that took this file died"
                    return Reply(results=[Result(task.jobs[0].path, "failed", error=cause)])
                middle = len(task.jobs) // 2
                for half in task.jobs[middle:], task.jobs[:middle]:
                    pending.appendleft(self._submit(replace(task, key=_new_key(), jobs=half)))
            else:
                pending.popleft()
                return reply

    def _reply(self, item: _Pending) -> Reply:
        reply: Reply = item.future.result()
        # Cancelled first: were its worker to die now, Dask would otherwise run the task again.
        item.future.cancel()
        self._event(item.task.key).clear()
        if reply.device:
            self._devices[reply.worker] = reply.device
        self.stats.seconds.update(reply.stats.seconds)
        self.stats.files.update(reply.stats.files)
        return reply

    def _event(self, name: str) -> Any:
        return self._distributed.Event(name, self._client)

    def _release_engines(self) -> None:
        self._client.run(cluster_worker.release, self._recipe.key, on_error="ignore")

    def _start_local(self, settings: Settings) -> tuple[str, Settings]:
        import dask

        environments = _local_environments(settings.device or "auto")
        if settings.workers is None:
            settings = replace(settings, workers=max(1, _cores() // len(environments)))
        # Spawned, because a forked process could not use CUDA once this one has counted the GPUs.
        config = {"distributed.worker.multiprocessing-method": "spawn"}
        self._resources.enter_context(dask.config.set(config))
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
            local_directory=self._resources.enter_context(tempfile.TemporaryDirectory(prefix="gpuproc-")),
        )
        self._resources.enter_context(cluster)
        for name, environment in enumerate(environments):
            options = cluster.new_spec["options"] | {"env": environment}
            cluster.worker_spec[name] = cluster.new_spec | {"options": options}
        cluster.scale(len(environments))
        cluster.wait_for_workers(len(environments), 120)
        return cluster.scheduler_address, settings


def _local_environments(device: str) -> list[dict[str, str]]:
    """One a worker: each sees a GPU of its own, or else they share the cores."""
    if device.startswith("cuda:"):
        return [{}]
    if device != "cpu" and (count := visible_gpus()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",")[:count] if visible else map(str, range(count))
        return [{"CUDA_VISIBLE_DEVICES": name.strip()} for name in names]
    return [{} for _ in range(max(2, _cores() // _CORES_A_CPU_WORKER))]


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
        cause = " ".join(str(error).split()) or type(error).__name__
        raise FatalError(f"{context}: {cause}") from error


@contextlib.contextmanager
def _quiet_logs() -> Iterator[None]:
    """Dask logs tracebacks for what it goes on to mend; what it cannot mend reaches us as an exception."""
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado.application")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
