"""Tags, from a TIFF page and back into the fields of one."""

import math
import struct
from typing import Any

import numpy as np

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.orientation import upright_to_stored
from gpuproc.codecs.tiff import colors
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Geo, Palette, Tags

ASCII, SHORT, LONG, RATIONAL, UNDEFINED, DOUBLE = 2, 3, 4, 5, 7, 12
TYPE_BYTES = {ASCII: 1, SHORT: 2, LONG: 4, RATIONAL: 8, UNDEFINED: 1, DOUBLE: 8}
COLORMAP_TAG = 320
# A type, and values with their low byte first.
Field = tuple[int, bytes]

# In the order of Geo's fields: the tag, its type, and the number of values that belong together.
_GEO_NUMBERS = (
    (33550, DOUBLE, 3),
    (33922, DOUBLE, 6),
    (34264, DOUBLE, 16),
    (34735, SHORT, 4),
    (34736, DOUBLE, 1),
)
_CODES = {SHORT: "H", DOUBLE: "d"}
_GEO_TEXT_TAG, _NODATA_TAG, _ICC_TAG = 34737, 42113, 34675
_EXTRA_SAMPLES = {"unspecified": 0, "premultiplied": 1}


def tags_of(page: Any, channels: int, orientation: int, options: ReadOptions) -> Tags:
    palette = None
    if colors.gives_ids(page, options) and page.bitspersample <= 8:
        palette = Palette(colors.palette_of(page)[:256].tobytes())
    geo = _geo(page)
    if geo and orientation != 1:
        geo = geo.mapped(upright_to_stored(page.imagewidth, page.imagelength, orientation))
    return Tags(
        fitting_profile(page.iccprofile, 3 if palette else channels),
        palette=palette,
        nodata=_nodata(page),
        geo=geo,
        last_channel="unspecified" if colors.stored_alpha(page) == "unspecified" else "alpha",
    )


def holds_ids(spec: Spec, tags: Tags) -> bool:
    return tags.palette is not None and spec.channels == 1 and spec.dtype == np.uint8


def extra_sample(tags: Tags) -> int:
    return _EXTRA_SAMPLES.get(tags.last_channel, 2)


def fields_of(tags: Tags, spec: Spec) -> dict[int, Field]:
    fields: dict[int, Field] = {}
    if tags.palette and holds_ids(spec, tags):
        table = np.frombuffer(tags.palette.colors.ljust(768, b"\0"), np.uint8).reshape(-1, 3).T
        fields[COLORMAP_TAG] = SHORT, (table.astype("<u2") * 257).tobytes()
    if profile := fitting_profile(tags.icc_profile, 3 if fields else spec.channels):
        fields[_ICC_TAG] = UNDEFINED, profile
    if tags.nodata is not None:
        fields[_NODATA_TAG] = ASCII, str(tags.nodata).removesuffix(".0").encode() + b"\0"
    if tags.geo:
        for (tag, kind, _), values in zip(_GEO_NUMBERS, tags.geo[:5], strict=True):
            if values:
                fields[tag] = kind, struct.pack(f"<{len(values)}{_CODES[kind]}", *values)
        if tags.geo.text:
            fields[_GEO_TEXT_TAG] = ASCII, tags.geo.text + b"\0"
    return fields


def _geo(page: Any) -> Geo | None:
    if not any(tag in page.tags for tag, _, _ in _GEO_NUMBERS):
        return None
    numbers: list[tuple[Any, ...]] = []
    for tag, kind, group in _GEO_NUMBERS:
        values = np.ravel(page.tags.valueof(tag, ())).astype(_CODES[kind]).tolist()
        # Some writers leave out the scale of heights.
        values += [0.0] * (group == 3 and len(values) == 2)
        numbers.append(
            tuple(values[: group if group in (3, 16) else None]) if len(values) % group == 0 else ()
        )
    return Geo._make((*numbers, _stored_text(page, _GEO_TEXT_TAG)))


def _nodata(page: Any) -> float | None:
    text = _stored_text(page, _NODATA_TAG).replace(b",", b".")
    try:
        value = int(text) if text.strip().lstrip(b"-").isdigit() else float(text)
    except ValueError:
        return None
    # One NaN for all, so that tags with it are equal.
    return math.nan if value != value else value


def _stored_text(page: Any, code: int) -> bytes:
    """tifffile strips a text, and GeoTIFF's keys point into it by position."""
    if (tag := page.tags.get(code)) is None:
        return b""
    page.parent.filehandle.seek(tag.valueoffset)
    return page.parent.filehandle.read(tag.count).rstrip(b"\0")
