"""The segments that hold a JPEG's tags. Both encoders and the plain copy write the same ones."""

import struct
from functools import lru_cache

from gpuproc.codecs import metadata
from gpuproc.codecs.jpeg.markers import APP0, APP1, COM, COMMENT, XMP_NAME, icc_segments, segment
from gpuproc.codecs.resolution import CENTIMETRE, INCH, shape_numbers, whole_numbers
from gpuproc.core.tags import NO_TAGS, Tags

_MOST_BYTES = 65533
# Leaves room for the name and a resolution.
_MOST_EXIF_BYTES = _MOST_BYTES - 128
_MOST_DENSITY = 65535


def tag_segments(tags: Tags, channels: int, jfif: bool = True) -> bytes:
    """Return the segments between the start marker and the tables. With `jfif`, colour means YCbCr."""
    if tags is NO_TAGS and jfif:
        return _PLAIN_JFIF
    first, has_size = _jfif(tags.resolution, tags.pixel_aspect) if jfif else (b"", False)
    tags = fitting(tags)
    exif = (
        metadata.with_resolution(tags.exif, tags.resolution)
        if tags.resolution and not has_size
        else tags.exif
    )
    pieces = [first]
    if exif:
        pieces.append(segment(APP1, metadata.EXIF_NAME + exif))
    if tags.xmp:
        pieces.append(segment(APP1, XMP_NAME + tags.xmp))
    pieces.append(icc_segments(tags.icc_profile, channels))
    pieces += [segment(COM, value.encode()) for _, value in tags.text or ()]
    return b"".join(pieces)


def fitting(tags: Tags) -> Tags:
    """Drop the metadata that is too long for a segment, and text other than comments."""
    if not (tags.exif or tags.xmp or tags.text):
        return tags
    text = tuple(
        each for each in tags.text or () if each[0] == COMMENT and len(each[1].encode()) <= _MOST_BYTES
    )
    return tags._replace(
        exif=tags.exif if len(tags.exif or b"") <= _MOST_EXIF_BYTES else None,
        xmp=tags.xmp if len(XMP_NAME) + len(tags.xmp or b"") <= _MOST_BYTES else None,
        text=text or None,
    )


@lru_cache(256)
def _jfif(resolution: tuple[float, float] | None, pixel_aspect: float | None) -> tuple[bytes, bool]:
    """Return a JFIF 1.01 segment with no thumbnail, and True if its integers could state the resolution."""
    units = [(1, INCH), (2, CENTIMETRE)]
    # Inches are the usual unit, unless only centimetres are exact.
    if resolution and _is_whole(resolution[0] * CENTIMETRE) and not _is_whole(resolution[0] * INCH):
        units.reverse()
    for code, unit in units:
        if numbers := whole_numbers(resolution, unit, _MOST_DENSITY):
            return _jfif_segment(code, numbers), True
    shape = shape_numbers(Tags(resolution=resolution, pixel_aspect=pixel_aspect), _MOST_DENSITY)
    return _jfif_segment(0, shape), False


def _jfif_segment(unit: int, numbers: tuple[int, int]) -> bytes:
    return segment(APP0, b"JFIF\0\1\1" + struct.pack(">BHH2x", unit, *numbers))


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) < 1e-6


_PLAIN_JFIF = _jfif(None, None)[0]
