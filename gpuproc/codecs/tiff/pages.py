"""The full-size pages of a TIFF, as tifffile gives them. Thumbnails, overviews and masks are not frames."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpuproc.codecs.base import ReadAt, ReadOptions, Warn
from gpuproc.codecs.reading import Stream, blame_file, chosen_frame, damaged, over_limit, unsupported
from gpuproc.codecs.tiff.entries import MAX_TAGS, layout_of

_SUBFILE_TYPE_TAG, _DNG_TAG = 254, 50706
_REDUCED, _MASK = 0b001, 0b100
_MAX_PAGES, _MAX_TYPE = 1 << 20, 18
_BAD_TAG = re.compile(r"TiffTag (\d+) @\d+> invalid")
_BAD_LINK = re.compile(r"invalid (page offset|circular|offset to)|corrupted tag list")
# The tags that the pixels depend on, or what their values mean.
_NEEDED = frozenset(
    (
        *(254, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 292, 293, 317, 320, 322, 323),
        *(324, 325, 332, 338, 339, 347, *range(512, 522), 529, 530, 532, 32997, 32998),
    )
)


class Index(NamedTuple):
    """The offsets of the full-size pages, and of their masks by frame. `ends_well`: no link is broken.

    `markers` keeps the no-data values that were chosen from all the pixels, for the page's other windows.
    """

    offsets: list[int]
    masks: dict[int, int]
    ends_well: bool
    markers: dict[tuple[int, bool], int | None]


class Page(NamedTuple):
    """The chosen page and its mask. `read` reads the file as if this page were its first."""

    page: Any
    mask: Any
    frames: Index
    read: ReadAt


@contextmanager
def chosen_page(
    read: ReadAt, file_size: int, index: Index | None, options: ReadOptions, warn: Warn
) -> Iterator[Page]:
    import tifffile

    def excuse(message: str) -> bool:
        if (tag := _BAD_TAG.search(message)) and int(tag[1]) not in _NEEDED:
            warn(f"the TIFF's tag {tag[1]} is damaged, and the pixels do not depend on it")
            return True
        return not ends_well and _BAD_LINK.search(message) is not None

    offsets, masks, ends_well, _ = index = index or _index(read, file_size)
    if not offsets:
        if ends_well:
            raise unsupported("the TIFF has only thumbnails, as a camera's raw file does; develop it first")
        raise damaged("the TIFF is truncated or damaged: it has no full-size image")
    frame = chosen_frame(options, len(offsets), "pages")
    read = _starting_at(read, offsets[frame])
    if not ends_well:
        warn("the TIFF points to a further page that is not there")
    stream: Any = Stream(read, file_size)
    # tifffile would otherwise walk every page of some microscopes' files on opening.
    vendors: Any = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False}
    with blame_file("TIFF", excuse, _BAD_TAG), tifffile.TiffFile(stream, **vendors) as tiff:
        page = tiff.pages.first
        if _DNG_TAG in page.tags:
            raise unsupported("this is a camera's raw file (DNG); develop it first")
        if page.imagedepth != 1 or (len(offsets) == 1 and _is_stack(tiff, page)):
            raise unsupported("the TIFF holds several pages in one block; save it with a page for each first")
        mask = None
        if (options.mark_holes or options.window) and frame in masks:
            tiff.filehandle.seek(masks[frame])
            mask = tifffile.TiffPage(tiff, 1)
        yield Page(page, mask if mask is not None and _fits(mask, page) else None, index, read)


def _index(read: ReadAt, file_size: int) -> Index:
    """Find the pages and masks. Only the first tag of each directory is read."""
    start = read(0, 16)
    order, count, entry, link = layout_of(start)
    offsets: list[int] = []
    masks: dict[int, int] = {}
    seen: set[int] = set()
    try:
        (offset,) = link.unpack_from(start, link.size)
        while offset and offset < file_size and offset not in seen:
            if len(seen) == _MAX_PAGES:
                raise over_limit(f"the TIFF has over {_MAX_PAGES:,} pages")
            head = read(offset, count.size + entry.size)
            (tags,), (tag, kind, _, value) = count.unpack_from(head), entry.unpack_from(head, count.size)
            end = offset + count.size + tags * entry.size
            if not (0 < tags <= MAX_TAGS and 0 < kind <= _MAX_TYPE and end <= file_size):
                break
            (flags,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), value)
            flags = flags & (_REDUCED | _MASK) if tag == _SUBFILE_TYPE_TAG else 0
            if not flags:
                offsets.append(offset)
            elif flags == _MASK:
                masks.setdefault(len(offsets) - 1, offset)
            seen.add(offset)
            (offset,) = link.unpack(read(end, link.size))
    except struct.error:
        return Index(offsets, masks, False, {})
    return Index(offsets, masks, offset == 0 and bool(seen), {})


def _starting_at(read: ReadAt, directory: int) -> ReadAt:
    """Make a page appear to be the first, since the libraries would walk through all earlier ones."""
    start = read(0, 16)
    link = layout_of(start).link
    head = start[: link.size] + link.pack(directory)
    if start.startswith(head):
        return read

    def read_relinked(offset: int, size: int) -> bytes:
        changed = head[offset : offset + size]
        return changed + read(offset, size)[len(changed) :]

    return read_relinked


def _fits(mask: Any, page: Any) -> bool:
    """True if the mask has the page's shape. GDAL ignores any other."""
    return (
        (mask.imagewidth, mask.imagelength, mask.imagedepth) == (page.imagewidth, page.imagelength, 1)
        and mask.samplesperpixel in (1, page.samplesperpixel)
        and mask.bitspersample in (1, 8)
    )


def _is_stack(tiff: Any, page: Any) -> bool:
    """True for a stack that has one directory, and lists its other planes only in the description."""
    if page.is_imagej:
        return tiff.imagej_metadata.get("images", 1) > 1
    return page.is_stk or '"truncated": true' in page.description
