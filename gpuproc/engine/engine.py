"""The batch engine: samples in, results out, in the same order."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Collection, Generator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Self

from gpuproc.core import machine
from gpuproc.core.errors import FatalError, UsageError
from gpuproc.core.turns import Turns
from gpuproc.cuda import probe
from gpuproc.engine.device_choice import is_faster_on_cpu
from gpuproc.engine.results import Results, Timings
from gpuproc.engine.schedule.hangs import stall_timeout
from gpuproc.engine.schedule.ordered_results import OrderedResults
from gpuproc.engine.schedule.scheduler import Resources, Scheduler
from gpuproc.engine.settings import Settings
from gpuproc.engine.workers import early_fork
from gpuproc.engine.workers.messages import Describer, RunConfig, WorkerSetup
from gpuproc.engine.workers.pool import WorkerPool
from gpuproc.engine.workers.shared_buffer import SharedBuffer
from gpuproc.engine.workers.starting import start_thread
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Step, Summary
from gpuproc.samples.table import Samples

if TYPE_CHECKING:
    from gpuproc.engine.gpu.handover import HandOver

MAX_DEFAULT_WORKERS = 64
# By default there is at most one worker for this much of the usable memory.
HOST_BYTES_PER_WORKER = 256 << 20
HOST_BYTES = 2 << 30
KEPT_BYTES = 2 << 30
BUFFER_BYTES_PER_WORKER = 48 << 20
MAX_BUFFER_BYTES = 768 << 20
# From Python, up to this many samples are done by threads, because a new interpreter is slow to start.
# On two busy cores, a run of one small file took 0.01 s with threads and 0.37 s with processes.
MAX_THREADED_SAMPLES = 16
_SAMPLED_FILES = 8


class Engine:
    """A context that owns the workers and the memory for any number of runs, one at a time.

    `expected` are the samples that it will get, if they are known. `fallback` says why `auto` found no GPU.
    After a run, `summaries` has the summary of each measuring step, and during one, `records` gets what
    its `describer` has packed in the workers.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        settings: Settings,
        expected: Samples | None = None,
        notice: Callable[[str], None] = lambda _: None,
    ) -> None:
        chain = Chain(steps, settings.kind)
        kind, index = probe.parse_device(settings.device)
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
            if on_gpu and not is_small and early_fork.has_forked:
                probe.warm_up(index or 0)
                import_module("gpuproc.engine.gpu.lanes")  # While the context is made.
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
            # The garbage collector has found an abandoned run, and this thread cannot wait for itself.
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
        describer: Describer | None = None,
    ) -> Generator[Results, None, None]:
        """Yield the results. Closing the generator stops the run.

        `first` is the first sample's index in a summary. The samples in `ours` may have outputs from an
        earlier attempt. On the GPU, `hand_over` takes the images that are not written.
        """
        if not self._end_run():
            self._cleanup.close()
            self._resources = self._new_resources(on_gpu=self.gpu is not None)
            self._add_lanes()
        resources, lanes = self._resources, self._resources.lanes
        keeps_images = self._keeps_images(samples)
        if lanes:
            lanes.hand_over = hand_over
        config = RunConfig(
            lanes.sample_budget if lanes else None,
            self._memory,
            len(samples) / resources.pool.count,
            keeps_images,
            first,
            describer=describer,
        )
        if lanes:
            config = config._replace(shared=lanes.shared.for_run(self.stats))
        kept_budget = min(lanes.kept_budget if lanes else resources.host_budget // 2, KEPT_BYTES) or 1
        ordered = OrderedResults(samples, self._setup, self.stats, kept_budget if keeps_images else 0)
        self.summaries, self.records = ordered.summaries, ordered.records
        scheduler = self._running = Scheduler(resources, samples, config, ordered, ours)
        try:
            start_thread("scheduler", lambda: self._schedule(scheduler))
            while (results := ordered.ready.get()) is not None:
                if warning := resources.pool.warning:
                    resources.pool.warning = None
                    self._notice(warning)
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
        """End the run after the samples that have started. Their results are still yielded."""
        if self._running is not None:
            self._running.stop()

    @property
    def turns(self) -> Turns:
        """For the caller's own work on the GPU during a run."""
        return self._running.turns if self._running else Turns()

    def make_room(self) -> None:
        """End the run and free its GPU memory. Later runs take less, until `take_usual_room`."""
        self.stop()
        with self._scheduling:
            if self._resources.lanes is not None:
                self._resources.lanes.make_room()

    def take_usual_room(self) -> None:
        if self._resources.lanes is not None:
            self._resources.lanes.take_usual_room()

    def interrupt(self) -> None:
        """End the results for a caller that waits for them. Any thread may call this."""
        if (scheduler := self._running) is not None:
            scheduler.ordered.ready.put(None)

    def _schedule(self, scheduler: Scheduler) -> None:
        with self._scheduling:
            if self._running is scheduler:
                scheduler.run()

    def _keeps_images(self, samples: Samples) -> bool:
        return self._setup.chain.ends_in_images and samples.outputs is None

    def _is_too_small_for_cuda(self) -> bool:
        """False if the caller gets the pixels or has set a memory budget."""
        settings, samples = self._setup.settings, self._expected
        if samples is None or self._keeps_images(samples) or settings.memory:
            return False
        cores = min(settings.workers or default_workers(), machine.usable_cores())
        return is_faster_on_cpu(self._setup, samples, cores)

    def _end_run(self) -> bool:
        """Stop the current run. Return True if the workers can be used for another."""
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
        count = min(count, machine.spare_descriptors() // 4, count if expected is None else len(expected))
        count = max(count, 1)
        in_processes = expected is None or not self._suits_threads(expected)
        buffer_bytes = min(max(count, 4) * BUFFER_BYTES_PER_WORKER, MAX_BUFFER_BYTES, self._memory // 8)
        timeout = stall_timeout()
        try:
            wake_up = os.eventfd(0)
            cleanup.callback(os.close, wake_up)
            pool = WorkerPool(self._setup, count, "cuda" if on_gpu else "cpu", in_processes)
        except OSError as error:
            raise FatalError(f"cannot start the workers: {error.strerror}") from error
        cleanup.callback(pool.close)
        inbound, outbound = SharedBuffer(buffer_bytes), SharedBuffer(buffer_bytes)
        cleanup.callback(inbound.close)
        cleanup.callback(outbound.close)
        if on_gpu and in_processes and expected is not None:
            start_thread("buffer", lambda: _grow(inbound, outbound, expected))
        host_budget = min(HOST_BYTES, self._memory // 2)
        return Resources(settings.fail_fast, pool, inbound, outbound, wake_up, host_budget, timeout)

    def _suits_threads(self, samples: Samples) -> bool:
        """True for a small run that has forked no server, unless `os.chdir` could change its paths."""
        if early_fork.has_forked or len(samples) > MAX_THREADED_SAMPLES:
            return False
        settings = self._setup.settings
        paths = [path for member in samples.members() for path in (member.path, member.output)]
        return not settings.folder or all(map(os.path.isabs, filter(None, [*paths, settings.spool_folder])))

    def _add_lanes(self) -> None:
        resources = self._resources
        if self.gpu is None:
            resources.host_budget = self._setup.settings.memory or resources.host_budget
        else:
            from gpuproc.engine.gpu.lanes import Lanes  # Slow to import, and not needed on the CPU.

            resources.lanes = Lanes(self.gpu, self._setup, resources.inbound, resources.outbound)
            self._cleanup.callback(resources.lanes.close)
        # This runs first, so that the workers end while the memory is freed.
        self._cleanup.callback(resources.pool.dismiss)


def default_workers() -> int:
    by_memory = max(1, machine.usable_memory() // HOST_BYTES_PER_WORKER)
    return min(machine.usable_cores(), MAX_DEFAULT_WORKERS, by_memory)


def _grow(inbound: SharedBuffer, outbound: SharedBuffer, samples: Samples) -> None:
    """Make the shared buffers that the run will probably need, while CUDA starts."""
    with contextlib.suppress(OSError, MemoryError):
        sampled = range(0, len(samples), len(samples) // _SAMPLED_FILES or 1)
        total = sum(samples.size_of(index) for index in sampled) * len(samples) // len(sampled)
        inbound.grow(total)
        if samples.outputs is not None:
            outbound.grow(min(total // 4, MAX_BUFFER_BYTES // 3))


def _is_engine_thread() -> bool:
    return threading.current_thread().name.startswith("gpuproc-")
