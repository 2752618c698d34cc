"""The samples of one Read as tables, so that the owner does no work for each sample.

Every image of a parcel has a numbered slot. There is one table for each decoder, each launch of a step and
each encoder, and it has a row for each image that goes through it. So the many parts of an image share one
launch, and so do samples that have only some of their steps in common.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.base import WriteOptions
from gpuproc.codecs.gpu import FILE
from gpuproc.core.spec import Array
from gpuproc.ops.chains.stages import FindingKey, Launch
from gpuproc.ops.step import Findings

# The number of channels and the element type.
PixelType = tuple[int, Any]
# What each stage found in a sample, with the `Launch.finding` of that stage.
StageFindings = list[tuple[FindingKey | None, Findings]]

_FILE_COLUMNS = FILE.itemsize // 8


class SourceKey(NamedTuple):
    """`decoder` is a position in DECODERS, or None where the host has decoded the file."""

    decoder: int | None
    format: str
    channels: int
    dtype: Any
    is_shared: bool = False


class LaunchKey(NamedTuple):
    """Launches run in the order of their `rank`. `values` is the number of them for each image."""

    rank: tuple[int, int]
    launch: Launch
    inputs: tuple[PixelType, ...]
    outputs: int
    values: int


class OutputKey(NamedTuple):
    """If the output is written, this has its extension, its position in ENCODERS and its options."""

    channels: int
    dtype: Any
    extension: str | None = None
    encoder: int = 0
    options: WriteOptions | None = None


Key = SourceKey | LaunchKey | OutputKey


class Program(NamedTuple):
    """What a route does on the GPU, whatever the sizes of its images.

    A stage has its launch, the types of its outputs and its number of values. An output has its slot.
    """

    stages: tuple[tuple[Launch, tuple[PixelType, ...], int], ...]
    outputs: tuple[tuple[int, OutputKey], ...]


class Table(NamedTuple):
    """A row for each image. The rows are in the order of their samples.

    samples: the position of the image's sample in the parcel, or in the batch.
    numbers: which of that sample's sources, stages or outputs this is.
    slots: the slots that it reads, and then those that it fills.
    values: a source's FILE, or a stage's `Step.values`.
    """

    samples: Array
    numbers: Array
    slots: Array
    values: Array

    def take(self, rows: Array) -> "Table":
        return Table(*(column[rows] for column in self))


class Parcel(NamedTuple):
    """`indices` number its samples in the run, and `slots` is the number of its slots.

    `tables` has the rows of each table as 64-bit numbers, by its pickled key and shape. As bytes, they cost
    the owner almost nothing to receive. Addresses in them are from the start of the parcel's region.
    `notes` is a pickled ParcelNotes, which the owner only passes on.
    """

    indices: list[int]
    slots: int
    tables: dict[bytes, bytes]
    notes: bytes


class Tallies(NamedTuple):
    """What one launch counted on the GPU, as a row of bytes for each image, and how to read it.

    `samples` and `stages` say whose each row is.
    """

    findings: Callable[..., Findings]
    tables: list[Array]
    samples: Array
    stages: Array

    def of_samples(self, start: int, end: int) -> "Tallies":
        """The rows of these samples, which are then numbered from 0."""
        rows = slice(*self.samples.searchsorted([start, end]))
        tables = [table[rows] for table in self.tables]
        return Tallies(self.findings, tables, self.samples[rows] - start, self.stages[rows])

    def findings_of(self, row: int) -> Findings:
        return self.findings(*(table[row].tobytes() for table in self.tables))


class TallyReader:
    """Gives each sample's findings, in the order of its stages."""

    def __init__(self, tallies: Iterable[Tallies]) -> None:
        self._rows: dict[int, dict[int, tuple[Tallies, int]]] = defaultdict(dict)
        for each in tallies:
            owners = zip(each.samples.tolist(), each.stages.tolist(), strict=True)
            for row, (sample, stage) in enumerate(owners):
                self._rows[sample][stage] = each, row

    def findings(self, sample: int, keys: Sequence[FindingKey | None]) -> StageFindings:
        """`keys` are by stage, and empty if nothing is measured. Raises InputError for unusable pixels."""
        if sample not in self._rows:
            return []
        return [
            (keys[stage] if keys else None, tallies.findings_of(row))
            for stage, (tallies, row) in sorted(self._rows[sample].items())
        ]


