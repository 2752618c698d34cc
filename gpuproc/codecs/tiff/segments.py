"""Where a page's strips or tiles lie and how they are coded. Both are called segments."""

import math
from collections.abc import Sequence
from operator import add
from typing import Any, NamedTuple

from gpuproc.codecs.base import ReadOptions, Warn
from gpuproc.codecs.reading import damaged
from gpuproc.core.spec import ceil_div

STORED, LZW, DEFLATE, PACKBITS = 1, 5, 8, 32773
NO_PREDICTOR, HORIZONTAL, FLOATING_POINT = 1, 2, 3

_OLD_DEFLATE = 32946
_COMPRESSIONS = {STORED: STORED, LZW: LZW, DEFLATE: DEFLATE, _OLD_DEFLATE: DEFLATE, PACKBITS: PACKBITS}
_SAMPLE_FORMAT_TAG = 339
_TILE_STEP = 16
_ANY_TILE_PIXELS = 4096 * 4096


class Segments(NamedTuple):
    """The layout of a page's strips or tiles.

    A tile is whole even where it overhangs the image; the last strip has only the rows that are left.
    `offsets` and `sizes` are as the file states them, unchecked.
    """

    compression: int
    predictor: int
    big_endian: bool
    tiled: bool
    width: int
    height: int
    offsets: Sequence[int]
    sizes: Sequence[int]


def segments_of(page: Any) -> Segments | None:
    """Describe a tifffile page. None unless it holds whole, interleaved samples in a common coding."""
    tiled = page.tilewidth != 0
    width, height = (page.tilewidth, page.tilelength) if tiled else (page.imagewidth, page.rowsperstrip)
    # A damaged tag can have a value of any type.
    numbers = width, height, page.imagewidth, page.imagelength, page.samplesperpixel, page.tiledepth
    codes = page.compression, page.predictor, page.planarconfig, page.fillorder
    if not all(isinstance(number, int) and number > 0 for number in numbers + codes):
        return None
    compression = _COMPRESSIONS.get(page.compression)
    # Readers differ on what a predictor means without compression, or on samples that it was not made for.
    fitting = FLOATING_POINT if page.dtype.kind == "f" else HORIZONTAL
    predictors = (NO_PREDICTOR,) if compression == STORED else (NO_PREDICTOR, fitting)
    formats = page.tags.valueof(_SAMPLE_FORMAT_TAG, 1)
    if (
        compression is None
        or page.predictor not in predictors
        or page.bitspersample != 8 * page.dtype.itemsize
        or not (isinstance(formats, int) or (isinstance(formats, tuple) and len(set(formats)) == 1))
        or (page.planarconfig != 1 and (page.planarconfig, page.samplesperpixel) != (2, 1))
        or (page.fillorder, page.tiledepth) != (1, 1)
        or (width % _TILE_STEP if tiled else page.tilelength != 0)
        or page.is_subsampled
        or page.is_lsm
    ):
        return None
    form = compression, int(page.predictor), page.parent.byteorder == ">", tiled
    return Segments(*form, width, height, page.dataoffsets, page.databytecounts)


def row_bytes(page: Any) -> int:
    """Return the uncompressed size of one row of a strip."""
    return ceil_div(page.imagewidth * page.shaped[-1] * page.bitspersample, 8)


def check_segments(page: Any, file_size: int, options: ReadOptions, warn: Warn) -> None:
    """Check the strips or tiles. tifffile fills missing ones with zeros, and allocates any claimed size."""
    offsets, sizes = page.dataoffsets, page.databytecounts
    if page.samplesperpixel > 1 and page.planarconfig not in (1, 2):
        raise damaged("damaged TIFF: it says that its channels are neither interleaved nor planar")
    if not len(offsets) == len(sizes) == math.prod(page.chunked):
        raise damaged("damaged TIFF: it lists the wrong number of strips or tiles")
    # An offset and a size that are both zero mark a tile that a sparse file leaves out on purpose.
    if not (all(offsets) and all(sizes)) and list(map(bool, offsets)) != list(map(bool, sizes)):
        raise damaged("damaged TIFF: a strip or tile is empty")
    tile_pixels = page.tilewidth * page.tilelength * page.tiledepth
    if tile_pixels > max(_ANY_TILE_PIXELS, 4 * page.imagewidth * page.imagelength):
        raise damaged("damaged TIFF: its tiles are far larger than the image")
    if max(map(add, offsets, sizes), default=0) > file_size:
        cut = [number for number, offset in enumerate(offsets) if offset + sizes[number] > file_size]
        if cut != [len(offsets) - 1] or not _last_strip_is_whole(page, options.max_pixels):
            raise damaged("the TIFF is truncated")
        page.databytecounts = (*sizes[:-1], file_size - offsets[-1])
        warn("the TIFF gives its last strip more bytes than the file has, and all its rows are there")


def _last_strip_is_whole(page: Any, most_pixels: int) -> bool:
    """True if the last strip decodes completely from the bytes that the file has.

    Some writers give it the size of a full strip. The codings tried here come out short if bytes are missing.
    """
    if page.is_tiled or page.compression not in (STORED, LZW, DEFLATE, PACKBITS):
        return False
    file = page.parent.filehandle
    if page.compression == STORED:
        rows = (page.imagelength - 1) % page.rowsperstrip + 1
        return page.dataoffsets[-1] + rows * row_bytes(page) <= file.size
    if page.imagewidth * page.rowsperstrip > most_pixels:
        return False
    file.seek(min(page.dataoffsets[-1], file.size))
    try:
        page.decode(file.read(), len(page.dataoffsets) - 1)
    except (ValueError, RuntimeError):
        return False
    return True
