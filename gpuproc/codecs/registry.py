"""The list of formats, and the checks that all of them share."""

import os
import re
from dataclasses import replace
from functools import cache
from importlib import import_module

import numpy as np

from gpuproc.codecs import bands, metadata, srgb, windows
from gpuproc.codecs.base import DEFAULT_READING, Decoded, Format, Header, ReadAt, ReadOptions
from gpuproc.codecs.jpeg import Jpeg
from gpuproc.codecs.reading import (
    BLOCK,
    buffered,
    changed,
    chosen_frame,
    damaged,
    from_memory,
    over_limit,
    unsupported,
)
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Bytes, Spec

# The modules that have `FORMATS`, with their extensions, in the order in which a file is tried. A module is
# imported when it is first needed, because a run seldom needs more than two.
_READABLE = {
    "jpeg": ".jpg .jpeg .jpe .jfif",
    "png": ".png",
    "tiff": ".tif .tiff",
    "npy": ".npy",
    "pfm": ".pfm",
    "pnm": ".pnm .ppm .pgm .pbm",
    "webp": ".webp",
    "exr": ".exr",
    "avif": ".avif",
    "heif": ".heic .heif .hif",
    "jpeg2000": ".jp2 .j2k .j2c",
    "jpegxl": ".jxl",
    "everyday": ".bmp .gif .qoi .ras .dds .pcx .sgi .tga",
}
MODULES = _READABLE | {"ply": ".ply", "csv": ".csv"}
READABLE_EXTENSIONS = frozenset(" ".join(_READABLE.values()).split())
LOSSY_EXTENSIONS = frozenset(Jpeg.extensions)
UNWRITTEN_EXTENSIONS = frozenset((".pbm", ".qoi", ".ras", ".dds", ".pcx", ".sgi"))

