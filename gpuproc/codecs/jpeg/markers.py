"""The marker segments of a JPEG file: reading those before the pixels, and making new ones."""

import re
import struct
from collections.abc import Iterator
from functools import lru_cache

from gpuproc.codecs.base import ReadAt
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.metadata import text_of
from gpuproc.codecs.orientation import directory_entries, exif_orientation
from gpuproc.codecs.reading import BLOCK, damaged, over_limit, unsupported
from gpuproc.codecs.resolution import CENTIMETRE, INCH, stated, stated_in_exif
from gpuproc.core.limits import MAX_HEADER_BYTES, MAX_HEADER_SEGMENTS
from gpuproc.core.records import record
from gpuproc.core.tags import NO_TAGS, Tags

SOI, EOI, SOS, APP0, APP1, APP2, APP14, COM = 0xD8, 0xD9, 0xDA, 0xE0, 0xE1, 0xE2, 0xEE, 0xFE
XMP_NAME = b"http://ns.adobe.com/xap/1.0/\0"
# The key of a comment among the text of `Tags`.
COMMENT = "Comment"
SEQUENTIAL_HUFFMAN = (0xC0, 0xC1)
PROGRESSIVE_HUFFMAN = 0xC2
PROGRESSIVE = (PROGRESSIVE_HUFFMAN, 0xCA)
ARITHMETIC = (0xC9, 0xCA)
# In coded data FF is followed by a stuffed zero, a restart marker or more FF. Anything else ends the scan.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")

_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TABLES = frozenset((0xC4, 0xDB))
_STANDALONE = frozenset((0x00, 0x01, *range(0xD0, 0xD8), 0xFF))
_SQUARE_OF_NO_SIZE = b"\0\0\1\0\1"
_JFIF_UNITS = {1: INCH, 2: CENTIMETRE}
_ICC_NAME = b"ICC_PROFILE\0"
_ICC_PIECE_BYTES = 65535 - 2 - len(_ICC_NAME) - 2
_PICTURE_COUNT_TAG, _PICTURE_LIST_TAG, _MULTI_FRAME_CLASS = 0xB001, 0xB002, 2
_TRUNCATED = "the JPEG is truncated before its pixels"


@record
class Info:
    """What the segments before the first scan say. The size is as stored, before orientation."""

    coding: int = 0
    precision: int = 0
    width: int = 0
    height: int = 0
    component_ids: bytes = b""
    samplings: bytes = b""
    first_scan_components: int = 0
    first_scan_start: int = 0
    jfif: bool = False
    adobe_transform: int | None = None
    orientation: int = 1
    icc_profile: bytes | None = None
    exif: bytes | None = None
    physical_size: Tags = NO_TAGS
    views: tuple[int, ...] = ()

    @property
    def is_grey_or_ycbcr(self) -> bool:
        """False if a decoder might interpret three components as RGB."""
        if len(self.component_ids) != 3:
            return len(self.component_ids) == 1
        return self.adobe_transform in (None, 1) and self.component_ids != b"RGB"


def header_segments(read: ReadAt) -> Iterator[tuple[int, int, int]]:
    """Marker, offset and length of each segment's body, up to and including the first SOS."""
    offset, stray = 2, 0
    for _ in range(MAX_HEADER_SEGMENTS):
        head = read(offset, 4)
        if len(head) < 4:
            raise damaged(_TRUNCATED)
        marker = head[1]
        if head[0] != 0xFF or marker in _STANDALONE:
            # Decoders pass over padding between segments, and cameras do leave some.
            found = MARKER.search(read(offset, BLOCK))
            skipped = found.start() if found else BLOCK - 1
            offset, stray = offset + skipped, stray + skipped
            if stray > MAX_HEADER_BYTES:
                raise damaged(f"damaged JPEG: over {MAX_HEADER_BYTES:,} stray bytes before its pixels")
            continue
        length = (head[2] << 8 | head[3]) - 2
        if marker in (SOI, EOI) or length < 0:
            raise damaged("damaged JPEG: its header breaks off before the pixels")
        yield marker, offset + 4, length
        if marker == SOS:
            return
        offset += length + 4
    raise over_limit(f"the JPEG has over {MAX_HEADER_SEGMENTS:,} segments before its pixels")


