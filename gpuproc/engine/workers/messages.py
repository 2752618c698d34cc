"""What the owner of a run and its workers say to each other: an order, and then its reply."""

import pickle
from collections.abc import Iterable
from dataclasses import field
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import Cause, InputError
from gpuproc.core.records import record
from gpuproc.core.spec import Array, Spec
from gpuproc.engine.gpu.parcel import OutputKey, Parcel, StageFindings, Tallies
from gpuproc.engine.plan.route import Note, Route
from gpuproc.engine.results import FAILED, OK, Details, Finding, Timings, measured_label
from gpuproc.engine.settings import Settings
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.chains.stages import FindingKey
from gpuproc.ops.step import Summary
from gpuproc.samples.table import Sample, Samples, main_of

MAX_FILES_PER_ORDER = 1024


class WorkerSetup(NamedTuple):
    """What a worker is told once."""

    chain: Chain
    settings: Settings

    def new_summaries(self) -> list[Summary]:
        return [step.summary() for step in self.chain.measuring]


class SharedMember(NamedTuple):
    """An image that all samples share, and whose pixels stay on the GPU, at the address `ptr`."""

    path: str
    spec: Spec
    ptr: int


class Describer(Protocol):
    """What a loader has the workers find out about each sample, such as its label and its boxes.

    It is pickled with each order, so it is small. Equal ones must compare equal.
    """

    def prepared(self, sample: Sample) -> Sample:
        """The members that go through the steps. Raises InputError."""

    def record(self, sample: Sample, files: list[ImageFile], route: Route, position: int) -> Any:
        """What there is to say about one sample. An InputError fails the sample."""

    def packed(self, records: dict[int, Any]) -> Any:
        """An order's records, by their samples' numbers, in a form that is quick to send."""


class RunConfig(NamedTuple):
    """Settled for one run. `gpu_budget` is None on the CPU. `first` numbers its first file in a summary."""

    gpu_budget: int | None
    host_memory: int
    files_a_worker: float
    keeps_images: bool
    first: int
    shared: tuple[SharedMember, ...] = ()
    describer: Describer | None = None


class MemoryUse(NamedTuple):
    """Bytes: in the buffer, in a lane, in the worker itself, and in images that will wait for the caller."""

    buffer: int = 0
    device: int = 0
    host: int = 0
    kept: int = 0


class Region(NamedTuple):
    """A part of one of a buffer's segments. `lasts` says that the segment will be used again."""

    segment: int
    offset: int
    nbytes: int
    lasts: bool


class Read(NamedTuple):
    """Take the samples, numbered from `start`, for as long as they fit the allowance.

    `on_host` is for files that the GPU has rejected. The outputs of the files in `ours` may exist
    already, written by a worker that then died.
    """

    config: RunConfig
    region: Region | None
    start: int
    samples: Samples
    allowance: MemoryUse
    on_host: bool
    ours: frozenset[int]


class ParcelNotes(NamedTuple):
    """What a worker needs to finish a parcel's samples.

    `notes` has each sample's, and `keys` the `Launch.finding` of its stages if any measures. `carried` has
    the samples whose compressed members have been read. The other fields are those of the Read.
    """

    start: int
    samples: Samples
    notes: dict[int, Note]
    keys: dict[int, tuple[FindingKey | None, ...]]
    ours: frozenset[int]
    carried: dict[int, Sample]


def read_notes(pickles: Iterable[bytes]) -> dict[int, ParcelNotes]:
    """By the number of each sample."""
    found: dict[int, ParcelNotes] = {}
    for each in map(pickle.loads, pickles):
        found |= dict.fromkeys(each.notes, each)
    return found


def existing_for(is_ours: bool, settings: Settings) -> str:
    """What an earlier attempt wrote is whole, so it is no conflict."""
    return "skip" if is_ours and settings.existing == "fail" else settings.existing


