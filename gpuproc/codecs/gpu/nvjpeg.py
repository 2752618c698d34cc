"""JPEG through nvJPEG: encoding, and decoding the subsamplings that our own kernels leave."""

import threading
from collections.abc import Iterable, Sequence

from gpuproc.codecs.base import Format
from gpuproc.codecs.gpu.base import Encoder, Host, Output
from gpuproc.codecs.gpu.jpeg import JpegDecoder
from gpuproc.codecs.jpeg import crews, decode_cuda, markers, nvjpeg, planes
from gpuproc.codecs.jpeg.scan import Scan
from gpuproc.codecs.source import Source
from gpuproc.core.spec import Bytes, Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane

ROUNDS_A_CALL = 4
HYBRID_THREADS = 8
ENCODER_THREADS = 3

# About how many pixels a worker decodes, or encodes, while nvJPEG starts and stops.
_DECODED_MEANWHILE, _ENCODED_MEANWHILE = 240_000_000, 60_000_000
# What nvJPEG keeps, by measurement.
_BYTES_A_PIXEL_AN_ENGINE, _BYTES_A_PIXEL_A_HYBRID_THREAD, _BYTES_A_PIXEL_AN_ENCODER = 6, 9, 20


class NvjpegDecoder(JpegDecoder):
    """The hardware decoder where there is one, and the hybrid one for what that refuses.

    Both report success on a file cut in half, so each scan is checked first.
    """

    samplings = (b"\x12\x11\x11", b"\x41\x11\x11")  # 4:4:0 and 4:1:1

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._crews: dict[int, crews.Decoders | None] = {}
        self._starting = threading.Lock()

    def pays(self, spec: Spec, files: int) -> bool:
        return spec.pixels * files >= _DECODED_MEANWHILE * self.host.workers.count

    def reserved_bytes(self, spec: Spec) -> int:
        if nvjpeg.version() is None:
            return 0
        hardware = nvjpeg.handle(self.host.gpu, nvjpeg.HARDWARE)
        engines = hardware.engines if hardware else 0
        return spec.pixels * (
            engines * _BYTES_A_PIXEL_AN_ENGINE + HYBRID_THREADS * _BYTES_A_PIXEL_A_HYBRID_THREAD
        )

    def held_bytes(self, source: Source) -> int:
        return source.size

    def close(self) -> None:
        for crew in filter(None, self._crews.values()):
            crew.close()

    def _working_bytes(self, spec: Spec, samplings: bytes) -> int:
        return decode_cuda.CHECK_BYTES

    def _fill(
        self,
        lane: Lane,
        sources: list[Source],
        files: list[Buffer],
        scans: list[Scan],
        images: list[DeviceImage],
    ) -> list[bool]:
        whole = decode_cuda.are_whole(lane, files, scans)
        contents = self.host.workers.map(Source.read, sources)
        left = {i: each for i, each in enumerate(contents) if whole[i] and isinstance(each, memoryview)}
        decoded = [False] * len(sources)
        for backend in nvjpeg.HARDWARE, nvjpeg.GPU_HYBRID:
            if left and (crew := self._crew(backend)):
                for index, done in zip(
                    left, crew.decode(list(left.values()), [images[i] for i in left]), strict=True
                ):
                    decoded[index] = done
                left = {index: file for index, file in left.items() if not decoded[index]}
        return decoded

    def _crew(self, backend: int) -> crews.Decoders | None:
        with self._starting:
            if backend not in self._crews:
                gpu, self._crews[backend] = self.host.gpu, None
                if handle := nvjpeg.handle(gpu, backend):
                    threads, files = (
                        (1, handle.engines * ROUNDS_A_CALL) if handle.engines else (HYBRID_THREADS, 1)
                    )
                    self._crews[backend] = crews.Decoders(gpu, handle, threads, files)
            return self._crews[backend]


class NvjpegEncoder(Encoder):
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
        return spec.pixels * ENCODER_THREADS * _BYTES_A_PIXEL_AN_ENCODER if nvjpeg.version() else 0

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        return planes.device_bytes(spec)

    def encode(self, lane: Lane, outputs: Sequence[Output]) -> list[Iterable[Bytes] | None]:
        with self._starting:
            if self._crew is None and (handle := nvjpeg.handle(lane.gpu, nvjpeg.GPU_HYBRID)):
                self._crew = crews.Encoders(lane.gpu, handle, ENCODER_THREADS)
        if self._crew is None:
            return [None] * len(outputs)
        pictures = planes.split(lane, [output.image for output in outputs])
        lane.wait()
        files = self._crew.encode(pictures, outputs[0].options.quality)
        return [
            None if file is None else markers.with_icc_profile(file, output.options.icc_profile)
            for file, output in zip(files, outputs, strict=True)
        ]

    def close(self) -> None:
        if self._crew is not None:
            self._crew.close()
