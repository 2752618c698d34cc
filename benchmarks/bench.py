"""What the parts share: the options, the corpus, and running a job on either side."""

import contextlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchmarks import checks, containers, corpus
from benchmarks.catalogue import JOBS, REAL, Job
from benchmarks.checks import Verdict
from benchmarks.child import CACHES, Child
from benchmarks.files import CORES, delete, jpegs_below, listing, mean_bytes
from benchmarks.nvml import Cards
from benchmarks.sides import Side
from benchmarks.store import Inputs, Store, write_originals
from benchmarks.timing import Run, RunError, finish

_PEER_PATIENCE = 5
_TRIAL_FILES_A_CORE = 6
_LEAST_SAMPLE = 64
_MOST_REAL_PHOTOS = 10_000
_HOLD_A_CONTEXT = "import cupy, time; cupy.cuda.runtime.free(0); print(flush=True); time.sleep(600)"


@dataclass
class Bench:
    """`sides` are the variants of this checkout. Parts that compare none use the first."""

    store: Store
    device: str = "cpu"
    cards: Cards | None = None
    only: Sequence[str] = ()
    scale: float = 1.0
    peer_scale: float | None = 1.0
    repeats: int = 1
    timeout: float = 90
    sides: Sequence[Side] = (Side(),)
    baseline: Side | None = None
    cores: int | None = None
    photos: Path | None = None
    stereo: Path | None = None
    disk: Path = Path(tempfile.gettempdir())
    _references: dict[Job, Future[Run]] = field(default_factory=dict)
    _pools: dict[Job, str] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def jobs(self) -> list[Job]:
        chosen = [job for job in JOBS if {job.name, job.group} & set(self.only)] or JOBS
        return [job for job in chosen if job.kind != REAL or self.photos or job.name in self.only]

    @property
    def folder(self) -> Path:
        """For what one part makes. It is emptied before the next."""
        return self.store.scratch / "part"

    @property
    def output(self) -> Path:
        """Where the latest run wrote. The next one empties it."""
        return self.folder / "output"

    @cached_property
    def context_bytes(self) -> int | None:
        """What an idle CUDA context holds, which no budget can count."""
        if self.cards is None:
            return None
        with Child(["-c", _HOLD_A_CONTEXT]) as idle:
            return self.cards.taken() if any(idle.stdout for _ in idle.polls(0.05, self.timeout)) else None

    def scaled(self, files: int) -> int:
        return max(1, round(files * self.scale))

    def originals(self, kind: str) -> list[Path]:
        """All of them down to a tenth of the scale, so that runs at several scales share a corpus."""
        if kind == REAL:
            return self._real_photos
        distinct = corpus.KINDS[kind].distinct
        return self.store.originals(kind, min(distinct, max(2, self.scaled(10 * distinct))))

    def prepare(self, jobs: Iterable[Job]) -> None:
        """Write the originals, take the CPU path's results for them, and warm the caches.

        A job's failure is raised when it is laid out.
        """
        folders = {}
        for job in jobs:
            if job not in self._references:
                with contextlib.suppress(Exception):
                    folders[job] = self.originals(job.kind)[0].parent
        with ThreadPoolExecutor(max(2, CORES // 2)) as pool:
            for job, folder in folders.items():
                arguments = _arguments(job, folder, self._reference_folder(job), "cpu")
                self._references[job] = pool.submit(self.untimed, *arguments)
                for side in filter(None, [self.sides[0], self.baseline]):
                    pool.submit(self._warm, job, folder, side)
        delete(self.folder / "warm")

    def lay_out(self, job: Job, files: int) -> Inputs:
        """The job's inputs: `files` of them, or as many as fit with their outputs."""
        originals = self.originals(job.kind)
        self.prepare([job])
        self._references[job].result()
        delete(self.output)
        results = listing(self._reference_folder(job))
        written = mean_bytes(results) * len(results) // len(originals)
        return self.store.copies(originals, files, written + mean_bytes(originals) * bool(job.container))

    def start(self, *arguments: object, side: Side | None = None, **environment: str) -> Child:
        """`python ARGUMENTS`, in the side's checkout and environment."""
        side = side or self.sides[0]
        return Child(arguments, side.checkout, dict(side.environment) | environment, self.cores)

    def start_gpuproc(self, *arguments: object, side: Side | None = None, **environment: str) -> Child:
        side = side or self.sides[0]
        return self.start("-m", "gpuproc", *arguments, *side.flags, side=side, **environment)

    def gpuproc(
        self, *arguments: object, side: Side | None = None, status: int = 0, watch_host: bool = False
    ) -> Run:
        """Timed. A run that had to compile something is done again."""

        def once() -> Run:
            delete(self.output)
            child = self.start_gpuproc(*arguments, side=side)
            return finish(child, self.timeout, status, self.cards, watch_host)

        cached = _cached_files()
        run = once()
        return run if _cached_files() == cached else once()

    def untimed(self, *arguments: object) -> Run:
        """With no variant's flags."""
        return finish(Child(["-m", "gpuproc", *arguments]), self.timeout)

    def run_job(
        self, job: Job, inputs: Inputs, *options: str, side: Side | None = None, watch_host: bool = False
    ) -> Run:
        arguments = _arguments(job, inputs.folder, self.output, self._device_of(job))
        return self.gpuproc(*arguments, "--stats", *options, side=side, watch_host=watch_host)

    def time_ours(self, job: Job, inputs: Inputs, *options: str) -> tuple[Run, Verdict]:
        run = median_run(lambda: self.run_job(job, inputs, *options), self.repeats)
        return run, self.check(job, inputs, run)

    def run_script(self, module: str, *arguments: object) -> Run:
        """A peer's module, timed. It may take several times as long as gpuproc."""
        return finish(self.start("-m", module, *arguments, side=Side()), _PEER_PATIENCE * self.timeout)

    def run_peer(self, job: Job, inputs: Inputs, pool: str) -> Run:
        delete(self.output)
        return self.run_script("benchmarks.peer", job.peer or job.command, inputs.folder, self.output, pool)

    def faster_pool(self, job: Job) -> str:
        """By a short trial, which also warms the peer. On small files threads never win."""
        if job not in self._pools:
            originals = self.originals(job.kind)
            files = min(self.scaled(job.files), _TRIAL_FILES_A_CORE * (self.cores or CORES))
            trial = Inputs(self.folder / "trial", originals, files)
            trial.fill(copy=os.link)
            pools = (
                ["processes"]
                if job.group in ("everyday", "resizing", "small", "storage") or job.command == "tile"
                else ["processes", "threads"]
            )
            try:
                self._pools[job] = min(pools, key=lambda pool: float(self.run_peer(job, trial, pool).stdout))
            finally:
                delete(trial.folder)
        return self._pools[job]

    def check(self, job: Job, inputs: Inputs, run: Run) -> Verdict:
        """Against the CPU path's results."""
        if job.writes:
            sample = max(_LEAST_SAMPLE, len(listing(self._reference_folder(job))))
            labels = containers.label_files(inputs)
            if name := job.also_writes:
                labels = {name: (self._reference_folder(job) / name).read_text().strip()}
            return checks.check_folder(self.output, self.expectations(job, inputs), sample, labels)
        findings = [record["channels"] for record in self._references[job].result().records()]
        suffixes = [original.suffix for original in inputs.originals]
        return checks.check_extremes(run.records(), inputs.by_name(findings, suffixes))

    def expectations(self, job: Job, inputs: Inputs) -> dict[str, Path]:
        results = listing(self._reference_folder(job))
        return inputs.expectations([path for path in results if path.name != job.also_writes])

    @cached_property
    def _real_photos(self) -> list[Path]:
        """Copies, under the corpus's kind of names."""
        found = jpegs_below(self.photos)[:_MOST_REAL_PHOTOS] if self.photos else []
        if not found:
            raise RunError("give --photos a folder that has JPEG files")
        folder = self.store.scratch / f"real-{zlib.crc32(repr(found).encode()):08x}"
        return write_originals(folder, lambda stem, at: shutil.copyfile(found[at], f"{stem}.jpg"), len(found))

    def _device_of(self, job: Job) -> str:
        return job.device if job.device and self.on_gpu else self.device

    def _reference_folder(self, job: Job) -> Path:
        return self.store.scratch / "references" / job.name

    def _warm(self, job: Job, originals: Path, side: Side) -> None:
        on_gpu = self._device_of(job) != "cpu"
        if on_gpu or side is self.baseline:
            output = self.folder / "warm" / f"{job.name}-{side is self.baseline}"
            arguments = _arguments(job, originals, output, "cuda" if on_gpu else "cpu")
            options = ["--memory", "2G"] * on_gpu
            # The timed run reports whatever goes wrong here.
            with contextlib.suppress(RunError):
                finish(self.start_gpuproc(*arguments, *options, side=side), self.timeout)


def median(runs: Sequence[Run]) -> Run:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def median_run(once: Callable[[], Run], repeats: int) -> Run:
    return median([once() for _ in range(repeats)])


def _cached_files() -> int:
    return sum(len(names) for _, _, names in os.walk(CACHES))


def _arguments(job: Job, inputs: Path, output: Path, device: str) -> list[object]:
    results = ["-o", output] if job.writes else ["--json"]
    return [job.command, inputs, *job.options.split(), *results, "--device", device]
