"""WebP. The header is read here: on opening a file, Pillow reads all of it and allocates its canvas."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, WriteOptions
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.orientation import exif_orientation, upright, upright_spec
from gpuproc.codecs.pillow import save_with_pillow
from gpuproc.codecs.reading import blame_file, several_images
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_HEADER_BYTES, MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Array, Bytes, Spec

_UINT8 = np.dtype(np.uint8)
_MAX_SIDE = 16383
_SIDE_BITS = 0x3FFF
# How much is needed of each chunk that matters.
_WANTED = {b"VP8 ": 10, b"VP8L": 5, b"ALPH": 0, b"ANIM": 0, b"EXIF": 1 << 16, b"ICCP": MAX_HEADER_BYTES}


class WebP(Format):
    name = "webp"
    extensions = (".webp",)

    def matches(self, start: bytes) -> bool:
        return start[:4] == b"RIFF" and start[8:12] == b"WEBP"

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        found = _chunks(read, file_size)
        if b"ANIM" in found:
            raise several_images("frames (it is an animated WebP)")
        if b"VP8L" in found:
            bits = int.from_bytes(found[b"VP8L"][1:], "little")
            width, height, alpha = (bits & _SIDE_BITS) + 1, (bits >> 14 & _SIDE_BITS) + 1, bits >> 28 & 1
        elif b"VP8 " in found:
            bits = int.from_bytes(found[b"VP8 "][6:], "little")
            width, height, alpha = bits & _SIDE_BITS, bits >> 16 & _SIDE_BITS, b"ALPH" in found
        else:
            raise InputError("damaged WebP: it has no image chunk")
        orientation = exif_orientation(found.get(b"EXIF", b""))
        spec = upright_spec(width, height, 3 + alpha, _UINT8, orientation)
        return Header(self, spec, orientation, fitting_profile(found.get(b"ICCP"), 3))

    def decode(self, data: Bytes, header: Header) -> Array:
        from imagecodecs import webp_decode

        with blame_file("WebP"):
            return upright(webp_decode(data, hasalpha=header.spec.channels == 4), header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype == _UINT8 and max(spec.width, spec.height) <= _MAX_SIDE

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        # WebP widens grey to RGB, which a grey profile does not describe.
        profile = fitting_profile(options.icc_profile, 3) if Spec.of(image).channels >= 3 else None
        return save_with_pillow(image, "WebP", lossless=True, exact=True, icc_profile=profile)


def _chunks(read: ReadAt, file_size: int) -> dict[bytes, bytes]:
    end = 8 + int.from_bytes(read(4, 4), "little")
    if end > file_size:
        raise InputError("the WebP is truncated")
    found: dict[bytes, bytes] = {}
    offset = 12
    for _ in range(MAX_HEADER_SEGMENTS):
        if offset + 8 > end:
            return found
        head = read(offset, 8)
        kind, size = head[:4], int.from_bytes(head[4:], "little")
        if kind in _WANTED and kind not in found:
            found[kind] = read(offset + 8, min(size, _WANTED[kind]))
        offset += 8 + size + size % 2
    raise InputError(f"the WebP has over {MAX_HEADER_SEGMENTS:,} chunks")
