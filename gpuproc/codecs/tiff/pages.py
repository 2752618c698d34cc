"""The full-size pages of a TIFF, as tifffile gives them. Thumbnails, overviews and masks do not count."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpuproc.codecs.base import ReadAt, ReadOptions, Warn
from gpuproc.codecs.reading import Stream, blame_file, chosen_frame, damaged, over_limit, unsupported

_SUBFILE_TYPE_TAG, _DNG_TAG = 254, 50706
_REDUCED_OR_MASK = 0b101
_MAX_PAGES, _MAX_TAGS, _MAX_TYPE = 1 << 20, 4096, 18
_BAD_TAG = re.compile(r"TiffTag (\d+) @\d+> invalid")
_BAD_LINK = re.compile(r"invalid (page offset|circular|offset to)|corrupted tag list")
# The tags that the pixels depend on, or what their values mean.
_NEEDED = frozenset(
    (
        *(254, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 292, 293, 317, 320, 322, 323),
        *(324, 325, 332, 338, 339, 347, *range(512, 522), 529, 530, 532, 32997, 32998),
    )
)


class Page(NamedTuple):
    """`number` counts all directories, and `frames` those of full size."""

    page: Any
    number: int
    frames: int


@contextmanager
def chosen_page(read: ReadAt, file_size: int, options: ReadOptions, warn: Warn) -> Iterator[Page]:
    import tifffile

    def excuse(message: str) -> bool:
        if (tag := _BAD_TAG.search(message)) and int(tag[1]) not in _NEEDED:
            warn(f"the TIFF's tag {tag[1]} is damaged, and the pixels do not depend on it")
            return True
        return not ends_well and _BAD_LINK.search(message) is not None

    numbers, ends_well = _full_size(read, file_size)
    if not numbers:
        if ends_well:
            raise unsupported("the TIFF has only thumbnails, as a camera's raw file does; develop it first")
        raise damaged("the TIFF is truncated or damaged: it has no full-size image")
    number = numbers[chosen_frame(options, len(numbers), "pages")]
    if not ends_well:
        warn("the TIFF points to a further page that is not there")
    stream: Any = Stream(read, file_size)
    # tifffile would otherwise walk every page of some microscopes' files on opening.
    vendors: Any = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False}
    with blame_file("TIFF", excuse, _BAD_TAG), tifffile.TiffFile(stream, **vendors) as tiff:
        page = tiff.pages[number].aspage()
        if _DNG_TAG in page.tags:
            raise unsupported("this is a camera's raw file (DNG); develop it first")
        if page.imagedepth != 1 or (len(numbers) == 1 and _is_stack(tiff, page)):
            raise unsupported("the TIFF holds several pages in one block; save it with a page for each first")
        yield Page(page, number, len(numbers))


def _full_size(read: ReadAt, file_size: int) -> tuple[list[int], bool]:
    """Their numbers, and whether the chain of directories ends as it should. Of each, one tag is read."""
    start = read(0, 16)
    order, big = "<" if start[:2] == b"II" else ">", b"+" in start[2:4]
    count, link, entry = (
        struct.Struct(order + each) for each in (("Q", "Q", "HH8x8s") if big else ("H", "I", "HH4x4s"))
    )
    numbers: list[int] = []
    seen: set[int] = set()
    try:
        (offset,) = link.unpack_from(start, link.size)
        while offset and offset < file_size and offset not in seen:
            if len(seen) == _MAX_PAGES:
                raise over_limit(f"the TIFF has over {_MAX_PAGES:,} pages")
            head = read(offset, count.size + entry.size)
            (tags,), (tag, kind, value) = count.unpack_from(head), entry.unpack_from(head, count.size)
            end = offset + count.size + tags * entry.size
            if not (0 < tags <= _MAX_TAGS and 0 < kind <= _MAX_TYPE and end <= file_size):
                break
            (flags,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), value)
            if not (tag == _SUBFILE_TYPE_TAG and flags & _REDUCED_OR_MASK):
                numbers.append(len(seen))
            seen.add(offset)
            (offset,) = link.unpack(read(end, link.size))
    except struct.error:
        return numbers, False
    return numbers, offset == 0 and bool(seen)


def _is_stack(tiff: Any, page: Any) -> bool:
    """Large stacks have one directory, and tell of their other planes only in the description."""
    if page.is_imagej:
        return tiff.imagej_metadata.get("images", 1) > 1
    return page.is_stk or '"truncated": true' in page.description
