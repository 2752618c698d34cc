"""A corpus of small files of many formats, types and sizes, and ways to damage them beyond doubt."""

import struct
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy import ndarray as Array
from numpy.random import Generator
from PIL import Image

from benchmarks import corpus

_LONGEST_SIDE = 256
# On fewer pixels, the mean difference between two JPEG encoders is mostly chance.
_SHORTEST_JPEG_SIDE = 32
_HEADER_END = 33


def _pillow(mode: str, **options: Any) -> Callable[[str, Array], object]:
    return lambda path, rgba: (
        Image.fromarray(rgba if "A" in mode else rgba[..., :3]).convert(mode).save(path, **options)
    )


def _deep(rgba: Array) -> Array:
    """16 bits, with unequal bytes so that a swap shows."""
    return rgba.astype(np.uint16) << 8 | rgba[::-1, ::-1]


def _real(rgba: Array) -> Array:
    return _deep(rgba).astype(np.float32) / 7


_WRITERS: list[tuple[str, Callable[[str, Array], object]]] = [
    (".png", _pillow("L")),
    (".png", _pillow("LA")),
    (".png", _pillow("RGB")),
    (".png", _pillow("RGB", compress_level=0)),
    (".png", _pillow("RGBA", compress_level=9)),
    (".png", _pillow("P")),
    (".png", _pillow("1")),
    (".png", lambda path, rgba: cv2.imwrite(path, rgba[..., :3])),
    (".png", lambda path, rgba: cv2.imwrite(path, _deep(rgba)[..., 0])),
    (".png", lambda path, rgba: cv2.imwrite(path, _deep(rgba)[..., :3])),
    (".png", lambda path, rgba: cv2.imwrite(path, _deep(rgba))),
    (".jpg", _pillow("L", quality=90)),
    (".jpg", _pillow("RGB", quality=90)),
    (".jpg", _pillow("RGB", quality=95, subsampling="4:4:4")),
    (".jpg", _pillow("RGB", quality=80, progressive=True)),
    (".tif", lambda path, rgba: tifffile.imwrite(path, _deep(rgba)[..., 0], compression="zlib")),
    (".tif", lambda path, rgba: tifffile.imwrite(path, _real(rgba)[..., :3], photometric="rgb")),
    (".pfm", lambda path, rgba: cv2.imwrite(path, _real(rgba)[..., 0])),
    (".pfm", lambda path, rgba: cv2.imwrite(path, _real(rgba)[..., :3])),
    (".pgm", lambda path, rgba: cv2.imwrite(path, _deep(rgba)[..., 0])),
    (".ppm", _pillow("RGB")),
    (".npy", lambda path, rgba: np.save(path, _deep(rgba)[..., :2].view(np.int16))),
    (".npy", lambda path, rgba: np.save(path, _real(rgba)[..., 0].astype(np.float64))),
    (".bmp", _pillow("RGB")),
]
VARIETIES = len(_WRITERS)


def write_original(stem: Path, seed: int) -> None:
    suffix, write = _WRITERS[seed % VARIETIES]
    shortest = _SHORTEST_JPEG_SIDE if suffix == ".jpg" else 1
    height, width = np.random.default_rng(seed).integers(shortest, _LONGEST_SIDE + 1, 2)
    rgb = corpus.mosaic(corpus.photos(), height, width, seed)
    write(f"{stem}{suffix}", np.dstack([rgb, rgb[::-1, :, 1]]))


def _flip(data: bytes, start: int, stop: int, random: Generator) -> bytes:
    flipped = bytearray(data)
    flipped[random.integers(start, stop)] ^= 1 << int(random.integers(8))
    return bytes(flipped)


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _split_png(png: bytes) -> tuple[bytes, bytes]:
    """The chunks before the image data, and the data's zlib stream."""
    start = at = png.index(b"IDAT", _HEADER_END) - 4
    stream = b""
    while png[at + 4 : at + 8] == b"IDAT":
        length = int.from_bytes(png[at : at + 4])
        stream += png[at + 8 : at + 8 + length]
        at += length + 12
    return png[:start], stream


def _with_stream(change: Callable[[bytes, Generator], bytes]) -> Callable[[bytes, Generator], bytes]:
    """The chunks' checksums are right, so only inflating finds the damage."""

    def damage(png: bytes, random: Generator) -> bytes:
        head, stream = _split_png(png)
        return head + _chunk(b"IDAT", change(stream, random)) + _chunk(b"IEND", b"")

    return damage


def _break_stream(stream: bytes, random: Generator) -> bytes:
    """Some flips, such as those in padding, change nothing."""
    while True:
        broken = _flip(stream, 2, len(stream), random)
        try:
            zlib.decompress(broken)
        except zlib.error:
            return broken


def _lose_rows(stream: bytes, _: Generator) -> bytes:
    rows = zlib.decompress(stream)
    return zlib.compress(rows[: len(rows) // 2])


def _claim_huge_size(png: bytes, _: Generator) -> bytes:
    return png[:8] + _chunk(b"IHDR", struct.pack(">II", 60_000, 60_000) + png[24:29]) + png[_HEADER_END:]


_ANY_DAMAGE: dict[str, Callable[[bytes, Generator], bytes]] = {
    "emptied": lambda data, _: b"",
    "zeroed": lambda data, _: bytes(len(data)),
    "cut in its header": lambda data, _: data[:9],
    "cut in half": lambda data, _: data[: len(data) // 2],
}
_PNG_DAMAGE: dict[str, Callable[[bytes, Generator], bytes]] = {
    "given a wrong CRC": lambda png, random: _flip(png, len(png) - 16, len(png) - 12, random),
    "given a wrong Adler-32": _with_stream(
        lambda data, random: _flip(data, len(data) - 4, len(data), random)
    ),
    "given a broken stream": _with_stream(_break_stream),
    "given half a stream": _with_stream(lambda stream, _: stream[: len(stream) // 2]),
    "given half its rows": _with_stream(_lose_rows),
    "made to claim 60000 x 60000": _claim_huge_size,
}


def damage(paths: Sequence[Path], count: int) -> dict[str, str]:
    """Damage `count` of the files in place, and say what was done to each, by name."""
    random = np.random.default_rng(0)
    done = {}
    for index in random.choice(len(paths), count, replace=False):
        path = paths[index]
        ways = _ANY_DAMAGE | _PNG_DAMAGE if path.suffix == ".png" else _ANY_DAMAGE
        done[path.name] = how = list(ways)[random.integers(len(ways))]
        path.write_bytes(ways[how](path.read_bytes(), random))
    return done
