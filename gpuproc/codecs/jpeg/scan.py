"""What the GPU needs to know of a baseline JPEG's one scan: its layout and its tables."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from operator import mul
from typing import NamedTuple

from gpuproc.codecs.jpeg import markers
from gpuproc.codecs.reading import from_memory, unsupported
from gpuproc.core.spec import Bytes

DHT, DQT, DRI = 0xC4, 0xDB, 0xDD
QUANTIZER_BYTES = 3 * 128
_TABLE_BYTES = 16 + 256
_CODE_SPACES = tuple(1 << 16 - length for length in range(1, 17))
_UNUSUAL = "not one interleaved scan with all its tables"


class Scan(NamedTuple):
    """The one scan of a baseline JPEG. The tables are laid out as in decode.cuh."""

    width: int
    height: int
    samplings: bytes
    start: int
    units_a_restart: int
    quantizers: bytes
    tables: bytes


def describe(file: Bytes) -> Scan:
    """Parse the segments before the scan. Raise InputError for any unusual file."""
    read = from_memory(file)
    frame, units_a_restart, huffman, quantizers = b"", 0, {}, {}
    for marker, offset, length in markers.header_segments(read):
        if marker == DHT:
            huffman.update(_huffman_tables(read(offset, length)))
        elif marker == DQT:
            quantizers.update(quantizer_tables(read(offset, length)))
        elif marker == DRI and length == 2:
            units_a_restart = int.from_bytes(read(offset, 2))
        elif marker in markers.SEQUENTIAL_HUFFMAN:
            frame = read(offset, length)
        elif marker != markers.SOS and not (markers.APP0 <= marker <= 0xEF or marker == 0xFE):
            raise unsupported(_UNUSUAL)
    scan, ids = read(offset, length), frame[6::3]
    if len(frame) not in (9, 15) or len(scan) != 4 + 2 * len(ids) or len(set(ids)) != len(ids):
        raise unsupported(_UNUSUAL)
    if scan[0] != len(ids) or scan[1:-3:2] != ids or scan[-3:] != b"\0\x3f\0" or max(scan[2:-3:2]) >> 4 > 3:
        raise unsupported(_UNUSUAL)
    try:
        steps = b"".join([quantizers[name] for name in frame[8::3]])
        tables = b"".join([huffman[name] for both in scan[2:-3:2] for name in (both >> 4, 16 | both & 15)])
    except KeyError:
        raise unsupported(_UNUSUAL) from None
    height, width = struct.unpack_from(">HH", frame, 1)
    return Scan(width, height, frame[7::3], offset + length, units_a_restart, steps, tables)


@lru_cache(16)
def quantizer_tables(segment: bytes) -> dict[int, bytes]:
    """Return the tables of a DQT segment by number, widened to 16 bits."""
    tables, at = {}, 0
    while at < len(segment):
        wide, name = divmod(segment[at], 16)
        stored = struct.Struct(">64H" if wide else "64B")
        if wide > 1 or name > 3 or at + 1 + stored.size > len(segment):
            raise unsupported(_UNUSUAL)
        tables[name] = struct.pack("=64H", *stored.unpack_from(segment, at + 1))
        at += 1 + stored.size
    return tables


@lru_cache(16)
def _huffman_tables(segment: bytes) -> dict[int, bytes]:
    return {
        name: segment[start:end].ljust(_TABLE_BYTES, b"\0") for name, start, end in huffman_places(segment)
    }


def huffman_places(segment: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each table's class and number, start and end.

    Like libjpeg, this refuses a code of all ones, and DC symbols past 15.
    """
    at = 0
    while at < len(segment):
        name, counts = segment[at], segment[at + 1 : at + 17]
        end = at + 17 + sum(counts)
        space = sum(map(mul, counts, _CODE_SPACES))
        if end > min(len(segment), at + 1 + _TABLE_BYTES) or space >= 1 << 16 or name & ~0x13:
            raise unsupported(_UNUSUAL)
        if name < 16 and max(segment[at + 17 : end], default=0) > 15:
            raise unsupported(_UNUSUAL)
        yield name, at + 1, end
        at = end
