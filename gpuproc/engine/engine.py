"""The batch engine: jobs in, results out, in the same order."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import takewhile
from typing import TYPE_CHECKING, Self

from gpuproc.codecs.gpu.workers import Workers
from gpuproc.core.errors import UsageError
from gpuproc.cuda import probe
from gpuproc.engine.chain import check_chain
from gpuproc.engine.job import Result, Settings, Stats
from gpuproc.engine.on_cpu import CpuRunner
from gpuproc.engine.task import Task
from gpuproc.io.jobs import Job
from gpuproc.ops.base import Operation

if TYPE_CHECKING:
    from gpuproc.engine.on_gpu import GpuRunner


class Engine:
    """A context that keeps threads and GPU memory for any number of runs, one at a time.

    `fallback` says why the CPU was taken where the choice was the engine's.
    """

    def __init__(self, steps: Sequence[Operation], settings: Settings) -> None:
        check_chain(steps)
        if settings.codec == "gpu" and probe.parse_device(settings.device)[0] == "cpu":
            raise UsageError("--codec gpu needs a GPU, and the device is cpu")
        self._steps, self._settings = tuple(steps), settings
        self.stats = Stats()
        gpu, self.fallback = probe.choose_device(settings.device)
        self._workers = Workers(settings.workers)
        self._runner: CpuRunner | GpuRunner
        if gpu is None:
            self._runner = CpuRunner(self._workers, self.stats)
        else:
            from gpuproc.engine import on_gpu

            self._runner = on_gpu.GpuRunner(gpu, self._workers, settings, self.stats)
        self.device = self._runner.device

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._workers.stop()
        self._runner.close()
        self._workers.pool.shutdown()

    def run(self, jobs: Sequence[Job]) -> Generator[Result, None, None]:
        """Closing the generator stops the run. Under `fail_fast` it ends with the files already begun."""
        workers = self._workers
        workers.stopping = False
        makes_images = not self._steps or bool(self._steps[-1].suffixes)
        keeps_images = makes_images and any(job.output is None for job in jobs)
        wanted = takewhile(lambda _: not workers.stopping, jobs)
        with closing(self._runner.run(wanted, self._prepare, len(jobs), keeps_images)) as tasks:
            for task in tasks:
                # The task lets go of its result, so that an image lives no longer than the caller needs it.
                result, task.result = task.result, None
                if result is None or (workers.stopping and result.status != "ok"):
                    continue
                if self._settings.fail_fast and result.status == "failed":
                    workers.stop()
                yield result

    def _prepare(self, job: Job) -> Task:
        return Task.prepare(job, self._steps, self._settings)
