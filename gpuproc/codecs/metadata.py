"""EXIF, XMP and text, cleaned for an output whose pixels are upright and may have been cropped or resized.

The registry cleans the tags of every format, so a reader hands over the blocks as it finds them.
"""

import io
import re
import struct
import warnings
from collections.abc import Callable
from typing import Any

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.resolution import INCH
from gpuproc.core.tags import Tags

EXIF_NAME = b"Exif\0\0"

_EXIF_DIRECTORY, _GPS_DIRECTORY, _COLOR_SPACE = 34665, 34853, 40961
_ACROSS, _DOWN, _UNIT, _INCHES = 282, 283, 296, 2
_ASCII, _SHORT, _LONG, _RATIONAL = 2, 3, 4, 5
_MOST = 2**31 - 1
_KEEPING_ALL = ReadOptions(metadata=True, gps=True)
# EXIF tags numbered below the camera settings mostly describe storage. Keep the names, dates and ratings.
_DESCRIPTIONS = frozenset((11, 269, 270, 271, 272, 285, 305, 306, 315, 316, 18246, 18249))
_SETTINGS = range(33432, 42100)
# IPTC, Photoshop's resources and maker notes can hold a preview or a position in a form that we cannot see.
_OPAQUE = frozenset((33723, 34377, 37500))
# Pointers and the ICC profile, and then sizes and places in pixels.
_OUTDATED = {_EXIF_DIRECTORY, _GPS_DIRECTORY, 40965, 34675} | {
    37396,
    40962,
    40963,
    41486,
    41487,
    41488,
    41492,
}

# These match the names of XMP properties, and the keywords under which ImageMagick copies EXIF into text.
_POSITION = re.compile(r"(?i)gps|(?<!speed)latitude|longt?itude|altitude|coordinates|geo:|[:_](lat|lon|lng)$")
_OUTDATED_NAME = re.compile(
    r"(?i)thumbnail|preview|makernote|^raw profile type|^(tiff|exif|photoshop):("
    r"orientation|image(width|length|height)|exifimage|pixel[xy]dimension|[xy]resolution|resolutionunit"
    r"|focalplane|subject(area|location)|bitspersample|samplesperpixel|iccprofile|colormode)"
)
# Embedded and appended pictures and videos, and regions of the picture.
_OUTDATED_NAMESPACE = re.compile(
    r"ns\.google\.com/photos/(dd/)?1\.0/(?!panorama)|/hdr-gain-map/|/HDRGainMap/|/xmp/note/|/g/img/"
    r"|/schemas/regions/|ns\.microsoft\.com/photo/1\.2/"
)


def cleaned(tags: Tags, options: ReadOptions, warn: Callable[[str], None]) -> Tags:
    """Clean the metadata.

    A block that cannot be parsed may hide a position, so it is dropped with a warning.
    """

    def attempt(name: str, clean: Callable[[bytes, ReadOptions], bytes | None], block: bytes | None) -> Any:
        try:
            return clean(block, options) if block else None
        except Exception:
            warn(f"the file's {name} is damaged, and is left out")
            return None

    text = tuple((key, value) for key, value in tags.text or () if _is_kept(key, options))
    return tags._replace(
        exif=attempt("EXIF", _clean_exif, tags.exif),
        xmp=attempt("XMP", _clean_xmp, tags.xmp),
        text=text or None,
    )


def with_resolution(exif: bytes | None, resolution: tuple[float, float]) -> bytes:
    """Return a cleaned EXIF block, or a new one, with this resolution in pixels per metre."""
    if exif:
        return _clean_exif(exif, _KEEPING_ALL, resolution) or b""
    # Many small outputs need this block, and Pillow would take longer to write it than they take to encode.
    entries = [(_ACROSS, _RATIONAL, 1, 50), (_DOWN, _RATIONAL, 1, 58), (_UNIT, _SHORT, 1, _INCHES << 16)]
    directory = b"".join(struct.pack(">HHII", *entry) for entry in entries)
    return b"MM\0*\0\0\0\x08\0\3" + directory + struct.pack(">4x4I", *sum(map(_per_inch, resolution), ()))


