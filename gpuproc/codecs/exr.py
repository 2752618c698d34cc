"""OpenEXR: one flat part of up to four channels. The header is read here, the pixels by the library."""

import io
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, WriteOptions
from gpuproc.codecs.reading import blame_file, from_memory, several_images
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Array, Bytes, Spec

_MAGIC = b"v/1\x01"
_TILED, _DEEP, _MULTIPART = 0x200, 0x800, 0x1000
_MAX_NAME_BYTES = 256
_MAX_CHANNEL_LIST_BYTES = 1 << 16
_CHANNEL = struct.Struct("<i4xii")
_UINT32, _FLOAT16, _FLOAT32 = np.dtype(np.uint32), np.dtype(np.float16), np.dtype(np.float32)
_DELIVERED = {0: _UINT32, 1: _FLOAT32, 2: _FLOAT32}
_WRITTEN_NAMES = {1: "Y", 2: "YA", 3: "RGB", 4: "RGBA"}
_ORDERS = ("RGBA", "XYZW", "YA", "UVW")


class _Layout(NamedTuple):
    spec: Spec
    names: list[str]
    tiled: bool
    table_offset: int


class Exr(Format):
    name = "exr"
    extensions = (".exr",)

    def matches(self, start: bytes) -> bool:
        return start.startswith(_MAGIC)

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        return Header(self, _parse(read).spec)

    def decode(self, data: Bytes, header: Header) -> Array:
        library = _library()
        from Imath import PixelType

        layout = _parse(from_memory(data))
        _check_whole(data, layout)
        spec = layout.spec
        wanted = PixelType(PixelType.UINT if spec.dtype == _UINT32 else PixelType.FLOAT)
        with blame_file("EXR"):
            # The newer File class does not raise over damaged pixels: it prints on standard output.
            planes = library.InputFile(io.BytesIO(data)).channels(layout.names, wanted)
            return np.stack([np.frombuffer(plane, spec.dtype) for plane in planes], -1).reshape(spec.shape)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in (_FLOAT32, _FLOAT16, _UINT32)

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        library = _library()
        pixels = image.reshape(*image.shape[:2], -1)
        names = _WRITTEN_NAMES[pixels.shape[2]]
        planes = {name: np.ascontiguousarray(pixels[..., index]) for index, name in enumerate(names)}
        file = io.BytesIO()
        library.File({"compression": library.ZIP_COMPRESSION, "type": library.scanlineimage}, planes).write(
            file
        )
        return [file.getbuffer()]


def _library() -> Any:
    try:
        import OpenEXR
    except ImportError:
        raise InputError("EXR files need the OpenEXR package: pip install OpenEXR") from None
    return OpenEXR


def _parse(read: ReadAt) -> _Layout:
    flags = int.from_bytes(read(4, 4), "little")
    if flags & _MULTIPART:
        raise several_images("parts")
    if flags & _DEEP:
        raise InputError("deep EXR files are not supported")
    attributes, end = _attributes(read, (b"channels", b"dataWindow"))
    try:
        left, top, right, bottom = struct.unpack("<4i", attributes[b"dataWindow"])
        types = _channel_types(attributes[b"channels"])
    except (KeyError, struct.error, UnicodeDecodeError):
        raise InputError("damaged EXR header: no valid channel list or data window") from None
    if not 1 <= len(types) <= 4 or len({name.rpartition(".")[0] for name in types}) > 1:
        raise InputError(f"the EXR has channels {list(types)[:8]}; an image is one layer of 1 to 4")
    if len(set(types.values())) > 1:
        raise InputError("the EXR mixes integer and floating-point channels")
    names = _in_order(list(types))
    spec = Spec(right - left + 1, bottom - top + 1, len(names), types[names[0]])
    return _Layout(spec, names, bool(flags & _TILED), end)


def _check_whole(data: Bytes, layout: _Layout) -> None:
    """Find a file cut short before the library does, which would also print lines of its own."""
    read = from_memory(data)
    # The table of offsets ends where the first block of pixels begins.
    position, first, last = layout.table_offset, len(data), 0
    while position < first:
        offset = int.from_bytes(read(position, 8), "little")
        position, first, last = position + 8, min(first, offset), max(last, offset)
    size_at = last + (16 if layout.tiled else 4)
    if first != position or size_at + 4 + int.from_bytes(read(size_at, 4), "little") > len(data):
        raise InputError("the EXR is truncated, or its table of offsets is damaged")


def _attributes(read: ReadAt, wanted: tuple[bytes, ...]) -> tuple[dict[bytes, bytes], int]:
    """The wanted attributes, and where the header ends."""
    found: dict[bytes, bytes] = {}
    offset = 8
    for _ in range(MAX_HEADER_SEGMENTS):
        head = read(offset, 2 * _MAX_NAME_BYTES + 4)
        if head[:1] == b"\0":
            return found, offset + 1
        fields = head.split(b"\0", 2)
        if len(fields) < 3 or len(fields[2]) < 4 or fields[0] in found:
            break
        size = int.from_bytes(fields[2][:4], "little")
        offset += len(fields[0]) + len(fields[1]) + 6
        if fields[0] in wanted:
            found[fields[0]] = read(offset, min(size, _MAX_CHANNEL_LIST_BYTES))
        offset += size
    raise InputError("the EXR header is damaged or truncated")


def _channel_types(listing: bytes) -> dict[str, np.dtype[Any]]:
    types = {}
    while listing[:1] != b"\0":
        name, _, listing = listing.partition(b"\0")
        kind, *sampling = _CHANNEL.unpack_from(listing)
        if sampling != [1, 1]:
            raise InputError("EXR files with subsampled channels are not supported")
        types[name.decode()] = _DELIVERED[kind]
        listing = listing[_CHANNEL.size :]
    return types


def _in_order(names: list[str]) -> list[str]:
    """Files list their channels alphabetically, which would make RGBA into ABGR."""
    letters = [name.rpartition(".")[2].upper() for name in names]
    for order in _ORDERS:
        if set(letters) <= set(order):
            return [name for _, name in sorted(zip(map(order.index, letters), names, strict=True))]
    if len(names) == 1:
        return names
    raise InputError(f"the EXR has channels {names}, whose order is not known; expected RGBA, XYZ or YA")
