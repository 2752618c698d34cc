"""Where a page's strips or tiles lie and how they are coded. Both are called segments."""

from collections.abc import Sequence
from typing import Any, NamedTuple

STORED, LZW, DEFLATE, PACKBITS = 1, 5, 8, 32773
NO_PREDICTOR, HORIZONTAL, FLOATING_POINT = 1, 2, 3

_OLD_DEFLATE = 32946
_COMPRESSIONS = {STORED: STORED, LZW: LZW, DEFLATE: DEFLATE, _OLD_DEFLATE: DEFLATE, PACKBITS: PACKBITS}
_SAMPLE_FORMAT_TAG = 339
_TILE_STEP = 16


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
