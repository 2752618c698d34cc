"""A batch's outputs on their way to the workers: encoded, packed, and downloaded into the buffer."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu import Encoder
from gpuproc.core.errors import NO_MEMORY
from gpuproc.core.spec import Array, Spec, round_up
from gpuproc.core.turns import waiting
from gpuproc.cuda.copying import Rows, copy_rows
from gpuproc.cuda.tables import spread
from gpuproc.engine.gpu.batch import Batch, Outputs
from gpuproc.engine.gpu.parcel import OutputKey
from gpuproc.engine.workers.messages import MAX_FILES_PER_ORDER, Region, Reply, RunConfig, Write
from gpuproc.engine.workers.shared_buffer import SharedBuffer

# Smaller files are packed on the GPU, so that many come down in one copy.
_MOST_PACKED_BYTES = 1 << 20
# A payload may be a little larger than its pixels.
_HEADROOM = 1024
_BYTES_AN_ORDER = 8 << 20
# So much is downloaded before the first of it is handed on.
_BYTES_A_WAIT = 32 << 20
_ALIGNMENT = 16


def packing_bytes(spec: Spec) -> int:
    """The GPU memory set aside to pack one output. A larger one is downloaded from where it lies."""
    return min(spec.device_bytes + _HEADROOM, _MOST_PACKED_BYTES)


class Delivery:
    """Making one does all the work that can run out of GPU memory.

    Its arrays have a row for each payload, in the order of the samples, and then of each one's outputs.
    """

    def __init__(self, batch: Batch, encoders: Sequence[Encoder]) -> None:
        self._batch, self._lane = batch, batch.lane
        self._keys: list[OutputKey] = []
        with batch.stats.timing("encode"):
            encoded = [self._encode(outputs, encoders) for outputs in batch.outputs]
            columns = np.hstack([np.zeros((10, 0), np.int64), *encoded])
            columns = columns.take(np.lexsort(columns[1::-1]), axis=1)
            samples, _, key, width, height, room, *rows = columns
            self._rows = Rows(*rows)
            sizes = self._rows.row_bytes * self._rows.rows
            # Where each sample's rows start, and where each payload would lie if all were end to end.
            self._firsts = samples.searchsorted(np.arange(len(batch.indices) + 1))
            self._offsets = np.concatenate([[0], round_up(sizes, _ALIGNMENT).cumsum()])
            self._payloads = np.array([key, self._offsets[:-1], sizes, width, height]).T
            self._is_packed = np.diff(self._offsets) <= room
            self._packed = self._pack()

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

        for start, end in self._cut(most_files):
            rows = range(self._firsts[start], self._firsts[end])
            nbytes, region = int(self._offsets[rows.stop] - self._offsets[rows.start]), None
            try:
                if rows and (region := buffer.take(nbytes)) is None:
                    flush()
                    if (region := waiting(buffer.wait_for, nbytes, is_wanted)) is None:
                        return
            except MemoryError:
                for index in self._batch.indices[start:end].tolist():
                    reply.fail(index, NO_MEMORY)
                continue
            if region is not None:
                self._download(rows, buffer.address(region, self._lane.gpu))
            orders.append(self._order(start, end, region, config))
            queued += nbytes
            if queued >= _BYTES_A_WAIT:
                flush()
        flush()

    def _encode(self, outputs: Outputs, encoders: Sequence[Encoder]) -> Array:
        """Queue the encoding, and return the columns that describe these payloads."""
        key, samples, numbers, images = outputs
        assert key.extension is not None and key.options is not None
        format, options, spec = format_for(key.extension), key.options, images.spec
        if (made := encoders[key.encoder].encode(self._lane, images, format, options)) is None:
            key = key._replace(encoder=len(encoders) - 1)  # The host's, which takes everything.
            made = encoders[key.encoder].encode(self._lane, images, format, options)
        assert made is not None
        self._batch.stats.files[f"encode {format.name} {encoders[key.encoder].where}"] += images.count
        self._keys.append(key)
        room = np.minimum(spec.device_bytes + _HEADROOM, _MOST_PACKED_BYTES)
        columns = samples, numbers, len(self._keys) - 1, spec.width, spec.height, room, *made.rows
        return np.array([spread(column, images.count) for column in columns], np.int64)

    def _pack(self) -> Array:
        """Queue the copies of the small payloads, end to end. Return the address of each."""
        lengths = np.diff(self._offsets) * self._is_packed
        if not self._is_packed.any():
            return lengths
        addresses = self._lane.allocate(int(lengths.sum())).ptr + lengths.cumsum() - lengths
        source = Rows(*(column[self._is_packed] for column in self._rows))
        copy_rows(self._lane, len(source.ptr), source, addresses[self._is_packed], source.row_bytes)
        return addresses

    def _cut(self, most_files: int) -> Iterator[tuple[int, int]]:
        """The first and the last sample of each order, the last not included."""
        portions = self._offsets[self._firsts[1:]] // _BYTES_AN_ORDER
        ends = [0, *(np.flatnonzero(np.diff(portions)) + 1).tolist(), len(portions)]
        for start, end in pairwise(ends):
            yield from ((first, min(first + most_files, end)) for first in range(start, end, most_files))

    def _download(self, rows: range, target: int) -> None:
        """One copy for each run of packed payloads, and one for each of the others."""
        gpu, stream, offsets, row = self._lane.gpu, self._lane.stream, self._offsets, rows.start
        target -= int(offsets[row])
        for unpacked in [*(np.flatnonzero(~self._is_packed[row : rows.stop]) + row).tolist(), rows.stop]:
            start, end = int(offsets[row]), int(offsets[unpacked])
            if start < end:
                gpu.copy(target + start, int(self._packed[row]), end - start, stream)
            if unpacked < rows.stop:
                ptr, pitch, row_bytes, height = (int(column[unpacked]) for column in self._rows)
                gpu.copy_rows(target + end, row_bytes, ptr, pitch, row_bytes, height, stream)
            row = unpacked + 1

    def _order(self, start: int, end: int, region: Region | None, config: RunConfig) -> Write:
        batch, firsts = self._batch, self._firsts[start : end + 1]
        payloads = self._payloads[firsts[0] : firsts[-1]] - [0, self._offsets[firsts[0]], 0, 0, 0]
        notes = [batch.parcels[number].notes for number in set(batch.parcel_numbers[start:end].tolist())]
        tallies = [each.of_samples(start, end) for each in batch.tallies]
        indices = batch.indices[start:end].tolist()
        return Write(config, region, indices, notes, self._keys, firsts - firsts[0], payloads, tallies)
