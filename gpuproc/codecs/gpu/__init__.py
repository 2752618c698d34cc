"""The codecs of a run on the GPU, in order: each takes what it can, and the host's take the rest."""

import threading

from gpuproc.codecs.base import Format
from gpuproc.codecs.gpu.base import Codec, Decoder, Encoder, Host
from gpuproc.codecs.gpu.host import HostDecoder, HostEncoder
from gpuproc.codecs.gpu.jpeg import JpegDecoder
from gpuproc.codecs.gpu.nvjpeg import NvjpegDecoder, NvjpegEncoder
from gpuproc.codecs.gpu.png import PngDecoder, PngEncoder
from gpuproc.codecs.gpu.raw import RawDecoder, RawEncoder
from gpuproc.codecs.source import Source
from gpuproc.core.spec import Spec

DECODERS: tuple[type[Decoder], ...] = (PngDecoder, JpegDecoder, NvjpegDecoder, RawDecoder)
ENCODERS: tuple[type[Encoder], ...] = (PngEncoder, NvjpegEncoder, RawEncoder)


class Codecs:
    def __init__(self, host: Host, choice: str, most_reserved: int) -> None:
        """`choice` is "gpu", "cpu", or "auto" for the GPU wherever it pays.

        A codec whose library would keep more than `most_reserved` bytes of the GPU is passed over.
        """
        self.host = host
        self.host_decoder, self.host_encoder = HostDecoder(host), HostEncoder(host)
        self._decoders = [] if choice == "cpu" else [kind(host) for kind in DECODERS]
        self._encoders = [] if choice == "cpu" else [kind(host) for kind in ENCODERS]
        self._choice, self._most_reserved = choice, most_reserved
        self._reserved = dict.fromkeys([*self._decoders, *self._encoders], 0)
        self._reserving = threading.Lock()

    @property
    def reserved_bytes(self) -> int:
        return sum(self._reserved.values())

    def decoder(self, source: Source, files: int) -> Decoder:
        for decoder in self._decoders:
            if decoder.takes(source) and self._admits(decoder, source.header.spec, files):
                return decoder
        return self.host_decoder

    def encoder(self, format: Format, spec: Spec, files: int) -> Encoder:
        for encoder in self._encoders:
            if encoder.takes(format, spec) and self._admits(encoder, spec, files):
                return encoder
        return self.host_encoder

    def close(self) -> None:
        for codec in (*self._decoders, *self._encoders):
            codec.close()

    def _admits(self, codec: Codec, spec: Spec, files: int) -> bool:
        if self._choice == "auto" and not codec.pays(spec, files):
            return False
        reserved = codec.reserved_bytes(spec)
        if reserved > self._most_reserved:
            return False
        if reserved > self._reserved[codec]:
            with self._reserving:
                self._reserved[codec] = max(self._reserved[codec], reserved)
        return True
