"""JPEG on the host, through libjpeg-turbo."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.color import fitting_profile, within_depth
from gpuproc.codecs.jpeg import decoding, markers, writing
from gpuproc.codecs.jpeg.copying import without_metadata
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import chosen_frame, part_of, shifted, unsupported
from gpuproc.codecs.resolution import turned
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import NO_TAGS, Tags

__all__ = ["Jpeg", "without_metadata"]

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_MAX_SIDE = 65500
# The start marker and the JFIF segment that libjpeg writes.
_OPENING_BYTES = 20


class Jpeg(Format):
    name = "jpeg"
    extensions = (".jpg", ".jpeg", ".jpe", ".jfif")
    has_quality = has_subsampling = is_always_lossy = True
    carries = frozenset(("icc_profile", "bits", "resolution", "pixel_aspect", "exif", "xmp", "text"))

    def matches(self, start: bytes) -> bool:
        return start.startswith(b"\xff\xd8\xff")

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        views, start, frames = options.frame_index or (info := markers.read_info(read)).views, 0, 1
        if views:
            frames, start = len(views), views[chosen_frame(options, len(views), "views")]
            info = markers.read_info(read := shifted(read, start))
        channels, orientation = min(len(info.component_ids), 3), info.orientation if options.orient else 1
        format, dtype, tags = self, _UINT8 if info.precision == 8 else _UINT16, info.physical_size
        if tags is not NO_TAGS:
            tags = turned(tags, orientation)
        if info.precision == 12:
            format, tags = _TWELVE_BITS, tags._replace(bits=12)
        spec = upright_spec(info.width, info.height, channels, dtype, orientation)
        plain = (
            info.coding not in markers.ARITHMETIC
            and info.precision == 8
            and info.is_grey_or_ycbcr
            and not start
        )
        if info.icc_profile:
            tags = tags._replace(icc_profile=fitting_profile(info.icc_profile, channels))
        if options.metadata:
            tags = markers.with_metadata(tags, read, info)
        progressive = info.coding in markers.PROGRESSIVE
        return Header(
            format,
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
            frame_index=views or None,
            read_from=() if views else (slice(info.first_scan_start),),
        )

    def copied(self, data: bytes, header: Header, options: ReadOptions) -> Sequence[Bytes] | None:
        return without_metadata(data, header, options)

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        start, info = header.parsed
        if header.frame_index:
            end = min((each for each in header.frame_index if each > start), default=len(data))
            data = part_of(data, start, end - start)
        return upright(decoding.decode_pixels(data, info, warn), header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype == _UINT8 and spec.channels in (1, 3) and max(spec.width, spec.height) <= _MAX_SIDE

    def lost(self, tags: Tags, spec: Spec) -> tuple[str, ...]:
        kept = writing.fitting(tags)
        if kept is tags:
            return super().lost(tags, spec)
        words = {"exif": "EXIF data of over 64 KB", "xmp": "XMP data of over 64 KB", "text": "text fields"}
        return super().lost(tags, spec) + tuple(
            words[name] for name in words if getattr(kept, name) != getattr(tags, name)
        )

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from imagecodecs import jpeg8_encode

        spec, tags = Spec.of(image), options.tags
        if spec.dtype != _UINT8:
            if tags.bits != 12:
                raise unsupported("JPEG cannot hold samples of 16 bits; write .png or .tif instead")
            image = within_depth(image, tags)
        # The codec also checks the stride of an axis of length 1, and only a reshape resets it.
        pixels = image.ravel().reshape(spec.shape)
        jpeg = jpeg8_encode(
            pixels,
            options.lossy_quality,
            subsampling=options.subsampling if pixels.ndim == 3 else None,
            bitspersample=None if spec.dtype == _UINT8 else 12,
        )
        if tags is NO_TAGS:
            return [jpeg]
        view = memoryview(jpeg)
        return [view[:2], writing.tag_segments(tags, spec.channels), view[_OPENING_BYTES:]]


class _TwelveBitJpeg(Jpeg):
    """12-bit JPEG. Few programs open it, so it is written only for such an input that keeps its name."""

    @property
    def label(self) -> str:
        return "12-bit JPEG"

    def holds(self, spec: Spec) -> bool:
        return super().holds(replace(spec, dtype=_UINT8) if spec.dtype == _UINT16 else spec)


_TWELVE_BITS = _TwelveBitJpeg()
FORMATS = (Jpeg(),)
