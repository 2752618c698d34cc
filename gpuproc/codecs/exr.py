"""OpenEXR, with each flat part as a frame. The header is read here, the pixels by the library."""

import io
import struct
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.bands import CHOOSE
from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.reading import blame_file, chosen_frame, damaged, from_memory, unsupported
from gpuproc.core.limits import MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import LastChannel, Tags

_MAGIC = b"v/1\x01"
_TILED, _DEEP, _MULTIPART = 0x200, 0x800, 0x1000
_MAX_NAME_BYTES = 256
_MAX_CHANNEL_LIST_BYTES = 1 << 16
_CHANNEL = struct.Struct("<i4xii")
_UINT32, _FLOAT16, _FLOAT32 = np.dtype(np.uint32), np.dtype(np.float16), np.dtype(np.float32)
_DELIVERED = {0: _UINT32, 1: _FLOAT32, 2: _FLOAT32}
_WRITTEN_NAMES = {1: "Y", 2: "YA", 3: "RGB", 4: "RGBA"}
_NAMES_WITHOUT_ALPHA = {2: "UV", 4: "RGBX"}
_ORDERS = ("RGBA", "XYZW", "YA", "UVW", "RGBX")
_WANTED = (b"channels", b"dataWindow", b"type", b"chunkCount", b"pixelAspectRatio")
_TRUNCATED = "the EXR is truncated, or its table of offsets is damaged"
_MAX_LISTED_CHANNELS = 12
_STANDARD_OUTPUT = threading.Lock()


class _Part(NamedTuple):
    """A part, whose header lies from `start` to `end`. Blocks are counted only in a multipart file."""

    width: int
    height: int
    types: dict[str, np.dtype[Any]]
    tiled: bool
    pixel_aspect: float | None
    start: int
    end: int
    first_block: int
    blocks: int


class _Layout(NamedTuple):
    parts: list[_Part]
    multipart: bool
    table_offset: int


