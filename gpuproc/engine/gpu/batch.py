"""One batch on one lane: its parcels are uploaded, decoded and put through the steps, all as tables."""

from collections import defaultdict
from dataclasses import field

import numpy as np

from gpuproc.codecs.gpu import FILE, targets_of
from gpuproc.codecs.gpu_registry import DECODERS
from gpuproc.core.records import record
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images
from gpuproc.engine.results import Timings
from gpuproc.engine.workers.messages import BatchKey, Parcel, ParcelRows, Tallies
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Operands


@record
class Group:
    """The samples of one key. `parcels` has each one's parcel, by its position in the batch."""

    key: BatchKey
    indices: Array
    parcels: Array
    sources: list[Array]
    values: list[Array]
    images: list[Images] = field(default_factory=list)
    tallies: list[Tallies] = field(default_factory=list)

    def keep(self, rows: Array) -> None:
        self.indices, self.parcels = self.indices[rows], self.parcels[rows]
        self.sources = [files[rows] for files in self.sources]
        self.values = [values[rows] for values in self.values]


class Batch:
    def __init__(self, lane: Lane, stats: Timings) -> None:
        self.lane, self.stats = lane, stats
        self.parcels: list[Parcel] = []
        self.groups: list[Group] = []
        self.rejected: list[int] = []
        self._origins: list[int] = []

    def upload(self, parcel: Parcel, address: int, nbytes: int) -> None:
        """Queue the copy of a parcel's region."""
        memory = self.lane.allocate(nbytes)
        self.lane.gpu.copy(memory.ptr, address, nbytes, self.lane.stream)
        self.parcels.append(parcel)
        self._origins.append(memory.ptr)

    def compute(self, chain: Chain) -> None:
        """Leaves the outputs in `groups`, and the samples that were not decoded in `rejected`."""
        with self.stats.timing("decode"):
            self._join_tables()
            self._decode()
        with self.stats.timing("steps"):
            for group in self.groups:
                self._run_steps(group, chain)

    def _join_tables(self) -> None:
        by_key: dict[BatchKey, list[tuple[int, ParcelRows]]] = defaultdict(list)
        for position, parcel in enumerate(self.parcels):
            for key, table in parcel.tables.items():
                by_key[key].append((position, table))
        for key, found in by_key.items():
            positions, tables = zip(*found, strict=True)
            parcels = np.repeat(positions, [len(table.indices) for table in tables])
            indices, files, values = zip(*tables, strict=True)
            sources = [column.copy() for column in np.concatenate(files).view(FILE).T]
            origins = np.array(self._origins)[parcels]
            for source, source_key in zip(sources, key.sources, strict=True):
                if source_key.is_shared:
                    continue
                source["data"] += origins
                source["notes"] += origins
                if source_key.decoder is None:
                    source["target"] = source["data"]
                else:
                    source["target"] = self.lane.allocate_each(
                        source["pitch"] * source["height"], len(source)
                    )[0]
            joined = [np.concatenate(each) for each in zip(*values, strict=True)]
            self.groups.append(Group(key, np.concatenate(indices), parcels, sources, joined))

    def _decode(self) -> None:
        """Each decoder gets all its files at once, since a file takes long but only one block of threads."""
        rejected = [np.zeros(len(group.indices), bool) for group in self.groups]
        waiting: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
        for group, flags in zip(self.groups, rejected, strict=True):
            for source_key, files in zip(group.key.sources, group.sources, strict=True):
                if source_key.decoder is not None:
                    waiting[source_key.decoder].append((files, flags))
        for number, parts in waiting.items():
            with self.lane.scratch():
                verdicts = DECODERS[number].decode(self.lane, np.concatenate([files for files, _ in parts]))
            for _, flags in parts:
                flags |= verdicts[: len(flags)]
                verdicts = verdicts[len(flags) :]
        for group, flags in zip(self.groups, rejected, strict=True):
            if flags.any():
                self.rejected += group.indices[flags].tolist()
                group.keep(~flags)
            for source_key in group.key.sources:
                where = "cpu" if source_key.decoder is None else "gpu"
                if not source_key.is_shared:
                    self.stats.files[f"decode {source_key.format} {where}"] += len(group.indices)
        self.groups = [group for group in self.groups if len(group.indices)]

    def _run_steps(self, group: Group, chain: Chain) -> None:
        count, slots = len(group.indices), []
        for source_key, files in zip(group.key.sources, group.sources, strict=True):
            ptr, pitch, width, height = targets_of(files)
            slots.append(
                Images(count, Spec(width, height, source_key.channels, source_key.dtype), ptr, pitch)
            )
        for (launch, _), values in zip(group.key.launches, group.values, strict=True):
            images, *members = (slots[slot] for slot in launch.inputs)
            queued = launch.bound(chain, images.spec).cuda(
                self.lane, Operands(images, values, tuple(members))
            )
            slots += queued.images
            if queued.tallies:
                tables = [self.lane.download(tally, np.uint8).reshape(count, -1) for tally in queued.tallies]
                group.tallies.append(Tallies(queued.findings, tables, launch.finding))
        group.images = [slots[output.slot] for output in group.key.outputs]
