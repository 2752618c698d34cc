"""The last codecs of the lists: any format, on the workers, with its pixels crossing the bus."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gpuproc.codecs.base import Format
from gpuproc.codecs.gpu.base import Decoder, Encoder, Output
from gpuproc.codecs.raw import bytes_of
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes, Spec
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane


class HostDecoder(Decoder):
    where = "cpu"

    def takes(self, source: Source) -> bool:
        return True

    def decode(
        self, lane: Lane, sources: Sequence[Source], images: Sequence[DeviceImage]
    ) -> list[InputError | None]:
        return self.host.workers.map(partial(self._decode_one, lane), list(zip(sources, images, strict=True)))

    def _decode_one(self, lane: Lane, pair: tuple[Source, DeviceImage]) -> None:
        source, image = pair
        with self.host.workers.holding(source.host_bytes):
            if self.host.workers.stopping:
                raise InputError("the run was stopped")
            self.host.pinned.upload(lane, image, bytes_of(source.decode()))


class HostEncoder(Encoder):
    where = "cpu"

    def takes(self, format: Format, spec: Spec) -> bool:
        return True

    def encode(self, lane: Lane, outputs: Sequence[Output]) -> list[Iterator[Bytes]]:
        return [self._encode_one(lane, output) for output in outputs]

    def _encode_one(self, lane: Lane, output: Output) -> Iterator[Bytes]:
        spec = output.image.spec
        with self.host.workers.holding(3 * spec.nbytes):
            pixels, offset = np.empty(spec.nbytes, np.uint8), 0
            for piece in self.host.pinned.download(lane, output.image):
                pixels[offset : offset + len(piece)] = piece
                offset += len(piece)
            pieces = output.format.encode(pixels.view(spec.dtype).reshape(spec.shape), output.options)
            del pixels
        yield from pieces
