"""What the owner of a run and its workers say to each other: an order, and then its reply."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import Cause, InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.engine.results import FAILED, OK, Details, Timings
from gpuproc.engine.settings import Settings
from gpuproc.io.jobs import Jobs
from gpuproc.ops.step import Findings, Step, Summary

MOST_FILES_AN_ORDER = 512


class WorkerSetup(NamedTuple):
    """What a worker is told once."""

    steps: tuple[Step, ...]
    settings: Settings

    @property
    def suffixes(self) -> tuple[str, ...]:
        return self.steps[-1].suffixes if self.steps else ("",)

    @property
    def shared_companions(self) -> list[str]:
        return list(dict.fromkeys(path for step in self.steps for path in step.shared_companions))

    def new_summary(self) -> Summary | None:
        return self.steps[-1].summary() if self.steps else None


class SharedMember(NamedTuple):
    """A shared companion whose pixels stay on the GPU, at the address `ptr`."""

    path: str
    spec: Spec
    ptr: int


class RunConfig(NamedTuple):
    """Settled for one run. `gpu_budget` is None on the CPU. `first` numbers its first file in a summary."""

    gpu_budget: int | None
    host_memory: int
    files_a_worker: float
    keeps_images: bool
    first: int
    residents: tuple[SharedMember, ...] = ()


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
    """Take the jobs, numbered from `start`, for as long as they fit the allowance.

    `on_host` is for files that the GPU has rejected. The outputs of the files in `ours` may exist
    already, written by a worker that then died.
    """

    config: RunConfig
    region: Region | None
    start: int
    jobs: Jobs
    allowance: MemoryUse
    on_host: bool
    ours: frozenset[int]


class ImageKey(NamedTuple):
    """`decoder` is a position in DECODERS, or None where the host has decoded the file."""

    decoder: int | None
    format: str
    channels: int
    dtype: Any
    is_resident: bool = False


class Kind(NamedTuple):
    """What the files that go through the same kernels share. The input comes before its companions.

    `companions` counts those of each step. `meanings` are the tags that each step's input has, and then
    the outputs'; it is empty where none has any.
    """

    sources: tuple[ImageKey, ...]
    companions: tuple[int, ...]
    extension: str | None
    encoders: tuple[int, ...]
    meanings: tuple[Tags, ...] = ()


class ParcelRows(NamedTuple):
    """A row for each file of one kind: its number, a FILE for each source, and each step's values."""

    indices: Array
    files: Array
    values: list[Array]


class Parcel(NamedTuple):
    """The files that one Read put into its region. Addresses in its tables are from the region's start.

    `notes` is what a worker needs to finish them, pickled: the owner only passes it on.
    """

    tables: dict[Kind, ParcelRows]
    notes: bytes


def read_notes(pickles: Iterable[bytes]) -> dict[int, tuple[Any, ...]]:
    """For each file: its path, outputs, rule for existing ones, tags, side files, cautions and notices."""
    notes = {}
    for each in pickles:
        notes.update(pickle.loads(each))
    return notes


class Tallies(NamedTuple):
    """What one step counted on the GPU, as a row of bytes for each file, and how to read it."""

    findings: Callable[..., Findings]
    tables: list[Array]

    def rows(self, selection: slice) -> "Tallies":
        return Tallies(self.findings, [table[selection] for table in self.tables])

    def findings_of(self, row: int) -> Findings:
        return self.findings(*(table[row].tobytes() for table in self.tables))


class Output(NamedTuple):
    """One suffix of some files. A row of `places` has a payload's offset and size, and its image's sides."""

    encoder: int
    channels: int
    dtype: Any
    places: Array


class Write(NamedTuple):
    """Finish files that have been through the GPU. `notes` are those of their parcels."""

    config: RunConfig
    region: Region | None
    indices: list[int]
    notes: list[bytes]
    extension: str | None
    outputs: list[Output]
    tallies: list[Tallies]


class SharedImage(NamedTuple):
    """An image for the caller, which a worker has left in its region."""

    offset: int
    shape: tuple[int, ...]
    dtype: Any


@dataclass(slots=True)
class Reply:
    """`indices`, `statuses` and `details` tell of the files that are finished.

    Of a Read, `taken` jobs were dealt with and `used` is what `working` of them need. `wanted` is the need
    of the next, if that stopped the worker. `kept` has the bytes that each taken file will keep.
    `spooled` has the number and the piece of each file whose outputs are bound for an archive.
    `whites` has the white of each image for the caller whose samples do not fill their type.
    """

    indices: list[int] = field(default_factory=list)
    statuses: bytearray = field(default_factory=bytearray)
    details: dict[int, Details] = field(default_factory=dict)
    summary: Summary | None = None
    stats: Timings = field(default_factory=Timings)
    error: BaseException | None = None
    taken: int = 0
    working: int = 0
    seconds: float = 0
    used: MemoryUse = field(default_factory=MemoryUse)
    wanted: MemoryUse | None = None
    kept: dict[int, int] = field(default_factory=dict)
    whites: dict[int, int] = field(default_factory=dict)
    parcel: Parcel | None = None
    spooled: list[tuple[int, int, int, int]] = field(default_factory=list)

    def finish(self, index: int, status: int) -> None:
        self.indices.append(index)
        self.statuses.append(status)

    def fail(self, index: int, cause: Cause | InputError | MemoryError) -> None:
        self.finish(index, FAILED)
        self.details[index] = Details(Cause.of(cause))

    def succeed(
        self, index: int, findings: Sequence[Findings], notices: tuple[str, ...], images: tuple[Any, ...] = ()
    ) -> None:
        self.finish(index, OK)
        warnings = tuple([warning for each in findings for warning in each.warnings]) if findings else ()
        finding = findings[-1].value if findings else None
        if images or notices or warnings or finding is not None:
            self.details[index] = Details(None, warnings, notices, finding, images)

    def fetch_images(self, room: Array) -> None:
        """Replace each SharedImage by a copy of its pixels."""
        for index, details in self.details.items():
            images = [
                np.ndarray(shape, dtype, room, offset).copy() for offset, shape, dtype in details.images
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
        return [index for table in self.parcel.tables.values() for index in table.indices.tolist()]
