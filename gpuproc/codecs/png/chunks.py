"""The chunks of a PNG file: reading those before the pixels, checking them all, and writing."""

import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from gpuproc.codecs.base import DEFAULT_READING, ReadAt, ReadOptions, Warn
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.orientation import exif_orientation
from gpuproc.codecs.png import text
from gpuproc.codecs.reading import damaged, over_limit, unsupported
from gpuproc.codecs.resolution import shape_numbers, stated, turned, whole_numbers
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_HEADER_BYTES, MAX_HEADER_SEGMENTS
from gpuproc.core.records import record
from gpuproc.core.spec import Bytes, Spec
from gpuproc.core.tags import BLACK_AND_WHITE, NO_TAGS, Palette, Tags

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6
COLOR_TYPES = {1: GREY, 2: GREY_ALPHA, 3: RGB, 4: RGB_ALPHA}

_SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGB_ALPHA: 4}
_DEPTHS = {
    GREY: (1, 2, 4, 8, 16),
    PALETTE: (1, 2, 4, 8),
    RGB: (8, 16),
    GREY_ALPHA: (8, 16),
    RGB_ALPHA: (8, 16),
}
_START = struct.Struct(">16sIIBBBBBI")
_OPENING = SIGNATURE + b"\0\0\0\x0dIHDR"
_CHUNK_HEAD = struct.Struct(">I4s")
_PHYS, _METRE, _MOST_DENSITY = struct.Struct(">IIB"), 1, 2**31 - 1
_NAMED_IHDR = struct.Struct(">4sIIBB3x")
_COMMON = frozenset((b"sRGB", b"tEXt", b"iTXt", b"zTXt", b"tIME", b"bKGD"))
_COLOR_CHUNKS = frozenset((b"iCCP", b"cICP", b"gAMA", b"cHRM"))
_INTERPRETED = _COLOR_CHUNKS | {b"PLTE", b"tRNS", b"eXIf", b"acTL", b"fcTL", b"pHYs"}
_SHAPING = (b"IHDR", b"IDAT", b"PLTE", b"tRNS", b"eXIf", b"acTL", b"fcTL", b"fdAT")
_MAX_WRITTEN_CHUNK = 1 << 22
_CRC_OF_A_CHECKED_MESSAGE, _CRC_RESTART = 0x2144DF1C, (0xDEBB20E3 ^ 0x9226F562).to_bytes(4, "little")
_TRUNCATED = "the PNG is truncated"


@record
class Info:
    """What the chunks before the first IDAT say. The size is as stored, before orientation.

    A palette that is not to be applied is in `tags` only.
    """

    width: int
    height: int
    depth: int
    color_type: int
    interlaced: bool
    data_offset: int = 0
    palette: bytes = b""
    transparency: bytes = b""
    orientation: int = 1
    tags: Tags = NO_TAGS
    frames: int = 1
    warnings: tuple[str, ...] = ()

    @property
    def samples(self) -> int:
        """Values stored for each pixel."""
        return _SAMPLES[self.color_type]

    @property
    def channels(self) -> int:
        """Values delivered for each pixel."""
        return (3 if self.palette else _SAMPLES[self.color_type]) + bool(self.transparency)


def read_info(read: ReadAt, options: ReadOptions = DEFAULT_READING) -> Info:
    info = _parse_start(read(0, _START.size))
    found: dict[bytes, bytes] = {}
    offset, is_srgb = _START.size, False
    for _ in range(MAX_HEADER_SEGMENTS):
        head = read(offset, 8)
        if len(head) < 8:
            raise damaged(f"{_TRUNCATED} before its pixels")
        length, kind = _CHUNK_HEAD.unpack(head)
        if kind == b"IDAT":
            break
        if kind in _COMMON:
            is_srgb |= kind == b"sRGB"
        elif kind not in _INTERPRETED:
            _check_ancillary(kind)
        elif kind not in found:
            if (body := _read_body(read, offset, length, kind)) is not None:
                found[kind] = body
            elif _shapes_pixels(kind, info, options):
                raise _bad_crc(kind)
        elif kind in (b"PLTE", b"tRNS"):
            if _read_body(read, offset, length, kind) != found[kind]:
                raise damaged(f"damaged PNG: two {kind.decode()} chunks that differ")
            info.warnings = (f"the PNG repeats its {kind.decode()} chunk",)
        offset += length + 12
    else:
        raise over_limit(f"the PNG has over {MAX_HEADER_SEGMENTS:,} chunks before its pixels")
    info.data_offset = offset
    if found or info.color_type == PALETTE or options.palette_ids:
        _interpret(found, info, options, is_srgb)
    return info


