"""The codecs of a run on the GPU, in order: each takes what it can, and the host's take the rest."""

from gpuproc.formats.base import Format
from gpuproc.formats.codecs.base import Codec, Decoder, Encoder, Host
from gpuproc.formats.codecs.host import HostDecoder, HostEncoder
from gpuproc.formats.codecs.png import PngDecoder, PngEncoder
from gpuproc.formats.codecs.raw import RawDecoder, RawEncoder
from gpuproc.formats.source import Source
from gpuproc.spec import Spec

DECODERS: tuple[type[Decoder], ...] = (PngDecoder, RawDecoder)
ENCODERS: tuple[type[Encoder], ...] = (PngEncoder, RawEncoder)


class Codecs:
    def __init__(self, host: Host, choice: str) -> None:
        """`choice` is "gpu", "cpu", or "auto" for the GPU wherever it pays."""
        self.host_decoder, self.host_encoder = HostDecoder(host), HostEncoder(host)
        self._decoders = [] if choice == "cpu" else [kind(host) for kind in DECODERS]
        self._encoders = [] if choice == "cpu" else [kind(host) for kind in ENCODERS]
        self._choice = choice

    def decoder(self, source: Source, files: int) -> Decoder:
        for decoder in self._decoders:
            if self._wanted(decoder, source.header.spec, files) and decoder.takes(source):
                return decoder
        return self.host_decoder

    def encoder(self, format: Format, spec: Spec, files: int) -> Encoder:
        for encoder in self._encoders:
            if self._wanted(encoder, spec, files) and encoder.takes(format, spec):
                return encoder
        return self.host_encoder

    def close(self) -> None:
        for codec in (*self._decoders, *self._encoders):
            codec.close()

    def _wanted(self, codec: Codec, spec: Spec, files: int) -> bool:
        return self._choice == "gpu" or codec.pays(spec, files)
