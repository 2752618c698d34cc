"""PNG on the host. Chunks are checked here and inflated by libdeflate, since libpng forgives damage."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, WriteOptions
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.png import chunks, decoding, encoding
from gpuproc.codecs.reading import from_memory
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Array, Bytes, Spec

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)


class Png(Format):
    name = "png"
    extensions = (".png",)

    def matches(self, start: bytes) -> bool:
        return start.startswith(b"\x89PNG")

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        info = chunks.read_info(read)
        dtype = _UINT16 if info.depth == 16 else _UINT8
        spec = upright_spec(info.width, info.height, info.channels, dtype, info.orientation)
        plain = info.depth >= 8 and not (info.palette or info.transparency or info.interlaced)
        return Header(self, spec, info.orientation, info.icc_profile, None, plain)

    def decode(self, data: Bytes, header: Header) -> Array:
        info = chunks.read_info(from_memory(data))
        return upright(decoding.decode_pixels(chunks.image_data(data, info), info), info.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in (_UINT8, _UINT16) and max(spec.width, spec.height) <= MAX_SIDE

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        spec = Spec.of(image)
        palette = chunks.palette_for(spec, options)
        stream = encoding.compress_pixels(image, ids=palette is not None)
        return [chunks.preamble(spec, options.icc_profile, palette), *chunks.data_chunks(stream), chunks.END]
