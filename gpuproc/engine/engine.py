"""The batch engine: samples in, results out, in the same order."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Collection, Generator, Sequence
from typing import TYPE_CHECKING, Self

from gpuproc.core import machine
from gpuproc.core.errors import FatalError, UsageError
from gpuproc.cuda import probe
from gpuproc.engine.device_choice import is_sooner_on_cpu
from gpuproc.engine.early_start import HANDFUL
from gpuproc.engine.plan.chain import Chain
from gpuproc.engine.results import Results, Timings
from gpuproc.engine.schedule.hangs import patience
from gpuproc.engine.schedule.ordered_results import OrderedResults
from gpuproc.engine.schedule.scheduler import Resources, Scheduler
from gpuproc.engine.settings import Settings
from gpuproc.engine.workers.messages import RunConfig, WorkerSetup
from gpuproc.engine.workers.pool import WorkerPool
from gpuproc.engine.workers.shared_buffer import SharedBuffer
from gpuproc.engine.workers.starting import start_thread
from gpuproc.ops.step import Step, Summary
from gpuproc.samples.table import Samples

if TYPE_CHECKING:
    from gpuproc.engine.gpu.handover import HandOver

MOST_DEFAULT_WORKERS = 64
# Of the memory that the process may use, a default worker counts for so much.
HOST_BYTES_A_WORKER = 256 << 20
HOST_BYTES = 2 << 30
KEPT_BYTES = 2 << 30
BUFFER_BYTES_A_WORKER = 48 << 20
MOST_BUFFER_BYTES = 768 << 20
_SAMPLED_FILES = 8


class Engine:
    """A context that keeps workers and memory for any number of runs, one at a time.

    `expected` are the samples that it will get, if they are known. `fallback` says why the CPU was taken
    where the choice was the engine's. `summaries` are those of the last run's measuring steps, and
    `whites` has the white of each of its images, or 0 if the samples fill their type.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        settings: Settings,
        expected: Samples | None = None,
        notice: Callable[[str], None] = lambda _: None,
    ) -> None:
        chain = Chain(steps, settings.kind)
        kind, _ = probe.parse_device(settings.device)
        self.stats = Timings()
        self.summaries: list[Summary] = []
        self._setup, self._expected, self._notice = WorkerSetup(chain, settings), expected, notice
        self._memory, self._process = machine.usable_memory(), os.getpid()
        self._cleanup = contextlib.ExitStack()
        self._running: Scheduler | None = None
        # Held while a run is scheduled. Unlike a thread's `join`, waiting for it may be interrupted safely.
        self._scheduling = threading.Lock()
        atexit.register(self.close)
        try:
            on_gpu = kind != "cpu" and probe.has_driver()
            is_small = on_gpu and kind == "auto" and self._is_too_small_for_cuda()
            # The workers start while CUDA does.
            self._resources = self._new_resources(on_gpu and not is_small)
            self.gpu, self.fallback = probe.choose_device("cpu" if is_small else settings.device)
            self._add_lanes()
        except BaseException:
            self.close()
            raise
        on_cpu = "cpu (quicker than starting CUDA)" if is_small else "cpu"
        self.device = on_cpu if self.gpu is None else f"cuda:{self.gpu.index} ({self.gpu.name})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if os.getpid() != self._process:
            return  # A forked child has none of the threads, and the workers are its parent's.
        if _is_engine_thread():
            # The garbage collector has found an abandoned run, and this thread may be one to wait for.
            threading.Thread(target=self.close, name="closing gpuproc").start()
            return
        self._end_run()
        self._cleanup.close()
        atexit.unregister(self.close)

    def run(
        self,
        samples: Samples,
        first: int = 0,
        ours: Collection[int] = (),
        hand_over: "HandOver | None" = None,
    ) -> Generator[Results, None, None]:
        """Closing the generator stops the run. Under `fail_fast` it ends with the files already begun.

        `first` numbers the first sample in the summary. An earlier attempt may have written the samples in `ours`.
        On the GPU, `hand_over` takes the images that are not written.
        """
        if not self._end_run():
            self._cleanup.close()
            self._resources = self._new_resources(on_gpu=self.gpu is not None)
            self._add_lanes()
        resources, lanes = self._resources, self._resources.lanes
        keeps_images = self._keeps_images(samples)
        config = RunConfig(
            lanes.budget if lanes else None,
            self._memory,
            len(samples) / resources.pool.count,
            keeps_images,
            first,
        )
        if lanes:
            lanes.hand_over = hand_over
            config = config._replace(shared=lanes.shared.for_run(self.stats))
        kept_budget = min(lanes.kept_budget if lanes else resources.host_budget // 2, KEPT_BYTES) or 1
        ordered = OrderedResults(samples, self._setup, self.stats, kept_budget * keeps_images)
        self.summaries, self.whites = ordered.summaries, ordered.whites
        scheduler = self._running = Scheduler(resources, samples, config, ordered, ours)
        try:
            start_thread("scheduler", lambda: self._schedule(scheduler))
            while (results := ordered.ready.get()) is not None:
                if trouble := resources.pool.trouble:
                    resources.pool.trouble = None
                    self._notice(trouble)
                yield results
                if os.getpid() != self._process or self._running is not scheduler:
                    raise UsageError(
                        "this run was ended, or belongs to the process that this one was forked from"
                    )
                ordered.consumed += len(results.samples)
                scheduler.wake()
        finally:
            if self._running is scheduler and os.getpid() == self._process:
                scheduler.stop()
        if scheduler.error is not None:
            raise scheduler.error

    def stop(self) -> None:
        """Have the run end with the files in hand, which it still reports."""
        if self._running is not None:
            self._running.stop()

    def interrupt(self) -> None:
        """From any thread: have a caller who waits for the run's next results find it ended."""
        if (scheduler := self._running) is not None:
            scheduler.ordered.ready.put(None)

    def _schedule(self, scheduler: Scheduler) -> None:
        with self._scheduling:
            if self._running is scheduler:
                scheduler.run()

    def _keeps_images(self, samples: Samples) -> bool:
        return self._setup.chain.ends_in_images and samples.outputs is None

    def _is_too_small_for_cuda(self) -> bool:
        """Never where the caller gets the pixels or has set the GPU's options: those must not vary."""
        settings, samples = self._setup.settings, self._expected
        if samples is None or self._keeps_images(samples) or settings.memory:
            return False
        cores = min(settings.workers or default_workers(), machine.usable_cores())
        return not probe.has_started() and is_sooner_on_cpu(self._setup, samples, cores)

    def _end_run(self) -> bool:
        """Whether the workers are fit for another."""
        if (scheduler := self._running) is None:
            return True
        scheduler.stop()
        with self._scheduling:
            self._running = None
        scheduler.ordered.discard()
        return scheduler.is_clean

    def _new_resources(self, on_gpu: bool) -> Resources:
        settings, expected, cleanup = self._setup.settings, self._expected, self._cleanup
        count = settings.workers or default_workers()
        count = max(
            1, min(count, machine.spare_descriptors() // 4, count if expected is None else len(expected))
        )
        in_processes = expected is None or len(expected) > HANDFUL or self._needs_own_folder(expected)
        buffer_bytes = min(max(count, 4) * BUFFER_BYTES_A_WORKER, MOST_BUFFER_BYTES, self._memory // 8)
        seconds = patience()
        try:
            bell = os.eventfd(0)
            cleanup.callback(os.close, bell)
            pool = WorkerPool(self._setup, count, "cuda" if on_gpu else "cpu", in_processes)
        except OSError as error:
            raise FatalError(f"cannot start the workers: {error.strerror}") from error
        cleanup.callback(pool.close)
        inbound, outbound = SharedBuffer(buffer_bytes), SharedBuffer(buffer_bytes)
        cleanup.callback(inbound.close)
        cleanup.callback(outbound.close)
        if on_gpu and in_processes and expected is not None:
            start_thread("buffer", lambda: _grow(inbound, outbound, expected))
        return Resources(
            self._setup, pool, inbound, outbound, bell, min(HOST_BYTES, self._memory // 2), seconds
        )

    def _needs_own_folder(self, samples: Samples) -> bool:
        """Threads would follow the caller's `os.chdir`."""
        paths = (path for member in samples.members() for path in (member.path, member.output) if path)
        spools = filter(None, [self._setup.settings.spool_folder])
        return bool(self._setup.settings.folder) and not all(map(os.path.isabs, [*paths, *spools]))

    def _add_lanes(self) -> None:
        resources = self._resources
        if self.gpu is None:
            resources.host_budget = self._setup.settings.memory or resources.host_budget
        else:
            from gpuproc.engine.gpu.lanes import (
                Lanes,  # With the GPU's codecs, which the CPU need not wait for.
            )

            resources.lanes = Lanes(self.gpu, self._setup, resources.inbound, resources.outbound)
            self._cleanup.callback(resources.lanes.close)
        # First, so that they end while the memory is given back.
        self._cleanup.callback(resources.pool.dismiss)


def default_workers() -> int:
    return min(
        machine.usable_cores(), MOST_DEFAULT_WORKERS, max(1, machine.usable_memory() // HOST_BYTES_A_WORKER)
    )


def _grow(inbound: SharedBuffer, outbound: SharedBuffer, samples: Samples) -> None:
    """Make the buffer that the run will probably need, in the time that CUDA takes to start."""
    with contextlib.suppress(OSError, MemoryError):
        sampled = range(0, len(samples), len(samples) // _SAMPLED_FILES or 1)
        total = sum(samples.size_of(index) for index in sampled) * len(samples) // len(sampled)
        inbound.grow(total)
        if samples.outputs is not None:
            outbound.grow(min(total // 4, MOST_BUFFER_BYTES // 3))


def _is_engine_thread() -> bool:
    return threading.current_thread().name.startswith("gpuproc-")
