"""OpenEXR: one flat part of up to four channels. The header is read here, the pixels by the library."""

import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuproc.errors import InputError
from gpuproc.formats.base import Bytes, Format, Header, ReadAt, WriteOptions
from gpuproc.formats.reading import blame_file, from_memory, several_images
from gpuproc.limits import MAX_HEADER_SEGMENTS
from gpuproc.spec import Array, Spec

_MAGIC = b"v/1\x01"
_DEEP, _MULTIPART = 0x800, 0x1000
_MAX_NAME_BYTES = 256
_MAX_CHANNEL_LIST_BYTES = 1 << 16
_CHANNEL = struct.Struct("<i4xii")
_UINT32, _FLOAT16, _FLOAT32 = np.dtype(np.uint32), np.dtype(np.float16), np.dtype(np.float32)
_DELIVERED = {0: _UINT32, 1: _FLOAT32, 2: _FLOAT32}
_WRITTEN_NAMES = {1: "Y", 2: "YA", 3: "RGB", 4: "RGBA"}
_ORDERS = ("RGBA", "XYZW", "YA", "UVW")


class Exr(Format):
    name = "exr"
    extensions = (".exr",)

    def matches(self, start: bytes) -> bool:
        return start.startswith(_MAGIC)

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        return Header(self, _parse(read)[0])

    def decode(self, data: Bytes, header: Header) -> Array:
        library = _library()
        spec, names = _parse(from_memory(data))
        with blame_file("EXR"):
            channels = library.File(io.BytesIO(data), separate_channels=True).channels()
            planes = [channels[name].pixels for name in names]
            return np.stack(planes, axis=-1, dtype=spec.dtype).reshape(spec.shape)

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
        raise InputError("EXR files need the OpenEXR package: pip install 'gpuproc[exr]'") from None
    return OpenEXR


def _parse(read: ReadAt) -> tuple[Spec, list[str]]:
    flags = int.from_bytes(read(4, 4), "little")
    if flags & _MULTIPART:
        raise several_images("parts")
    if flags & _DEEP:
        raise InputError("deep EXR files are not supported")
    attributes = _attributes(read, (b"channels", b"dataWindow"))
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
    return Spec(right - left + 1, bottom - top + 1, len(names), types[names[0]]), names


def _attributes(read: ReadAt, wanted: tuple[bytes, ...]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    offset = 8
    for _ in range(MAX_HEADER_SEGMENTS):
        head = read(offset, 2 * _MAX_NAME_BYTES + 4)
        if head[:1] == b"\0":
            return found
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
