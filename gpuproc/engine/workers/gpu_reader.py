"""A worker's Read order in a run on the GPU: files go into the buffer, and their numbers into a parcel."""

import pickle
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.base import Format
from gpuproc.codecs.gpu import READ_PADDING, Description
from gpuproc.codecs.gpu_registry import DECODERS, ENCODERS
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Rectangle, Spec, ceil_div, round_up
from gpuproc.engine.gpu.delivery import packing_bytes
from gpuproc.engine.gpu.parcel import Alike, OutputKey, Parcel, Program, SourceKey, parcel_of
from gpuproc.engine.plan.opening import blame
from gpuproc.engine.plan.route import Note, Route
from gpuproc.engine.workers.carrying import carried
from gpuproc.engine.workers.messages import ParcelNotes
from gpuproc.engine.workers.reader import Reader
from gpuproc.ops.chains.stages import FindingKey
from gpuproc.ops.step import Narrowing, device_bytes
from gpuproc.samples.table import Sample

_CODEC_SLACK = 1024
_NOTHING = Description()


class _Later(NamedTuple):
    """What a route takes once its files are decoded. `values` are those of all its stages, end to end.

    `narrowing` is its first step, if nothing else reads the image and that step reads only a part. Unless
    each sample has its own draws, that part is `needed`.
    """

    program: Program
    values: tuple[float, ...]
    finding_keys: tuple[FindingKey | None, ...]
    device_bytes: int
    kept_bytes: int
    narrowing: Narrowing | None
    needed: Rectangle | None


