"""A TIFF keeps its EXIF among its own tags, and not as one block. This moves it between the two forms."""

import struct
from collections.abc import Sequence
from typing import Any

from gpuproc.codecs.base import ReadAt, Warn
from gpuproc.codecs.reading import from_memory
from gpuproc.codecs.tiff.entries import (
    CLASSIC,
    LONG,
    LONG8,
    Field,
    Layout,
    directory_bytes,
    layout_of,
    read_directory,
)
from gpuproc.core.spec import Bytes

_DESCRIPTION = 270
# Names, dates, ratings, the copyright, and Windows's title, comment, author, keywords and subject.
_TEXTS = frozenset(
    (11, 269, _DESCRIPTION, 271, 272, 285, 305, 306, 315, 316, 18246, 18249, 33432, *range(40091, 40096))
)
_EXIF_AND_GPS = (34665, 34853)
_Directories = tuple[dict[int, Field], dict[int, dict[int, Field]]]


def exif_of(page: Any, read: ReadAt, warn: Warn) -> bytes | None:
    try:
        main, others = _read(read, page.offset)
    except (struct.error, ValueError, OverflowError):
        warn("the file's EXIF is damaged, and is left out")
        return None
    # These programs put the shape of the pixels there, and would misread an output of another shape.
    if page.is_imagej or page.is_ome or page.is_shaped or page.is_svs:
        main.pop(_DESCRIPTION, None)
    if not main and not others:
        return None
    first, directories = _written(main, others, 8, CLASSIC)
    return b"II*\0" + CLASSIC.link.pack(first) + directories


def with_exif(pieces: Sequence[Bytes], exif: bytes | None) -> Sequence[Bytes]:
    """Append a new directory to one of our files, whose own directory is all in the first piece."""
    if not exif:
        return pieces
    link = layout_of(exif).link
    main, others = _read(from_memory(exif), *link.unpack_from(exif, link.size))
    head = memoryview(pieces[0])
    layout, size = layout_of(bytes(head[:4])), sum(map(len, pieces))
    link = layout.link
    main |= read_directory(from_memory(head), layout, *link.unpack_from(head, link.size))
    first, directories = _written(main, others, size + size % 2, layout)
    return (
        head[: link.size],
        link.pack(first),
        head[2 * link.size :],
        *pieces[1:],
        bytes(size % 2),
        directories,
    )


def _read(read: ReadAt, offset: int) -> _Directories:
    layout = layout_of(read(0, 4))
    links = read_directory(read, layout, offset, _EXIF_AND_GPS)
    others = {
        tag: read_directory(read, layout, int.from_bytes(at, "little")) for tag, (_, at) in links.items()
    }
    return read_directory(read, layout, offset, _TEXTS), others


def _written(
    main: dict[int, Field], others: dict[int, dict[int, Field]], offset: int, layout: Layout
) -> tuple[int, bytes]:
    """Where the main directory starts, and the bytes of all of them from `offset` on."""
    before, links = b"", {}
    for tag, fields in others.items():
        links[tag] = LONG if layout is CLASSIC else LONG8, layout.link.pack(offset + len(before))
        before += directory_bytes(fields, offset + len(before), layout)
    first = offset + len(before)
    return first, before + directory_bytes(main | links, first, layout)
