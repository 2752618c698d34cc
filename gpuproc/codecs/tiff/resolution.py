"""The physical size of a TIFF's pixels."""

import math
import re
import struct
from functools import lru_cache
from typing import Any

from gpuproc.codecs.tiff.entries import RATIONAL, SHORT, Field
from gpuproc.core.tags import Tags

ACROSS_TAG, DOWN_TAG, UNIT_TAG = 282, 283, 296
_NO_UNIT, _INCH = 1, 2
_METRES = {_INCH: 0.0254, 3: 0.01}
# ImageJ names the unit in the description.
_IMAGEJ_UNIT = re.compile(r"^unit=(.+)$", re.MULTILINE)
_IMAGEJ_METRES = {"nm": 1e-9, "mm": 1e-3, "cm": 0.01, "m": 1.0} | dict.fromkeys(
    ("um", "micron", "microns", "\u00b5m", "\\u00B5m"), 1e-6
)
_MOST = 2**32 - 1


def resolution_of(page: Any) -> tuple[tuple[float, float] | None, float | None]:
    """As `Tags.resolution` and `Tags.pixel_aspect`, for the stored grid."""
    if ACROSS_TAG not in page.tags:
        return None, None
    try:
        (a, b), (c, d) = page.tags.valueof(ACROSS_TAG), page.tags.valueof(DOWN_TAG)
        across, down, metres = a / b, c / d, _METRES.get(page.tags.valueof(UNIT_TAG, _INCH))
    except (TypeError, ValueError, ZeroDivisionError):
        return None, None
    if not (0 < across < math.inf and 0 < down < math.inf):
        return None, None
    if metres is None and page.is_imagej and (unit := _IMAGEJ_UNIT.search(page.description)):
        metres = _IMAGEJ_METRES.get(unit[1])
    if metres:
        return (across / metres, down / metres), None
    return None, down / across if across != down else None


def resolution_fields(tags: Tags) -> dict[int, Field]:
    if tags.resolution:
        return _fields(_INCH, *(each * _METRES[_INCH] for each in tags.resolution))
    return _fields(_NO_UNIT, 1.0, tags.pixel_aspect or 1.0)


@lru_cache(maxsize=64)
def _fields(unit: int, across: float, down: float) -> dict[int, Field]:
    if not (1 / _MOST <= across <= _MOST and 1 / _MOST <= down <= _MOST):
        unit, across, down = _NO_UNIT, 1.0, 1.0
    return {
        ACROSS_TAG: (RATIONAL, _fraction(across)),
        DOWN_TAG: (RATIONAL, _fraction(down)),
        UNIT_TAG: (SHORT, struct.pack("<H", unit)),
    }


def _fraction(value: float) -> bytes:
    below = 10 ** int(math.log10(_MOST / max(value, 1)))
    above = max(round(value * below), 1)
    common = math.gcd(above, below)
    return struct.pack("<II", above // common, below // common)
