"""TIFF, through tifffile: a page of any element type, in strips or tiles, interleaved or planar."""

import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuproc.codecs.base import Format, Header, Pieces, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.npy import NUMERIC_TYPES
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import from_memory
from gpuproc.codecs.tiff import colors, fields, holes, windows
from gpuproc.codecs.tiff.directory import is_deflated
from gpuproc.codecs.tiff.entries import TYPE_BYTES
from gpuproc.codecs.tiff.exif import with_exif
from gpuproc.codecs.tiff.pages import Page, chosen_page
from gpuproc.codecs.tiff.resolution import ACROSS_TAG, DOWN_TAG, UNIT_TAG
from gpuproc.codecs.tiff.segments import check_segments, segments_of
from gpuproc.codecs.windows import window_spec
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Array, Bytes, Rectangle, Spec
from gpuproc.core.tags import Tags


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
            pieces = None
            if options.window and 0 < spec.width <= MAX_SIDE and 0 < spec.height <= MAX_SIDE:
                for each in (page,) if chosen.mask is None else (page, chosen.mask):
                    check_segments(each, file_size, options, warnings.append)
                if pieces := windows.pieces_of(chosen, spec, orientation, options):
                    spec = window_spec(spec, options.window)
            nodata, marking = _nodata(chosen, file_size, spec, pieces, options)
            if nodata is not None:
                tags = tags._replace(nodata=nodata)
            as_stored = colors.photometric_of(page) in (colors.BLACK_IS_ZERO, colors.RGB) or colors.gives_ids(
                page, options
            )
            as_stored &= orientation == 1 and colors.stored_alpha(page) != "premultiplied" and not marking
            segments = segments_of(page) if as_stored and not pieces else None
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
            frame_index=chosen.frames if frames > 1 or marking or pieces else None,
            pieces=pieces,
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        with chosen_page(from_memory(data), len(data), header.frame_index, options, warn) as chosen:
            window = None
            if header.pieces and options.window:
                window = windows.stored_window(chosen.page, options.window, header.orientation)
            image, empty = _pixels(chosen, len(data), window, header.parsed is not None, options, warn)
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
    chosen: Page, size: int, spec: Spec, pieces: Pieces | None, options: ReadOptions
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
        if (marker := _unused_marker(chosen, size, spec, pieces, options)) is None:
            return None, None
    return marker, holes.Marking(marker, is_stated=False)


def _unused_marker(
    chosen: Page, size: int, spec: Spec, pieces: Pieces | None, options: ReadOptions
) -> int | None:
    """Choose a no-data value from the pixels of the whole page, so that all its windows have the same."""

    def part(window: Rectangle | None) -> tuple[Array, Array]:
        image, empty = _pixels(chosen, size, window, True, options, lambda message: None)
        return image, np.zeros(1, bool) if empty is None else empty

    if pieces is None:
        whole = [part(None)]
        return holes.unused_marker(lambda: whole, spec.dtype)
    known, key = chosen.frames.markers, (options.frame or 0, options.palette_ids)
    if key not in known:
        known[key] = holes.unused_marker(lambda: map(part, windows.covering_windows(chosen.page)), spec.dtype)
    return known[key]


def _pixels(
    chosen: Page, size: int, window: Rectangle | None, finds_holes: bool, options: ReadOptions, warn: Warn
) -> tuple[Array, Array | None]:
    """Decode to (height, width, channels) on the stored grid, and find the holes if asked to."""
    page, empty = chosen.page, None
    if window is None:  # For a window, `read_header` has checked them.
        check_segments(page, size, options, warn)
    if colors.needs_libtiff(page, chosen.read):
        image = colors.by_libtiff(page, chosen.read(0, size))
    else:
        samples = _samples(page, chosen.read, window)
        if finds_holes:
            stated, is_rounded = fields.nodata_of(page)
            empty = None if stated is None else holes.holes_among(samples, stated, is_rounded)
        image = colors.interpret(samples, page, options)
    if finds_holes and chosen.mask is not None:
        if window is None:
            check_segments(chosen.mask, size, options, warn)
        masked = _samples(chosen.mask, chosen.read, window) == 0
        masked = masked if masked.shape[2] == image.shape[2] else masked[..., :1]
        empty = masked if empty is None else empty | masked
    return image, empty


def _samples(page: Any, read: ReadAt, window: Rectangle | None) -> Array:
    if window is not None:
        return windows.samples_in(page, read, window)
    stored = page.asarray(squeeze=False, maxworkers=1)
    # From (planes, depth, height, width, samples), in which planes or samples is 1.
    return np.moveaxis(stored[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)


FORMATS = (Tiff(),)