def read_info(read: ReadAt) -> Info:
    info = Info()
    profile: dict[int, bytes] = {}
    for marker, offset, length in header_segments(read):
        if marker in _TABLES:
            continue
        if marker in _FRAMES:
            _parse_frame(marker, read(offset, length), info)
        elif marker == SOS:
            info.first_scan_components = int.from_bytes(read(offset, min(length, 1)))
            info.first_scan_start = offset + length
        elif marker == APP0 and (body := read(offset, 12)).startswith(b"JFIF\0"):
            info.jfif = True
            if body[7:] != _SQUARE_OF_NO_SIZE and length >= len(body) == 12:
                unit, across, down = struct.unpack(">7xBHH", body)
                info.physical_size = stated(across, down, _JFIF_UNITS.get(unit))
        elif marker == APP1 and info.exif is None and read(offset, 5) == b"Exif\0":
            info.exif = read(offset, length)[6:]
            info.orientation = exif_orientation(info.exif)
        elif marker == APP2 and (name := read(offset, 14)).startswith(_ICC_NAME) and length > 14:
            if (number := int.from_bytes(name[12:13])) not in profile:
                profile[number] = read(offset + 14, length - 14)
        elif marker == APP2 and read(offset, 4) == b"MPF\0":
            info.views = _view_starts(read(offset, length)[4:], offset + 4)
        elif marker == APP14 and length >= 12 and (body := read(offset, 12)).startswith(b"Adobe"):
            info.adobe_transform = body[-1]
    if not info.coding:
        raise damaged("damaged JPEG: it has no frame header")
    if info.exif and not info.physical_size.resolution and (size := stated_in_exif(info.exif)).has_geometry:
        info.physical_size = size
    if profile and sorted(profile) == list(range(1, len(profile) + 1)):
        info.icc_profile = _interned(b"".join(piece for _, piece in sorted(profile.items())))
    return info


@lru_cache(8)
def _interned(profile: bytes) -> bytes:
    """A set has few profiles. As one object, each is pickled once for all the files of an order."""
    return profile


def with_metadata(tags: Tags, read: ReadAt, info: Info) -> Tags:
    """Add the EXIF, the XMP and the comments to the tags. A comment of binary data is left out."""
    xmp, text = None, []
    for marker, offset, length in header_segments(read):
        if marker == APP1 and xmp is None and read(offset, len(XMP_NAME)) == XMP_NAME:
            xmp = read(offset, length)[len(XMP_NAME) :]
        elif marker == COM and (comment := read(offset, length).rstrip(b"\0")) and 0 not in comment:
            text.append((COMMENT, text_of(comment)))
    return tags._replace(exif=info.exif, xmp=xmp, text=tuple(text) or None)


def icc_segments(profile: bytes | None, channels: int) -> bytes:
    """Return the profile's segments, or no bytes if it does not suit the channels or is too long."""
    if not profile or len(profile) > 255 * _ICC_PIECE_BYTES or fitting_profile(profile, channels) is None:
        return b""
    pieces = [profile[at : at + _ICC_PIECE_BYTES] for at in range(0, len(profile), _ICC_PIECE_BYTES)]
    return b"".join(
        segment(APP2, _ICC_NAME + bytes((number, len(pieces))) + piece)
        for number, piece in enumerate(pieces, 1)
    )


def segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _view_starts(index: bytes, base: int) -> tuple[int, ...]:
    """Find the views of a stereo MPO. The previews and gain maps that phones append do not count."""
    fields = {}
    for order, tag, _, value in directory_entries(index):
        (fields[tag],) = struct.unpack(order + "I", value)
    if _PICTURE_LIST_TAG in fields:
        entries = index[fields[_PICTURE_LIST_TAG] :][: 16 * fields.get(_PICTURE_COUNT_TAG, 0)]
        pictures = struct.iter_unpack(order + "I4xI4x", entries[: len(entries) // 16 * 16])
        starts = [start for kind, start in pictures if kind >> 16 & 255 == _MULTI_FRAME_CLASS]
        if len(starts) > 1:
            # The first picture is the file itself.
            return (0, *(base + start for start in starts[1:]))
    return ()


def _parse_frame(marker: int, body: bytes, info: Info) -> None:
    if marker not in SEQUENTIAL_HUFFMAN + PROGRESSIVE + ARITHMETIC:
        raise unsupported("lossless and hierarchical JPEG are not supported; save it as PNG or TIFF first")
    if info.coding or len(body) < 6 or len(body) != 6 + 3 * body[5]:
        raise damaged("damaged JPEG: its frame header is truncated, repeated or of the wrong length")
    info.coding = marker
    info.precision, info.height, info.width = struct.unpack_from(">BHH", body)
    info.component_ids, info.samplings = body[6::3], body[7::3]
    if (info.precision, body[5]) not in ((8, 1), (8, 3), (8, 4), (12, 1), (12, 3)):
        raise unsupported(
            f"a JPEG of {body[5]} components and {info.precision} bits is not supported;"
            " save it as TIFF first"
        )
