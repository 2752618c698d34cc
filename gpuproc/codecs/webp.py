"""WebP. The header is read here: on opening a file, Pillow reads all of it and allocates its canvas."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs import everyday
from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.color import fitting_profile, for_straight_alpha
from gpuproc.codecs.orientation import exif_orientation, upright, upright_spec
from gpuproc.codecs.reading import blame_file, chosen_frame, damaged, over_limit
from gpuproc.core.limits import MAX_HEADER_BYTES, MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import Tags

_UINT8 = np.dtype(np.uint8)
_MAX_SIDE = 16383
_SIDE_BITS = 0x3FFF
_HAS_ALPHA = 0x10
# How much is needed of each chunk that matters.
_WANTED = {
    b"VP8X": 10,
    b"VP8 ": 10,
    b"VP8L": 5,
    b"ALPH": 0,
    **dict.fromkeys((b"EXIF", b"XMP ", b"ICCP"), MAX_HEADER_BYTES),
}
_PIXELS = frozenset((b"VP8 ", b"VP8L", b"ALPH", b"ANMF"))


class _Chunks(NamedTuple):
    """A WebP's chunks. `places` has the offset and size of the needed part of each kind.

    For a file that is shorter than it says, `end` is the end of its last whole chunk. Otherwise it is 0.
    """

    places: dict[bytes, tuple[int, int]]
    frames: int
    end: int


class WebP(Format):
    name = "webp"
    extensions = (".webp",)
    has_quality = True
    carries = frozenset(("icc_profile", "premultiplied", "exif", "xmp"))

    def matches(self, start: bytes) -> bool:
        return start[:4] == b"RIFF" and start[8:12] == b"WEBP"

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        places, frames, end = chunks = options.frame_index or _chunks(read, file_size)
        found = {kind: read(*place) for kind, place in places.items()}
        canvas = found.get(b"VP8X", b"")
        if frames and len(canvas) == 10:
            chosen_frame(options, frames)
            width, height = (int.from_bytes(side, "little") + 1 for side in (canvas[4:7], canvas[7:]))
            alpha = int(bool(canvas[0] & _HAS_ALPHA))
        elif b"VP8L" in found:
            bits = int.from_bytes(found[b"VP8L"][1:], "little")
            width, height, alpha = (bits & _SIDE_BITS) + 1, (bits >> 14 & _SIDE_BITS) + 1, bits >> 28 & 1
        elif b"VP8 " in found:
            bits = int.from_bytes(found[b"VP8 "][6:], "little")
            width, height, alpha = bits & _SIDE_BITS, bits >> 16 & _SIDE_BITS, b"ALPH" in found
        else:
            raise damaged("the WebP is truncated or damaged: it has no image chunk")
        orientation = exif_orientation(found.get(b"EXIF", b"")) if options.orient else 1
        spec = upright_spec(width, height, 3 + alpha, _UINT8, orientation)
        warnings = ("the WebP is cut short after its pixels",) if end else ()
        tags = Tags(fitting_profile(found.get(b"ICCP"), 3))
        if options.metadata:
            tags = tags._replace(exif=found.get(b"EXIF"), xmp=found.get(b"XMP "))
        index = chunks if frames > 1 else None
        return Header(
            self,
            spec,
            orientation,
            tags,
            frames=max(frames, 1),
            warnings=warnings,
            parsed=chunks,
            frame_index=index,
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        from imagecodecs import webp_decode

        chunks: _Chunks = header.parsed

        def mended(file: Bytes) -> Bytes:
            if not chunks.end:
                return file
            body = bytes(file[8 : chunks.end]) + bytes(chunks.end % 2)
            return b"RIFF" + len(body).to_bytes(4, "little") + body

        if chunks.frames:
            # imagecodecs returns only the rectangle that a frame changes, not the whole picture.
            return upright(everyday.read_frame(data, "WebP", header, options, mended), header.orientation)
        with blame_file("WebP"):
            image = webp_decode(mended(data), hasalpha=header.spec.channels == 4)
        return upright(image, header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype == _UINT8 and max(spec.width, spec.height) <= _MAX_SIDE

    def lost(self, tags: Tags, spec: Spec) -> tuple[str, ...]:
        # WebP widens grey to RGB, which a grey profile does not describe.
        return super().lost(tags, replace(spec, channels=spec.channels + 2) if spec.channels < 3 else spec)

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        profile = fitting_profile(options.tags.icc_profile, 3) if Spec.of(image).channels >= 3 else None
        how: dict[str, Any] = (
            {"lossless": True, "exact": True} if options.lossless else {"quality": options.quality}
        )
        how |= {"exif": options.tags.exif or b"", "xmp": options.tags.xmp or b""}
        return everyday.write(for_straight_alpha(image, options.tags), ".webp", icc_profile=profile, **how)


def _chunks(read: ReadAt, file_size: int) -> _Chunks:
    stated = 8 + int.from_bytes(read(4, 4), "little")
    found: dict[bytes, tuple[int, int]] = {}
    offset, frames, end = 12, 0, min(stated, file_size)
    for _ in range(MAX_HEADER_SEGMENTS):
        head = read(offset, 8) if offset < end else b""
        kind, size = head[:4], int.from_bytes(head[4:], "little")
        if offset + 8 > end or offset + 8 + size > file_size < stated:
            if file_size < stated and (kind in _PIXELS or (frames and len(kind) < 4)):
                raise damaged("the WebP is truncated")
            return _Chunks(found, frames, offset if file_size < stated else 0)
        if kind in _WANTED and kind not in found:
            found[kind] = offset + 8, min(size, _WANTED[kind])
        frames += kind == b"ANMF"
        offset += 8 + size + size % 2
    raise over_limit(f"the WebP has over {MAX_HEADER_SEGMENTS:,} chunks")


FORMATS = (WebP(),)