def _per_inch(per_metre: float) -> tuple[int, int]:
    """Convert to pixels per inch, as a numerator and a denominator of 32 bits."""
    below = max(int(_MOST / max(per_metre * INCH, 1)), 1)
    return min(max(round(per_metre * INCH * below), 1), _MOST), below


def text_of(data: bytes) -> str:
    """Decode text of unknown encoding: as UTF-8 if it is valid, and otherwise as Latin-1."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _is_kept(name: str, options: ReadOptions) -> bool:
    return not _OUTDATED_NAME.search(name) and (options.gps or not _POSITION.search(name))


def _clean_exif(
    block: bytes, options: ReadOptions, resolution: tuple[float, float] | None = None
) -> bytes | None:
    """Only known tags are copied. The directory that holds the thumbnail is never visited."""
    from PIL.ExifTags import TAGS
    from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2 as Directory

    block = block.removeprefix(EXIF_NAME)

    def load(offset: int, group: int | None = None) -> Any:
        directory, file = Directory(block[:8], group=group), io.BytesIO(block)
        file.seek(offset)
        directory.load(file)
        return directory

    def copy(source: Any) -> Any:
        # Pillow's `Exif` would guess each type anew, and write "?" for every letter that is not ASCII.
        target = Directory(block[:8], group=source.group)
        for tag in source:
            is_known = tag in _DESCRIPTIONS or (tag in _SETTINGS and tag in TAGS)
            is_true = tag not in _OUTDATED and not (options.srgb and tag == _COLOR_SPACE)
            if source.group == _GPS_DIRECTORY or (is_known and is_true and tag not in _OPAQUE):
                target.tagtype[tag] = kind = source.tagtype[tag]
                target[tag] = "".join(source[tag]).encode("latin-1") if kind == _ASCII else source[tag]
        return target

    with warnings.catch_warnings(action="ignore"):
        first = load(Directory(block[:8]).next or 0)
        wanted = (_EXIF_DIRECTORY, _GPS_DIRECTORY) if options.gps else (_EXIF_DIRECTORY,)
        others = {tag: each for tag in wanted if tag in first and (each := copy(load(first[tag], tag)))}
        main = copy(first)
    if resolution:
        main[_ACROSS], main[_DOWN] = (IFDRational(*_per_inch(each)) for each in resolution)
        main[_UNIT] = _INCHES
    for tag in others:
        main.tagtype[tag], main[tag] = _LONG, 0
    start, rest = 8 + len(main.tobytes(8)), b""
    for tag, directory in others.items():
        main[tag] = start + len(rest)
        rest += directory.tobytes(main[tag])
    opening = b"II*\0\x08\0\0\0" if block.startswith(b"II") else b"MM\0*\0\0\0\x08"
    return opening + main.tobytes(8) + rest if main else None


def _clean_xmp(packet: bytes, options: ReadOptions) -> bytes:
    from xml.dom import minidom

    # XMP has no document type. Refuse one, since its entities could grow without bound or hide text.
    text = text_of(packet).strip("\0 \t\r\n\ufeff")
    if "<!DOCTYPE" in text:
        raise ValueError("a document type")

    def is_kept(node: Any) -> bool:
        return _is_kept(node.nodeName, options) and not _OUTDATED_NAMESPACE.search(node.namespaceURI or "")

    def clean(element: Any) -> None:
        for attribute in list(element.attributes.values()):
            if attribute.prefix != "xmlns" and not is_kept(attribute):
                element.removeAttributeNode(attribute)
        element.childNodes[:] = [
            child
            for child in element.childNodes
            if child.nodeType != child.COMMENT_NODE
            and (child.nodeType != child.ELEMENT_NODE or is_kept(child))
        ]
        for child in element.childNodes:
            if child.nodeType == child.ELEMENT_NODE:
                clean(child)

    root: Any = minidom.parseString(text).documentElement
    clean(root)
    return (
        f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{root.toxml()}<?xpacket end="w"?>'.encode()
    )
