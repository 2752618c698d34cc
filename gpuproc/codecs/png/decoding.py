"""A PNG's zlib stream to pixels: inflate, unfilter, then undo interlacing, packing and the palette."""

import zlib
from collections.abc import Iterator

import numpy as np

from gpuproc.codecs.base import Warn
from gpuproc.codecs.png.chunks import PALETTE, Info
from gpuproc.codecs.png.unfilter import unfilter
from gpuproc.codecs.reading import damaged
from gpuproc.core.spec import Array, ceil_div

# First column, first row, column step and row step of each pass.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_DEFLATE_BEST_RATIO = 1032
_ANY_SURPLUS = 1 << 20
_TOO_SHORT = "damaged PNG: its data ends before the last row"
_TOO_LONG = "the PNG's data goes on after the last row"
_INVALID = "damaged PNG: its compressed data is cut short, invalid or fails its Adler-32 check"


def decode_pixels(stream: memoryview, info: Info, warn: Warn) -> Array:
    passes = list(_passes(info))
    sizes = [height * (1 + ceil_div(width * info.samples * info.depth, 8)) for _, width, height in passes]
    filtered = np.split(_inflate(stream, sum(sizes), warn), np.cumsum(sizes[:-1], dtype=int))
    parts = [
        _samples(rows.reshape(height, -1), width, info)
        for rows, (_, width, height) in zip(filtered, passes, strict=True)
    ]
    samples = parts[0]
    if info.interlaced:
        samples = np.empty((info.height, info.width, info.samples), samples.dtype)
        for part, (place, _, _) in zip(parts, passes, strict=True):
            samples[place] = part
    if info.color_type == PALETTE:
        return _look_up(samples[..., 0], info) if info.palette else samples[..., 0]
    image = _widen(samples, info)
    return image[..., 0] if image.shape[2] == 1 else image


def _passes(info: Info) -> Iterator[tuple[tuple[slice, slice], int, int]]:
    for x, y, step_x, step_y in _ADAM7 if info.interlaced else ((0, 0, 1, 1),):
        if x < info.width and y < info.height:
            place = slice(y, None, step_y), slice(x, None, step_x)
            yield place, ceil_div(info.width - x, step_x), ceil_div(info.height - y, step_y)


def _inflate(stream: memoryview, size: int, warn: Warn) -> Array:
    from imagecodecs import DeflateError, deflate_adler32, deflate_decode

    if size > len(stream) * _DEFLATE_BEST_RATIO:
        raise damaged(_TOO_SHORT)
    filtered = np.empty(size, np.uint8)
    try:
        inflated = len(deflate_decode(stream, out=filtered.data))
    except DeflateError as error:
        if "INSUFFICIENT_SPACE" not in str(error):
            raise damaged(_INVALID) from None
        warn(_TOO_LONG)
        return _inflate_with_surplus(stream, size)
    if inflated < size:
        raise damaged(_TOO_SHORT)
    # libdeflate has checked the sum, but not that the stream ends with it.
    if deflate_adler32(filtered.data, 1) != int.from_bytes(stream[-4:]):
        warn(_TOO_LONG)
    return filtered


def _inflate_with_surplus(stream: memoryview, size: int) -> Array:
    """Inflate a stream that is too long.

    The checksum covers the surplus, so that is inflated, up to a limit.
    """
    inflater, most = zlib.decompressobj(), 2 * size + _ANY_SURPLUS
    try:
        filtered = inflater.decompress(stream, most)
    except zlib.error:
        raise damaged(_INVALID) from None
    if not inflater.eof or len(filtered) < size:
        raise damaged(
            "damaged PNG: its data goes on far past the last row" if len(filtered) == most else _INVALID
        )
    return np.frombuffer(filtered, np.uint8, size).copy()


def _samples(filtered: Array, width: int, info: Info) -> Array:
    """One pass as (rows, width, samples) of stored values."""
    if (worst := filtered[:, 0].max()) > 4:
        raise damaged(f"damaged PNG: there is no row filter {worst}")
    rows = unfilter(filtered, info.samples, 2 if info.depth == 16 else 1)
    if info.depth < 8:
        shifts = np.arange(8 - info.depth, -1, -info.depth, dtype=np.uint8)
        rows = ((rows[..., None] >> shifts) & ((1 << info.depth) - 1)).reshape(len(rows), -1)[:, :width]
    return rows.reshape(len(rows), width, info.samples)


def _look_up(indices: Array, info: Info) -> Array:
    colors = np.frombuffer(info.palette, np.uint8).reshape(-1, 3)
    if indices.max() >= len(colors):
        raise damaged("damaged PNG: a pixel points past the end of the palette")
    if info.transparency:
        alpha = np.frombuffer(info.transparency.ljust(len(colors), b"\xff"), np.uint8)
        colors = np.column_stack([colors, alpha])
    image = np.empty((*indices.shape, colors.shape[1]), np.uint8)
    # In bands, because take() first widens its indices to eight bytes each.
    for top in range(0, len(indices), 64):
        colors.take(indices[top : top + 64], axis=0, out=image[top : top + 64], mode="clip")
    return image


def _widen(samples: Array, info: Info) -> Array:
    """Scale 1, 2 and 4 bits to 8, and turn a transparent colour into an alpha channel."""
    greatest = (1 << info.depth) - 1
    image = samples * np.uint8(255 // greatest) if info.depth < 8 else samples
    if not info.transparency:
        return image
    opaque = (samples != np.frombuffer(info.transparency, ">u2") & greatest).any(axis=2, keepdims=True)
    return np.concatenate([image, opaque * image.dtype.type(np.iinfo(image.dtype).max)], axis=2)
