"""A picture's physical size, from and to the numbers that JFIF, EXIF, PNG and BMP state it in."""

import math
import struct
from contextlib import suppress
from functools import lru_cache

from gpuproc.codecs.orientation import directory_entries, upright_to_stored
from gpuproc.core.tags import NO_TAGS, Tags

# In metres.
INCH, CENTIMETRE = 0.0254, 0.01

_ACROSS, _DOWN, _UNIT = 282, 283, 296
_SHORT, _RATIONAL = 3, 5
_EXIF_UNITS = {2: INCH, 3: CENTIMETRE}
# The EXIF standard has cameras write this when the size is not known.
_EXIF_UNKNOWN = (72, 72, INCH)
_TOLERANCE = 0.005


@lru_cache(64)
def stated(across: float, down: float, unit: float | None) -> Tags:
    """Return tags for so many pixels per `unit` metres. With no unit, they give only the aspect ratio."""
    if across <= 0 or down <= 0 or (unit is None and across == down):
        return NO_TAGS
    return Tags(resolution=(across / unit, down / unit)) if unit else Tags(pixel_aspect=down / across)


def stated_in_exif(block: bytes) -> Tags:
    found: dict[int, float] = {}
    with suppress(struct.error, ZeroDivisionError):
        for order, tag, kind, value in directory_entries(block):
            if tag in (_ACROSS, _DOWN) and kind == _RATIONAL:
                above, below = struct.unpack_from(order + "II", block, *struct.unpack(order + "I", value))
                found[tag] = above / below
            elif tag == _UNIT and kind == _SHORT:
                (found[tag],) = struct.unpack_from(order + "H", value)
            if tag >= _UNIT and len(found) == 3:
                break
    numbers = found.get(_ACROSS, 0), found.get(_DOWN, 0), _EXIF_UNITS.get(int(found.get(_UNIT, 2)))
    return NO_TAGS if numbers == _EXIF_UNKNOWN else stated(*numbers)


def turned(tags: Tags, orientation: int) -> Tags:
    """Convert the tags of the stored pixels to those of the upright ones."""
    return tags.mapped(upright_to_stored(1, 1, orientation)) if orientation >= 5 else tags


def whole_numbers(resolution: tuple[float, float] | None, unit: float, most: int) -> tuple[int, int] | None:
    """The pixels in a `unit` across and down, or None if whole numbers up to `most` would misstate them."""
    if resolution is None:
        return None
    across, down = exact = resolution[0] * unit, resolution[1] * unit
    fits = all(each <= most and abs(round(each) - each) <= _TOLERANCE * each for each in exact)
    return (round(across), round(down)) if fits else None


def shape_numbers(tags: Tags, most: int) -> tuple[int, int]:
    """Return integers up to `most` whose ratio is that of the pixel densities across and down."""
    aspect = tags.resolution[1] / tags.resolution[0] if tags.resolution else tags.pixel_aspect or 1
    if math.isclose(aspect, 1, rel_tol=_TOLERANCE):
        return 1, 1
    from fractions import Fraction  # It takes 3 ms, and is rarely needed.

    ratio = Fraction(max(min(aspect, 1 / aspect), 1 / most)).limit_denominator(most)
    return (ratio.denominator, ratio.numerator) if aspect < 1 else (ratio.numerator, ratio.denominator)
