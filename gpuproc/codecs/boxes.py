"""The nested boxes that AVIF, HEIF, JPEG 2000 and JPEG XL files are made of."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuproc.codecs.base import ReadAt
from gpuproc.codecs.reading import damaged, over_limit
from gpuproc.core.limits import MAX_HEADER_BYTES, MAX_HEADER_SEGMENTS


class Box(NamedTuple):
    """One box. Its contents run from `start` to `end`, after a header of `head` bytes."""

    kind: bytes
    start: int
    end: int
    head: int = 8

    def body(self, read: ReadAt) -> bytes:
        if self.end - self.start > MAX_HEADER_BYTES:
            raise over_limit(f"a part of the header is over the limit of {MAX_HEADER_BYTES:,} bytes")
        return read(self.start, self.end - self.start)


def boxes(read: ReadAt, start: int, end: int) -> Iterator[Box]:
    """Yield the boxes from `start` on. A box that claims to go past `end` is cut there."""
    for _ in range(MAX_HEADER_SEGMENTS):
        if start + 8 > end:
            return
        first = read(start, 16)
        size, head = int.from_bytes(first[:4]) or end - start, 8
        if size == 1:
            size, head = int.from_bytes(first[8:]), 16
        if size < head or start + head > end:
            return
        yield Box(first[4:8], start + head, min(start + size, end), head)
        start += size
    raise over_limit(f"the file has over {MAX_HEADER_SEGMENTS:,} parts in its header")


def find(read: ReadAt, start: int, end: int, *path: bytes) -> Box | None:
    """Find a nested box. `path` gives the kind of box at each level; the first match is used."""
    found = next((box for box in boxes(read, start, end) if box.kind == path[0]), None)
    return find(read, found.start, found.end, *path[1:]) if found and path[1:] else found


def require(read: ReadAt, start: int, end: int, label: str, *path: bytes) -> Box:
    if (found := find(read, start, end, *path)) is None:
        raise damaged(f"the {label} is truncated or damaged: it has no {path[-1].decode()} box")
    return found


def box(kind: bytes, body: bytes) -> bytes:
    return (len(body) + 8).to_bytes(4) + kind + body
