"""What the parts share: the options, the scratch folder, and running a job on either side."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchmarks import checks, corpus
from benchmarks.catalogue import JOBS, Job
from benchmarks.checks import Verdict
from benchmarks.files import CORES, delete, in_parallel, listing, total_bytes, touch_space
from benchmarks.nvml import Cards
from benchmarks.timing import REPOSITORY, Run, RunError, run_python
from gpuproc.cuda.compiler import cache_folder

_USABLE_SHARE_OF_SPACE = 0.95
_PEER_PATIENCE = 5
_HOLD_A_CONTEXT = "from gpuproc.cuda.probe import choose_device; choose_device({!r}); print(); input()"


@dataclass
class Bench:
    folder: Path
    device: str
    cards: Cards | None
    only: tuple[str, ...]
    scale: float
    peer_scale: float | None
    repeats: int
    timeout: float
    _originals: dict[str, list[Path]] = field(default_factory=dict)
    _references: dict[Job, Future[Run]] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def jobs(self) -> list[Job]:
        return [job for job in JOBS if not self.only or job.name in self.only]

    @property
    def output(self) -> Path:
        """Where the latest run wrote. The next one empties it."""
        return self.folder / "output"

    @cached_property
    def context_bytes(self) -> int | None:
        """What an idle CUDA context holds, which no budget can count."""
        if self.cards is None:
            return None
        command = [sys.executable, "-u", "-c", _HOLD_A_CONTEXT.format(self.device)]
        with subprocess.Popen(command, cwd=REPOSITORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as idle:
            taken = self.cards.taken() if idle.stdout and idle.stdout.readline() else None
            idle.communicate(b"\n")
        return taken

    def scaled(self, files: int) -> int:
        return max(1, round(files * self.scale))

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Write the originals, take the CPU path's results for them, and warm the caches.

        A job's failure is raised when its results are asked for.
        """
        distinct = min(corpus.DISTINCT, max(2, self.scaled(10 * corpus.DISTINCT)))
        for kind in {job.kind for job in jobs} - self._originals.keys():
            folder = self.folder / "originals" / kind
            self._originals[kind] = corpus.write_originals(folder, corpus.KINDS[kind], distinct)
        with ThreadPoolExecutor(CORES) as pool:
            for job in set(jobs) - self._references.keys():
                self._references[job] = pool.submit(self._take_reference, job)
                if self.on_gpu and job.device is None:
                    pool.submit(self._compile_kernels, job)
        delete(self.output)

    def lay_out(self, job: Job, files: int) -> list[Path]:
        """The job's inputs: `files` of them, or as many as fit with their outputs."""
        self.prepare([job])
        self._references[job].result()
        originals, folder = self._originals[job.kind], self.folder / "inputs" / job.kind
        delete(self.output)
        if not folder.exists():
            delete(folder.parent)
        input_size = total_bytes(originals) // len(originals)
        output_size = total_bytes(listing(self._reference_folder(job))) // len(originals)
        space = shutil.disk_usage(self.folder).free + len(listing(folder)) * input_size
        fitting = max(1, int(_USABLE_SHARE_OF_SPACE * space / (input_size + output_size)))
        if fitting < files:
            print(f"{job.name}: {self.folder} has room for {fitting:,} of {files:,} files", file=sys.stderr)
            files = fitting
        in_parallel(Path.unlink, listing(folder)[files:])
        inputs = corpus.repeat(originals, folder, files)
        touch_space(self.output, files * output_size)
        return inputs

    def clear(self) -> None:
        delete(self.folder / "inputs")
        delete(self.output)

    def gpuproc(self, *arguments: object, status: int = 0) -> Run:
        """Timed. A run during which the kernel cache grew is done again."""

        def once() -> Run:
            delete(self.output)
            return run_python(
                "-m", "gpuproc", *arguments, timeout=self.timeout, status=status, cards=self.cards
            )

        kernels = listing(cache_folder())
        run = once()
        return run if listing(cache_folder()) == kernels else once()

    def time_ours(self, job: Job, inputs: Sequence[Path], *options: str) -> tuple[Run, Verdict]:
        arguments = _arguments(job, inputs[0].parent, self.output, job.device or self.device)
        run = median_run(lambda: self.gpuproc(*arguments, "--stats", *options), self.repeats)
        if job.writes:
            return run, self.check_output(job, inputs)
        return run, checks.check_extremes(run.records(), inputs, self._references[job].result().records())

    def time_peer(self, job: Job, inputs: Sequence[Path]) -> Run:
        """`inputs` are their folder's first files."""
        arguments = (
            "-m",
            "benchmarks.peer",
            job.command,
            inputs[0].parent,
            self.output,
            "--files",
            len(inputs),
        )

        def once() -> Run:
            delete(self.output)
            return run_python(*arguments, timeout=_PEER_PATIENCE * self.timeout)

        return median_run(once, self.repeats)

    def check_output(self, job: Job, inputs: Sequence[Path]) -> Verdict:
        return checks.check_folder(self.output, expectations(inputs, listing(self._reference_folder(job))))

    def untimed(self, *arguments: object) -> Run:
        return run_python("-m", "gpuproc", *arguments, timeout=self.timeout)

    def _reference_folder(self, job: Job) -> Path:
        return self.folder / "references" / job.name

    def _take_reference(self, job: Job) -> Run:
        originals = self._originals[job.kind][0].parent
        return self.untimed(*_arguments(job, originals, self._reference_folder(job), "cpu"))

    def _compile_kernels(self, job: Job) -> None:
        arguments = _arguments(job, self._originals[job.kind][0].parent, self.output / job.name, self.device)
        # The timed run reports whatever goes wrong here.
        with contextlib.suppress(RunError):
            self.untimed(*arguments, "--codec", "gpu", "--memory", "2G")


def expectations(inputs: Sequence[Path], references: Sequence[Path]) -> dict[str, Path]:
    """Each output's name, with the result for the original that its input repeats."""
    repeated = (references[index % len(references)] for index in range(len(inputs)))
    return {path.stem + reference.suffix: reference for path, reference in zip(inputs, repeated, strict=True)}


def median_run(once: Callable[[], Run], repeats: int) -> Run:
    return sorted((once() for _ in range(repeats)), key=lambda run: run.seconds)[repeats // 2]


def _arguments(job: Job, inputs: Path, output: Path, device: str) -> list[object]:
    results = ["-o", output] if job.writes else ["--json"]
    return [job.command, inputs, *job.options.split(), *results, "--device", device]
