"""TIFF, through tifffile: a page of any element type, in strips or tiles, interleaved or planar."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.npy import NUMERIC_TYPES
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import damaged, from_memory
from gpuproc.codecs.tiff import colors, fields
from gpuproc.codecs.tiff.directory import is_deflated
from gpuproc.codecs.tiff.pages import chosen_page
from gpuproc.codecs.tiff.segments import DEFLATE, LZW, PACKBITS, STORED, segments_of
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import Tags

_ANY_TILE_PIXELS = 4096 * 4096


class Tiff(Format):
    name = "tiff"
    extensions = (".tif", ".tiff")
    carries = frozenset(("icc_profile", "palette", "nodata", "geo", "premultiplied", "unspecified"))

    def matches(self, start: bytes) -> bool:
        return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        warnings: list[str] = []
        with chosen_page(read, file_size, options, warnings.append) as (page, _, frames):
            channels, dtype = colors.delivered(page, options)
            orientation = colors.stated_orientation(page) if options.orient else 1
            spec = upright_spec(int(page.imagewidth), int(page.imagelength), channels, dtype, orientation)
            as_stored = colors.photometric_of(page) in (colors.BLACK_IS_ZERO, colors.RGB) or colors.gives_ids(
                page, options
            )
            as_stored &= orientation == 1 and colors.stored_alpha(page) != "premultiplied"
            segments = segments_of(page) if as_stored else None
            tags = fields.tags_of(page, channels, orientation, options)
            if (
                colors.photometric_of(page) != colors.PALETTE
                and dtype == np.uint16
                and page.bitspersample < 16
            ):
                tags = tags._replace(bits=int(page.bitspersample))
        return Header(
            self, spec, orientation, tags, segments=segments, frames=frames, warnings=tuple(warnings)
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        with chosen_page(from_memory(data), len(data), options, warn) as (page, number, _):
            _check_segments(page, len(data), warn)
            if colors.needs_libtiff(page, data):
                image = colors.by_libtiff(page, number, data)
            else:
                stored = page.asarray(squeeze=False, maxworkers=1)
                # From (planes, depth, height, width, samples), in which planes or samples is 1.
                samples = np.moveaxis(stored[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
                image = colors.interpret(samples, page, options)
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
            extratags=[
                (tag, kind, len(value) // fields.TYPE_BYTES[kind], value, True)
                for tag, (kind, value) in extra.items()
            ],
            metadata=None,
            software=False,
            maxworkers=1,
        )
        return [file.getbuffer()]


def _check_segments(page: Any, file_size: int, warn: Warn) -> None:
    """tifffile fills missing strips and tiles with zeros, and allocates whatever a tile claims."""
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
    """Some writers give it the size of a full strip. These codings come out short if bytes are missing."""
    if page.is_tiled or page.compression not in (STORED, LZW, DEFLATE, PACKBITS):
        return False
    file = page.parent.filehandle
    file.seek(min(page.dataoffsets[-1], file.size))
    try:
        page.decode(file.read(), len(page.dataoffsets) - 1)
    except (ValueError, RuntimeError):
        return False
    return True