def read_metadata(read: ReadAt, info: Info) -> None:
    """Add EXIF, XMP and text to the tags. These may also follow the pixels."""

    def found() -> Iterator[tuple[bytes, bytes]]:
        offset = _START.size
        while len(head := read(offset, 8)) == 8 and head[4:].isalpha() and head[4:] != b"IEND":
            length, kind = _CHUNK_HEAD.unpack(head)
            is_wanted = kind in text.KINDS and read(offset + length + 11, 1)
            if is_wanted and (body := _read_body(read, offset, length, kind)):
                yield kind, body
            offset += length + 12

    info.tags, is_whole = text.with_metadata(info.tags, found())
    if not is_whole:
        info.warnings += ("some of the PNG's text is damaged, and is left out",)


def image_data(data: Bytes, info: Info, options: ReadOptions, warn: Warn) -> memoryview:
    """Check every chunk that the pixels depend on, and return the joined zlib stream."""
    view = memoryview(data)
    chunks = list(_walk(view))
    if chunks[-1][0] != b"IEND":
        end = chunks[-1][2]
        if end <= info.data_offset or bytes(view[end + 4 : end + 8]) in (b"IDAT", b"fdAT"):
            raise damaged(f"{_TRUNCATED}: it ends inside its pixels")
        warn("the PNG has no IEND chunk after its pixels")
    # NumPy copies without the GIL, and the stream is then joined in memory that is already there.
    copy = np.array(view[: chunks[-1][2]]).data
    if not _all_crcs_hold(copy, chunks):
        for kind, start, end in chunks:
            _check_crc(
                kind, view[start + 8 : end - 4], int.from_bytes(view[end - 4 : end]), info, options, warn
            )
    size, data_end = 0, info.data_offset
    for kind, start, end in chunks:
        body = view[start + 8 : end - 4]
        if kind == b"IDAT":
            if start != data_end:
                warn("the PNG's IDAT chunks are not consecutive")
            copy[size : size + len(body)] = body
            size, data_end = size + len(body), end
        elif end > data_end and kind != b"IEND":
            _check_late_chunk(kind, body, info, options, warn)
    return copy[:size]


