"""One batch on one lane: its parcels are uploaded, decoded and put through the steps, all as tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.gpu import FILE, targets_of
from gpuproc.codecs.gpu_registry import DECODERS, ENCODERS
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda import compiler
from gpuproc.cuda.kernel import Use
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images
from gpuproc.engine.gpu.parcel import (
    Key,
    LaunchKey,
    OutputKey,
    Parcel,
    PixelType,
    SourceKey,
    Table,
    Tallies,
    joined_tables,
)
from gpuproc.engine.results import Timings
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Operands, kernel_package


class Outputs(NamedTuple):
    """The outputs of one key. `samples` and `numbers` are as in a Table."""

    key: OutputKey
    samples: Array
    numbers: Array
    images: Images


class Batch:
    """After `compute`, `indices` number the samples in the run, and `parcel_numbers` say where each came in.

    The samples in `rejected` were not decoded, and are in none of the other fields.
    """

    def __init__(self, lane: Lane, chain: Chain, stats: Timings) -> None:
        self.lane, self.chain, self.stats = lane, chain, stats
        self.parcels: list[Parcel] = []
        self.outputs: list[Outputs] = []
        self.tallies: list[Tallies] = []
        self.rejected: list[int] = []
        self._origins: list[int] = []

    def upload(self, parcel: Parcel, address: int, nbytes: int) -> None:
        """Queue the copy of a parcel's region."""
        memory = self.lane.allocate(nbytes)
        self.lane.gpu.copy(memory.ptr, address, nbytes, self.lane.stream)
        self.parcels.append(parcel)
        self._origins.append(memory.ptr)

    def compute(self) -> None:
        parcels = self.parcels
        self.indices = np.array([index for parcel in parcels for index in parcel.indices])
        self.parcel_numbers = np.repeat(np.arange(len(parcels)), [len(parcel.indices) for parcel in parcels])
        # The address, pitch, width and height of each slot's image.
        self._slots = np.zeros((4, sum(parcel.slots for parcel in parcels)), np.int64)
        with self.stats.timing("decode"):
            tables = joined_tables(parcels)
            compiler.uses.update(self._uses(tables))
            is_kept = self._decode({key: each for key, each in tables.items() if isinstance(key, SourceKey)})
            if not is_kept.all():
                tables = self._without_rejected(tables, is_kept)
        with self.stats.timing("steps"):
            for launch in sorted(
                (key for key in tables if isinstance(key, LaunchKey)), key=lambda key: key.rank
            ):
                self._launch(launch, tables[launch])
        for key, table in tables.items():
            if isinstance(key, OutputKey):
                images = self._images(table.slots[:, 0], (key.channels, key.dtype))
                self.outputs.append(Outputs(key, table.samples, table.numbers, images))
            elif isinstance(key, SourceKey) and not key.is_shared:
                where = "cpu" if key.decoder is None else "gpu"
                self.stats.files[f"decode {key.format} {where}"] += len(table.samples)

    def _uses(self, keys: Iterable[Key]) -> Iterator[Use]:
        for key in keys:
            if isinstance(key, LaunchKey):
                yield Use(kernel_package(key.launch.step_in(self.chain)), *key.inputs[0])
            elif isinstance(key, OutputKey):
                if key.extension is not None:
                    yield Use(_package_of(ENCODERS[key.encoder]), key.channels, key.dtype)
            elif key.decoder is not None:
                yield Use(_package_of(DECODERS[key.decoder]), key.channels, key.dtype)

    def _without_rejected(self, tables: dict[Key, Table], is_kept: Array) -> dict[Key, Table]:
        self.rejected = self.indices[~is_kept].tolist()
        self.indices, self.parcel_numbers = self.indices[is_kept], self.parcel_numbers[is_kept]
        renumbered = is_kept.cumsum() - 1
        return {
            key: table._replace(samples=renumbered[table.samples]).take(rows)
            for key, table in tables.items()
            if (rows := is_kept[table.samples]).any()
        }

    def _decode(self, sources: dict[SourceKey, Table]) -> Array:
        """Return False for each sample that is rejected.

        Each decoder gets all its files at once, since a file takes long but only one block of threads.
        """
        is_kept = np.ones(len(self.indices), bool)
        waiting: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
        for key, table in sources.items():
            files = self._placed(key, table)
            self._slots[:, table.slots[:, 0]] = targets_of(files)
            if key.decoder is not None:
                waiting[key.decoder].append((files, table.samples))
        for number, parts in waiting.items():
            files, samples = map(np.concatenate, zip(*parts, strict=True))
            with self.lane.scratch():
                is_kept[samples[DECODERS[number].decode(self.lane, files)]] = False
        return is_kept

    def _placed(self, key: SourceKey, table: Table) -> Array:
        """The table's FILEs, with the addresses of their bytes and of their images."""
        files = table.values.view(FILE)[:, 0]
        if not key.is_shared:
            origins = np.array(self._origins)[self.parcel_numbers[table.samples]]
            files["data"] += origins
            files["notes"] += origins
            if key.decoder is None:
                files["target"] = files["data"]
            else:
                files["target"] = self.lane.allocate_each(files["pitch"] * files["height"], len(files))[0]
        return files

    def _launch(self, key: LaunchKey, table: Table) -> None:
        slots, read = table.slots.T, len(key.inputs)
        images, *members = map(self._images, slots[:read], key.inputs)
        step = key.launch.bound(self.chain, images.spec)
        queued = step.cuda(self.lane, Operands(images, table.values, tuple(members)))
        for filled, made in zip(slots[read:], queued.images, strict=True):
            for row, column in zip(self._slots, made.descriptor, strict=True):
                row[filled] = column
        if queued.tallies:
            tables = [self.lane.download(each, np.uint8).reshape(images.count, -1) for each in queued.tallies]
            self.tallies.append(Tallies(queued.findings, tables, table.samples, table.numbers))

    def _images(self, slots: Array, type: PixelType) -> Images:
        ptr, pitch, width, height = self._slots.take(slots, axis=1)
        return Images(len(slots), Spec(width, height, *type), ptr, pitch)


def _package_of(codec: object) -> str:
    return type(codec).__module__.rpartition(".")[0]