class Alike(NamedTuple):
    """Samples with equal sources and programs. Each has its index, its FILEs and its values, end to end."""

    sources: tuple[tuple[Any, ...], ...]
    program: Program
    indices: Sequence[int]
    files: Sequence[Sequence[int]]
    values: Sequence[Sequence[float]]


def parcel_of(groups: Iterable[Alike], notes: bytes) -> Parcel:
    tables: dict[bytes, list[bytes]] = defaultdict(list)
    indices, slots = list[int](), 0
    for group in groups:
        count, (own_slots, layouts) = len(group.indices), _layout(group.sources, group.program)
        samples = np.arange(count)[:, None]
        files, values = np.array(group.files, np.int64), np.array(group.values, np.float64).view(np.int64)
        for name, is_source, numbers, own, columns in layouts:
            rows = np.empty((count, len(numbers), 2 + own.shape[1] + columns.shape[1]), np.int64)
            rows[..., 0], rows[..., 1] = samples + len(indices), numbers
            rows[..., 2 : 2 + own.shape[1]] = (slots + own_slots * samples)[..., None] + own
            rows[..., 2 + own.shape[1] :] = (files if is_source else values)[:, columns]
            tables[name].append(rows.tobytes())
        indices += group.indices
        slots += own_slots * count
    return Parcel(indices, slots, {name: b"".join(parts) for name, parts in tables.items()}, notes)


def joined_tables(parcels: Sequence[Parcel]) -> dict[Key, Table]:
    """One table for each key. Samples and slots are numbered on from parcel to parcel."""
    parts: dict[_Shape, list[tuple[bytes, int, int]]] = defaultdict(list)
    samples = slots = 0
    for parcel in parcels:
        for name, own in parcel.tables.items():
            parts[_shape_named(name)].append((own, samples, slots))
        samples, slots = samples + len(parcel.indices), slots + parcel.slots
    tables = {}
    for shape, found in parts.items():
        data, first_samples, first_slots = zip(*found, strict=True)
        width, end = 2 + shape.slots + shape.values, 2 + shape.slots
        rows = np.frombuffer(b"".join(data), np.int64).reshape(-1, width)
        firsts = np.repeat([first_samples, first_slots], [len(each) // (8 * width) for each in data], axis=1)
        values = rows[:, end:].copy().view(np.int64 if isinstance(shape.key, SourceKey) else np.float64)
        tables[shape.key] = Table(
            rows[:, 0] + firsts[0], rows[:, 1], rows[:, 2:end] + firsts[1, :, None], values
        )
    return tables


class _Shape(NamedTuple):
    """A table's key, and the numbers of its columns of slots and of values."""

    key: Key
    slots: int
    values: int


@lru_cache(1024)
def _shape_named(name: bytes) -> _Shape:
    return pickle.loads(name)


@lru_cache(64)
def _layout(
    sources: tuple[tuple[Any, ...], ...], program: Program
) -> tuple[int, list[tuple[bytes, bool, Array, Array, Array]]]:
    """One sample's number of slots, and its rows in each table: their numbers, slots and columns."""
    rows: dict[Key, list[tuple[int, Sequence[int], range]]] = defaultdict(list)
    types, ranks, column = list[PixelType](), [(-1, 0)] * len(sources), 0
    for slot, source in enumerate(map(SourceKey._make, sources)):
        rows[source].append((slot, [slot], range(slot * _FILE_COLUMNS, (slot + 1) * _FILE_COLUMNS)))
        types.append((source.channels, source.dtype))
    for number, ((position, kind, inputs, _), made, count) in enumerate(program.stages):
        # The engine's own steps have no position in the chain, and run after whatever made their input.
        after, depth = ranks[inputs[0]]
        rank = (position, 0) if position >= 0 else (after, depth + 1)
        read = tuple(types[slot] for slot in inputs)
        key = LaunchKey(rank, Launch(position, kind, ()), read, len(made), count)
        slots = *inputs, *range(len(types), len(types) + len(made))
        rows[key].append((number, slots, range(column, column + count)))
        types += made
        ranks += [rank] * len(made)
        column += count
    for number, (slot, output) in enumerate(program.outputs):
        rows[output].append((number, [slot], range(0)))
    layouts = []
    for table, found in rows.items():
        numbers, own, columns = (np.array(each, np.int64) for each in zip(*found, strict=True))
        name = pickle.dumps(_Shape(table, own.shape[1], columns.shape[1]))
        layouts.append((name, isinstance(table, SourceKey), numbers, own, columns))
    return len(types), layouts