def _walk(file: memoryview) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, start and end, up to and including IEND, or as far as there are whole chunks."""
    start, kind = len(SIGNATURE), b""
    while kind != b"IEND" and start + 12 <= len(file):
        length, kind = _CHUNK_HEAD.unpack_from(file, start)
        if start + length + 12 > len(file) or not kind.isalpha():
            return
        yield kind, start, start + length + 12
        start += length + 12


def _shapes_pixels(kind: bytes, info: Info, options: ReadOptions) -> bool:
    if kind == b"PLTE":
        return info.color_type == PALETTE
    if kind == b"eXIf":
        return options.orient
    return kind in _SHAPING


def _check_crc(kind: bytes, body: Bytes, crc: int, info: Info, options: ReadOptions, warn: Warn) -> None:
    if zlib.crc32(body, zlib.crc32(kind)) == crc:
        return
    # It may be the name that is damaged.
    fitting = (name for name in _SHAPING if zlib.crc32(body, zlib.crc32(name)) == crc)
    if _shapes_pixels(kind := next(fitting, kind), info, options):
        raise _bad_crc(kind)
    warn(f"the PNG has a bad CRC in its {_name(kind)} chunk, which the pixels do not depend on")


def _all_crcs_hold(copy: memoryview, chunks: list[tuple[bytes, int, int]]) -> bool:
    """Check all CRCs in one call, overwriting `copy`. A call per chunk would release the GIL too often.

    Bytes followed by their own CRC, low byte first, always leave the same remainder. Four fixed bytes in
    place of the next chunk's length then turn that remainder into the one that a CRC starts from.
    """
    from imagecodecs import deflate_crc32

    for _, start, end in chunks:
        copy[start : start + 4], copy[end - 4 : end] = _CRC_RESTART, bytes(copy[end - 4 : end])[::-1]
    return deflate_crc32(copy[len(SIGNATURE) + 4 :]) == _CRC_OF_A_CHECKED_MESSAGE


def _check_late_chunk(kind: bytes, body: Bytes, info: Info, options: ReadOptions, warn: Warn) -> None:
    """The standard wants tRNS and eXIf before the pixels. Browsers ignore late ones; Pillow does not."""
    if kind == b"tRNS":
        warn("the PNG gives its transparency after the pixels, where it is ignored")
    elif kind == b"eXIf" and options.orient and exif_orientation(bytes(body)) not in (1, info.orientation):
        warn("the PNG gives its EXIF orientation after the pixels, where it is ignored")
    _check_ancillary(kind)


def chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


END = chunk(b"IEND", b"")


def holds_ids(spec: Spec, tags: Tags) -> bool:
    return tags.palette is not None and spec.pixel_bytes == 1


def preamble(spec: Spec, tags: Tags = NO_TAGS) -> bytes:
    """Return the bytes before the first IDAT. A profile that does not suit the pixels is left out."""
    palette = tags.palette if tags.palette and holds_ids(spec, tags) else None
    color_type = PALETTE if palette else COLOR_TYPES[spec.channels]
    named = _NAMED_IHDR.pack(b"IHDR", spec.width, spec.height, 8 * spec.dtype.itemsize, color_type)
    start = _OPENING[:-4] + named + zlib.crc32(named).to_bytes(4)
    if tags == NO_TAGS:
        return start
    for kind, body in (b"cICP", tags.cicp), (b"gAMA", tags.gamma), (b"cHRM", tags.chromaticities):
        if body:
            start += chunk(kind, body)
    if profile := fitting_profile(tags.icc_profile, 3 if palette else spec.channels):
        start += _profile_chunk(profile)
    if numbers := whole_numbers(tags.resolution, 1, _MOST_DENSITY):
        start += chunk(b"pHYs", _PHYS.pack(*numbers, _METRE))
    elif (numbers := shape_numbers(tags, 65535)) != (1, 1):
        start += chunk(b"pHYs", _PHYS.pack(*numbers, 0))
    for kind, body in text.metadata_chunks(tags):
        start += chunk(kind, body)
    if palette:
        # All 256 entries, so that the file is valid whatever ids it holds.
        start += chunk(b"PLTE", palette.colors.ljust(768, b"\0"))
        if alphas := palette.alphas.rstrip(b"\xff"):
            start += chunk(b"tRNS", alphas)
    return start


@lru_cache(4)
def _profile_chunk(profile: bytes) -> bytes:
    """A set has few profiles, and compressing one takes longer than all else that a small output needs."""
    return chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))


def data_chunks(stream: Bytes) -> list[Bytes]:
    """Wrap a zlib stream in IDAT chunks, as pieces, to avoid a copy."""
    from imagecodecs import deflate_crc32

    view = memoryview(stream)
    pieces: list[Bytes] = []
    for offset in range(0, len(view), _MAX_WRITTEN_CHUNK):
        body = view[offset : offset + _MAX_WRITTEN_CHUNK]
        crc = deflate_crc32(body, zlib.crc32(b"IDAT"))
        pieces += [_CHUNK_HEAD.pack(len(body), b"IDAT"), body, crc.to_bytes(4)]
    return pieces


def _parse_start(start: bytes) -> Info:
    if len(start) < _START.size:
        raise damaged(f"{_TRUNCATED} in its header")
    opening, width, height, depth, color_type, compression, filtering, interlace, crc = _START.unpack(start)
    if opening != _OPENING:
        if not opening.startswith(SIGNATURE):
            raise damaged("damaged PNG signature, as after a transfer in text mode")
        raise damaged("damaged PNG: it does not begin with an IHDR chunk")
    if zlib.crc32(start[12:29]) != crc:
        raise _bad_crc(b"IHDR")
    if depth not in _DEPTHS.get(color_type, ()):
        raise damaged(f"damaged PNG: there is no colour type {color_type} of {depth} bits")
    if compression or filtering or interlace > 1:
        raise damaged("damaged PNG: unknown compression, filter or interlace method")
    return Info(width, height, depth, color_type, interlace == 1)


def _read_body(read: ReadAt, offset: int, length: int, kind: bytes) -> bytes | None:
    """Return a chunk's body, or None if its CRC is bad. The decoder reports that later."""
    if length > MAX_HEADER_BYTES:
        raise over_limit(f"the PNG's {_name(kind)} chunk is over the limit of {MAX_HEADER_BYTES:,} bytes")
    content = read(offset + 4, length + 8)
    if len(content) < length + 8:
        raise damaged(f"{_TRUNCATED} in its {_name(kind)} chunk")
    return content[4:-4] if zlib.crc32(content[:-4]) == int.from_bytes(content[-4:]) else None


