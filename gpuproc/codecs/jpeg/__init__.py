"""JPEG on the host, through libjpeg-turbo."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.jpeg import decoding, markers
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import chosen_frame, shifted
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import NO_TAGS, Tags

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_MAX_SIDE = 65500
_TWELVE_BITS = Tags(bits=12)


class Jpeg(Format):
    name = "jpeg"
    extensions = (".jpg", ".jpeg", ".jpe", ".jfif")
    has_quality = True
    carries = frozenset(("icc_profile",))

    def matches(self, start: bytes) -> bool:
        return start.startswith(b"\xff\xd8\xff")

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        info, start, frames = markers.read_info(read), 0, 1
        if info.views:
            frames, start = len(info.views), info.views[chosen_frame(options, len(info.views), "views")]
            info = markers.read_info(shifted(read, start))
        channels, orientation = min(len(info.component_ids), 3), info.orientation if options.orient else 1
        dtype, tags = (_UINT8, NO_TAGS) if info.precision == 8 else (_UINT16, _TWELVE_BITS)
        spec = upright_spec(info.width, info.height, channels, dtype, orientation)
        plain = (
            info.coding not in markers.ARITHMETIC
            and info.precision == 8
            and info.is_grey_or_ycbcr
            and not start
        )
        if info.icc_profile:
            tags = Tags(fitting_profile(info.icc_profile, channels), bits=tags.bits)
        progressive = info.coding in markers.PROGRESSIVE
        return Header(
            self,
            spec,
            orientation,
            tags,
            None,
            plain,
            info.samplings,
            progressive,
            None,
            frames,
            parsed=(start, info),
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        start, info = header.parsed
        view = memoryview(data)[start:] if start else data
        return upright(decoding.decode_pixels(view, info, warn), header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype == _UINT8 and spec.channels in (1, 3) and max(spec.width, spec.height) <= _MAX_SIDE

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from imagecodecs import jpeg8_encode

        # The codec also checks the stride of an axis of one, which only a fresh shape sets right.
        pixels = image.ravel().reshape(Spec.of(image).shape)
        jpeg = jpeg8_encode(
            pixels, int(options.quality), subsampling=options.subsampling if pixels.ndim == 3 else None
        )
        return markers.with_icc_profile(jpeg, options.tags.icc_profile)
