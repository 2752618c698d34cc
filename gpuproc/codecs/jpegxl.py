"""JPEG XL stills. The header is read here, bit by bit as ISO 18181-1 has it, and the pixels by libjxl."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.boxes import box, boxes
from gpuproc.codecs.color import cicp_of, for_straight_alpha, stored_bits, with_new_white, within_depth
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import blame_file, damaged, from_memory, unsupported
from gpuproc.core.limits import MAX_HEADER_BYTES
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import NO_TAGS, Tags

_LABEL = "JPEG XL"
_CONTAINER, _CODESTREAM = b"\0\0\0\x0cJXL \r\n\x87\n", b"\xff\x0a"
_HEADER_BYTES = 2048
_TYPES = tuple(map(np.dtype, ("u1", "u2", "f2", "f4")))
_RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)
_GREY, _XYB, _CUSTOM, _DCI_WHITE = 1, 2, 2, 11
_DCI_P3, _DISPLAY_P3 = 11, 12
_LINEAR, _SRGB = 8, 13
_EXIF, _XMP, _COMPRESSED = b"Exif", b"xml ", b"brob"
# imagecodecs does not return the profile. This stand-in fits no image, so outputs report it as lost.
_UNREAD_PROFILE = b"unread"

# A field of four forms, each a least value and a number of bits to add to it.
_Forms = tuple[tuple[int, int], ...]
_SIDE = (1, 9), (1, 13), (1, 18), (1, 30)
_ENUM = (0, 0), (1, 0), (2, 4), (18, 6)


class JpegXl(Format):
    name = "jpegxl"
    extensions = (".jxl",)
    has_quality = True
    carries = frozenset(("bits", "premultiplied", "exif", "xmp"))

    def matches(self, start: bytes) -> bool:
        return start.startswith((_CODESTREAM, _CONTAINER))

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        bits = _Bits(_codestream_start(read, file_size))
        width, height = bits.size()
        orientation, channels, dtype, tags = (1, 3, _TYPES[0], NO_TAGS) if bits.take(1) else bits.metadata()
        orientation = orientation if options.orient else 1
        if options.metadata and read(0, len(_CONTAINER)) == _CONTAINER:
            tags = _with_metadata(tags, read, file_size)
        spec = upright_spec(width, height, channels, dtype, orientation)
        return Header(self, spec, orientation, tags, parsed=bits.depth)

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        from imagecodecs import jpegxl_decode

        with blame_file(_LABEL):
            image = jpegxl_decode(data, keeporientation=True, numthreads=1)
        if header.parsed < 8 and image.dtype == np.uint8:
            image = with_new_white(image, 2**header.parsed - 1, 255)
        return upright(image.astype(np.float32) if image.dtype == np.float16 else image, header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in _TYPES

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from imagecodecs import jpegxl_encode

        tags, lossless = options.tags, options.lossless or options.quality == 100
        image = for_straight_alpha(within_depth(image, tags), tags)
        bits = stored_bits(image, tags, 16, _LABEL)
        # imagecodecs marks all that is not uint8 as linear light, which viewers would show far too bright.
        is_mislabelled = image.dtype == np.uint16 and not (tags.cicp and tags.cicp[1] == _LINEAR)
        file = jpegxl_encode(
            _linear(image, bits) if is_mislabelled and not lossless else image,
            None if lossless else options.quality,
            lossless=lossless,
            bitspersample=bits,
            planar=False,
            usecontainer=bool(tags.exif or tags.xmp) or None,
            numthreads=1,
        )
        return [
            _marked_srgb(file) if is_mislabelled else file,
            box(_EXIF, bytes(4) + tags.exif) if tags.exif else b"",
            box(_XMP, tags.xmp) if tags.xmp else b"",
        ]


def _linear(image: Array, bits: int) -> Array:
    """Convert sRGB to linear light. A lossy file stores light, and the encoder assumes linear input."""
    white = 2**bits - 1
    coded = np.arange(white + 1) / white
    light = np.where(coded < 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    linear = np.rint(light * white).astype(np.uint16).take(image)
    if Spec.of(image).channels in (2, 4):
        linear[..., -1] = image[..., -1]
    return linear


def _marked_srgb(file: Bytes) -> bytearray:
    """Relabel a file from linear to sRGB. Both codes have the same number of bits, so nothing moves."""
    marked = bytearray(file)
    start = marked.index(_CODESTREAM, _first_part(from_memory(file), len(file))) + len(_CODESTREAM)
    head = bytes(marked[start : start + 64])
    bits = _Bits(head)
    bits.size()
    bits.take(1)
    bits.metadata()
    # The code is two bits for its form, and then the number minus 2.
    value = int.from_bytes(head, "little") ^ ((_LINEAR - 2) ^ (_SRGB - 2)) << bits.transfer_at + 2
    marked[start : start + len(head)] = value.to_bytes(len(head), "little")
    return marked


def _first_part(read: ReadAt, file_size: int) -> int:
    if read(0, 2) == _CODESTREAM:
        return 0
    return next(each.start for each in boxes(read, 0, file_size) if each.kind in (b"jxlc", b"jxlp"))


def _with_metadata(tags: Tags, read: ReadAt, file_size: int) -> Tags:
    from imagecodecs import brotli_decode

    found: dict[bytes, bytes] = {}
    for each in boxes(read, 0, file_size):
        kind = read(each.start, 4) if each.kind == _COMPRESSED else each.kind
        if kind in (_EXIF, _XMP) and kind not in found:
            found[kind] = each.body(read)
            if each.kind == _COMPRESSED:
                with blame_file(f"{_LABEL} metadata"):
                    found[kind] = bytes(brotli_decode(found[kind][4:], out=MAX_HEADER_BYTES))
    # The block begins with the offset of its TIFF header.
    exif = found.get(_EXIF, b"")
    return tags._replace(exif=exif[4 + int.from_bytes(exif[:4]) :] or None, xmp=found.get(_XMP))


def _codestream_start(read: ReadAt, file_size: int) -> bytes:
    if read(0, 2) == _CODESTREAM:
        return read(2, _HEADER_BYTES)
    start = b""
    for each in boxes(read, 0, file_size):
        if each.kind in (b"jxlc", b"jxlp"):
            # A part begins with its number.
            start += read(each.start, min(each.end - each.start, _HEADER_BYTES))[4 * (each.kind == b"jxlp") :]
            if len(start) >= _HEADER_BYTES:
                break
    return start[2:]


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data, "little"), 8 * len(data)
        self._size = self._left
        # Once `metadata` has run: the bits of a sample, and the bit at which the transfer curve is named.
        self.depth, self.transfer_at = 8, 0

    def take(self, count: int) -> int:
        if count > self._left:
            raise damaged(f"the {_LABEL} is truncated in its header")
        taken = self._value & (1 << count) - 1
        self._value, self._left = self._value >> count, self._left - count
        return taken

    def field(self, forms: _Forms) -> int:
        least, count = forms[self.take(2)]
        return least + self.take(count)

    def size(self) -> tuple[int, int]:
        small = self.take(1)
        height = 8 * (self.take(5) + 1) if small else self.field(_SIDE)
        if ratio := self.take(3):
            across, down = _RATIOS[ratio - 1]
            return height * across // down, height
        return 8 * (self.take(5) + 1) if small else self.field(_SIDE), height

    def metadata(self) -> tuple[int, int, np.dtype[np.generic], Tags]:
        """The orientation, the channels, the type and the tags."""
        orientation = self._view() if self.take(1) else 1
        floating, depth = self._depth()
        self.depth = depth
        self.take(1)
        extras = self.field(((0, 0), (1, 0), (2, 4), (1, 12)))
        if extras > 1:
            raise unsupported(f"{_LABEL} with channels other than colour and alpha is not supported")
        premultiplied = extras and not self.take(1) and self._alpha_is_premultiplied()
        self.take(1)
        grey, tags = (False, NO_TAGS) if self.take(1) else self._color()
        dtype = np.dtype("f4" if floating else "u1" if depth <= 8 else "u2")
        last = tags._replace(last_channel="premultiplied") if premultiplied else tags
        tags = last._replace(bits=depth) if 8 < depth < 16 and not floating else last
        return orientation, (1 if grey else 3) + extras, dtype, tags

    def _view(self) -> int:
        orientation = 1 + self.take(3)
        if self.take(1):
            self.size()  # The size to show it at.
        if self.take(1):
            eighths = self.take(1)
            preview = (
                ((16, 0), (32, 0), (1, 5), (33, 9)) if eighths else ((1, 6), (65, 8), (321, 10), (1345, 12))
            )
            self.field(preview)
            if not self.take(3):
                self.field(preview)
        if self.take(1):
            raise unsupported(f"animated {_LABEL} is not supported; save its frames as stills first")
        return orientation

    def _depth(self) -> tuple[bool, int]:
        if not self.take(1):
            return False, self.field(((8, 0), (10, 0), (12, 0), (1, 6)))
        depth = self.field(((32, 0), (16, 0), (24, 0), (1, 6)))
        self.take(4)
        return True, depth

    def _alpha_is_premultiplied(self) -> bool:
        if self.field(_ENUM):
            raise unsupported(f"{_LABEL} with channels other than colour and alpha is not supported")
        self._depth()
        self.field(((0, 0), (3, 0), (4, 0), (1, 3)))
        self.take(8 * self.field(((0, 0), (0, 4), (16, 5), (48, 10))))  # Its name.
        return bool(self.take(1))

    def _color(self) -> tuple[bool, Tags]:
        has_profile, space = self.take(1), self.field(_ENUM)
        if has_profile or space == _XYB:
            return space == _GREY, Tags(_UNREAD_PROFILE)
        white = self.field(_ENUM)
        primaries = _CUSTOM if white == _CUSTOM else 1 if space == _GREY else self.field(_ENUM)
        if primaries == _CUSTOM or self.take(1):
            return space == _GREY, Tags(_UNREAD_PROFILE)
        if primaries == _DCI_P3 and white != _DCI_WHITE:
            primaries = _DISPLAY_P3
        self.transfer_at = self._size - self._left
        return space == _GREY, Tags(cicp=cicp_of(primaries, self.field(_ENUM)))


FORMATS = (JpegXl(),)
