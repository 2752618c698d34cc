"""What the meta box of an AVIF or HEIF file says about its main picture."""

import math
import struct
from typing import NamedTuple

from gpuproc.codecs.base import ReadAt
from gpuproc.codecs.boxes import boxes, find, require
from gpuproc.codecs.color import cicp_of, fitting_profile
from gpuproc.codecs.reading import damaged, from_memory
from gpuproc.codecs.resolution import stated
from gpuproc.core.tags import Tags

# EXIF's numbers, by quarter turns to the left and then no mirror, one top to bottom, or one left to right.
_ORIENTATIONS = ((1, 4, 2), (8, 5, 7), (3, 2, 4), (6, 7, 5))
_CLAP = struct.Struct(">4IiIiI")
# The properties that a grid does not inherit from its tiles.
_GEOMETRY = (b"irot", b"imir", b"clap")
_ALPHA = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")


class Picture(NamedTuple):
    """The main picture. Its colour properties are keyed by their own kinds: nclx, prof or rICC."""

    properties: dict[bytes, bytes]
    has_alpha: bool
    # The items that describe the picture, such as its EXIF.
    described_by: tuple[int, ...]

    @property
    def orientation(self) -> int:
        mirror = 1 + (self.properties[b"imir"][0] & 1) if self.properties.get(b"imir") else 0
        return _ORIENTATIONS[int.from_bytes(self.properties.get(b"irot", b"")) & 3][mirror]

    def crop(self, width: int, height: int) -> tuple[int, int, int, int] | None:
        """The left, top, width and height that the crop box leaves of the stored picture.

        None if the box is not inside that picture, in which case viewers ignore it.
        """
        if (box := self.properties.get(b"clap")) is None:
            return 0, 0, width, height
        if len(box) != _CLAP.size or not all((numbers := _CLAP.unpack(box))[1::2]):
            return None
        from fractions import Fraction  # It takes 3 ms, and is rarely needed.

        # The box is given by its size, and by its centre's offset from the picture's.
        across, down, x, y = map(Fraction, numbers[::2], numbers[1::2])
        left, top = math.floor(x + (width - across) / 2), math.floor(y + (height - down) / 2)
        kept_width, kept_height = round(across), round(down)
        is_inside = 0 <= left < left + kept_width <= width and 0 <= top < top + kept_height <= height
        return (left, top, kept_width, kept_height) if is_inside else None

    @property
    def pixel_aspect(self) -> float | None:
        """The aspect ratio of the pixels as they are stored."""
        spacings = self.properties.get(b"pasp", b"")
        return stated(int.from_bytes(spacings[4:8]), int.from_bytes(spacings[:4]), None).pixel_aspect

    def tags(self, channels: int, bits: int) -> Tags:
        profile = fitting_profile(self.properties.get(b"prof") or self.properties.get(b"rICC"), channels)
        codes = self.properties.get(b"nclx", b"")
        cicp = None if profile else cicp_of(int.from_bytes(codes[:2]), int.from_bytes(codes[2:4]))
        return Tags(profile, cicp, bits=bits if bits > 8 else None, pixel_aspect=self.pixel_aspect)


def brands(start: bytes) -> set[bytes]:
    """Return the brands that a file's first bytes list."""
    end = min(int.from_bytes(start[:4]), len(start)) if start[4:8] == b"ftyp" else 0
    return {start[at : at + 4] for at in range(8, end, 4)}


def main_picture(read: ReadAt, file_size: int, label: str) -> Picture:
    meta = require(read, 0, file_size, label, b"meta").body(read)
    read, inside = from_memory(meta), (4, len(meta))
    main = int.from_bytes(require(read, *inside, label, b"pitm").body(read)[4:])
    listed = require(read, *inside, label, b"iprp", b"ipco")
    known = [(each.kind, each.body(read)) for each in boxes(read, listed.start, listed.end)]
    known = [(body[:4], body[4:]) if kind == b"colr" else (kind, body) for kind, body in known]
    references = find(read, *inside, b"iref")
    try:
        numbers = _associations(require(read, *inside, label, b"iprp", b"ipma").body(read))
        items = {item: dict(known[number - 1] for number in each if number) for item, each in numbers.items()}
        links = _references(references.body(read)) if references else []
        properties = items[main]
        # A grid's depth and colour tags are stored on its tiles, and its alpha may be too.
        tiles = [target for kind, source, target in links if kind == b"dimg" and source == main]
        if tiles:
            properties = {
                name: body for name, body in items[tiles[0]].items() if name not in _GEOMETRY
            } | properties
    except (LookupError, struct.error):
        raise damaged(f"damaged {label}: its list of pictures is incomplete") from None
    with_alpha = {
        target
        for kind, source, target in links
        if kind == b"auxl" and items.get(source, {}).get(b"auxC", b"")[4:].startswith(_ALPHA)
    }
    has_alpha = main in with_alpha or (bool(tiles) and with_alpha.issuperset(tiles))
    described_by = tuple(source for kind, source, target in links if kind == b"cdsc" and target == main)
    return Picture(properties, has_alpha, described_by)


def _associations(table: bytes) -> dict[int, list[int]]:
    """Each item's properties, counted from 1."""
    item = struct.Struct(">IB" if table[0] else ">HB")
    code, mask = ("H", 0x7FFF) if table[3] & 1 else ("B", 0x7F)
    found, at = {}, 8
    for _ in range(int.from_bytes(table[4:8])):
        name, count = item.unpack_from(table, at)
        layout = f">{count}{code}"
        found[name] = [number & mask for number in struct.unpack_from(layout, table, at + item.size)]
        at += item.size + struct.calcsize(layout)
    return found


def _references(table: bytes) -> list[tuple[bytes, int, int]]:
    """Return the kind, the source item and the target item of each reference."""
    code, links = "I" if table[0] else "H", []
    start = struct.Struct(f">{code}H")
    for each in boxes(read := from_memory(table), 4, len(table)):
        source, count = start.unpack_from(body := each.body(read))
        links += [
            (each.kind, source, target) for target in struct.unpack_from(f">{count}{code}", body, start.size)
        ]
    return links