class GpuReader(Reader):
    def run(self) -> None:
        order = self._order
        self._budget = order.config.gpu_budget or 0
        self._on_host = order.on_host or self._settings.codec == "cpu"
        self._shared = {(path, spec): ptr for path, spec, ptr in order.config.shared}
        # A program is slow to hash, so the rows go by its identity. Each row keeps its program alive.
        self._rows: dict[tuple[Any, ...], list[tuple[Any, ...]]] = defaultdict(list)
        self._notes: dict[int, Note] = {}
        self._finding_keys: dict[int, tuple[FindingKey | None, ...]] = {}
        entries, self._carried = order.samples.entries, dict[int, Sample]()
        self._carries = order.samples.outputs is not None and entries is not None and entries.needs_order
        with self._reply.stats.timing("read"):
            super().run()
            if self._rows:
                self._reply.parcel = self._parcel()

    def _take(self, index: int, sample: Sample, sources: list[ImageFile], route: Route) -> bool:
        if route.on_gpu is None:
            route.on_gpu = self._ways(route, sources)
        later, frugal = route.on_gpu
        values, needed = later.values, later.needed
        if route.redraws:
            steps = route.steps_at(self._order.config.first + index)
            values = ()
            for step, stage in zip(steps, route.stages, strict=True):
                values += step.values(stage.source)
            needed = later.narrowing.reads(values) if later.narrowing else None
        placed = self._place(index, sources, later, self._on_host, needed)
        if placed and placed[3] > self._budget:
            later = frugal or self._later(route, on_host=True)
            placed = self._place(index, sources, later, True)
        if not placed:
            return False
        keys, files, buffer, device, window = placed
        if not self._fits(buffer, device, 0, later.kept_bytes):
            return False
        if window and later.narrowing:
            values = later.narrowing.values_from(values, window.x, window.y)
        note = route.note_for(sources)
        if self._carries:
            self._carried[index] = carried(sample, sources, note)
        self._notes[index] = note
        if later.finding_keys:
            self._finding_keys[index] = later.finding_keys
        self._rows[keys, id(later.program)].append((index, files, values, later.program))
        self._count(index, route, buffer, device, later.kept_bytes)
        return True

    def _place(
        self,
        index: int,
        sources: list[ImageFile],
        later: _Later,
        on_host: bool,
        needed: Rectangle | None = None,
    ) -> tuple[tuple[Any, ...], tuple[int, ...], int, int, Rectangle | None] | None:
        """Put the sources into the region if they fit.

        Gives their keys, their FILEs, their bytes in the buffer and on the device, and the window of the
        first that will be decoded, if only some of its pixels are `needed`.
        """
        window = None
        keys: tuple[Any, ...] = ()
        files: tuple[int, ...] = ()
        buffer = images = scratch = 0
        for source in sources:
            if keys and (shared := self._already_there(source)):
                keys, files = (*keys, shared[0]), files + shared[1]
                continue
            header, offset = source.header, self._buffer_bytes + buffer
            spec, pitch, number = header.spec, header.spec.pitch, None if on_host else _decoder_for(source)
            description: Description | None = None
            if number is not None:
                decoder = DECODERS[number]
                start, size = decoder.extent(header, source.size)
                notes = round_up(size + READ_PADDING, PITCH_ALIGNMENT)
                if notes + pitch * spec.height <= self._budget:
                    if not self._fits(buffer + notes, 0, 0, later.kept_bytes):
                        return None
                    self._status.begin(index, size)
                    data = self._region[offset : offset + size]
                    try:
                        source.read_into(data, start)
                        description = decoder.describe(header, data)
                    except InputError:
                        pass  # The host's decoder will say why.
            if description is None:
                number, description, size, notes = None, _NOTHING, pitch * spec.height, 0
                if not self._fits(buffer + size, 0, source.host_bytes, later.kept_bytes):
                    return None
                self._decode(index, source, sources, offset)
                buffer += size
            else:
                if needed and not keys and (narrowed := decoder.narrowed(header, description, needed)):
                    window, description = narrowed
                    spec = Spec(window.width, window.height, spec.channels, spec.dtype)
                    header, pitch = header._replace(spec=spec), spec.pitch
                buffer += notes
                if description.notes:
                    buffer += round_up(len(description.notes), PITCH_ALIGNMENT)
                    if not self._fits(buffer, 0, 0, later.kept_bytes):
                        return None
                    self._region[offset + notes : offset + notes + len(description.notes)] = description.notes
                images += pitch * spec.height
                scratch += decoder.scratch_bytes(header, source.size, description) + _CODEC_SLACK
            keys += ((number, header.format.name, spec.channels, spec.dtype, False),)
            shape = pitch, spec.width, spec.height, spec.channels, spec.dtype.itemsize
            files += (offset, size, offset + notes, 0, *shape, *description.numbers)
        return keys, files, buffer, buffer + images + max(scratch, later.device_bytes), window

    def _already_there(self, source: ImageFile) -> tuple[SourceKey, tuple[int, ...]] | None:
        """The key and the FILE of a shared image that is on the GPU already."""
        spec = source.header.spec
        if not self._shared or (ptr := self._shared.get((source.path, spec))) is None:
            return None
        shape = spec.pitch, spec.width, spec.height, spec.channels, spec.dtype.itemsize
        key = SourceKey(None, source.header.format.name, spec.channels, spec.dtype, is_shared=True)
        return key, (0, 0, 0, ptr, *shape, *_NOTHING.numbers)

    def _decode(self, index: int, source: ImageFile, sources: list[ImageFile], offset: int) -> None:
        """Leave the pixels in rows of the GPU's pitch, so that the uploaded bytes are the image."""
        spec = source.header.spec
        self._status.begin(index, source.host_bytes)
        try:
            pixels = source.decode()
        except InputError as error:
            raise blame(error, source.path, sources[0].path) from None
        rows = np.ndarray((spec.height, spec.row_bytes), np.uint8, self._region, offset, (spec.pitch, 1))
        rows[...] = pixels.reshape(spec.height, -1).view(np.uint8)

    def _ways(self, route: Route, sources: list[ImageFile]) -> tuple[_Later, _Later | None]:
        """The usual way and, if that is too large, the one through the host's codecs."""
        usual = self._later(route, on_host=self._settings.codec == "cpu")
        uploaded = [sources[0], *(source for source in sources[1:] if not self._already_there(source))]
        decoded = sum([source.header.spec.device_bytes for source in uploaded])
        if decoded + usual.device_bytes <= self._budget:
            return usual, None
        frugal = self._later(route, on_host=True)
        if (least := decoded + frugal.device_bytes) > self._budget:
            raise too_large(
                least, f"the budget is {self._budget >> 20:,} MiB; raise --memory{sources[0].tile_advice}"
            )
        return usual, frugal

    def _later(self, route: Route, on_host: bool) -> _Later:
        stages, specs, kept = route.stages, route.specs, 0
        outputs = list[tuple[int, OutputKey]]()
        total = sum([device_bytes(stage.step, stage.source, stage.outputs) for stage in stages])
        for (track, _, _, format, options), spec in zip(route.outputs, specs, strict=True):
            if format is None:
                outputs.append((track.slot, OutputKey(spec.channels, spec.dtype)))
                kept += spec.device_bytes
                continue
            encoder = len(ENCODERS) - 1 if on_host else _encoder_for(format, spec)
            key = OutputKey(spec.channels, spec.dtype, format.extensions[0], encoder, options)
            outputs.append((track.slot, key))
            total += ENCODERS[encoder].scratch_bytes(format, spec) + _CODEC_SLACK + packing_bytes(spec)
        values, launches = list[float](), []
        for stage in stages:
            values += (own := stage.drawn.values(stage.source))
            types = tuple([(spec.channels, spec.dtype) for spec in stage.outputs])
            launches.append((stage.launch, types, len(own)))
        keys = tuple([stage.launch.finding for stage in stages])
        program = _interned(Program(tuple(launches), tuple(outputs)))
        # Narrowing saves GPU memory, but costs a worker time, which is what limits a run that writes files.
        narrowing = _narrowing(route) if kept else None
        needed = narrowing.reads(tuple(values)) if narrowing else None
        return _Later(program, tuple(values), keys if any(keys) else (), total, kept, narrowing, needed)

    def _parcel(self) -> Parcel:
        groups = []
        for (sources, _), rows in self._rows.items():
            indices, files, values, programs = zip(*rows, strict=True)
            groups.append(Alike(sources, programs[0], indices, files, values))
        # The owner reads the notes of images that are for the caller, and needs no paths for that.
        order = self._order
        samples = order.samples.part(0, 0 if order.config.keeps_images else self._reply.taken)
        if order.config.describer:  # A loader needs only their warnings.
            self._notes = {index: note for index, note in self._notes.items() if note.warnings}
        notes = ParcelNotes(order.start, samples, self._notes, self._finding_keys, order.ours, self._carried)
        return parcel_of(groups, pickle.dumps(notes))


@lru_cache(256)
def _interned(program: Program) -> Program:
    return program


def _narrowing(route: Route) -> Narrowing | None:
    if not route.stages or not isinstance(first := route.stages[0].step, Narrowing):
        return None
    later = [slot for stage in route.stages[1:] for slot in stage.launch.inputs]
    later += [output.track.slot for output in route.outputs]
    return first if route.stages[0].launch.inputs == (0,) and 0 not in later else None


def too_large(needed: int, why: str) -> InputError:
    return InputError(f"it needs {ceil_div(needed, 1 << 20):,} MiB of GPU memory, and {why}", kind="limit")


def _encoder_for(format: Format, spec: Spec) -> int:
    return next(number for number, encoder in enumerate(ENCODERS) if encoder.takes(format, spec))


def _decoder_for(source: ImageFile) -> int | None:
    for number, decoder in enumerate(DECODERS):
        if decoder.takes(source.header, source.size):
            return number
    return None