def _interpret(found: dict[bytes, bytes], info: Info, options: ReadOptions, is_srgb: bool) -> None:
    if b"acTL" in found:
        # Without an fcTL before it, the still image is one more than the animation's frames.
        info.frames = max(int.from_bytes(found[b"acTL"][:4]) + (b"fcTL" not in found), 1)
    transparency = found.get(b"tRNS", b"")
    if options.palette_ids and (info.color_type, info.depth) == (GREY, 1):
        info.color_type, info.palette = PALETTE, BLACK_AND_WHITE.colors
    elif info.color_type == PALETTE:
        info.palette = found.get(b"PLTE", b"")
        if len(info.palette) not in range(3, 769, 3):
            raise damaged("damaged PNG: its palette is missing or of an impossible length")
        info.transparency = transparency[: len(info.palette) // 3]
    elif transparency and info.color_type in (GREY, RGB):
        if len(transparency) != 2 * info.samples:
            raise damaged("damaged PNG: its tRNS chunk is of the wrong length")
        info.transparency = transparency
    if b"eXIf" in found and options.orient:
        info.orientation = exif_orientation(found[b"eXIf"])
    if not _COLOR_CHUNKS.isdisjoint(found):
        info.tags = _color_tags(found, info.channels, is_srgb)
    if len(found.get(b"pHYs", b"")) == _PHYS.size:
        across, down, unit = _PHYS.unpack(found[b"pHYs"])
        size = turned(stated(across, down, 1 if unit == _METRE else None), info.orientation)
        if info.tags is not NO_TAGS:
            size = info.tags._replace(resolution=size.resolution, pixel_aspect=size.pixel_aspect)
        info.tags = size
    if info.palette and options.palette_ids:
        info.tags = info.tags._replace(palette=Palette(info.palette, info.transparency))
        info.palette = info.transparency = b""


def _color_tags(found: dict[bytes, bytes], channels: int, is_srgb: bool) -> Tags:
    def sized(kind: bytes, size: int) -> bytes | None:
        return found[kind] if len(found.get(kind, b"")) == size else None

    profile = fitting_profile(_inflate_profile(found[b"iCCP"]), channels) if b"iCCP" in found else None
    # With an sRGB chunk, gAMA and cHRM are only its fallback, and a file with no tags is shown as sRGB.
    if is_srgb:
        return Tags(profile, sized(b"cICP", 4))
    return Tags(profile, sized(b"cICP", 4), sized(b"gAMA", 4), sized(b"cHRM", 32))


def _inflate_profile(body: bytes) -> bytes | None:
    inflater = zlib.decompressobj()
    try:
        profile = inflater.decompress(body.partition(b"\0")[2][1:], MAX_HEADER_BYTES + 1)
    except zlib.error:
        return None
    if len(profile) > MAX_HEADER_BYTES:
        raise over_limit(f"the PNG's ICC profile is over the limit of {MAX_HEADER_BYTES:,} bytes")
    return profile if inflater.eof else None


def _check_ancillary(kind: bytes) -> None:
    if not kind.isalpha():
        raise damaged(f"damaged PNG: {_name(kind)} is no chunk name")
    if kind == b"IEND":
        raise damaged("damaged PNG: it has no IDAT chunk")
    if kind == b"CgBI":
        raise unsupported(
            "the PNG is in Apple's own form for iOS apps (CgBI); save it again as a standard PNG"
        )
    if kind[:1].isupper():
        raise unsupported(f"the PNG has a critical chunk, {_name(kind)}, that is unknown or out of place")


def _bad_crc(kind: bytes) -> InputError:
    advice = ", which says which way up it is; --no-orient reads it as stored" if kind == b"eXIf" else ""
    return damaged(f"damaged PNG: bad CRC in its {_name(kind)} chunk{advice}")


def _name(kind: bytes) -> str:
    return kind.decode() if kind.isalpha() else repr(kind)