class Exr(Format):
    name = "exr"
    extensions = (".exr",)
    carries = frozenset(("premultiplied", "unspecified", "pixel_aspect"))

    def matches(self, start: bytes) -> bool:
        return start.startswith(_MAGIC)

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        layout = options.frame_index or _parse(read)
        parts = layout.parts
        part = parts[chosen_frame(options, len(parts), "parts")]
        names = _band_names(part, options)
        chosen = [names[band] for band in options.bands or () if band < len(names)] or names
        if len({part.types[name] for name in chosen}) > 1:
            raise unsupported(
                f"the EXR mixes integer and floating-point channels, {_listed(names)}; {CHOOSE}"
            )
        last: LastChannel = "alpha"
        if len(names) == 2 or len(names) > 3:
            last = "premultiplied" if _letter(names[:4][-1]) == "A" else "unspecified"
        spec = Spec(part.width, part.height, len(names), part.types[chosen[0]])
        tags = Tags(last_channel=last, pixel_aspect=part.pixel_aspect)
        return Header(
            self, spec, tags=tags, frames=len(parts), frame_index=layout if layout.multipart else None
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        library, layout, frame = (
            _library(),
            header.frame_index or _parse(from_memory(data)),
            options.frame or 0,
        )
        if layout.multipart:
            data = _part_alone(data, layout, frame)
        else:
            _check_whole(data, layout)
        with blame_file("EXR"):
            # On damaged pixels the library does not raise: it prints, and leaves the part out.
            with _STANDARD_OUTPUT, redirect_stdout(_OtherThreadsOnly(sys.stdout)):  # type: ignore[type-var]
                parts = library.File(io.BytesIO(data), separate_channels=True).parts
            if not parts:
                raise damaged("damaged EXR: its pixels fail to decompress")
            planes = [parts[0].channels[name].pixels for name in _band_names(layout.parts[frame], options)]
            # A channel of another type than the header's is one that was not picked.
            with np.errstate(invalid="ignore"):
                return np.stack(planes, -1, dtype=header.spec.dtype, casting="unsafe").reshape(
                    header.spec.shape
                )

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in (_FLOAT32, _FLOAT16, _UINT32)

    def lost(self, tags: Tags, spec: Spec) -> tuple[str, ...]:
        return super().lost(tags._replace(resolution=None), spec)

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        library, last = _library(), options.tags.last_channel
        pixels = image.reshape(*image.shape[:2], -1)
        names = (_WRITTEN_NAMES | _NAMES_WITHOUT_ALPHA if last == "unspecified" else _WRITTEN_NAMES)[
            pixels.shape[2]
        ]
        planes = {name: np.ascontiguousarray(pixels[..., index]) for index, name in enumerate(names)}
        # EXR's alpha is premultiplied. A sharp filter takes alpha a little past 0 and 1; a channel that goes
        # further is not alpha, whatever its label.
        alpha = planes.get("A")
        if (
            alpha is not None
            and last == "alpha"
            and alpha.dtype.kind == "f"
            and -0.5 < alpha.min() <= alpha.max() < 1.5
        ):
            with np.errstate(invalid="ignore"):
                planes |= {name: planes[name] * alpha for name in names[:-1]}
        file = io.BytesIO()
        attributes = {"compression": library.ZIP_COMPRESSION, "type": library.scanlineimage}
        library.File(attributes | {"pixelAspectRatio": _pixel_aspect(options.tags)}, planes).write(file)
        return [file.getbuffer()]


def _pixel_aspect(tags: Tags) -> float:
    aspect = tags.resolution[1] / tags.resolution[0] if tags.resolution else tags.pixel_aspect or 1.0
    return min(max(aspect, 1e-6), 1e6)


class _OtherThreadsOnly:
    """A stream that discards the writes of the thread that created it, and passes on the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._thread = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _library() -> Any:
    try:
        import OpenEXR
    except ImportError:
        raise unsupported("EXR files need the exr extra: pip install OpenEXR") from None
    return OpenEXR


def _parse(read: ReadAt) -> _Layout:
    flags = int.from_bytes(read(4, 4), "little")
    if flags & _DEEP:
        raise unsupported("deep EXR files are not supported; flatten it first")
    parts: list[_Part] = []
    offset, multipart = 8, bool(flags & _MULTIPART)
    while not parts or (multipart and read(offset, 1) != b"\0"):
        attributes, offset = _attributes(read, start := offset)
        try:
            left, top, right, bottom = struct.unpack("<4i", attributes[b"dataWindow"])
            types = _channel_types(attributes[b"channels"])
            next(iter(types))
        except (KeyError, StopIteration, struct.error, UnicodeDecodeError):
            raise damaged("damaged EXR header: no valid channel list or data window") from None
        tiled = attributes.get(b"type") == b"tiledimage" if multipart else bool(flags & _TILED)
        (aspect,) = struct.unpack("<f", attributes.get(b"pixelAspectRatio", b"")[:4].ljust(4, b"\0"))
        aspect = aspect if 1e-6 <= aspect <= 1e6 and aspect != 1 else None
        first = parts[-1].first_block + parts[-1].blocks if parts else 0
        blocks = int.from_bytes(attributes.get(b"chunkCount", b"")[:4], "little")
        parts.append(
            _Part(right - left + 1, bottom - top + 1, types, tiled, aspect, start, offset, first, blocks)
        )
    return _Layout(parts, multipart, offset + multipart)


def _check_whole(data: Bytes, layout: _Layout) -> None:
    """Detect a truncated file before the library does, since the library would print to stderr."""
    read = from_memory(data)
    # The table of offsets ends where the first block of pixels begins.
    position, first, last = layout.table_offset, len(data), 0
    while position < first:
        offset = int.from_bytes(read(position, 8), "little")
        position, first, last = position + 8, min(first, offset), max(last, offset)
    if first != position or _block_end(read, last, layout.parts[0]) > len(data):
        raise damaged(_TRUNCATED)


def _block_end(read: ReadAt, start: int, part: _Part) -> int:
    size_at = start + (16 if part.tiled else 4)
    return size_at + 4 + int.from_bytes(read(size_at, 4), "little")


def _part_alone(data: Bytes, layout: _Layout, frame: int) -> bytes:
    """Build a file that holds only this part, since the library decodes every part of a file."""
    read, part = from_memory(data), layout.parts[frame]
    table = read(layout.table_offset + 8 * part.first_block, 8 * min(part.blocks, len(data)))
    if not 0 < 8 * part.blocks == len(table):
        raise damaged(_TRUNCATED)
    flags = int.from_bytes(read(4, 4), "little") & ~_MULTIPART
    if part.tiled:
        flags |= _TILED
    head = _MAGIC + flags.to_bytes(4, "little") + read(part.start, part.end - part.start)
    blocks, offsets, size = [], [], len(head) + len(table)
    for (offset,) in struct.iter_unpack("<Q", table):
        # A block begins with the number of its part, which a file of one part leaves out.
        end = _block_end(read, offset + 4, part)
        if end > len(data) or size > len(data) or read(offset, 4) != frame.to_bytes(4, "little"):
            raise damaged(_TRUNCATED)
        offsets.append(size)
        blocks.append(read(offset + 4, end - offset - 4))
        size += len(blocks[-1])
    return b"".join([head, struct.pack(f"<{len(offsets)}Q", *offsets), *blocks])


def _attributes(read: ReadAt, offset: int) -> tuple[dict[bytes, bytes], int]:
    """The wanted attributes of one part, and where its header ends."""
    found: dict[bytes, bytes] = {}
    for _ in range(MAX_HEADER_SEGMENTS):
        head = read(offset, 2 * _MAX_NAME_BYTES + 4)
        if head[:1] == b"\0":
            return found, offset + 1
        fields = head.split(b"\0", 2)
        if len(fields) < 3 or len(fields[2]) < 4 or fields[0] in found:
            break
        size = int.from_bytes(fields[2][:4], "little")
        offset += len(fields[0]) + len(fields[1]) + 6
        if fields[0] in _WANTED:
            found[fields[0]] = read(offset, min(size, _MAX_CHANNEL_LIST_BYTES))
        offset += size
    raise damaged("the EXR header is damaged or truncated")


def _channel_types(listing: bytes) -> dict[str, np.dtype[Any]]:
    types = {}
    while listing[:1] != b"\0":
        name, _, listing = listing.partition(b"\0")
        kind, *sampling = _CHANNEL.unpack_from(listing)
        if sampling != [1, 1]:
            raise unsupported("EXR files with subsampled channels are not supported; save it as RGB first")
        types[name.decode()] = _DELIVERED[kind]
        listing = listing[_CHANNEL.size :]
    return types


def _band_names(part: _Part, options: ReadOptions) -> list[str]:
    """Order the channels by layer, with colour first. Files list them alphabetically, as ABGR."""
    layers: dict[str, set[str]] = {}
    for name in part.types:
        layers.setdefault(name.rpartition(".")[0], set()).add(_letter(name))
    orders = {
        layer: next((each for each in _ORDERS if letters <= set(each)), "")
        for layer, letters in layers.items()
    }

    def place(name: str) -> tuple[str, int, str]:
        layer = name.rpartition(".")[0]
        order = [*(orders[layer] or _ORDERS[0]), _letter(name)]
        return layer, order.index(_letter(name)), name

    names = sorted(part.types, key=place)
    if (
        options.bands is None
        and len(names) > 1
        and not (len(names) <= 4 and len(layers) == 1 and all(orders.values()))
    ):
        raise unsupported(f"the EXR has the channels {_listed(names)}, which are not one picture; {CHOOSE}")
    return names


def _letter(name: str) -> str:
    return name.rpartition(".")[2].upper()


def _listed(names: list[str]) -> str:
    listed = ", ".join(f"{band} {name[-30:]!r}" for band, name in enumerate(names[:_MAX_LISTED_CHANNELS]))
    return listed + (f" and {more} more" if (more := len(names) - _MAX_LISTED_CHANNELS) > 0 else "")


FORMATS = (Exr(),)
