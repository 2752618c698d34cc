"""A worker's Read order in a run on the GPU: files go into the buffer, and their numbers into a parcel."""

import pickle
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.base import Format
from gpuproc.codecs.gpu import SLACK, Description
from gpuproc.codecs.gpu_registry import DECODERS, ENCODERS
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Spec, ceil_div, round_up
from gpuproc.engine.gpu.delivery import packing_bytes
from gpuproc.engine.plan.route import Route, blame, cautions_of
from gpuproc.engine.workers.messages import ImageKey, Kind, Parcel, ParcelRows
from gpuproc.engine.workers.reader import Reader
from gpuproc.io.jobs import Job
from gpuproc.ops.step import device_bytes, device_values, overrides

_CODEC_SLACK = 1024
_NOTHING = Description()


class _Later(NamedTuple):
    """What a route takes once its files are decoded. `shared` is the end of their Kind."""

    shared: tuple[Any, ...]
    values: tuple[tuple[float, ...], ...]
    device_bytes: int
    kept_bytes: int


class GpuReader(Reader):
    def run(self) -> None:
        self._budget = self._order.config.gpu_budget or 0
        self._on_host = self._order.on_host or self._setup.settings.codec == "cpu"
        self._residents = {(path, spec): ptr for path, spec, ptr in self._order.config.residents}
        self._by_position = any(overrides(step, "for_position") for step in self._setup.steps)
        self._rows: dict[tuple[Any, ...], list[tuple[Any, ...]]] = defaultdict(list)
        self._notes: dict[int, tuple[Any, ...]] = {}
        with self._reply.stats.timing("read"):
            super().run()
            if self._rows:
                self._reply.parcel = self._parcel()

    def _take(
        self,
        index: int,
        job: Job,
        paths: tuple[str, ...],
        existing: str,
        sources: list[ImageFile],
        route: Route,
    ) -> bool:
        if route.on_gpu is None:
            route.on_gpu = self._ways(route, sources)
        later, frugal = route.on_gpu
        placed = self._place(index, sources, later, self._on_host)
        if placed and placed[-1] > self._budget:
            later = frugal
            placed = self._place(index, sources, later, True)
        if not placed:
            return False
        kinds, files, buffer, device = placed
        if not self._fits(buffer, device, 0, later.kept_bytes):
            return False
        values = later.values
        if self._by_position:
            position = self._order.config.first + index
            values = tuple(
                [device_values(each.step.for_position(position), each.input) for each in route.stages]
            )
        self._rows[kinds, later.shared].append((index, files, values))
        tags, losses = route.carried(sources[0].header.tags)
        cautions, notices = cautions_of(sources, route), route.notices + losses
        self._notes[index] = job.path, paths, existing, tags, route.side_files, cautions, notices
        self._count(index, buffer, device, later.kept_bytes)
        return True

    def _place(
        self, index: int, sources: list[ImageFile], later: _Later, on_host: bool
    ) -> tuple[tuple[Any, ...], tuple[int, ...], int, int] | None:
        """Put the sources into the region if they fit. Gives their kinds, FILEs, buffer and device bytes."""
        kinds: tuple[Any, ...] = ()
        files: tuple[int, ...] = ()
        buffer = images = scratch = 0
        for source in sources:
            if kinds and (resident := self._resident(source)):
                kinds, files = (*kinds, resident[0]), files + resident[1]
                continue
            header, offset = source.header, self._buffer_bytes + buffer
            spec, pitch, number = header.spec, header.spec.pitch, None if on_host else _decoder_for(source)
            description: Description | None = None
            if number is not None:
                decoder = DECODERS[number]
                start, size = decoder.extent(header, source.size)
                notes = round_up(size + SLACK, PITCH_ALIGNMENT)
                if notes + pitch * spec.height <= self._budget:
                    if not self._fits(buffer + notes, 0, 0, later.kept_bytes):
                        return None
                    self._status.begin(index, size)
                    data = self._room[offset : offset + size]
                    try:
                        source.read_into(data, start)
                        description = decoder.describe(header, data)
                    except InputError:
                        pass  # Why is for the host's decoder to say.
            if description is None:
                number, description, size, notes = None, _NOTHING, pitch * spec.height, 0
                if not self._fits(buffer + size, 0, source.host_bytes, later.kept_bytes):
                    return None
                self._decode(index, source, sources, offset)
                buffer += size
            else:
                buffer += notes
                if description.notes:
                    buffer += round_up(len(description.notes), PITCH_ALIGNMENT)
                    if not self._fits(buffer, 0, 0, later.kept_bytes):
                        return None
                    self._room[offset + notes : offset + notes + len(description.notes)] = description.notes
                images += pitch * spec.height
                scratch += decoder.scratch_bytes(header, source.size, description) + _CODEC_SLACK
            kinds += ((number, header.format.name, spec.channels, spec.dtype),)
            shape = pitch, spec.width, spec.height, spec.channels, spec.dtype.itemsize
            files += (offset, size, offset + notes, 0, *shape, *description.numbers)
        return kinds, files, buffer, buffer + images + max(scratch, later.device_bytes)

    def _resident(self, source: ImageFile) -> tuple[ImageKey, tuple[int, ...]] | None:
        """The kind and the FILE of a companion that is on the GPU already."""
        spec = source.header.spec
        if not self._residents or (ptr := self._residents.get((source.path, spec))) is None:
            return None
        shape = spec.pitch, spec.width, spec.height, spec.channels, spec.dtype.itemsize
        kind = ImageKey(None, source.header.format.name, spec.channels, spec.dtype, is_resident=True)
        return kind, (0, 0, 0, ptr, *shape, *_NOTHING.numbers)

    def _decode(self, index: int, source: ImageFile, sources: list[ImageFile], offset: int) -> None:
        """Leave the pixels in rows of the GPU's pitch, so that the uploaded bytes are the image."""
        spec = source.header.spec
        self._status.begin(index, source.host_bytes)
        try:
            pixels = source.decode()
        except InputError as error:
            raise blame(error, source, sources) from None
        rows = np.ndarray((spec.height, spec.row_bytes), np.uint8, self._room, offset, (spec.pitch, 1))
        rows[...] = pixels.reshape(spec.height, -1).view(np.uint8)

    def _ways(self, route: Route, sources: list[ImageFile]) -> tuple[_Later, _Later]:
        """The usual way, and the one through the host's codecs, which need no scratch memory."""
        frugal = self._later(route, on_host=True)
        uploaded = [sources[0], *(source for source in sources[1:] if not self._resident(source))]
        least = sum(source.header.spec.device_bytes for source in uploaded) + frugal.device_bytes
        if least > self._budget:
            raise too_large(least, f"the budget is {self._budget >> 20:,} MiB; raise --memory")
        return frugal if self._setup.settings.codec == "cpu" else self._later(route, on_host=False), frugal

    def _later(self, route: Route, on_host: bool) -> _Later:
        stages, format = route.stages, route.format
        total = sum(device_bytes(stage.step, stage.input, stage.outputs) for stage in stages)
        encoders, kept = [], 0
        if format is not None:
            for spec in route.outputs:
                encoders.append(len(ENCODERS) - 1 if on_host else _encoder_for(format, spec))
                total += ENCODERS[encoders[-1]].scratch_bytes(format, spec) + _CODEC_SLACK
            total += int(packing_bytes(route.outputs))
        elif self._order.config.keeps_images:
            kept = sum(spec.device_bytes for spec in route.outputs)
        shared = (
            tuple(stage.companions for stage in stages),
            format and format.extensions[0],
            tuple(encoders),
            route.meanings,
        )
        return _Later(shared, tuple(device_values(stage.step, stage.input) for stage in stages), total, kept)

    def _parcel(self) -> Parcel:
        tables = {}
        for (sources, shared), rows in self._rows.items():
            indices, files, values = zip(*rows, strict=True)
            tables[Kind(tuple(ImageKey(*each) for each in sources), *shared)] = ParcelRows(
                np.array(indices),
                np.array(files, np.int64),
                [np.array(column, np.float64) for column in zip(*values, strict=True)],
            )
        return Parcel(tables, pickle.dumps(self._notes))


def too_large(needed: int, why: str) -> InputError:
    return InputError(f"it needs {ceil_div(needed, 1 << 20):,} MiB of GPU memory, and {why}", kind="limit")


def _encoder_for(format: Format, spec: Spec) -> int:
    return next(number for number, encoder in enumerate(ENCODERS) if encoder.takes(format, spec))


def _decoder_for(source: ImageFile) -> int | None:
    for number, decoder in enumerate(DECODERS):
        if decoder.takes(source.header, source.size):
            return number
    return None
