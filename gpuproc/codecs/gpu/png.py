"""PNG on the GPU: only the files' own bytes cross the bus."""

from collections.abc import Iterable, Sequence

from gpuproc.codecs.base import Format
from gpuproc.codecs.gpu.base import Decoder, Encoder, Output
from gpuproc.codecs.gpu.uploading import upload_files
from gpuproc.codecs.png import chunks, decode_cuda, encode_cuda
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes, Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane

_REJECTED = InputError("the GPU's PNG decoder rejects it")


class PngDecoder(Decoder):
    def takes(self, source: Source) -> bool:
        header = source.header
        simple = header.format.name == "png" and header.plain and header.orientation == 1
        return simple and decode_cuda.accepts(header.spec, source.size)

    def scratch_bytes(self, source: Source) -> int:
        return source.size + decode_cuda.device_bytes(source.header.spec, source.size)

    def decode(
        self, lane: Lane, sources: Sequence[Source], images: Sequence[DeviceImage]
    ) -> list[InputError | None]:
        # A file that could not be read goes along as an empty one, which is rejected.
        files = [file or Buffer(0, 0, None) for file in upload_files(self.host, lane, sources)]
        return [_REJECTED if rejected else None for rejected in decode_cuda.decode(lane, files, images)]


class PngEncoder(Encoder):
    def takes(self, format: Format, spec: Spec) -> bool:
        return format.name == "png" and encode_cuda.accepts(spec)

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        return encode_cuda.device_bytes(spec)

    def encode(self, lane: Lane, outputs: Sequence[Output]) -> list[Iterable[Bytes]]:
        encoded = encode_cuda.encode(lane, [output.image for output in outputs])()
        return [
            self.host.pinned.download(
                lane, data, chunks.preamble(output.image.spec, output.options.icc_profile), chunks.END
            )
            for output, data in zip(outputs, encoded, strict=True)
        ]