class Write(NamedTuple):
    """Finish samples that have been through the GPU. `notes` are those of their parcels.

    `payloads` has a row for each of their outputs: its position in `keys`, its offset and size in the region,
    its width and its height. `firsts` has the first row of each sample.
    """

    config: RunConfig
    region: Region | None
    indices: list[int]
    notes: list[bytes]
    keys: list[OutputKey]
    firsts: Array
    payloads: Array
    tallies: list[Tallies]


class SharedImage(NamedTuple):
    """An image for the caller, which a worker has left in its region."""

    offset: int
    shape: tuple[int, ...]
    dtype: Any


@record
class Reply:
    """`indices`, `statuses` and `details` tell of the files that are finished.

    Of a Read, `taken` samples were dealt with and `used` is what `working` of them need. `wanted` is the need
    of the next, if that stopped the worker. `kept` has the bytes that each taken file will keep.
    `spooled` has the number, the piece and the fingerprint of each sample that is bound for an archive.
    `records` is what the run's Describer has packed.
    """

    indices: list[int] = field(default_factory=list)
    statuses: bytearray = field(default_factory=bytearray)
    details: dict[int, Details] = field(default_factory=dict)
    summaries: list[Summary] = field(default_factory=list)
    stats: Timings = field(default_factory=Timings)
    error: BaseException | None = None
    taken: int = 0
    working: int = 0
    seconds: float = 0
    used: MemoryUse = field(default_factory=MemoryUse)
    wanted: MemoryUse | None = None
    kept: dict[int, int] = field(default_factory=dict)
    reports_findings: bool = True
    fail_fast: bool = False
    records: Any = None
    parcel: Parcel | None = None
    spooled: list[tuple[int, ...]] = field(default_factory=list)

    def finish(self, index: int, status: int) -> None:
        self.indices.append(index)
        self.statuses.append(status)

    def fail(self, index: int, cause: Cause | InputError | MemoryError) -> None:
        self.finish(index, FAILED)
        self.details[index] = Details(Cause.of(cause))

    def succeed(
        self, index: int, note: Note, found: StageFindings | tuple[()] = (), images: tuple[Any, ...] = ()
    ) -> None:
        warnings, findings, error = note.warnings, [], None
        for place, (value, more, failure) in found:
            warnings += more
            if failure and not error:
                error = Cause(failure, "mismatch")
            if place is not None and self.reports_findings:
                findings.append(Finding(*place, value))
        # An archive takes only the samples that are OK. Their results show the error all the same.
        # Under `fail_fast` that archive is given up.
        is_spooled = bool(self.spooled) and self.spooled[-1][0] == index
        self.finish(index, FAILED if error and (self.fail_fast or not is_spooled) else OK)
        says_more = note.notices or note.transforms or note.settles_suffixes or note.coco
        if images or warnings or findings or says_more:
            suffixes = note.suffixes if note.settles_suffixes else None
            warnings = tuple(dict.fromkeys(warnings))
            self.details[index] = Details(
                error, warnings, note.notices, tuple(findings), images, note.transforms, suffixes, note.coco
            )

    def summarize(self, position: int, sample: Sample, found: StageFindings) -> None:
        for place, findings in found if self.summaries else ():
            if place is not None:
                self.summaries[place[0]].add(
                    position, measured_label(main_of(sample).label, place[2]), findings.value
                )

    def fetch_images(self, region: Array) -> None:
        """Replace each SharedImage by a copy of its pixels."""
        for index, details in self.details.items():
            images = [
                np.ndarray(shape, dtype, region, offset).copy() for offset, shape, dtype in details.images
            ]
            self.details[index] = details._replace(images=tuple(images))


class Arrival(NamedTuple):
    """A parcel that waits in its region, of which it fills `nbytes`."""

    parcel: Parcel
    region: Region
    nbytes: int
    device_bytes: int
    files: int

    @property
    def indices(self) -> list[int]:
        return self.parcel.indices
