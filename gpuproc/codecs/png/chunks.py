"""The chunks of a PNG file: reading those before the pixels, checking them all, and writing."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuproc.codecs.base import Palette, ReadAt, WriteOptions
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.orientation import exif_orientation
from gpuproc.codecs.reading import several_images
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_HEADER_BYTES, MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Bytes, Spec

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
_INTERPRETED = frozenset((b"PLTE", b"tRNS", b"iCCP", b"eXIf", b"acTL", b"fcTL"))
_MAX_WRITTEN_CHUNK = 1 << 22
_CRC_OF_A_CHECKED_MESSAGE, _CRC_RESTART = 0x2144DF1C, (0xDEBB20E3 ^ 0x9226F562).to_bytes(4, "little")
_TRUNCATED = "the PNG is truncated"


@dataclass(slots=True)
class Info:
    """What the chunks before the first IDAT say. The size is as stored, before orientation."""

    width: int
    height: int
    depth: int
    color_type: int
    interlaced: bool
    data_offset: int = 0
    palette: bytes = b""
    transparency: bytes = b""
    orientation: int = 1
    icc_profile: bytes | None = None

    @property
    def samples(self) -> int:
        """Values stored for each pixel."""
        return _SAMPLES[self.color_type]

    @property
    def channels(self) -> int:
        """Values delivered for each pixel."""
        return (3 if self.palette else _SAMPLES[self.color_type]) + bool(self.transparency)


def read_info(read: ReadAt) -> Info:
    info = _parse_start(read(0, _START.size))
    found: dict[bytes, bytes] = {}
    offset = _START.size
    for _ in range(MAX_HEADER_SEGMENTS):
        head = read(offset, 8)
        if len(head) < 8:
            raise InputError(f"{_TRUNCATED} before its pixels")
        length, kind = _CHUNK_HEAD.unpack(head)
        if kind == b"IDAT":
            break
        if kind not in _INTERPRETED:
            _check_ancillary(kind)
        elif kind in found:
            if kind in (b"PLTE", b"tRNS"):
                raise InputError(f"damaged PNG: two {kind.decode()} chunks")
        else:
            found[kind] = _read_body(read, offset, length, kind)
        offset += length + 12
    else:
        raise InputError(f"the PNG has over {MAX_HEADER_SEGMENTS:,} chunks before its pixels")
    info.data_offset = offset
    if found or info.color_type == PALETTE:
        _interpret(found, info)
    return info


def image_data(data: Bytes, info: Info) -> memoryview:
    """The zlib stream, once every chunk up to IEND has been found whole and in its place."""
    view = memoryview(data)
    chunks = list(_walk(view))
    # NumPy copies without the GIL, and the stream is then joined in memory that is already there.
    copy = np.array(view[: chunks[-1][2]]).data
    if not _all_crcs_hold(copy, chunks):
        for kind, start, end in chunks:
            if zlib.crc32(view[start + 4 : end - 4]) != int.from_bytes(view[end - 4 : end]):
                raise _bad_crc(kind)
    size, data_end = 0, info.data_offset
    for kind, start, end in chunks[:-1]:
        body = view[start + 8 : end - 4]
        if kind == b"IDAT" and start == data_end:
            copy[size : size + len(body)] = body
            size, data_end = size + len(body), end
        elif end > data_end:
            check_late_chunk(kind, body, info.orientation)
    return copy[:size]


def _walk(file: memoryview) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, start and end, up to and including IEND."""
    start, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        if start + 12 > len(file):
            raise InputError(f"{_TRUNCATED}: it has no IEND chunk")
        length, kind = _CHUNK_HEAD.unpack_from(file, start)
        if start + length + 12 > len(file):
            raise InputError(f"{_TRUNCATED} in its {_name(kind)} chunk")
        yield kind, start, start + length + 12
        start += length + 12


def _all_crcs_hold(copy: memoryview, chunks: list[tuple[bytes, int, int]]) -> bool:
    """In one pass that spoils `copy`: a call for each chunk would hand the GIL on too often.

    Bytes followed by their own CRC, low byte first, always leave the same remainder. Four fixed bytes in
    place of the next chunk's length then turn that remainder into the one that a CRC starts from.
    """
    from imagecodecs import deflate_crc32

    for _, start, end in chunks:
        copy[start : start + 4], copy[end - 4 : end] = _CRC_RESTART, bytes(copy[end - 4 : end])[::-1]
    return deflate_crc32(copy[len(SIGNATURE) + 4 :]) == _CRC_OF_A_CHECKED_MESSAGE


def check_late_chunk(kind: bytes, body: Bytes, orientation: int) -> None:
    """Refuse a chunk between the pixels and IEND if it changes what the header promised."""
    if kind == b"IDAT":
        raise InputError("damaged PNG: its IDAT chunks are not consecutive")
    if kind == b"tRNS":
        raise InputError("damaged PNG: its tRNS chunk comes after the pixels")
    # The standard wants eXIf first. Browsers ignore a late one and Pillow obeys it, so neither is safe.
    if kind == b"eXIf" and exif_orientation(bytes(body)) not in (1, orientation):
        raise InputError(
            "the PNG gives its EXIF orientation after the pixels, where some programs obey it and others "
            "do not; save it again upright, or strip its eXIf chunk"
        )
    _check_ancillary(kind)


def chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


END = chunk(b"IEND", b"")


def palette_for(spec: Spec, options: WriteOptions) -> Palette | None:
    return options.palette if options.palette and spec.pixel_bytes == 1 else None


def preamble(spec: Spec, icc_profile: bytes | None = None, palette: Palette | None = None) -> bytes:
    """All that comes before the first IDAT. A profile that does not describe such pixels is left out."""
    fields = (
        spec.width,
        spec.height,
        8 * spec.dtype.itemsize,
        PALETTE if palette else COLOR_TYPES[spec.channels],
    )
    start = SIGNATURE + chunk(b"IHDR", struct.pack(">IIBB3x", *fields))
    if profile := fitting_profile(icc_profile, 3 if palette else spec.channels):
        start += chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
    if palette:
        # All 256 entries, so that the file is valid whatever ids it holds.
        start += chunk(b"PLTE", palette.colors.ljust(768, b"\0"))
        if alphas := palette.alphas.rstrip(b"\xff"):
            start += chunk(b"tRNS", alphas)
    return start


def data_chunks(stream: Bytes) -> list[Bytes]:
    """A zlib stream as IDAT chunks, in pieces that spare a copy."""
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
        raise InputError(f"{_TRUNCATED} in its header")
    opening, width, height, depth, color_type, compression, filtering, interlace, crc = _START.unpack(start)
    if opening != _OPENING:
        if not opening.startswith(SIGNATURE):
            raise InputError("damaged PNG signature, as after a transfer in text mode")
        raise InputError("damaged PNG: it does not begin with an IHDR chunk")
    if zlib.crc32(start[12:29]) != crc:
        raise _bad_crc(b"IHDR")
    if depth not in _DEPTHS.get(color_type, ()):
        raise InputError(f"damaged PNG: there is no colour type {color_type} of {depth} bits")
    if compression or filtering or interlace > 1:
        raise InputError("damaged PNG: unknown compression, filter or interlace method")
    return Info(width, height, depth, color_type, interlace == 1)


def _read_body(read: ReadAt, offset: int, length: int, kind: bytes) -> bytes:
    if length > MAX_HEADER_BYTES:
        raise InputError(f"the PNG's {_name(kind)} chunk is over the limit of {MAX_HEADER_BYTES:,} bytes")
    content = read(offset + 4, length + 8)
    if len(content) < length + 8:
        raise InputError(f"{_TRUNCATED} in its {_name(kind)} chunk")
    if zlib.crc32(content[:-4]) != int.from_bytes(content[-4:]):
        raise _bad_crc(kind)
    return content[4:-4]


def _interpret(found: dict[bytes, bytes], info: Info) -> None:
    # Without an fcTL before it, the still image is one more than the animation's frames.
    if b"acTL" in found and int.from_bytes(found[b"acTL"][:4]) + (b"fcTL" not in found) > 1:
        raise several_images("frames (it is an animated PNG)")
    transparency = found.get(b"tRNS", b"")
    if info.color_type == PALETTE:
        info.palette = found.get(b"PLTE", b"")
        if len(info.palette) not in range(3, 769, 3):
            raise InputError("damaged PNG: its palette is missing or of an impossible length")
        info.transparency = transparency[: len(info.palette) // 3]
    elif transparency and info.color_type in (GREY, RGB):
        if len(transparency) != 2 * info.samples:
            raise InputError("damaged PNG: its tRNS chunk is of the wrong length")
        info.transparency = transparency
    if b"eXIf" in found:
        info.orientation = exif_orientation(found[b"eXIf"])
    if b"iCCP" in found:
        info.icc_profile = fitting_profile(_inflate_profile(found[b"iCCP"]), info.channels)


def _inflate_profile(body: bytes) -> bytes | None:
    inflater = zlib.decompressobj()
    try:
        profile = inflater.decompress(body.partition(b"\0")[2][1:], MAX_HEADER_BYTES + 1)
    except zlib.error:
        return None
    if len(profile) > MAX_HEADER_BYTES:
        raise InputError(f"the PNG's ICC profile is over the limit of {MAX_HEADER_BYTES:,} bytes")
    return profile if inflater.eof else None


def _check_ancillary(kind: bytes) -> None:
    if not kind.isalpha():
        raise InputError(f"damaged PNG: {_name(kind)} is no chunk name")
    if kind == b"IEND":
        raise InputError("damaged PNG: it has no IDAT chunk")
    if kind[:1].isupper():
        raise InputError(f"the PNG has a critical chunk, {_name(kind)}, that is unknown or out of place")


def _bad_crc(kind: bytes) -> InputError:
    return InputError(f"damaged PNG: bad CRC in its {_name(kind)} chunk")


def _name(kind: bytes) -> str:
    return kind.decode() if kind.isalpha() else repr(kind)
