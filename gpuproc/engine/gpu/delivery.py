"""A batch's outputs on their way to the workers: encoded, packed, and downloaded into the buffer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpuproc.codecs import format_for
from gpuproc.codecs.base import WriteOptions
from gpuproc.codecs.gpu import Encoder, Payloads
from gpuproc.core.errors import NO_MEMORY
from gpuproc.core.spec import Array, Column, Spec, round_up
from gpuproc.cuda.copying import Rows, copy_rows
from gpuproc.cuda.tables import spread
from gpuproc.engine.gpu.batch import Batch, Group
from gpuproc.engine.workers.messages import MOST_FILES_AN_ORDER, Output, Region, Reply, RunConfig, Write
from gpuproc.engine.workers.shared_buffer import SharedBuffer

# Smaller files are packed on the GPU, so that many come down in one copy.
_MOST_PACKED_BYTES = 1 << 20
_BYTES_AN_ORDER = 8 << 20
# So much is downloaded before the first of it is handed on.
_BYTES_A_WAIT = 32 << 20
_ALIGNMENT = 16


def packing_bytes(outputs: Sequence[Spec]) -> Column:
    """The GPU memory set aside to pack one file's outputs. Larger ones are downloaded where they lie."""
    return np.minimum(sum(spec.device_bytes + 1024 for spec in outputs), _MOST_PACKED_BYTES)


class Delivery:
    """Making one does all the work that can run out of GPU memory."""

    def __init__(self, batch: Batch, encoders: Sequence[Encoder], options: WriteOptions) -> None:
        self._batch, self._lane = batch, batch.lane
        with batch.stats.timing("encode"):
            self._shipments = [self._encode(group, encoders, options) for group in batch.groups]

    def hand_out(
        self,
        buffer: SharedBuffer,
        config: RunConfig,
        is_wanted: Callable[[], bool],
        send: Callable[[list[Write]], None],
        reply: Reply,
    ) -> None:
        """Download the outputs, and `send` orders to write them. Failures go into `reply`."""
        # In a short run every worker gets a share.
        most_files = min(MOST_FILES_AN_ORDER, math.ceil(config.files_a_worker / 2))
        orders: list[Write] = []
        queued = 0

        def flush() -> None:
            nonlocal orders, queued
            if orders:
                self._lane.wait()
                send(orders)
                orders, queued = [], 0

        for shipment in self._shipments:
            for rows in shipment.cut(most_files):
                nbytes, region = int(shipment.totals[rows].sum()), None
                try:
                    if shipment.payloads and (region := buffer.take(nbytes)) is None:
                        flush()
                        if (region := buffer.wait_for(nbytes, is_wanted)) is None:
                            return
                except MemoryError:
                    for index in shipment.group.indices[rows].tolist():
                        reply.fail(index, NO_MEMORY)
                    continue
                if region is not None:
                    self._download(shipment, rows, buffer.address(region, self._lane.gpu))
                orders.append(self._order(shipment, rows, region, config))
                queued += nbytes
                if queued >= _BYTES_A_WAIT:
                    flush()
        flush()

    def _encode(self, group: Group, encoders: Sequence[Encoder], options: WriteOptions) -> "_Shipment":
        count, numbers, payloads = len(group.indices), [], []
        if group.kind.extension is not None:
            format = format_for(group.kind.extension)
            if group.kind.meanings:
                options = options._replace(tags=group.kind.meanings[-1])
            for images, chosen in zip(group.images, group.kind.encoders, strict=True):
                for number in chosen, len(encoders) - 1:
                    if (made := encoders[number].encode(self._lane, images, format, options)) is not None:
                        numbers.append(number)
                        payloads.append(
                            made._replace(rows=Rows(*(spread(each, count) for each in made.rows)))
                        )
                        self._batch.stats.files[f"encode {format.name} {encoders[number].where}"] += count
                        break
        sizes = (
            np.array([each.rows.row_bytes * each.rows.rows for each in payloads], np.int64)
            .reshape(-1, count)
            .T
        )
        padded = round_up(sizes, _ALIGNMENT)
        totals = padded.sum(axis=1)
        is_packed = totals <= packing_bytes([images.spec for images in group.images])
        shipment = _Shipment(
            group, numbers, payloads, sizes, padded.cumsum(axis=1) - padded, totals, is_packed
        )
        if payloads and is_packed.any():
            lengths = totals * is_packed
            shipment.packed = self._lane.allocate(int(lengths.sum())).ptr + lengths.cumsum() - lengths
            for each, offsets in zip(payloads, shipment.offsets.T, strict=True):
                source = Rows(*(column[is_packed] for column in each.rows))
                targets = (shipment.packed + offsets)[is_packed]
                copy_rows(self._lane, len(targets), source, targets, source.row_bytes)
        return shipment

    def _download(self, shipment: "_Shipment", rows: slice, target: int) -> None:
        """One copy for each run of packed files, and one for each output of the others."""
        gpu, stream, row = self._lane.gpu, self._lane.stream, rows.start
        for unpacked in [*(np.flatnonzero(~shipment.is_packed[rows]) + row).tolist(), rows.stop]:
            if row < unpacked:
                nbytes = int(shipment.totals[row:unpacked].sum())
                gpu.copy(target, int(shipment.packed[row]), nbytes, stream)
                target += nbytes
            if unpacked < rows.stop:
                self._download_file(shipment, unpacked, target)
                target += int(shipment.totals[unpacked])
            row = unpacked + 1

    def _download_file(self, shipment: "_Shipment", row: int, target: int) -> None:
        gpu, stream = self._lane.gpu, self._lane.stream
        for each, offset in zip(shipment.payloads, shipment.offsets[row].tolist(), strict=True):
            ptr, pitch, row_bytes, height = (int(column[row]) for column in each.rows)
            gpu.copy_rows(target + offset, row_bytes, ptr, pitch, row_bytes, height, stream)

    def _order(self, shipment: "_Shipment", rows: slice, region: Region | None, config: RunConfig) -> Write:
        group, totals = shipment.group, shipment.totals[rows]
        starts, outputs = totals.cumsum() - totals, []
        for position, encoder in enumerate(shipment.encoders):
            spec = group.images[position].spec
            sides = (spread(side, len(group.indices))[rows] for side in (spec.width, spec.height))
            places = np.array(
                [starts + shipment.offsets[rows, position], shipment.sizes[rows, position], *sides]
            )
            outputs.append(Output(encoder, spec.channels, spec.dtype, places.T))
        notes = [self._batch.parcels[position].notes for position in set(group.parcels[rows].tolist())]
        tallies = [each.rows(rows) for each in group.tallies]
        return Write(
            config, region, group.indices[rows].tolist(), notes, group.kind.extension, outputs, tallies
        )


@dataclass(slots=True)
class _Shipment:
    """A group's payloads. `sizes` and `offsets` have a row for each file and a column for each output."""

    group: Group
    encoders: list[int]
    payloads: list[Payloads]
    sizes: Array
    offsets: Array
    totals: Array
    is_packed: Array
    packed: Column = 0

    def cut(self, most_files: int) -> Iterator[slice]:
        """The rows of each order."""
        portions = self.totals.cumsum() // _BYTES_AN_ORDER
        ends = [0, *(np.flatnonzero(np.diff(portions)) + 1).tolist(), len(portions)]
        for start, end in pairwise(ends):
            yield from (slice(first, min(first + most_files, end)) for first in range(start, end, most_files))
