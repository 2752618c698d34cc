"""The list of formats, and the checks that all of them share."""

import os
import re

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt
from gpuproc.codecs.csv import Csv
from gpuproc.codecs.exr import Exr
from gpuproc.codecs.jpeg import Jpeg
from gpuproc.codecs.npy import Npy
from gpuproc.codecs.pfm import Pfm
from gpuproc.codecs.pillow import PILLOW_FORMATS
from gpuproc.codecs.ply import Ply
from gpuproc.codecs.png import Png
from gpuproc.codecs.pnm import PNM_FORMATS
from gpuproc.codecs.reading import BLOCK, CHANGED, buffered, from_memory
from gpuproc.codecs.tiff import Tiff
from gpuproc.codecs.webp import WebP
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_PIXELS, MAX_SIDE
from gpuproc.core.spec import Array, Bytes, Spec

READABLE: tuple[Format, ...] = (
    Png(),
    Jpeg(),
    Pfm(),
    Npy(),
    Tiff(),
    *PNM_FORMATS,
    Exr(),
    WebP(),
    *PILLOW_FORMATS,
)
FORMATS: tuple[Format, ...] = (*READABLE, Ply(), Csv())
READABLE_EXTENSIONS = frozenset(extension for format in READABLE for extension in format.extensions)

_BY_EXTENSION = {extension: format for format in FORMATS for extension in format.extensions}
_SUGGESTED = (".png", ".tif", ".pfm", ".npy", ".ply")
_LOOKALIKES = (
    (rb"ply\s", "a PLY point cloud"),
    (rb"PK\x03\x04", "a ZIP or NPZ archive"),
    (rb"%PDF", "a PDF document"),
    (rb"(?s).{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)", "a HEIF photograph"),
    (rb"(?s).{4}ftypavi[fs]", "an AVIF image"),
    (rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ", "a JPEG 2000 image"),
    (rb"P7\s", "a PAM image"),
    (rb"PIEH", "a FLO optical flow field"),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", "a JPEG XL image"),
    (rb"#\?(RADIANCE|RGBE)", "a Radiance HDR image"),
    (rb"version https://git-lfs", "a Git LFS pointer"),
    (rb"(?i)\s*<(!doctype|html|\?xml|svg)", "an HTML or XML document"),
)


def read_header(read: ReadAt, file_size: int, max_pixels: int = MAX_PIXELS) -> Header:
    """Recognise a file by its content and refuse it if it is past the limits. No pixel is decoded."""
    block = read(0, BLOCK)
    return _checked_header(block[:32], buffered(read, block), file_size, max_pixels)


def read_header_of(data: bytes, max_pixels: int) -> Header:
    """As `read_header`, for a whole file."""
    return _checked_header(
        data[:32], lambda offset, size: data[offset : offset + size], len(data), max_pixels
    )


def _checked_header(start: bytes, read: ReadAt, file_size: int, max_pixels: int) -> Header:
    for format in READABLE:
        if format.matches(start):
            break
    else:
        raise InputError(_why_unreadable(start))
    header = format.read_header(read, file_size)
    width, height = header.spec.width, header.spec.height
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise InputError(f"the header says {width} x {height} pixels; a side must be 1 to {MAX_SIDE:,}")
    if width * height > max_pixels:
        raise InputError(
            f"the header says {width} x {height} pixels, over the limit of {max_pixels:,} (--max-pixels)"
        )
    if header.raw is not None and file_size < header.raw.offset + header.spec.nbytes:
        raise InputError(
            f"the file is truncated: {header.spec} takes {header.spec.nbytes:,} bytes, "
            f"and {max(file_size - header.raw.offset, 0):,} follow the header"
        )
    return header


def decode(data: Bytes, header: Header) -> Array:
    """The whole file's pixels, which are certain to be of `header.spec` and share no memory with `data`."""
    format, spec = header.format, header.spec
    # The file may have been replaced since its header passed the limits, so look again before allocating.
    read = from_memory(data)
    if not format.matches(read(0, 32)):
        raise InputError(CHANGED)
    now = format.read_header(read, len(data))
    if (now.spec, now.orientation) != (spec, header.orientation):
        raise InputError(CHANGED)
    return decode_unchanged(data, now)


def decode_unchanged(data: Bytes, header: Header) -> Array:
    """As `decode`, for the very bytes that the header was read from."""
    spec = header.spec
    try:
        image = header.format.decode(data, header)
    except MemoryError:
        raise InputError(f"not enough memory to decode {spec}") from None
    if image.shape != spec.shape or image.dtype != spec.dtype:
        raise InputError(f"the header says {spec}, but the pixels are {image.dtype} of shape {image.shape}")
    return np.require(image, requirements=("C", "W", "A"))


def format_for(path_or_extension: str | os.PathLike[str]) -> Format:
    """The format of "out/a.png", ".png" or "png", in any letter case."""
    extension = "." + os.fspath(path_or_extension).rpartition(".")[2].lower()
    if format := _BY_EXTENSION.get(extension):
        return format
    known = ", ".join(sorted(extension[1:] for extension in _BY_EXTENSION))
    raise UsageError(f"{os.fspath(path_or_extension)!r} names no known image format; there are {known}")


def check_holds(format: Format, spec: Spec) -> None:
    if format.holds(spec):
        return
    able = [extension for extension in _SUGGESTED if _BY_EXTENSION[extension].holds(spec)]
    advice = f"write {' or '.join(able)} instead" if able else "convert it to uint8 or another number type"
    label = format.extensions[0][1:] if format.name == "pnm" else format.name
    raise InputError(f"{label.upper()} cannot hold {spec}; {advice}")


def _why_unreadable(start: bytes) -> str:
    if not start:
        return "the file is empty"
    for pattern, kind in _LOOKALIKES:
        if re.match(pattern, start):
            return f"this is {kind}, which cannot be read as an image"
    return f"not an image in a known format (it begins {start[:8]!r})"
