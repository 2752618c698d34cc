"""One batch on one lane: decode, steps, encode, write. A file that fails drops out, and the rest go on."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from gpuproc.codecs.gpu import Codecs
from gpuproc.codecs.gpu.base import Decoder, Encoder, Output
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes
from gpuproc.cuda.gpu import Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.engine.job import Stats
from gpuproc.engine.task import Task
from gpuproc.ops.base import Call, Facts, device_bytes, group_indices

_CODEC_SLACK = 1024


@cache
def handover_stream(gpu: Gpu) -> Stream:
    """Home to the images that callers keep. They outlive a run, so it does too."""
    return gpu.new_stream()


@dataclass(slots=True)
class Entry:
    """A task with a decoder for each source and an encoder for each output, and the memory they take."""

    task: Task
    decoders: Sequence[Decoder] = ()
    encoders: Sequence[Encoder] = ()
    device_bytes: int = 0
    held_bytes: int = 0

    @classmethod
    def of(cls, task: Task, codecs: Codecs, files: int, on_host: bool = False) -> "Entry":
        decoders, encoders = [], []
        images = decoding = held = 0
        for source in task.sources:
            decoders.append(decoder := codecs.host_decoder if on_host else codecs.decoder(source, files))
            images += source.header.spec.device_bytes
            decoding += decoder.scratch_bytes(source) + _CODEC_SLACK
            held += decoder.held_bytes(source) + len(source.header.icc_profile or b"")
        later = sum([device_bytes(stage.op, stage.input, stage.outputs) for stage in task.stages])
        if task.format is not None:
            for spec in task.outputs:
                encoder = codecs.host_encoder if on_host else codecs.encoder(task.format, spec, files)
                encoders.append(encoder)
                later += encoder.scratch_bytes(task.format, spec) + _CODEC_SLACK
        return cls(task, decoders, encoders, images + max(decoding, later), held)


@dataclass(slots=True)
class _File:
    """What an entry has become so far. It points into the lane's memory, so it ends with the batch."""

    task: Task
    entry: Entry
    companions: list[DeviceImage]
    images: list[DeviceImage]
    pending_facts: list[Callable[[], Facts]] = field(default_factory=list)
    facts: list[Facts] = field(default_factory=list)


class GpuBatch:
    def __init__(self, lane: Lane, entries: Sequence[Entry], codecs: Codecs, stats: Stats) -> None:
        self._lane, self._codecs, self._workers, self._stats = lane, codecs, codecs.host.workers, stats
        self._files = []
        for entry in entries:
            image, *companions = [lane.image(source.header.spec) for source in entry.task.sources]
            self._files.append(_File(entry.task, entry, companions, [image]))

    def process(self) -> None:
        with self._stats.timing("read and decode"), self._lane.scratch():
            self._decode()
        if not self._drop_failed():
            return
        with self._stats.timing("steps"):
            self._run_steps()
        if not self._drop_failed():
            return
        self._hand_over([file for file in self._files if file.task.format is None])
        if self._drop_failed():
            with self._stats.timing("encode"):
                contents = self._encode()
            with self._stats.timing("write"):
                self._write(contents)

    def _drop_failed(self) -> bool:
        """Whether any file is still to be worked on."""
        self._files = [file for file in self._files if file.task.result is None]
        return bool(self._files) and not self._workers.stopping

    def _decode(self) -> None:
        waiting: dict[Decoder, list[tuple[Task, Source, DeviceImage]]] = {}
        for file in self._files:
            images = file.images + file.companions
            for decoder, source, image in zip(file.entry.decoders, file.task.sources, images, strict=True):
                waiting.setdefault(decoder, []).append((file.task, source, image))
        for_host = waiting.pop(self._codecs.host_decoder, [])
        for decoder, items in waiting.items():
            for_host += [item for item, _ in self._decode_with(decoder, items)]
        if for_host:
            for (task, source, _), error in self._decode_with(self._codecs.host_decoder, for_host):
                if not self._workers.stopping:
                    task.fail(error, source)

    def _decode_with(
        self, decoder: Decoder, items: list[tuple[Task, Source, DeviceImage]]
    ) -> list[tuple[tuple[Task, Source, DeviceImage], InputError]]:
        """Those that it could not decode."""
        _, sources, images = zip(*items, strict=True)
        errors = decoder.decode(self._lane, sources, images)
        done = [source.header.format.name for source, error in zip(sources, errors, strict=True) if not error]
        self._count("decode", done, decoder.where)
        return [(item, error) for item, error in zip(items, errors, strict=True) if error]

    def _run_steps(self) -> None:
        for position in range(len(self._files[0].task.stages)):
            calls = []
            for file in self._files:
                stage = file.task.stages[position]
                calls.append(
                    Call(stage.op, file.images[0], file.companions.pop(0) if stage.companion else None)
                )
            for file, outcome in zip(self._files, calls[0].op.cuda(self._lane, calls), strict=True):
                file.images = outcome.images
                file.pending_facts.append(outcome.facts)
        self._lane.wait()
        for file in self._files:
            try:
                file.facts = [facts() for facts in file.pending_facts]
            except InputError as error:
                file.task.fail(error)

    def _hand_over(self, files: Sequence[_File]) -> None:
        """Finish the files that are not written, with copies of their images for the caller to keep."""
        stream = handover_stream(self._lane.gpu)
        try:
            copies = [[image._copy_on(stream) for image in file.images] for file in files]
        finally:
            if files and files[0].images:
                self._lane.gpu.record(stream).synchronize()
        for file, images in zip(files, copies, strict=True):
            file.task.succeed(file.facts, images)

    def _encode(self) -> list[Iterable[Bytes]]:
        """The pieces of every output, file after file."""
        outputs: list[Output] = []
        encoders: list[Encoder] = []
        for file in self._files:
            assert file.task.format is not None
            outputs += [Output(image, file.task.format, file.task.write_options) for image in file.images]
            encoders += file.entry.encoders
        contents: dict[int, Iterable[Bytes]] = {}

        def encode_with(encoder: Encoder, indices: list[int]) -> None:
            made = encoder.encode(self._lane, [outputs[index] for index in indices])
            done = {index: pieces for index, pieces in zip(indices, made, strict=True) if pieces is not None}
            self._count("encode", [outputs[index].format.name for index in done], encoder.where)
            contents.update(done)

        for encoder, indices in group_indices(encoders).items():
            encode_with(encoder, indices)
        encode_with(
            self._codecs.host_encoder, [index for index in range(len(outputs)) if index not in contents]
        )
        self._lane.wait()
        return [contents[index] for index in range(len(outputs))]

    def _write(self, contents: list[Iterable[Bytes]]) -> None:
        remaining = iter(contents)
        files = [(file, [next(remaining) for _ in file.images]) for file in self._files]
        self._workers.map(lambda item: self._finish(item[0], *item[1]), files)

    def _finish(self, file: _File, *contents: Iterable[Bytes]) -> None:
        try:
            file.task.write(contents)
            file.task.succeed(file.facts)
        except InputError as error:
            file.task.fail(error)

    def _count(self, action: str, formats: list[str], where: str) -> None:
        for name, count in Counter(formats).items():
            self._stats.count(f"{action} {name} {where}", count)
