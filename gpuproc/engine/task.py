"""One input on its way: all that its header settles, and in the end its result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuproc.codecs import check_holds, format_for
from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes, Spec
from gpuproc.engine.chain import check_scale_is_known
from gpuproc.engine.job import Result, Settings
from gpuproc.io.jobs import Job
from gpuproc.io.writing import check_existing, write_files
from gpuproc.ops.base import Facts, Operation


@dataclass(slots=True)
class Stage:
    """One step for one file."""

    op: Operation
    input: Spec
    companion: Source | None
    outputs: list[Spec]


@dataclass(slots=True)
class Task:
    """`sources` is the input and then its companions. There is no `format` if nothing is written."""

    job: Job
    settings: Settings
    paths: tuple[str, ...]
    sources: list[Source] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    format: Format | None = None
    result: Result | None = None

    @classmethod
    def prepare(cls, job: Job, steps: Sequence[Operation], settings: Settings) -> "Task":
        """A task that has its result already if it is skipped, or if its headers show that it must fail."""
        task = cls(job, settings, job.outputs(steps[-1].suffixes if steps else ("",)))
        try:
            if check_existing(task.paths, settings.existing):
                task.result = Result(job.path, "skipped", task.paths)
            else:
                task._plan(steps)
        except InputError as error:
            task.fail(error)
        return task

    @property
    def outputs(self) -> list[Spec]:
        return self.stages[-1].outputs if self.stages else [self.sources[0].header.spec]

    @property
    def write_options(self) -> WriteOptions:
        return WriteOptions(self.settings.quality, self.sources[0].header.icc_profile)

    def write(self, files: Iterable[Iterable[Bytes]]) -> None:
        write_files(list(zip(self.paths, files, strict=True)), self.settings.existing)

    def succeed(self, facts: Sequence[Facts], images: Sequence[Any] = ()) -> None:
        warnings = tuple([warning for each in facts for warning in each.warnings])
        notices = tuple([notice for stage in self.stages if (notice := stage.op.notice)])
        finding = facts[-1].value if facts else None
        self.result = Result(self.job.path, "ok", self.paths, None, warnings, notices, finding, tuple(images))

    def fail(self, error: InputError, source: Source | None = None) -> None:
        """`source` is the file at fault, which may be a companion."""
        culprit = "" if source is None or source is self.sources[0] else f"{source.path}: "
        self.result = self.result or Result(self.job.path, "failed", error=f"{culprit}{error}")

    def _plan(self, steps: Sequence[Operation]) -> None:
        path, relative = self.job.path, self.job.relative
        self.sources.append(Source.open(path, self.settings.max_pixels))
        for step in steps:
            op, spec = step.for_file(path, relative), self.outputs[0]
            if self.stages:
                check_scale_is_known(op, [(stage.op, stage.input) for stage in self.stages])
            companion = self._open_companion(op.companion_path(path, relative))
            outputs = op.outputs(spec, None if companion is None else companion.header.spec)
            self.stages.append(Stage(op, spec, companion, outputs))
        if self.paths:
            self.format = format_for(self.paths[0])
            for spec in self.outputs:
                check_holds(self.format, spec)

    def _open_companion(self, path: str | None) -> Source | None:
        if path is None:
            return None
        try:
            self.sources.append(Source.open(path, self.settings.max_pixels))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return self.sources[-1]
