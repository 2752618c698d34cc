"""Read a rectangle of a TIFF page from only the strips or tiles that it touches."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from gpuproc.codecs.base import Pieces, ReadAt, ReadOptions
from gpuproc.codecs.orientation import upright_to_stored
from gpuproc.codecs.reading import damaged
from gpuproc.codecs.tiff import colors
from gpuproc.codecs.tiff.pages import Page
from gpuproc.codecs.tiff.segments import STORED, row_bytes
from gpuproc.core.spec import Array, Rectangle, Spec, ceil_div

_OLD_JPEG = 6
# tifffile keeps the offset and the size of each segment as Python integers.
_LISTED_SEGMENT_BYTES = 100
_COVERING_PIXELS = 1 << 22


def pieces_of(chosen: Page, spec: Spec, orientation: int, options: ReadOptions) -> Pieces | None:
    """Describe the parts in which a page and its mask can be read. Their segments must have been checked."""
    pages = [page for page in (chosen.page, chosen.mask) if page is not None]
    if not all(_has_separate_segments(page, chosen.read) for page in pages):
        return None
    width, height = map(max, zip(*map(_piece_size, pages), strict=True))
    is_one_piece = width >= chosen.page.imagewidth and height >= chosen.page.imagelength
    if is_one_piece or width * height * max(spec.channels, 4) > 4 * options.max_pixels:
        return None
    size = (height, width) if orientation >= 5 else (width, height)
    return Pieces(spec, *size, sum(map(_working_bytes, pages)))


def stored_window(page: Any, window: Rectangle, orientation: int) -> Rectangle:
    """Map a window of the upright image to the stored grid."""
    x, y, width, height = window
    corners = np.array([[x, x + width - 1], [y, y + height - 1], [1, 1]])
    stored = np.array(upright_to_stored(page.imagewidth, page.imagelength, orientation), int) @ corners
    (left, right), (top, bottom) = np.sort(stored).tolist()
    return Rectangle(left, top, right - left + 1, bottom - top + 1)


def covering_windows(page: Any) -> Iterator[Rectangle]:
    """Yield small windows of whole pieces that together cover the page."""
    width, height = _piece_size(page)
    width = min(width * max(_COVERING_PIXELS // (width * height), 1), page.imagewidth)
    height *= max(_COVERING_PIXELS // (width * height), 1)
    for y, x in product(range(0, page.imagelength, height), range(0, page.imagewidth, width)):
        yield Rectangle(x, y, min(width, page.imagewidth - x), min(height, page.imagelength - y))


def samples_in(page: Any, read: ReadAt, window: Rectangle) -> Array:
    """Decode a window of the stored grid to (height, width, samples), one piece at a time."""
    x, y, width, height = window
    planes, _, _, _, interleaved = page.shaped
    piece_width, piece_height = _piece_size(page)
    across, down = ceil_div(page.imagewidth, piece_width), ceil_div(page.imagelength, piece_height)
    rows = range(y // piece_height, ceil_div(y + height, piece_height))
    columns = range(x // piece_width, ceil_div(x + width, piece_width))
    decode = _row_decoder(page) if _is_read_by_rows(page) else page.decode
    samples = np.empty((height, width, planes, interleaved), page.dtype)
    for plane, row, column in product(range(planes), rows, columns):
        number = (plane * down + row) * across + column
        left, top = column * piece_width - x, row * piece_height - y
        target = samples[max(top, 0) : top + piece_height, max(left, 0) : left + piece_width, plane]
        offset, size = _extent(page, number)
        if offset == 0:
            target[...] = page.nodata  # A sparse file leaves this piece out.
            continue
        piece = decode(read(offset, size), number, jpegtables=page.jpegtables)[0][0]
        target[...] = piece[max(-top, 0) : height - top, max(-left, 0) : width - left]
    return samples.reshape(height, width, -1)


def _is_read_by_rows(page: Any) -> bool:
    """True for uncompressed strips, in which the place of every row is known."""
    return page.compression == STORED and not page.is_tiled


def _piece_size(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilewidth, page.tilelength
    return page.imagewidth, 1 if _is_read_by_rows(page) else page.rowsperstrip


def _extent(page: Any, number: int) -> tuple[int, int]:
    """Return the offset and the size of a piece. The offset is 0 if the file leaves it out."""
    if not _is_read_by_rows(page):
        return page.dataoffsets[number], page.databytecounts[number]
    plane, row = divmod(number, page.imagelength)
    strip, row = divmod(row, page.rowsperstrip)
    offset = page.dataoffsets[plane * ceil_div(page.imagelength, page.rowsperstrip) + strip]
    return offset and offset + row * row_bytes(page), row_bytes(page)


def _row_decoder(page: Any) -> Any:
    """Return tifffile's decoder for a page like this one whose strips have one row each."""
    page.parent.filehandle.seek(page.offset)
    in_rows = type(page)(page.parent, page.index)
    in_rows.rowsperstrip = 1
    return in_rows.decode


def _has_separate_segments(page: Any, read: ReadAt) -> bool:
    """True if each strip or tile decodes by itself to the pixels that it has in the whole image."""
    if page.compression == _OLD_JPEG or page.jpegheader is not None or colors.needs_libtiff(page, read):
        return False
    return page.tiledepth == 1 and (not _is_read_by_rows(page) or _has_whole_strips(page))


def _has_whole_strips(page: Any) -> bool:
    """True if every uncompressed strip has its rows. Raise InputError if the file cannot hold them."""
    tops = np.arange(0, page.imagelength, page.rowsperstrip)
    needed = np.minimum(page.imagelength - tops, page.rowsperstrip) * row_bytes(page)
    sizes = np.array(page.databytecounts).reshape(-1, len(tops))
    if ((sizes >= needed) | (sizes == 0)).all():
        return True
    # tifffile ignores the stated sizes of strips that follow each other.
    if not page.is_contiguous or page.dataoffsets[0] + page.nbytes > page.parent.filehandle.size:
        raise damaged("damaged TIFF: a strip or tile ends before its last row")
    return sizes.size == 1


def _working_bytes(page: Any) -> int:
    """About the most memory that `samples_in` takes beside its result."""
    width, height = _piece_size(page)
    coded = row_bytes(page) if _is_read_by_rows(page) else max(page.databytecounts)
    decoded = width * height * page.shaped[-1] * page.dtype.itemsize
    return 3 * (coded + decoded) + 2 * _LISTED_SEGMENT_BYTES * len(page.dataoffsets)
