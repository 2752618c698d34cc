"""What the meta box of an AVIF or HEIF file says about its main picture."""

import struct
from typing import Any, NamedTuple

from gpuproc.codecs.base import ReadAt
from gpuproc.codecs.boxes import box, boxes, find, require
from gpuproc.codecs.color import cicp_of, fitting_profile
from gpuproc.codecs.reading import damaged, from_memory
from gpuproc.core.spec import Bytes
from gpuproc.core.tags import Tags

# EXIF's numbers, by quarter turns to the left and then no mirror, one top to bottom, or one left to right.
_ORIENTATIONS = ((1, 4, 2), (8, 5, 7), (3, 2, 4), (6, 7, 5))
_ALPHA = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")


class Picture(NamedTuple):
    """A colour property is filed under its own kind: nclx, prof or rICC."""

    properties: dict[bytes, bytes]
    has_alpha: bool

    @property
    def orientation(self) -> int:
        mirror = 1 + (self.properties[b"imir"][0] & 1) if self.properties.get(b"imir") else 0
        return _ORIENTATIONS[int.from_bytes(self.properties.get(b"irot", b"")) & 3][mirror]

    def tags(self, channels: int, bits: int) -> Tags:
        profile = fitting_profile(self.properties.get(b"prof") or self.properties.get(b"rICC"), channels)
        codes = self.properties.get(b"nclx", b"")
        cicp = None if profile else cicp_of(int.from_bytes(codes[:2]), int.from_bytes(codes[2:4]))
        return Tags(profile, cicp, bits=bits if bits > 8 else None)


def brands(start: bytes) -> set[bytes]:
    """Those in a file's first bytes."""
    end = min(int.from_bytes(start[:4]), len(start)) if start[4:8] == b"ftyp" else 0
    return {start[at : at + 4] for at in range(8, end, 4)}


def main_picture(read: ReadAt, file_size: int, label: str) -> Picture:
    meta = require(read, 0, file_size, label, b"meta").body(read)
    read, inside = from_memory(meta), (4, len(meta))
    main = int.from_bytes(require(read, *inside, label, b"pitm").body(read)[4:])
    listed = require(read, *inside, label, b"iprp", b"ipco")
    known = [(each.kind, each.body(read)) for each in boxes(read, listed.start, listed.end)]
    known = [(body[:4], body[4:]) if kind == b"colr" else (kind, body) for kind, body in known]
    references = find(read, *inside, b"iref")
    try:
        numbers = _associations(require(read, *inside, label, b"iprp", b"ipma").body(read))
        items = {item: dict(known[number - 1] for number in each if number) for item, each in numbers.items()}
        properties, has_alpha = items[main], False
        for kind, source, target in _references(references.body(read)) if references else ():
            if kind == b"dimg" and source == main:
                # A grid leaves its depth and its colours to its tiles.
                properties = {
                    name: body for name, body in items[target].items() if name not in (b"irot", b"imir")
                } | properties
            elif kind == b"auxl" and target == main:
                has_alpha |= items.get(source, {}).get(b"auxC", b"")[4:].startswith(_ALPHA)
    except (LookupError, struct.error):
        raise damaged(f"damaged {label}: its list of pictures is incomplete") from None
    return Picture(properties, has_alpha)


def with_profile(file: Bytes, profile: bytes) -> list[Bytes]:
    """A file fresh from libavif, with an ICC profile as one more property of its first item."""
    read = from_memory(file)
    meta = require(read, 0, len(file), "AVIF", b"meta")
    colr, parts = box(b"colr", b"prof" + profile), []
    for part in boxes(read, meta.start + 4, meta.end):
        body = bytearray(part.body(read))
        if part.kind == b"iloc":
            # Each item is one run of bytes, which now starts later.
            for at in range(14, len(body), 14):
                body[at : at + 4] = (int.from_bytes(body[at : at + 4]) + len(colr) + 1).to_bytes(4)
        elif part.kind == b"iprp":
            listed, uses = boxes(read, part.start, part.end)
            count = sum(1 for _ in boxes(read, listed.start, listed.end))
            table = bytearray(uses.body(read))
            table[10:11] = table[10] + 1, count + 1
            body[:] = box(b"ipco", listed.body(read) + colr) + box(b"ipma", bytes(table))
        parts.append(box(part.kind, bytes(body)))
    view = memoryview(file)
    return [
        view[: meta.start - meta.head],
        box(b"meta", read(meta.start, 4) + b"".join(parts)),
        view[meta.end :],
    ]


def _associations(table: bytes) -> dict[int, list[int]]:
    """Each item's properties, counted from 1."""
    item = struct.Struct(">IB" if table[0] else ">HB")
    code, mask = ("H", 0x7FFF) if table[3] & 1 else ("B", 0x7F)
    found, at = {}, 8
    for _ in range(int.from_bytes(table[4:8])):
        name, count = item.unpack_from(table, at)
        layout = f">{count}{code}"
        found[name] = [number & mask for number in struct.unpack_from(layout, table, at + item.size)]
        at += item.size + struct.calcsize(layout)
    return found


def _references(table: bytes) -> list[tuple[Any, ...]]:
    """The kind of each, the item that makes it, and the first that it names."""
    layout = ">I2xI" if table[0] else ">H2xH"
    found = boxes(from_memory(table), 4, len(table))
    return [(each.kind, *struct.unpack_from(layout, table, each.start)) for each in found]
