"""JPEG 2000, in a JP2 file or as a bare codestream. The header is read here, the pixels by OpenJPEG."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import DEFAULT_READING, Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.boxes import box, boxes, find, require
from gpuproc.codecs.color import fitting_profile, for_straight_alpha
from gpuproc.codecs.reading import blame_file, damaged, from_memory, unsupported
from gpuproc.codecs.tiff import Tiff
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Bytes, Spec, ceil_div
from gpuproc.core.tags import Geo, LastChannel, Tags

_LABEL = "JPEG 2000"
_JP2, _CODESTREAM = b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51"
_SIZE = struct.Struct(">4s4x8IH")
_CMYK = b"\1\0\0\0\0\0\x0c"
_MAX_TILES = 65535
_TYPES = tuple(map(np.dtype, ("u1", "i1", "u2", "i2")))
_MEANINGS: dict[int, LastChannel] = {1: "alpha", 2: "premultiplied"}
_IN_BOXES = ("icc_profile", "resolution", "geo", "unspecified")
# GeoJP2 is a box with this name, and then a GeoTIFF of one pixel.
_GEOJP2 = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
# Grid points per metre: two fractions, down and across, and a power of ten for each.
_RESOLUTION = struct.Struct(">4H2b")


class Jpeg2000(Format):
    name = "jpeg2000"
    has_quality = True

    def __init__(self, *extensions: str) -> None:
        self.extensions, self._boxed = extensions, ".jp2" in extensions
        self.carries = frozenset(("bits", "premultiplied", *(_IN_BOXES if self._boxed else ())))

    def matches(self, start: bytes) -> bool:
        return start.startswith(_JP2 if self._boxed else _CODESTREAM)

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        start = require(read, 0, file_size, _LABEL, b"jp2c").start if self._boxed else 0
        width, height, depths = _size(read, start)
        found = {}
        if self._boxed and (head := find(read, 0, file_size, b"jp2h")):
            found = {each.kind: each.body(read) for each in reversed(list(boxes(read, head.start, head.end)))}
        if b"cmap" in found and len(palette := found.get(b"pclr", b"")) > 3:
            depths = palette[3 : 3 + palette[2]]
        color = found.get(b"colr", b"")
        if len(set(depths)) != 1 or color == _CMYK or color[19:23] == b"CMYK":
            raise unsupported(
                f"{_LABEL} in CMYK, or with channels of different depths, is not supported;"
                " save it as TIFF first"
            )
        bits, channels = (depths[0] & 0x7F) + 1, len(depths)
        dtype = np.dtype(f"{'ui'[depths[0] >> 7]}{1 if bits <= 8 else 2 if bits <= 16 else 4}")
        # Many writers leave out what the channels are, and mean alpha by a fourth.
        kinds = found.get(b"cdef", b"")[5::6]
        last: LastChannel = "unspecified" if channels == 2 else "alpha"
        if kinds and channels in (2, 4):
            last = _MEANINGS.get(kinds[-1], "unspecified")
        warnings: list[str] = []
        tags = Tags(
            fitting_profile(color[3:], channels),
            last_channel="unspecified" if channels > 4 else last,
            geo=_geo(read, file_size, warnings.append) if self._boxed else None,
            resolution=_resolution(found.get(b"res ", b"")),
        ).with_white(2**bits - 1, dtype)
        return Header(self, Spec(width, height, channels, dtype), tags=tags, warnings=tuple(warnings))

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        from imagecodecs import jpeg2k_decode

        with blame_file(_LABEL):
            return jpeg2k_decode(data, planar=False, numthreads=1)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in _TYPES

    def keeps_depth(self, tags: Tags, spec: Spec) -> bool:
        return tags.maxval is None

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from imagecodecs import JPEG2K, jpeg2k_encode

        white = options.tags.white
        image, channels = (
            for_straight_alpha(np.minimum(image, white) if white else image, options.tags),
            Spec.of(image).channels,
        )
        lossless = options.lossless or options.lossy_quality == 100
        file = jpeg2k_encode(
            image,
            # In decibels of signal to noise, near to what JPEG gives a photograph at that quality.
            None if lossless else round(25 + options.lossy_quality / 5),
            codecformat="jp2" if self._boxed else "j2k",
            colorspace=JPEG2K.CLRSPC.SRGB if channels >= 3 else JPEG2K.CLRSPC.GRAY,
            planar=False,
            bitspersample=options.tags.bits or 8 * image.itemsize,
            reversible=lossless,
            numthreads=1,
        )
        more = _header_boxes(options.tags, channels) if self._boxed else {}
        geo = options.tags.geo if self._boxed else None
        return _with_boxes(file, more, _geo_box(geo) if geo else b"") if more or geo else [file]


def _size(read: ReadAt, start: int) -> tuple[int, int, bytes]:
    """The width, the height and each channel's depth and sign, as the codestream gives them."""
    segment = read(start, _SIZE.size)
    if len(segment) < _SIZE.size or not segment.startswith(_CODESTREAM):
        raise damaged(f"the {_LABEL} is truncated or damaged: it does not give its size")
    _, right, bottom, left, top, tile_width, tile_height, tile_left, tile_top, count = _SIZE.unpack(segment)
    channels = read(start + _SIZE.size, 3 * count)
    if not count or len(channels) < 3 * count or not tile_width or not tile_height:
        raise damaged(f"the {_LABEL} is truncated or damaged: it does not list its channels and tiles")
    if ceil_div(right - tile_left, tile_width) * ceil_div(bottom - tile_top, tile_height) > _MAX_TILES:
        raise damaged(f"damaged {_LABEL}: it claims over {_MAX_TILES:,} tiles")
    return right - left, bottom - top, channels[::3]