_MODULE_OF = {extension: module for module, listed in MODULES.items() for extension in listed.split()}
_SUGGESTED = (".png", ".tif", ".pfm", ".npy", ".ply")
_CONDITIONS = {".exr": "with the exr extra", ".heic": "with the heif extra", ".ply": "for point clouds"}
# Enough for the marks of DICOM, tar and NIfTI.
_LOOKALIKE_BYTES = 348
_SAVE_AS = "which gpuproc does not read; save it as PNG or TIFF first"
_LOOKALIKES = (
    (rb"ply\s", "a PLY point cloud, not an image"),
    (rb"PK\x03\x04", "a ZIP or NPZ archive, not an image"),
    (rb"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    (rb"%PDF", "a PDF document, not an image"),
    (rb"(?s).{4}ftypcrx ", f"a camera's raw file, {_SAVE_AS}"),
    (rb"(?s).{4}ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI ", "a video or a sound file, not an image"),
    (rb"(?s).{257}ustar", "a tar archive; unpack it, or if it is an input, name it NAME.tar"),
    (rb"(?s).{128}DICM", f"a DICOM image, {_SAVE_AS}"),
    (rb"(?s).{344}n[+i]1\0", f"a NIfTI volume, {_SAVE_AS}"),
    (rb"SIMPLE  =", f"a FITS image, {_SAVE_AS}"),
    (
        rb"\x89HDF|CDF[\x01\x02\x05]",
        "an HDF5 or netCDF file, which gpuproc does not read; save it as NPY first",
    ),
    (rb"\x01\xda[\0\x01]\x02", f"a 16-bit SGI image, {_SAVE_AS}"),
    (rb"P7\s", f"a PAM image, {_SAVE_AS}"),
    (rb"8BPS", f"a Photoshop document, {_SAVE_AS}"),
    (rb"\0\0\x01\0[^\0]\0", f"a Windows icon, {_SAVE_AS}"),
    (rb"PIEH", "a FLO optical flow field, which gpuproc does not read; save it as NPY first"),
    (
        rb"#\?(RADIANCE|RGBE)",
        "a Radiance HDR image, which gpuproc does not read; save it as EXR or PFM first",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer, not the image itself; fetch that with: git lfs pull"),
    (rb"\0\x05\x16\x07", "macOS's notes on another file (AppleDouble), not an image"),
    (rb"(?i)\s*<(!doctype html|html)", "an HTML page, not an image; a download may have failed"),
    (rb"(?i)\s*<(!doctype|\?xml|svg)", "an SVG drawing or another XML document, which has no pixels to read"),
)

_last: tuple[Header | None, ReadOptions, list[bytes]] = None, DEFAULT_READING, []


@cache
def formats_in(module: str) -> tuple[Format, ...]:
    return import_module(f"gpuproc.codecs.{module}").FORMATS


def _recognized(start: bytes) -> Format | None:
    for module in _READABLE:
        for format in formats_in(module):
            if format.matches(start):
                return format
    return None


def read_header(read: ReadAt, file_size: int, options: ReadOptions = DEFAULT_READING) -> Header:
    """Recognise a file by its content and refuse it if it is past the limits. No pixel is decoded."""
    block = read(0, BLOCK)
    return _checked_header(block[:32], buffered(read, block), file_size, options)


def read_header_of(data: bytes, options: ReadOptions = DEFAULT_READING) -> Header:
    """As `read_header`, for a whole file. One that begins as the last did, as tiles do, gets its header."""
    global _last
    header, its_options, parts = _last
    if header and its_options is options and [data[part] for part in header.read_from] == parts:
        return header
    header = _checked_header(data[:32], lambda offset, size: data[offset : offset + size], len(data), options)
    if header.read_from:
        _last = header, options, [data[part] for part in header.read_from]
    return header


def _checked_header(start: bytes, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
    if (format := _recognized(start)) is None:
        raise _unreadable(read(0, _LOOKALIKE_BYTES))
    header = format.read_header(read, file_size, options)
    spec = header.spec
    width, height = spec.width, spec.height
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        error = over_limit if width > 0 < height else damaged
        raise error(f"the header says {width} x {height} pixels; a side must be 1 to {MAX_SIDE:,}")
    if width * height > options.max_pixels:
        raise over_limit(
            f"{_size_source(header)} {width} x {height} pixels, over the limit of {options.max_pixels:,} "
            f"(--max-pixels){windows.tile_advice(format, read, file_size, options)}"
        )
    if header.raw is not None and file_size < header.raw.offset + spec.nbytes:
        raise damaged(
            f"the file is truncated: {spec} takes {spec.nbytes:,} bytes, "
            f"and {max(file_size - header.raw.offset, 0):,} follow the header"
        )
    if options.frame:
        chosen_frame(options, header.frames)
    if options.metadata:
        warnings = list(header.warnings)
        tags = metadata.cleaned(header.tags, options, warnings.append)
        header = header._replace(tags=header.tags if tags == header.tags else tags, warnings=tuple(warnings))
    if options.strict and header.warnings:
        raise _refused(header.warnings[0])
    shown = srgb.converted_header(header) if options.srgb and not options.palette_ids else header
    if options.bands or spec.channels > 4:
        picked = bands.picked_header(shown, options)
        if spec.pixels * spec.channels > 4 * options.max_pixels:
            raise over_limit(
                f"{_size_source(header)} {spec}, over the limit of {options.max_pixels:,} pixels of "
                f"4 channels (--max-pixels){windows.tile_advice(format, read, file_size, options)}"
            )
        shown = picked if picked is shown else picked._replace(whole=header)
    return windows.sliced_header(shown, options.window) if options.window and not header.pieces else shown


def _size_source(header: Header) -> str:
    return "the window is" if header.pieces else "the header says"


def decode(data: Bytes, header: Header, options: ReadOptions = DEFAULT_READING) -> Decoded:
    """Decode the whole file. The pixels always match `header.spec`, and share no memory with `data`."""
    # The file may have been replaced since its header passed the limits, so look again before allocating.
    read = from_memory(data)
    if not header.format.matches(start := read(0, 32)):
        raise changed()
    now = _checked_header(start, read, len(data), options)
    if (now.spec, now.orientation) != (header.spec, header.orientation):
        raise changed()
    return decode_unchanged(data, now, options)


def decode_unchanged(data: Bytes, header: Header, options: ReadOptions = DEFAULT_READING) -> Decoded:
    """As `decode`, when `data` is known to be the bytes that the header was read from."""
    whole, warnings = header.whole or header, list(header.warnings)
    spec = whole.spec
    try:
        image = header.format.decode(data, whole, options, warnings.append)
        if image.shape != spec.shape or image.dtype != spec.dtype:
            raise damaged(f"the header says {spec}, but the pixels are {image.dtype} of shape {image.shape}")
        if header.whole:
            if options.window and not whole.pieces:
                image = windows.sliced(image, options.window)
            if options.srgb and not options.palette_ids:
                image = srgb.converted(image, whole.tags)
            if options.bands:
                image = bands.picked(image, options)
        if not image.flags.carray:
            image = image.copy()
    except MemoryError:
        advice = windows.tile_advice(header.format, from_memory(data), len(data), options)
        raise over_limit(f"not enough memory to decode {spec}{advice}") from None
    if warnings and options.strict:
        raise _refused(warnings[0])
    return Decoded(image, tuple(dict.fromkeys(warnings)) if warnings else ())


def starts_like_an_image(start: bytes) -> bool:
    """Judge a file by its first 32 bytes. Text may begin with "BM" or "P1", and NPY may hold anything."""
    if start.isascii() and "".join(start.decode().split()).isprintable():
        return False
    return (format := _recognized(start)) is not None and format.name != "npy"


def is_known_extension(extension: str) -> bool:
    return extension.lower() in _MODULE_OF


def format_for(path_or_extension: str | os.PathLike[str]) -> Format:
    """The format of "out/a.png", ".png" or "png", in any letter case."""
    extension = "." + os.fspath(path_or_extension).rpartition(".")[2].lower()
    if extension in _MODULE_OF:
        return next(each for each in formats_in(_MODULE_OF[extension]) if extension in each.extensions)
    raise UsageError(
        f"{os.fspath(path_or_extension)!r} names no known image format; these can be written: {_written()}"
    )


def check_holds(format: Format, spec: Spec) -> None:
    if format.holds(spec):
        return
    able = [extension for extension in _SUGGESTED if format_for(extension).holds(spec)]
    advice = f"write {' or '.join(able)} instead" if able else "convert it to uint8 or another number type"
    label = format.label
    if not format.is_written:
        raise unsupported(f"{label} is read but not written; {advice}")
    if format.holds(replace(spec, width=1, height=1)):
        raise unsupported(
            f"{label} cannot hold {spec.width} x {spec.height} pixels: a side is too long; {advice}"
        )
    if options := _conversion(format, spec):
        advice += f", or for an 8-bit picture add this step: + convert {options}"
    raise unsupported(f"{label} cannot hold {spec}; {advice}")


def _written() -> str:
    first = sorted(
        format.extensions[0] for module in MODULES for format in formats_in(module) if format.is_written
    )
    plain = ", ".join(extension[1:] for extension in first if extension not in _CONDITIONS)
    return "; ".join([plain, *(f"{extension[1:]} {when}" for extension, when in _CONDITIONS.items())])


def _conversion(format: Format, spec: Spec) -> str | None:
    """Suggest `convert` options for an 8-bit format. They are the same for every file of a folder."""
    picture = replace(spec, channels=3, dtype=np.dtype(np.uint8))
    if not format.holds(picture) or format.holds(replace(picture, dtype=np.dtype(np.uint16))):
        return None
    options = "--channels rgb --type uint8"
    if spec.dtype in (np.uint8, np.uint16):
        return options
    is_converted = spec.dtype in (np.int8, np.int16, np.int32, np.uint32, np.float32, np.float64)
    return f"{options} --from-range BLACK:WHITE" if is_converted else None


def _refused(warning: str) -> InputError:
    return damaged(f"{warning}; it would be read without --strict")


def _unreadable(start: bytes) -> InputError:
    if not start:
        return damaged("the file is empty")
    for pattern, what in _LOOKALIKES:
        if re.match(pattern, start):
            return unsupported(f"this is {what}")
    if start.startswith(bytes(32)):
        return damaged("not an image: it begins with zeros, as after a copy or download that did not finish")
    return unsupported(f"not an image in a known format (it begins {repr(start[:8])[1:]})")
