"""Tags, from a TIFF page and back into the fields of one."""

import struct
from typing import Any

import numpy as np

from gpuproc.codecs.base import ReadAt, ReadOptions, Warn
from gpuproc.codecs.color import fitting_profile
from gpuproc.codecs.orientation import upright_to_stored
from gpuproc.codecs.tiff import colors, gdal, holes
from gpuproc.codecs.tiff.entries import ASCII, BYTE, DOUBLE, LONG, SHORT, UNDEFINED, Field
from gpuproc.codecs.tiff.exif import exif_of
from gpuproc.codecs.tiff.resolution import resolution_fields, resolution_of
from gpuproc.core.limits import MAX_HEADER_BYTES
from gpuproc.core.spec import Spec
from gpuproc.core.tags import BLACK_AND_WHITE, Geo, Palette, Tags

COLORMAP_TAG = 320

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
_XMP_TAG, _GDAL_TAG, _RPC_TAG, _RPC_NUMBERS = 700, 42112, 50844, 92
_EXTRA_SAMPLES = {"unspecified": 0, "premultiplied": 1}


def tags_of(page: Any, read: ReadAt, spec: Spec, orientation: int, options: ReadOptions, warn: Warn) -> Tags:
    """Read the page's tags, except the no-data value, which may depend on the pixels."""
    palette = BLACK_AND_WHITE if colors.is_bit_mask(page, options) else None
    if colors.gives_ids(page, options) and page.bitspersample <= 8:
        palette = Palette(colors.palette_of(page)[:256].tobytes())
    resolution, pixel_aspect = resolution_of(page)
    tags = Tags(
        fitting_profile(page.iccprofile, 3 if palette else spec.channels),
        palette=palette,
        geo=_geo(page),
        last_channel="unspecified" if colors.stored_alpha(page) == "unspecified" else "alpha",
        resolution=resolution,
        pixel_aspect=pixel_aspect,
    ).with_white(colors.white_of(page), spec.dtype)
    if _GDAL_TAG in page.tags:
        tags = _with_gdal_items(tags, page, spec.channels, options, warn)
    if options.metadata:
        tags = tags._replace(exif=exif_of(page, read, warn), xmp=_stored_text(page, _XMP_TAG) or None)
    if orientation != 1:
        tags = tags.mapped(upright_to_stored(page.imagewidth, page.imagelength, orientation))
    return tags


def nodata_of(page: Any) -> tuple[float | None, bool]:
    """As `holes.stated_nodata`."""
    if _NODATA_TAG not in page.tags:
        return None, False
    return holes.stated_nodata(_stored_text(page, _NODATA_TAG), page.dtype)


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
    fields |= resolution_fields(tags)
    if tags.white and spec.dtype.kind == "u" and spec.dtype.itemsize <= 4:
        fields[colors.WHITE_LEVEL_TAG] = LONG, struct.pack("<I", tags.white) * spec.channels
    if (tags.bands or tags.text) and (xml := gdal.xml_of(tags.bands or (), tags.text or ())):
        fields[_GDAL_TAG] = ASCII, xml + b"\0"
    if tags.xmp:
        fields[_XMP_TAG] = BYTE, tags.xmp
    if tags.nodata is not None:
        fields[_NODATA_TAG] = ASCII, str(tags.nodata).removesuffix(".0").encode() + b"\0"
    if tags.geo:
        for (tag, kind, _), values in zip(_GEO_NUMBERS, tags.geo[:5], strict=True):
            if values:
                fields[tag] = kind, struct.pack(f"<{len(values)}{_CODES[kind]}", *values)
        if tags.geo.text:
            fields[_GEO_TEXT_TAG] = ASCII, tags.geo.text + b"\0"
        if tags.geo.rpc:
            fields[_RPC_TAG] = DOUBLE, struct.pack(f"<{_RPC_NUMBERS}d", *tags.geo.rpc)
    return fields


def _with_gdal_items(tags: Tags, page: Any, channels: int, options: ReadOptions, warn: Warn) -> Tags:
    stored = _stored_text(page, _GDAL_TAG)
    try:
        bands, text = gdal.parse(stored.decode(errors="replace"), channels)
    except (ValueError, SyntaxError):
        warn("the TIFF's GDAL metadata is damaged, so any scale and offset of its bands are left out")
        return tags
    if colors.is_converted(page, options):
        bands = None
    elif bands and (stretch := colors.stretch(page, options)) != (1, 0):
        bands = bands[0].rescaled(*stretch), *(band.rescaled(abs(stretch[0]), 0) for band in bands[1:])
    return tags._replace(bands=bands, text=text if text and options.metadata else None)


def _geo(page: Any) -> Geo | None:
    if _RPC_TAG not in page.tags and not any(tag in page.tags for tag, _, _ in _GEO_NUMBERS):
        return None
    numbers: list[tuple[Any, ...]] = []
    for tag, kind, group in _GEO_NUMBERS:
        values = np.ravel(page.tags.valueof(tag, ())).astype(_CODES[kind]).tolist()
        # Some writers leave out the scale of heights.
        if group == 3 and len(values) == 2:
            values.append(0.0)
        numbers.append(
            tuple(values[: group if group in (3, 16) else None]) if len(values) % group == 0 else ()
        )
    rpc = tuple(np.ravel(page.tags.valueof(_RPC_TAG, ())).astype(float).tolist())
    return Geo._make((*numbers, _stored_text(page, _GEO_TEXT_TAG), rpc if len(rpc) == _RPC_NUMBERS else ()))


def _stored_text(page: Any, code: int) -> bytes:
    """Read a text tag's bytes. tifffile strips whitespace, but GeoTIFF's keys point into it by position."""
    if (tag := page.tags.get(code)) is None:
        return b""
    page.parent.filehandle.seek(tag.valueoffset)
    return page.parent.filehandle.read(min(tag.count, MAX_HEADER_BYTES)).rstrip(b"\0")
