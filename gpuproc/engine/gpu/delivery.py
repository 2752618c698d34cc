"""A batch's outputs on their way to the workers: encoded, packed, and downloaded into the buffer."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu import Encoder, Payloads
from gpuproc.core.errors import NO_MEMORY
from gpuproc.core.records import record
from gpuproc.core.spec import Array, Column, Spec, round_up
from gpuproc.cuda.copying import Rows, copy_rows
from gpuproc.cuda.tables import spread
from gpuproc.engine.gpu.batch import Batch, Group
from gpuproc.engine.workers.messages import MAX_FILES_PER_ORDER, PayloadRows, Region, Reply, RunConfig, Write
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

    def __init__(self, batch: Batch, encoders: Sequence[Encoder]) -> None:
        self._batch, self._lane = batch, batch.lane
        with batch.stats.timing("encode"):
            self._encodeds = [self._encode(group, encoders) for group in batch.groups]

    def download(
        self,
        buffer: SharedBuffer,
        config: RunConfig,
        is_wanted: Callable[[], bool],
        send: Callable[[list[Write]], None],
        reply: Reply,
    ) -> None:
        """Download the outputs, and `send` orders to write them. Failures go into `reply`."""
        # In a short run every worker gets a share.
        most_files = min(MAX_FILES_PER_ORDER, math.ceil(config.files_a_worker / 2))
        orders: list[Write] = []
        queued = 0

        def flush() -> None:
            nonlocal orders, queued
            if orders:
                self._lane.wait()
                send(orders)
                orders, queued = [], 0

        for encoded in self._encodeds:
            for rows in encoded.cut(most_files):
                nbytes, region = int(encoded.totals[rows].sum()), None
                try:
                    if encoded.payloads and (region := buffer.take(nbytes)) is None:
                        flush()
                        if (region := buffer.wait_for(nbytes, is_wanted)) is None:
                            return
                except MemoryError:
                    for index in encoded.group.indices[rows].tolist():
                        reply.fail(index, NO_MEMORY)
                    continue
                if region is not None:
                    self._download(encoded, rows, buffer.address(region, self._lane.gpu))
                orders.append(self._order(encoded, rows, region, config))
                queued += nbytes
                if queued >= _BYTES_A_WAIT:
                    flush()
        flush()

    def _encode(self, group: Group, encoders: Sequence[Encoder]) -> "_Encoded":
        count, numbers, payloads = len(group.indices), [], []
        for images, (_, extension, chosen, options) in zip(group.images, group.key.outputs, strict=True):
            assert extension is not None and options is not None
            format = format_for(extension)
            for number in chosen, len(encoders) - 1:
                if (made := encoders[number].encode(self._lane, images, format, options)) is not None:
                    numbers.append(number)
                    payloads.append(made._replace(rows=Rows(*(spread(each, count) for each in made.rows))))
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
        encoded = _Encoded(group, numbers, payloads, sizes, padded.cumsum(axis=1) - padded, totals, is_packed)
        if payloads and is_packed.any():
            lengths = totals * is_packed
            encoded.packed = self._lane.allocate(int(lengths.sum())).ptr + lengths.cumsum() - lengths
            for each, offsets in zip(payloads, encoded.offsets.T, strict=True):
                source = Rows(*(column[is_packed] for column in each.rows))
                targets = (encoded.packed + offsets)[is_packed]
                copy_rows(self._lane, len(targets), source, targets, source.row_bytes)
        return encoded

    def _download(self, encoded: "_Encoded", rows: slice, target: int) -> None:
        """One copy for each run of packed files, and one for each output of the others."""
        gpu, stream, row = self._lane.gpu, self._lane.stream, rows.start
        for unpacked in [*(np.flatnonzero(~encoded.is_packed[rows]) + row).tolist(), rows.stop]:
            if row < unpacked:
                nbytes = int(encoded.totals[row:unpacked].sum())
                gpu.copy(target, int(encoded.packed[row]), nbytes, stream)
                target += nbytes
            if unpacked < rows.stop:
                self._download_file(encoded, unpacked, target)
                target += int(encoded.totals[unpacked])
            row = unpacked + 1

    def _download_file(self, encoded: "_Encoded", row: int, target: int) -> None:
        gpu, stream = self._lane.gpu, self._lane.stream
        for each, offset in zip(encoded.payloads, encoded.offsets[row].tolist(), strict=True):
            ptr, pitch, row_bytes, height = (int(column[row]) for column in each.rows)
            gpu.copy_rows(target + offset, row_bytes, ptr, pitch, row_bytes, height, stream)

    def _order(self, encoded: "_Encoded", rows: slice, region: Region | None, config: RunConfig) -> Write:
        group, totals = encoded.group, encoded.totals[rows]
        starts, outputs = totals.cumsum() - totals, []
        for position, encoder in enumerate(encoded.encoders):
            spec = group.images[position].spec
            sides = (spread(side, len(group.indices))[rows] for side in (spec.width, spec.height))
            places = np.array(
                [starts + encoded.offsets[rows, position], encoded.sizes[rows, position], *sides]
            )
            outputs.append(PayloadRows(encoder, spec.channels, spec.dtype, places.T))
        notes = [self._batch.parcels[position].notes for position in set(group.parcels[rows].tolist())]
        tallies = [each.rows(rows) for each in group.tallies]
        return Write(config, region, group.indices[rows].tolist(), notes, outputs, tallies)


@record
class _Encoded:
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
