"""What comes out of the engine: plain values, which can go between processes and machines."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuproc.core.errors import Cause, ErrorKind
from gpuproc.core.records import record
from gpuproc.core.spec import Array, Rectangle
from gpuproc.samples.geometry import Matrix
from gpuproc.samples.table import Sample, Samples, main_of, outputs_of

# A sample's status as a byte.
PENDING, OK, FAILED, SKIPPED = range(4)
# A spooled sample has its spool, its offset and size there, and the checksum and the stamp of its inputs.
PIECE_COLUMNS = 5
_STATUSES: dict[int, Literal["ok", "failed", "skipped"]] = {OK: "ok", FAILED: "failed", SKIPPED: "skipped"}


class Finding(NamedTuple):
    """What a step measured. `step` counts the measuring steps, and `suffix` says which of several images."""

    step: int
    name: str
    suffix: str
    value: Any


def measured_label(label: str, suffix: str) -> str:
    """How tables name one of the several images that were made of an input."""
    return f"{label}[{suffix.lstrip('_')}]" if suffix else label


@dataclass(frozen=True, slots=True)
class Result:
    """What became of one input.

    `channels` is the value of the last of `findings`. `images` holds the pixels when nothing is written.
    `notices` name choices made for the user, and repeat from file to file. `error_kind` is an
    InputError's `kind`. `frame` is given where a run takes all the frames of each file. `transforms` has the
    3 x 3 matrix from the input's coordinates to those of each output, if the steps move pixels. An image that
    is read by windows has a result for each `window`.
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
    findings: tuple[Finding, ...] = field(default=(), compare=False, repr=False)
    transforms: tuple[Matrix, ...] = field(default=(), compare=False, repr=False)
    window: Rectangle | None = field(default=None, repr=False)

    @property
    def label(self) -> str:
        """The input as messages name it."""
        return self.input if self.frame is None else f"{self.input}[{self.frame}]"

    @property
    def transform(self) -> Matrix | None:
        return self.transforms[0] if len(self.transforms) == 1 else None


class CocoLines(NamedTuple):
    """What one output adds to the COCO file that is made of `source`. The rest is a `coco.Entry`."""

    branch: int
    source: str
    name: str
    image: str
    annotations: str


class Details(NamedTuple):
    """What there is to say about a sample beyond its status. Most have none.

    `transforms` are by member. `suffixes` are set where the header has settled them.
    """

    error: Cause | None = None
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    images: tuple[Any, ...] = ()
    transforms: dict[int, tuple[Matrix, ...]] | None = None
    suffixes: tuple[str, ...] | None = None
    coco: tuple[CocoLines, ...] = ()


_NO_DETAILS = Details()
# A Result's fields from `warnings` to `images`.
_NOTHING_SAID: tuple[tuple[str, ...], tuple[str, ...], Any, tuple[Any, ...]] = (), (), None, ()


@record
class Results:
    """What became of consecutive samples, as columns. `details` are by position among `samples`.

    `pieces` say where each one's outputs are spooled. `held` is the change in the number of inputs that are
    done but not yet reported, because their archive is unfinished.
    """

    samples: Samples
    suffixes: tuple[str, ...]
    statuses: bytes
    details: dict[int, Details]
    pieces: Array | None = None
    held: int = 0

    def __iter__(self) -> Iterator[Result]:
        """Once only: it lets go of the details, so that an image lives no longer than its caller needs it."""
        for position, (sample, status) in enumerate(zip(self.samples, self.statuses, strict=True)):
            if status != PENDING:
                yield from results_of(sample, self.suffixes, status, self.details.pop(position, _NO_DETAILS))

    def with_details(self) -> Iterator[Result]:
        for at in sorted(self.details):
            yield from results_of(self.samples[at], self.suffixes, self.statuses[at], self.details[at])

    def counts(self) -> Counter[str]:
        totals = np.bincount(
            np.frombuffer(self.statuses, np.uint8), self.samples.inputs_in_each(), SKIPPED + 1
        )
        return Counter({name: int(totals[status]) for status, name in _STATUSES.items()})


def results_of(
    sample: Sample, suffixes: tuple[str, ...], status: int, details: Details = _NO_DETAILS
) -> list[Result]:
    """One for each member that is an input. The main one has the details, and the other members' outputs."""
    error, warnings, notices, findings, images, transforms, settled, _ = details
    main, name, results = main_of(sample), _STATUSES[FAILED if error else status], []
    suffixes = suffixes if settled is None else settled
    outputs = [()] * len(sample) if status == FAILED and not findings else outputs_of(sample, suffixes)
    for number, (member, paths) in enumerate(zip(sample, outputs, strict=True)):
        cause, said = error, _NOTHING_SAID
        if member is main:
            paths += tuple(
                [path for at, each in enumerate(sample) if not each.role.is_input for path in outputs[at]]
            )
            said = warnings, notices, findings[-1].value if findings else None, images
        elif not member.role.is_input:
            continue
        elif error and error.kind != "exists":
            cause = Cause(f"left out with its sample, since {main.label} failed", "mismatch")
        text, kind = (str(cause), cause.kind) if cause else (None, None)
        more = findings if member is main else (), transforms.get(number, ()) if transforms else ()
        window = member.role.window and member.role.window[0]
        results.append(Result(member.path, name, paths, text, *said, kind, member.frame, *more, window))
    return results


@record
class Timings:
    """Seconds by stage, summed over lanes and workers, and the number of files by codec."""

    seconds: dict[str, float] = field(default_factory=dict)
    files: Counter[str] = field(default_factory=Counter)

    def timing(self, stage: str) -> "_Timing":
        """A context whose time is added to the stage's."""
        return _Timing(self.seconds, stage)

    def merge(self, other: "Timings") -> None:
        for stage, seconds in other.seconds.items():
            self.seconds[stage] = self.seconds.get(stage, 0) + seconds
        self.files.update(other.files)


class _Timing:
    """A class, because `contextmanager` takes several times as long, and this runs thrice for each file."""

    def __init__(self, seconds: dict[str, float], stage: str) -> None:
        self._seconds, self._stage = seconds, stage

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self._seconds[self._stage] = self._seconds.get(self._stage, 0) + time.perf_counter() - self._start
