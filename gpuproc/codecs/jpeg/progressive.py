"""What the GPU needs to know of a progressive JPEG: its script of scans, and where each one's bits lie."""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from operator import mul
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.jpeg import markers
from gpuproc.codecs.reading import from_memory, unsupported
from gpuproc.core.limits import MAX_JPEG_SCANS
from gpuproc.core.spec import Bytes, ceil_div

# One thread walks a scan, and its batch waits. At an estimated 100 cycles a code, a photograph's scan takes
# 90 ns a byte. The longest is a third of the file, so the wait is about half of what one core needs for the
# file, and these limits keep it under 50 ms. A file made to be slow (four codes a byte, or one a block, and
# no two scans busy at once) still takes under a second.
MOST_BYTES = 3 << 19
_MOST_SCAN_BYTES = 1 << 19
_MOST_MARKS = 1 << 21

_DHT, _DQT, _DRI = 0xC4, 0xDB, 0xDD
_QUANTIZER_BYTES, _TABLE_BYTES = 3 * 128, 16 + 256
_CODE_SPACES = tuple(1 << 16 - length for length in range(1, 17))
_MOST_SEGMENTS = 8 * MAX_JPEG_SCANS
_LOWEST_BIT = 13
_NOT_SEEN = 255
_RESTARTS = bytes(range(0xD0, 0xD8))
# After a scan the host's decoder may complain of a JFIF or Adobe segment.
_IGNORED = frozenset((*range(0xE0, 0xF0), 0xFE))
_IGNORED_LATER = _IGNORED - {markers.APP0, markers.APP14}
_UNUSUAL = "not a whole progressive script with all its tables, or one too long for the GPU"
# As in progressive.cuh.
_SCAN, _COUNT_AND_END = struct.Struct("=9I4B"), struct.Struct("=2I")


class Script(NamedTuple):
    """The scans of a file. `marks` counts the blocks of all scans. `notes` is progressive.cuh's Script."""

    width: int
    height: int
    samplings: bytes
    start: int
    marks: int
    notes: bytes


def describe(file: Bytes) -> Script:
    """Parse the scans. Raise InputError for any unusual file, which leaves it to the host."""
    try:
        return _Reader(memoryview(file)).script()
    except (LookupError, ValueError, struct.error):
        raise unsupported(_UNUSUAL) from None


class _Markers:
    """The possible markers from `start` on, and their offsets once the stuffed zeros are removed."""

    def __init__(self, file: memoryview, start: int) -> None:
        data = np.frombuffer(file, np.uint8)[start:]
        ffs = (data[:-1] == 0xFF).nonzero()[0]
        following = data[1:][ffs]
        which = following.nonzero()[0]
        places = ffs[which]
        self.codes = following[which].tobytes()
        self.stops = (places - which + np.arange(len(which))).astype(np.uint32)
        self._start, self._ffs, self._places = start, ffs.data, places.data

    def after(self, offset: int) -> tuple[int, int]:
        """Return the index of the first marker at or after `offset`, and `offset` without stuffed zeros."""
        offset -= self._start
        number = bisect_left(self._places, offset)
        return number, offset - bisect_left(self._ffs, offset) + number

    def offset(self, number: int) -> int:
        return self._start + self._places[number]


