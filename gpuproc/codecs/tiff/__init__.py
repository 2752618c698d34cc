"""TIFF, through tifffile: a page of any element type, in strips or tiles, interleaved or planar."""

import io
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.npy import NUMERIC_TYPES
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import damaged, from_memory
from gpuproc.codecs.tiff import colors, fields, holes
from gpuproc.codecs.tiff.directory import is_deflated
from gpuproc.codecs.tiff.entries import TYPE_BYTES
from gpuproc.codecs.tiff.exif import with_exif
from gpuproc.codecs.tiff.pages import Page, chosen_page
from gpuproc.codecs.tiff.resolution import ACROSS_TAG, DOWN_TAG, UNIT_TAG
from gpuproc.codecs.tiff.segments import DEFLATE, LZW, PACKBITS, STORED, segments_of
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import Tags

_ANY_TILE_PIXELS = 4096 * 4096


class Tiff(Format):
    name = "tiff"
    extensions = (".tif", ".tiff")
    carries = frozenset(Tags._fields) - {"cicp", "gamma", "chromaticities"} | {
        "premultiplied",
        "unspecified",
        "white",
    }

    def matches(self, start: bytes) -> bool:
        return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        warnings: list[str] = []
        with chosen_page(read, file_size, options.frame_index, options, warnings.append) as chosen:
            page = chosen.page
            channels, dtype = colors.delivered(page, options)
            orientation = colors.stated_orientation(page) if options.orient else 1
            spec = upright_spec(int(page.imagewidth), int(page.imagelength), channels, dtype, orientation)
            tags = fields.tags_of(page, read, spec, orientation, options, warnings.append)
            nodata, marking = _nodata(chosen, file_size, spec, options)
            if nodata is not None:
                tags = tags._replace(nodata=nodata)
            as_stored = colors.photometric_of(page) in (colors.BLACK_IS_ZERO, colors.RGB) or colors.gives_ids(
                page, options
            )
            as_stored &= orientation == 1 and colors.stored_alpha(page) != "premultiplied" and not marking
            segments = segments_of(page) if as_stored else None
        frames = len(chosen.frames.offsets)
        return Header(
            self,
            spec,
            orientation,
            tags,
            segments=segments,
            frames=frames,
            warnings=tuple(warnings),
            parsed=marking,
            frame_index=chosen.frames if frames > 1 or marking else None,
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        with chosen_page(from_memory(data), len(data), header.frame_index, options, warn) as chosen:
            image, empty = _pixels(chosen, len(data), header.parsed is not None, options, warn)
            if empty is not None:
                holes.mark(image, empty, header.parsed, chosen.page, warn)
            return upright(image[..., 0] if image.shape[2] == 1 else image, header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in NUMERIC_TYPES

    def lost(self, tags: Tags, spec: Spec) -> tuple[str, ...]:
        clear = tags.palette is not None and tags.palette.alphas.strip(b"\xff")
        return super().lost(tags, spec) + (("palette's transparency",) if clear else ())

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        import tifffile

        spec = Spec.of(image)
        compress, extra = is_deflated(spec.dtype), fields.fields_of(options.tags, spec)
        colormap = extra.pop(fields.COLORMAP_TAG, None)
        across, down, unit = (extra.pop(tag)[1] for tag in (ACROSS_TAG, DOWN_TAG, UNIT_TAG))
        file = io.BytesIO()
        tifffile.imwrite(
            file,
            image.reshape(spec.shape),
            byteorder="<",
            photometric="palette" if colormap else "rgb" if spec.channels >= 3 else "minisblack",
            colormap=np.frombuffer(colormap[1], "<u2").reshape(3, -1) if colormap else None,
            planarconfig="contig" if spec.channels > 1 else None,
            extrasamples=[fields.extra_sample(options.tags)] if spec.channels in (2, 4) else None,
            compression="zlib" if compress else None,
            compressionargs={"level": 1} if compress else None,
            predictor=compress,
            resolution=(struct.unpack("<II", across), struct.unpack("<II", down)),
            resolutionunit=unit[0],
            extratags=[
                (tag, kind, len(value) // TYPE_BYTES[kind], value, True)
                for tag, (kind, value) in extra.items()
            ],
            metadata=None,
            software=False,
            maxworkers=1,
        )
        return with_exif([file.getbuffer()], options.tags.exif)


def _nodata(
    chosen: Page, size: int, spec: Spec, options: ReadOptions
) -> tuple[float | None, holes.Marking | None]:
    """Return the no-data value of the decoded pixels, and how to set it in holes that do not have it."""
    page = chosen.page
    stated, is_rounded = fields.nodata_of(page)
    nodata = holes.delivered_nodata(page, stated, options)
    if not options.mark_holes or (
        chosen.mask is None and not is_rounded and (stated is None or nodata is not None)
    ):
        return nodata, None
    if nodata is not None and holes.fits(nodata, spec.dtype):
        return nodata, holes.Marking(nodata, is_stated=True)
    if (marker := holes.usual_marker(page, spec.dtype)) is None:
        if spec.pixels > options.max_pixels or spec.pixels * spec.channels > 4 * options.max_pixels:
            return None, None  # The registry refuses it.
        image, empty = _pixels(chosen, size, True, options, lambda message: None)
        if empty is None or not empty.any():
            return None, None
        marker = holes.unused_marker(image, empty)
    return marker, holes.Marking(marker, is_stated=False)


def _pixels(
    chosen: Page, size: int, finds_holes: bool, options: ReadOptions, warn: Warn
) -> tuple[Array, Array | None]:
    """Decode to (height, width, channels) on the stored grid, and find the holes if asked to."""
    page, empty = chosen.page, None
    _check_segments(page, size, warn)
    if colors.needs_libtiff(page, chosen.read):
        image = colors.by_libtiff(page, chosen.read(0, size))
    else:
        samples = _samples(page)
        if finds_holes:
            stated, is_rounded = fields.nodata_of(page)
            empty = None if stated is None else holes.holes_among(samples, stated, is_rounded)
        image = colors.interpret(samples, page, options)
    if finds_holes and chosen.mask is not None:
        _check_segments(chosen.mask, size, warn)
        masked = _samples(chosen.mask) == 0
        masked = masked if masked.shape[2] == image.shape[2] else masked[..., :1]
        empty = masked if empty is None else empty | masked
    return image, empty


def _samples(page: Any) -> Array:
    stored = page.asarray(squeeze=False, maxworkers=1)
    # From (planes, depth, height, width, samples), in which planes or samples is 1.
    return np.moveaxis(stored[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)


def _check_segments(page: Any, file_size: int, warn: Warn) -> None:
    """Check the strips or tiles. tifffile fills missing ones with zeros, and allocates any claimed size."""
    offsets, sizes = page.dataoffsets, page.databytecounts
    if not len(offsets) == len(sizes) == math.prod(page.chunked):
        raise damaged("damaged TIFF: it lists the wrong number of strips or tiles")
    # An offset and a size that are both zero mark a tile that a sparse file leaves out on purpose.
    if any((offset == 0) != (size == 0) for offset, size in zip(offsets, sizes, strict=True)):
        raise damaged("damaged TIFF: a strip or tile is empty")
    tile_pixels = page.tilewidth * page.tilelength * page.tiledepth
    if tile_pixels > max(_ANY_TILE_PIXELS, 4 * page.imagewidth * page.imagelength):
        raise damaged("damaged TIFF: its tiles are far larger than the image")
    cut = [number for number, offset in enumerate(offsets) if offset + sizes[number] > file_size]
    if cut:
        if cut != [len(offsets) - 1] or not _last_strip_is_whole(page):
            raise damaged("the TIFF is truncated")
        page.databytecounts = (*sizes[:-1], file_size - offsets[-1])
        warn("the TIFF gives its last strip more bytes than the file has, and all its rows are there")


def _last_strip_is_whole(page: Any) -> bool:
    """True if the last strip decodes completely from the bytes that the file has.

    Some writers give it the size of a full strip. The codings tried here come out short if bytes are missing.
    """
    if page.is_tiled or page.compression not in (STORED, LZW, DEFLATE, PACKBITS):
        return False
    file = page.parent.filehandle
    file.seek(min(page.dataoffsets[-1], file.size))
    try:
        page.decode(file.read(), len(page.dataoffsets) - 1)
    except (ValueError, RuntimeError):
        return False
    return True
