"""The entries of a TIFF directory, as types and bytes."""

import struct
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import ReadAt
from gpuproc.core.limits import MAX_HEADER_BYTES

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, DOUBLE, LONG8 = 1, 2, 3, 4, 5, 7, 12, 16
TYPE_BYTES = {
    1: 1,
    2: 1,
    3: 2,
    4: 4,
    5: 8,
    6: 1,
    7: 1,
    8: 2,
    9: 4,
    10: 8,
    11: 4,
    12: 8,
    13: 4,
    16: 8,
    17: 8,
    18: 8,
}
MAX_TAGS = 4096
_FRACTIONS = (RATIONAL, 10)
# A type, and values with their low byte first.
Field = tuple[int, bytes]


class Layout(NamedTuple):
    """A directory is a count, that many entries and a link. The file's first link is at `link.size`."""

    order: str
    number: struct.Struct
    entry: struct.Struct
    link: struct.Struct


_LAYOUTS = {
    (order, big): Layout(order, *(struct.Struct(order + each) for each in forms))
    for order in "<>"
    for big, forms in ((False, ("H", "HHI4s", "I")), (True, ("Q", "HHQ8s", "Q")))
}
CLASSIC = _LAYOUTS["<", False]


def layout_of(start: bytes) -> Layout:
    return _LAYOUTS["<" if start[:2] == b"II" else ">", b"+" in start[2:4]]


def read_directory(
    read: ReadAt, layout: Layout, offset: int, wanted: Container[int] = range(1 << 16)
) -> dict[int, Field]:
    """Raises struct.error or ValueError if the directory is damaged."""
    order, count, entry, link = layout
    (tags,) = count.unpack(read(offset, count.size))
    fields, total = {}, 0
    for tag, kind, number, value in entry.iter_unpack(
        read(offset + count.size, min(tags, MAX_TAGS) * entry.size)
    ):
        if tag not in wanted or kind not in TYPE_BYTES:
            continue
        size = number * TYPE_BYTES[kind]
        if (total := total + size) > MAX_HEADER_BYTES:
            raise ValueError("the values are too large")
        stored = value if size <= link.size else read(link.unpack(value)[0], size)
        word = 4 if kind in _FRACTIONS else TYPE_BYTES[kind]
        fields[tag] = (
            kind,
            np.frombuffer(stored, f"{order}u{word}", size // word).astype(f"<u{word}").tobytes(),
        )
    return fields


def directory_bytes(fields: dict[int, Field], offset: int, layout: Layout = CLASSIC) -> bytes:
    """Return a final directory and its values, to be placed at the even `offset` of a little-endian file."""
    _, count, entry, link = layout
    values_start = offset + count.size + entry.size * len(fields) + link.size
    entries, values = bytearray(count.pack(len(fields))), bytearray()
    for tag, (kind, value) in sorted(fields.items()):
        inline = value if len(value) <= link.size else link.pack(values_start + len(values))
        entries += entry.pack(tag, kind, len(value) // TYPE_BYTES[kind], inline)
        if len(value) > link.size:
            values += value + bytes(len(value) % 2)
    return bytes(entries + link.pack(0) + values)
