"""Whether a JPEG's one scan is whole, found on the GPU before nvJPEG is trusted with it."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuproc.cuda import lane as lanes
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Kernel
from gpuproc.errors import InputError
from gpuproc.formats.base import Bytes
from gpuproc.formats.jpeg import markers
from gpuproc.formats.reading import from_memory
from gpuproc.spec import ceil_div

CHECK_SCANS = Kernel("formats/jpeg/scan.cu", "check_scans")
MOST_BYTES = 1 << 28

# As in scan.cu.
_THREADS = 512
_TABLE_BYTES = 16 + 256
_NUMBERS = "file_size", "start", "units", "units_a_restart", "luma_blocks", "blocks", "whole"
JOB = lanes.struct(("file", "u8"), *((name, "u4") for name in _NUMBERS), ("tables", f"S{6 * _TABLE_BYTES}"))

_DHT, _DRI = 0xC4, 0xDD
_LUMA_SAMPLINGS = (0x11, 0x21, 0x12, 0x22, 0x41)
_UNUSUAL = "not one interleaved scan with its own tables and a usual subsampling"


class Scan(NamedTuple):
    width: int
    height: int
    start: int
    units: int
    units_a_restart: int
    luma_blocks: int
    blocks: int
    tables: bytes


def describe(file: Bytes) -> Scan:
    """Raises InputError unless it is a baseline JPEG of the usual kind."""
    read = from_memory(file)
    frame, units_a_restart, tables = b"", 0, {}
    for marker, offset, length in markers.header_segments(read):
        if marker == _DHT:
            tables.update(_huffman_tables(read(offset, length)))
        elif marker == _DRI:
            units_a_restart = int.from_bytes(read(offset, 2))
        elif marker in markers.SEQUENTIAL_HUFFMAN:
            frame = read(offset, length)
    scan, ids, samplings = read(offset, length), frame[6::3], frame[7::3]
    if len(frame) not in (9, 15) or len(scan) != 4 + 2 * len(ids):
        raise InputError(_UNUSUAL)
    if scan[0] != len(ids) or len(set(ids)) != len(ids) or scan[1:-3:2] != ids or scan[-3:] != b"\0\x3f\0":
        raise InputError(_UNUSUAL)
    if len(ids) == 3 and (samplings[0] not in _LUMA_SAMPLINGS or samplings[1:] != b"\x11\x11"):
        raise InputError(_UNUSUAL)
    chosen = [tables.get(name) for both in scan[2:-3:2] for name in (both >> 4, 16 | both & 15)]
    if None in chosen or max(scan[2:-3:2]) >> 4 > 3:
        raise InputError(_UNUSUAL)
    height, width = struct.unpack_from(">HH", frame, 1)
    across, down = divmod(samplings[0], 16) if len(ids) == 3 else (1, 1)
    units = ceil_div(width, 8 * across) * ceil_div(height, 8 * down)
    blocks = across * down, across * down + len(ids) - 1
    return Scan(
        width, height, offset + length, units, units_a_restart, *blocks, b"".join(filter(None, chosen))
    )


def are_whole(lane: lanes.Lane, files: Sequence[Buffer], scans: Sequence[Scan]) -> list[bool]:
    rows = [
        (file.ptr, file.nbytes, *scan[2:-1], 0, scan.tables) for file, scan in zip(files, scans, strict=True)
    ]
    jobs = lane.upload(np.array(rows, JOB))
    lane.launch(CHECK_SCANS[()], len(rows), _THREADS, jobs)
    return lane.download(jobs, JOB)["whole"].astype(bool).tolist()


@lru_cache(16)
def _huffman_tables(segment: bytes) -> dict[int, bytes]:
    """By class and number. Refuses what libjpeg does: a code of all ones, and DC symbols past 15."""
    tables, at = {}, 0
    while at < len(segment):
        name, counts = segment[at], segment[at + 1 : at + 17]
        symbols = segment[at + 17 : at + 17 + sum(counts)]
        space = sum(count << (15 - index) for index, count in enumerate(counts))
        if len(counts) < 16 or not sum(counts) == len(symbols) <= 256 or space >= 1 << 16 or name & ~0x13:
            raise InputError(_UNUSUAL)
        if name < 16 and max(symbols, default=0) > 15:
            raise InputError(_UNUSUAL)
        tables[name] = (counts + symbols).ljust(_TABLE_BYTES, b"\0")
        at += 17 + len(symbols)
    return tables
