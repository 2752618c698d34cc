"""JPEG through nvJPEG: the hardware decoder where there is one, and the hybrid one for what that leaves."""

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.errors import InputError
from gpuproc.formats.base import Bytes, Format
from gpuproc.formats.codecs.base import Decoder, Encoder, Host, Output
from gpuproc.formats.jpeg import crews, markers, nvjpeg, scan_cuda
from gpuproc.formats.orientation import upright_spec
from gpuproc.formats.reading import CHANGED
from gpuproc.formats.source import Source
from gpuproc.spec import Spec

HARDWARE_THREADS = 1
ROUNDS_A_CALL = 4
HYBRID_THREADS = 8
ENCODER_THREADS = 2

# nvJPEG takes most of a second to start and stop, in which a worker decodes or encodes about so many pixels.
_DECODED_MEANWHILE, _ENCODED_MEANWHILE = 120_000_000, 60_000_000
# What nvJPEG keeps, measured: an engine has two surfaces, and a hybrid or encoding thread its coefficients.
_BYTES_A_PIXEL_AN_ENGINE, _BYTES_A_PIXEL_A_HYBRID_THREAD, _BYTES_A_PIXEL_AN_ENCODER = 5, 9, 20
# libjpeg does not smooth the colours of an image narrower than this, and nvJPEG does.
_NARROWEST = 5
_REFUSED = InputError("nvJPEG refuses it")


class _Read(NamedTuple):
    file: memoryview
    scan: scan_cuda.Scan


class JpegDecoder(Decoder):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._crews: dict[int, crews.Decoders | None] = {}
        self._starting = threading.Lock()

    def takes(self, source: Source) -> bool:
        header = source.header
        usual = header.format.name == "jpeg" and header.plain and source.size < scan_cuda.MOST_BYTES
        return usual and _stored(source).width >= _NARROWEST

    def pays(self, spec: Spec, files: int) -> bool:
        return spec.pixels * files >= _DECODED_MEANWHILE * self.host.workers.count

    def reserved_bytes(self, spec: Spec) -> int:
        handle = crews.best_handle(self.host.gpu)
        if handle is None:
            return 0
        hardware = HARDWARE_THREADS * handle.engines * _BYTES_A_PIXEL_AN_ENGINE
        return spec.pixels * (hardware or HYBRID_THREADS * _BYTES_A_PIXEL_A_HYBRID_THREAD)

    def scratch_bytes(self, source: Source) -> int:
        unturned = 0 if source.header.orientation == 1 else _stored(source).device_bytes
        return source.size + scan_cuda.JOB.itemsize + unturned

    def held_bytes(self, source: Source) -> int:
        return source.size

    def decode(
        self, lane: Lane, sources: Sequence[Source], images: Sequence[DeviceImage]
    ) -> list[InputError | None]:
        if not (self._crew(nvjpeg.HARDWARE) or self._crew(nvjpeg.GPU_HYBRID)):
            return [_REFUSED] * len(sources)
        files = self._whole_files(lane, sources)
        targets = [
            image if source.header.orientation == 1 else lane.image(_stored(source))
            for source, image in zip(sources, images, strict=True)
        ]
        left = list(files)
        for backend in nvjpeg.HARDWARE, nvjpeg.GPU_HYBRID:
            if left and (crew := self._crew(backend)):
                decoded = crew.decode([files[index] for index in left], [targets[index] for index in left])
                left = [index for index, done in zip(left, decoded, strict=True) if not done]
        done = files.keys() - left
        turned = [index for index in done if targets[index] is not images[index]]
        views = [
            View.of_rows(targets[i].spec, targets[i].ptr, targets[i].pitch).upright(
                sources[i].header.orientation
            )
            for i in turned
        ]
        rearrange(lane, views, [images[index] for index in turned])
        return [None if index in done else _REFUSED for index in range(len(sources))]

    def close(self) -> None:
        for crew in filter(None, self._crews.values()):
            crew.close()

    def _whole_files(self, lane: Lane, sources: Sequence[Source]) -> dict[int, memoryview]:
        """By position, the files that can be read and hold every block."""
        copies = [lane.allocate(source.size) for source in sources]
        outcomes = self.host.workers.map(self._read, list(zip(sources, copies, strict=True)))
        read = {index: each for index, each in enumerate(outcomes) if isinstance(each, _Read)}
        if not read:
            return {}
        whole = scan_cuda.are_whole(
            lane, [copies[index] for index in read], [each.scan for each in read.values()]
        )
        return {index: read[index].file for index, good in zip(read, whole, strict=True) if good}

    def _read(self, pair: tuple[Source, Buffer]) -> _Read:
        source, copy = pair
        file, spec = source.read(), _stored(source)
        scan = scan_cuda.describe(file)
        if (scan.width, scan.height) != (spec.width, spec.height):
            raise InputError(CHANGED)
        self.host.pinned.upload_bytes(copy, file)
        return _Read(file, scan)

    def _crew(self, backend: int) -> crews.Decoders | None:
        with self._starting:
            if backend not in self._crews:
                gpu = self.host.gpu
                if (handle := nvjpeg.handle(gpu, backend)) is None:
                    self._crews[backend] = None
                elif handle.engines:
                    self._crews[backend] = crews.Decoders(
                        gpu, handle, HARDWARE_THREADS, handle.engines * ROUNDS_A_CALL
                    )
                else:
                    # Beside the hardware it gets only odd files, and no share of the budget.
                    threads = 1 if self._crews.get(nvjpeg.HARDWARE) else HYBRID_THREADS
                    self._crews[backend] = crews.Decoders(gpu, handle, threads, 1)
            return self._crews[backend]


class JpegEncoder(Encoder):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._crew: crews.Encoders | None = None
        self._starting = threading.Lock()

    def takes(self, format: Format, spec: Spec) -> bool:
        return format.name == "jpeg"

    def pays(self, spec: Spec, files: int) -> bool:
        # A small image costs nvJPEG more in calls than it costs a worker to encode.
        return (
            spec.pixels >= 1_000_000 and spec.pixels * files >= _ENCODED_MEANWHILE * self.host.workers.count
        )

    def reserved_bytes(self, spec: Spec) -> int:
        return spec.pixels * ENCODER_THREADS * _BYTES_A_PIXEL_AN_ENCODER

    def encode(self, lane: Lane, outputs: Sequence[Output]) -> list[Iterable[Bytes] | None]:
        with self._starting:
            if self._crew is None and (handle := crews.best_handle(lane.gpu)):
                self._crew = crews.Encoders(lane.gpu, handle, ENCODER_THREADS)
        if self._crew is None:
            return [None] * len(outputs)
        lane.wait()
        files = self._crew.encode([output.image for output in outputs], outputs[0].options.quality)
        return [
            None if file is None else markers.with_icc_profile(file, output.options.icc_profile)
            for file, output in zip(files, outputs, strict=True)
        ]

    def close(self) -> None:
        if self._crew is not None:
            self._crew.close()


def _stored(source: Source) -> Spec:
    """A quarter turn swaps the sides, either way."""
    spec = source.header.spec
    return upright_spec(spec.width, spec.height, spec.channels, spec.dtype, source.header.orientation)