class _Reader:
    def __init__(self, file: memoryview) -> None:
        self._file = file
        self._units_a_restart = self._marks = self._stops = 0
        self._huffman: dict[int, int] = {}
        self._quantizers: dict[int, bytes] = {}
        self._scans: list[bytes] = []

    def script(self) -> Script:
        file, frame = self._file, b""
        for marker, offset, length in markers.header_segments(from_memory(file)):
            if marker == markers.PROGRESSIVE_HUFFMAN:
                frame = bytes(file[offset : offset + length])
            elif marker != markers.SOS and marker not in _IGNORED:
                self._define(marker, offset, bytes(file[offset : offset + length]))
        width, height = self._lay_out(frame)
        start, at = offset + length, offset - 4
        found = _Markers(file, start)
        for _ in range(_MOST_SEGMENTS):
            if file[at] != 0xFF or (marker := file[at + 1]) == markers.EOI:
                break
            end = at + 2 + (file[at + 2] << 8 | file[at + 3])
            if not at + 4 <= end <= len(file):
                raise unsupported(_UNUSUAL)
            if marker == markers.SOS:
                end = self._add_scan(bytes(file[at + 4 : end]), end, found)
            elif marker not in _IGNORED_LATER:
                self._define(marker, at + 4, bytes(file[at + 4 : end]))
            at = end
        # libjpeg smooths a picture whose last bits are missing, and the host refuses it.
        if bytes(file[at : at + 2]) != b"\xff\xd9" or any(map(any, self._lowest_bits)):
            raise unsupported(_UNUSUAL)
        if len(self._scans) > MAX_JPEG_SCANS or self._marks > _MOST_MARKS:
            raise unsupported(_UNUSUAL)
        head = b"".join(self._steps).ljust(_QUANTIZER_BYTES, b"\0") + _COUNT_AND_END.pack(
            len(self._scans), at
        )
        notes = b"".join([head, *self._scans, found.stops[: self._stops].tobytes()])
        return Script(width, height, frame[7::3], start, self._marks, notes)

    def _define(self, marker: int, offset: int, body: bytes) -> None:
        if marker == _DHT:
            for name, start in _huffman_places(body):
                self._huffman[name] = offset + start
        elif marker == _DQT:
            self._quantizers.update(_quantizer_tables(body))
        elif marker == _DRI and len(body) == 2:
            self._units_a_restart = int.from_bytes(body)
        else:
            raise unsupported(_UNUSUAL)

    def _lay_out(self, frame: bytes) -> tuple[int, int]:
        self._ids, self._quantizer_names = frame[6::3], frame[8::3]
        if len(frame) not in (9, 15) or len(set(self._ids)) != len(self._ids):
            raise unsupported(_UNUSUAL)
        height, width = struct.unpack_from(">HH", frame, 1)
        across, down = divmod(frame[7], 16) if len(self._ids) == 3 else (1, 1)
        if not width * height * across * down:
            raise unsupported(_UNUSUAL)
        self._luma_blocks = across * down
        # The columns and rows of units, in a scan of luma alone and in any other.
        self._luma_grid = ceil_div(width, 8), ceil_div(height, 8)
        self._grid = ceil_div(width, 8 * across), ceil_div(height, 8 * down)
        self._lowest_bits = [bytearray([_NOT_SEEN]) * 64 for _ in self._ids]
        self._steps = [b""] * len(self._ids)
        return width, height

    def _add_scan(self, header: bytes, offset: int, found: _Markers) -> int:
        """Add a scan, and return the offset of the marker after its coded data."""
        count, (first, last, bits) = header[0], header[-3:]
        high, low = bits >> 4, bits & 15
        band_fits = count == 1 and first <= last < 64 if first else count and not last
        if len(header) != 4 + 2 * count or not band_fits or low > _LOWEST_BIT or high not in (0, low + 1):
            raise unsupported(_UNUSUAL)
        components, tables, band = 0, [0, 0, 0], last + 1 - first
        for which in range(count):
            component, names = self._ids.index(header[1 + 2 * which]), header[2 + 2 * which]
            lowest = self._lowest_bits[component]
            in_turn = lowest.count(high or _NOT_SEEN, first, last + 1) == band
            if components >> component or not in_turn or (first and lowest[0] == _NOT_SEEN):
                raise unsupported(_UNUSUAL)
            lowest[first : last + 1] = bytes((low,)) * band
            components |= 1 << component
            if first:
                tables[which] = self._huffman[16 | names & 15]
            elif not high:
                tables[which] = self._huffman[names >> 4]
                # A component keeps the quantizers that were defined at its first scan.
                self._steps[component] = self._quantizers[self._quantizer_names[component]]

        columns, rows = self._luma_grid if components == 1 else self._grid
        units = columns * rows
        interval = self._units_a_restart or units
        restarts, (stop, start) = (units - 1) // interval, found.after(offset)
        end = found.offset(stop + restarts)
        if restarts and found.codes[stop : stop + restarts] != (_RESTARTS * (restarts // 8 + 1))[:restarts]:
            raise unsupported(_UNUSUAL)
        if end - offset > _MOST_SCAN_BYTES:
            raise unsupported(_UNUSUAL)
        numbers = start, stop, self._marks, units, columns, interval
        self._scans.append(_SCAN.pack(*numbers, *tables, components, first, last, bits))
        self._marks += units * (count + (self._luma_blocks - 1 if count > 1 and components & 1 else 0))
        self._stops = stop + restarts + 1
        return end


@lru_cache(16)
def _quantizer_tables(segment: bytes) -> dict[int, bytes]:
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


def _huffman_places(segment: bytes) -> Iterator[tuple[int, int]]:
    """Yield each table's class and number, and its start.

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
        yield name, at + 1
        at = end
