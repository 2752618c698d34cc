"""A PNG's EXIF, XMP and text chunks."""

import zlib
from collections.abc import Iterable, Iterator

from gpuproc.codecs.metadata import text_of
from gpuproc.codecs.reading import over_limit
from gpuproc.core.limits import MAX_HEADER_BYTES
from gpuproc.core.tags import Tags

KINDS = frozenset((b"eXIf", b"tEXt", b"zTXt", b"iTXt"))

_XMP = "XML:com.adobe.xmp"
# ImageMagick keeps these blocks as hexadecimal text, after a line of their name and one of their length.
_RAW_BLOCKS = {
    "raw profile type exif": "exif",
    "raw profile type app1": "exif",
    "raw profile type xmp": "xmp",
}
_LONGEST_KEY = 79


def with_metadata(tags: Tags, chunks: Iterable[tuple[bytes, bytes]]) -> tuple[Tags, bool]:
    """Add the metadata in these chunks to the tags. Also return whether every chunk could be read."""
    blocks: dict[str, bytes] = {}
    text, room, is_whole = [], MAX_HEADER_BYTES, True
    for kind, body in chunks:
        try:
            key, value = ("", body) if kind == b"eXIf" else _parse(kind, body, room + 1)
            room -= len(value)
            if kind == b"eXIf":
                blocks["exif"] = value
            elif key == _XMP:
                blocks["xmp"] = value
            elif name := _RAW_BLOCKS.get(key.lower()):
                blocks.setdefault(name, bytes.fromhex(value.split(b"\n", 3)[-1].decode()))
            else:
                text.append((key, text_of(value) if kind == b"iTXt" else value.decode("latin-1")))
        except (zlib.error, ValueError):
            is_whole = False
        if room < 0:
            raise over_limit(f"the PNG's text is over the limit of {MAX_HEADER_BYTES:,} bytes")
    return tags._replace(exif=blocks.get("exif"), xmp=blocks.get("xmp"), text=tuple(text) or None), is_whole


def metadata_chunks(tags: Tags) -> Iterator[tuple[bytes, bytes]]:
    """Yield the kind and the body of each metadata chunk."""
    if tags.exif:
        yield b"eXIf", tags.exif
    if tags.xmp:
        yield b"iTXt", _XMP.encode() + bytes(5) + tags.xmp
    for key, value in tags.text or ():
        # A zero would end the key or the text early.
        name = key.replace("\0", " ").strip().encode("latin-1", "replace")[:_LONGEST_KEY] or b"Comment"
        value = value.replace("\0", " ")
        if max(value, default="") <= "\xff":
            yield b"tEXt", name + b"\0" + value.encode("latin-1")
        else:
            yield b"iTXt", name + bytes(5) + value.encode()


def _parse(kind: bytes, body: bytes, most: int) -> tuple[str, bytes]:
    key, _, value = body.partition(b"\0")
    is_deflated = kind == b"zTXt" or (kind == b"iTXt" and value[:1] == b"\1")
    if kind == b"iTXt":
        _language, _translated_key, value = value[2:].split(b"\0", 2)
    elif kind == b"zTXt":
        value = value[1:]
    return key.decode("latin-1"), zlib.decompressobj().decompress(value, most) if is_deflated else value
