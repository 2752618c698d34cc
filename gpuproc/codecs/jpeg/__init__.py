"""JPEG on the host, through libjpeg-turbo."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, WriteOptions
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.jpeg import decoding, markers
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import from_memory
from gpuproc.core.spec import Array, Bytes, Spec

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_MAX_SIDE = 65500


class Jpeg(Format):
    name = "jpeg"
    extensions = (".jpg", ".jpeg", ".jpe", ".jfif")

    def matches(self, start: bytes) -> bool:
        return start.startswith(b"\xff\xd8\xff")

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        info = markers.read_info(read)
        channels = min(len(info.component_ids), 3)
        dtype = _UINT8 if info.precision == 8 else _UINT16
        spec = upright_spec(info.width, info.height, channels, dtype, info.orientation)
        plain = info.coding not in markers.ARITHMETIC and info.precision == 8 and info.is_grey_or_ycbcr
        profile = fitting_profile(info.icc_profile, channels)
        progressive = info.coding in markers.PROGRESSIVE
        return Header(self, spec, info.orientation, profile, None, plain, info.samplings, progressive)

    def decode(self, data: Bytes, header: Header) -> Array:
        info = markers.read_info(from_memory(data))
        return upright(decoding.decode_pixels(data, info), info.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype == _UINT8 and spec.channels in (1, 3) and max(spec.width, spec.height) <= _MAX_SIDE

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from imagecodecs import jpeg8_encode

        # The codec also checks the stride of an axis of one, which only a fresh shape sets right.
        pixels = image.ravel().reshape(Spec.of(image).shape)
        jpeg = jpeg8_encode(
            pixels, options.quality, subsampling=options.subsampling if pixels.ndim == 3 else None
        )
        return markers.with_icc_profile(jpeg, options.icc_profile)
