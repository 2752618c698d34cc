"""An AVIF's EXIF and XMP items, and the tags that imagecodecs cannot write."""

import io
import struct
from collections.abc import Iterator

from gpuproc.codecs.base import ReadAt
from gpuproc.codecs.boxes import box, boxes, find, require
from gpuproc.codecs.items import Picture
from gpuproc.codecs.reading import from_memory, over_limit
from gpuproc.codecs.resolution import shape_numbers
from gpuproc.core.limits import MAX_HEADER_BYTES, MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Bytes
from gpuproc.core.tags import Tags

_EXIF, _XMP = b"Exif", b"mime"
_XMP_TYPE = b"application/rdf+xml\0"
# As libavif writes it: the item, no other file, one run of bytes, and its offset and size.
_LOCATION = struct.Struct(">HHHII")
_IN_META_BOX = 1


def with_metadata(tags: Tags, read: ReadAt, file_size: int, picture: Picture) -> Tags:
    meta = require(read, 0, file_size, "AVIF", b"meta")
    listing, locations, inside = (
        find(read, meta.start + 4, meta.end, kind) for kind in (b"iinf", b"iloc", b"idat")
    )
    if not (picture.described_by and listing and locations):
        return tags
    kinds = {kind: item for item, kind in _kinds(listing.body(read)) if item in picture.described_by}
    found = {}
    for item, method, runs in _locations(locations.body(read)):
        if item in kinds.values() and item not in found:
            if sum(size for _, size in runs) > MAX_HEADER_BYTES:
                raise over_limit(f"the AVIF's metadata is over the limit of {MAX_HEADER_BYTES:,} bytes")
            start = inside.start if inside and method == _IN_META_BOX else 0
            found[item] = b"".join(read(min(start + offset, file_size), size) for offset, size in runs)
    exif = found.get(kinds.get(_EXIF, -1), b"")
    # The block begins with the offset of its TIFF header.
    return tags._replace(
        exif=exif[4 + int.from_bytes(exif[:4]) :] or None, xmp=found.get(kinds.get(_XMP, -1))
    )


def with_tags(file: Bytes, profile: bytes | None, tags: Tags) -> list[Bytes]:
    """Add the tags to a file that libavif wrote, as properties of its first item and as metadata items."""
    properties = [box(b"colr", b"prof" + profile)] if profile else []
    if (shape := shape_numbers(tags, 65535)) != (1, 1):
        properties.append(box(b"pasp", struct.pack(">II", *shape[::-1])))
    added = []
    if tags.exif:
        added.append((_EXIF + b"\0", bytes(4) + tags.exif))
    if tags.xmp:
        added.append((_XMP + b"\0" + _XMP_TYPE, tags.xmp))
    if not (properties or added):
        return [file]
    read, view = from_memory(file), memoryview(file)
    meta = require(read, 0, len(file), "AVIF", b"meta")
    parts = {part.kind: part.body(read) for part in boxes(read, meta.start + 4, meta.end)}
    parts[b"iprp"] = _with_properties(parts[b"iprp"], properties)
    places, end = list(_LOCATION.iter_unpack(parts[b"iloc"][8:])), len(file) + 8
    entries = parts[b"iinf"][6:]
    for item, (kind, content) in enumerate(added, len(places) + 1):
        places.append((item, 0, 1, end, len(content)))
        end += len(content)
        entries += box(b"infe", struct.pack(">B3xH2x", 2, item) + kind)
        parts[b"iref"] = parts.get(b"iref", bytes(4)) + box(b"cdsc", struct.pack(">3H", item, 1, 1))
    parts[b"iinf"] = bytes(4) + len(places).to_bytes(2) + entries
    # Everything after the meta box moves by as much as that grows.
    opening = parts[b"iloc"][:6] + len(places).to_bytes(2)
    parts[b"iloc"] = opening + bytes(_LOCATION.size * len(places))
    growth = 4 + sum(8 + len(body) for body in parts.values()) - (meta.end - meta.start)
    parts[b"iloc"] = opening + b"".join(
        _LOCATION.pack(*head, at + growth, size) for *head, at, size in places
    )
    return [
        view[: meta.start - meta.head],
        box(b"meta", bytes(4) + b"".join(box(kind, body) for kind, body in parts.items())),
        view[meta.end :],
        box(b"mdat", b"".join(content for _, content in added)) if added else b"",
    ]


def _with_properties(body: bytes, properties: list[bytes]) -> bytes:
    read = from_memory(body)
    listed, uses = boxes(read, 0, len(body))
    count = sum(1 for _ in boxes(read, listed.start, listed.end))
    table = bytearray(uses.body(read))
    table[10:11] = table[10] + len(properties), *range(count + 1, count + 1 + len(properties))
    return box(b"ipco", listed.body(read) + b"".join(properties)) + box(b"ipma", bytes(table))


def _kinds(listing: bytes) -> Iterator[tuple[int, bytes]]:
    """The number and the kind of each EXIF or XMP item."""
    read = from_memory(listing)
    for each in boxes(read, 8 if any(listing[:1]) else 6, len(listing)):
        entry = each.body(read)
        at = 8 if entry[:1] == b"\3" else 6
        kind, rest = entry[at + 2 : at + 6], entry[at + 6 :]
        if kind == _EXIF or (kind == _XMP and _XMP_TYPE in rest):
            yield int.from_bytes(entry[4:at]), kind


def _locations(table: bytes) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """Yield each item's number, its construction method, and the offset and size of each extent."""
    stream = io.BytesIO(table)

    def take(size: int) -> int:
        return int.from_bytes(stream.read(size))

    version, _flags = take(1), take(3)
    (offset_bytes, size_bytes), (base_bytes, index_bytes) = divmod(take(1), 16), divmod(take(1), 16)
    item_bytes, left = 4 if version == 2 else 2, MAX_HEADER_SEGMENTS
    for _ in range(take(item_bytes)):
        item, method, _other_file = take(item_bytes), take(2 if version else 0) & 15, take(2)
        base, runs = take(base_bytes), []
        for _ in range(count := take(2)):
            take(index_bytes if version else 0)
            runs.append((base + take(offset_bytes), take(size_bytes)))
        if (left := left - 1 - count) < 0:
            raise over_limit(f"the AVIF has over {MAX_HEADER_SEGMENTS:,} parts")
        yield item, method, runs