def _resolution(inside: bytes) -> tuple[float, float] | None:
    """The resolution for display, or else that of the capture."""
    read = from_memory(inside)
    found = find(read, 0, len(inside), b"resd") or find(read, 0, len(inside), b"resc")
    if found is None or found.end - found.start != _RESOLUTION.size:
        return None
    a, b, c, d, down, across = _RESOLUTION.unpack(found.body(read))
    return (c / d * 10.0**across, a / b * 10.0**down) if a and b and c and d else None


def _geo(read: ReadAt, file_size: int, warn: Warn) -> Geo | None:
    for each in boxes(read, 0, file_size):
        if each.kind == b"uuid" and read(each.start, len(_GEOJP2)) == _GEOJP2:
            try:
                tiff = each.body(read)[len(_GEOJP2) :]
                return Tiff().read_header(from_memory(tiff), len(tiff), DEFAULT_READING).tags.geo
            except InputError:
                warn(f"the {_LABEL}'s position on earth is damaged, and is left out")
    return None


def _geo_box(geo: Geo) -> bytes:
    tiff = Tiff().encode(np.zeros((1, 1), np.uint8), WriteOptions(tags=Tags(geo=geo)))
    return box(b"uuid", b"".join([_GEOJP2, *tiff]))


def _header_boxes(tags: Tags, channels: int) -> dict[bytes, bytes]:
    """Return the contents of the header boxes that the library does not write from the tags."""
    contents = {}
    if profile := fitting_profile(tags.icc_profile, channels):
        contents[b"colr"] = b"\2\0\0" + profile
    if channels in (2, 4):
        # Each channel has its number, its kind, and the colour that it belongs to.
        last = (0xFFFF, 0xFFFF) if tags.last_channel == "unspecified" else (1, 0)
        kinds = [*((each, 0, each + 1) for each in range(channels - 1)), (channels - 1, *last)]
        contents[b"cdef"] = channels.to_bytes(2) + np.array(kinds, ">u2").tobytes()
    if tags.resolution and all(1e-99 < each < 1e99 for each in tags.resolution):
        (c, d, across), (a, b, down) = map(_scientific, tags.resolution)
        body = _RESOLUTION.pack(a, b, c, d, down, across)
        contents[b"res "] = box(b"resc", body) + box(b"resd", body)
    return contents


def _scientific(value: float) -> tuple[int, int, int]:
    """A numerator, a denominator and a power of ten."""
    from fractions import Fraction

    power = math.ceil(math.log10(value))
    return *Fraction(value / 10.0**power).limit_denominator(0xFFFF).as_integer_ratio(), power


def _with_boxes(file: Bytes, more: dict[bytes, bytes], after_header: bytes) -> list[Bytes]:
    read, view = from_memory(file), memoryview(file)
    head = require(read, 0, len(file), _LABEL, b"jp2h")
    contents = {each.kind: each.body(read) for each in boxes(read, head.start, head.end)} | more
    inside = b"".join(box(kind, body) for kind, body in contents.items())
    return [view[: head.start - head.head], box(b"jp2h", inside) + after_header, view[head.end :]]


FORMATS = (Jpeg2000(".jp2"), Jpeg2000(".j2k", ".j2c"))
