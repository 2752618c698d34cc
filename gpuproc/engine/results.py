"""What comes out of the engine: plain values, which can go between processes and machines."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gpuproc.core.errors import Cause, ErrorKind
from gpuproc.core.spec import Array
from gpuproc.io.jobs import Job, Jobs

# A file's status as a byte.
PENDING, OK, FAILED, SKIPPED = range(4)
_STATUSES: dict[int, Literal["ok", "failed", "skipped"]] = {OK: "ok", FAILED: "failed", SKIPPED: "skipped"}


@dataclass(frozen=True, slots=True)
class Result:
    """What became of one input.

    `channels` is minmax's finding. `images` holds the last step's pixels when nothing is written.
    `notices` name choices made for the user, and repeat from file to file. `error_kind` is an
    InputError's `kind`. `frame` is given where a run takes all the frames of each file.
    """

    input: str
    status: Literal["ok", "failed", "skipped"]
    outputs: tuple[str, ...] = ()
    error: str | None = None
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    channels: Any = None
    images: tuple[Any, ...] = ()
    error_kind: ErrorKind | None = field(default=None, compare=False)  # It follows from the error.
    frame: int | None = None

    @property
    def label(self) -> str:
        """The input as messages name it."""
        return self.input if self.frame is None else f"{self.input}[{self.frame}]"


class Details(NamedTuple):
    """A Result's fields from `error` to `images`. Most files have none."""

    error: Cause | None = None
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    channels: Any = None
    images: tuple[Any, ...] = ()


@dataclass(slots=True)
class Results:
    """What became of consecutive jobs, as columns. `details` are by position among `jobs`.

    `pieces` say where each one's outputs are spooled. `held` is the change in the number of files that are
    done but not yet told, because their archive is unfinished.
    """

    jobs: Jobs
    suffixes: tuple[str, ...]
    statuses: bytes
    details: dict[int, Details]
    pieces: Array | None = None
    held: int = 0

    def __iter__(self) -> Iterator[Result]:
        """Once only: it lets go of the details, so that an image lives no longer than its caller needs it."""
        for position, (job, status) in enumerate(zip(self.jobs, self.statuses, strict=True)):
            if status != PENDING:
                yield self._result(job, status, self.details.pop(position, ()))

    def with_details(self) -> Iterator[Result]:
        for position in sorted(self.details):
            yield self._result(self.jobs[position], self.statuses[position], self.details[position])

    def counts(self) -> Counter[str]:
        return Counter({name: self.statuses.count(status) for status, name in _STATUSES.items()})

    def _result(self, job: Job, status: int, details: tuple[Any, ...]) -> Result:
        if status == FAILED:
            return failure(job, details[0])
        outputs = job.outputs(self.suffixes)
        return Result(job.path, _STATUSES[status], outputs, *details, frame=job.frame)  # type: ignore[misc]


def failure(job: Job, cause: Cause, outputs: tuple[str, ...] = ()) -> Result:
    return Result(job.path, "failed", outputs, str(cause), error_kind=cause.kind, frame=job.frame)


@dataclass(slots=True)
class Timings:
    """Seconds by stage, summed over lanes and workers, and files by codec, such as "decode png gpu"."""

    seconds: dict[str, float] = field(default_factory=dict)
    files: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - start

    def merge(self, other: "Timings") -> None:
        for stage, seconds in other.seconds.items():
            self.seconds[stage] = self.seconds.get(stage, 0) + seconds
        self.files.update(other.files)
