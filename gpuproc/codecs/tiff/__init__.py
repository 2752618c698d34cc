"""TIFF, through tifffile: one page of any element type, in strips or tiles, interleaved or planar."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, WriteOptions
from gpuproc.codecs.color import fitting_profile, inverted_cmyk_to_rgb
from gpuproc.codecs.npy import NUMERIC_TYPES
from gpuproc.codecs.orientation import ORIENTATION_TAG, upright, upright_spec
from gpuproc.codecs.reading import Stream, blame_file, from_memory, several_images
from gpuproc.codecs.tiff.directory import is_deflated
from gpuproc.codecs.tiff.segments import segments_of
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Bytes, Spec

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_JPEG_COMPRESSIONS = (6, 7)
_PHOTOMETRIC_TAG, _DNG_TAG = 262, 50706
_MAX_OVERVIEWS = 64
_ANY_TILE_PIXELS = 4096 * 4096
_UINT8 = np.dtype(np.uint8)


class Tiff(Format):
    name = "tiff"
    extensions = (".tif", ".tiff")

    def matches(self, start: bytes) -> bool:
        return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        with _only_page(read, file_size) as page:
            channels, dtype = _delivered(page)
            stated = page.tags.valueof(ORIENTATION_TAG, 1)
            orientation = int(stated) if stated in range(1, 9) else 1
            spec = upright_spec(int(page.imagewidth), int(page.imagelength), channels, dtype, orientation)
            as_stored = orientation == 1 and _photometric(page) in (_BLACK_IS_ZERO, _RGB)
            segments = segments_of(page) if as_stored else None
            profile = fitting_profile(page.iccprofile, channels)
            return Header(self, spec, orientation, profile, segments=segments)

    def decode(self, data: Bytes, header: Header) -> Array:
        with _only_page(from_memory(data), len(data)) as page:
            _check_segments(page, len(data))
            stored = page.asarray(squeeze=False, maxworkers=1)
            # From (planes, depth, height, width, samples), in which planes or samples is 1.
            samples = np.moveaxis(stored[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
            image = _interpret(samples, page)
            return upright(image[..., 0] if image.shape[2] == 1 else image, header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in NUMERIC_TYPES

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        import tifffile

        spec = Spec.of(image)
        compress = is_deflated(spec.dtype)
        file = io.BytesIO()
        tifffile.imwrite(
            file,
            image.reshape(spec.shape),
            photometric="rgb" if spec.channels >= 3 else "minisblack",
            planarconfig="contig" if spec.channels > 1 else None,
            extrasamples=["unassalpha"] if spec.channels in (2, 4) else None,
            compression="zlib" if compress else None,
            compressionargs={"level": 1} if compress else None,
            predictor=compress,
            iccprofile=fitting_profile(options.icc_profile, spec.channels),
            metadata=None,
            software=False,
            maxworkers=1,
        )
        return [file.getbuffer()]


@contextmanager
def _only_page(read: ReadAt, file_size: int) -> Iterator[Any]:
    """The file's one full-size page. Thumbnails, overviews and masks do not count as further pages."""
    import tifffile

    stream: Any = Stream(read, file_size)
    # tifffile would otherwise walk every page of some microscopes' files on opening.
    vendors: Any = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False}
    with blame_file("TIFF"), tifffile.TiffFile(stream, **vendors) as tiff:
        pages = []
        for index, page in enumerate(tiff.pages):
            if not page.aspage().subfiletype & 0b101:
                pages.append(page.aspage())
            if len(pages) > 1 or index > _MAX_OVERVIEWS:
                raise several_images("pages")
        if not pages or _DNG_TAG in pages[0].tags:
            raise InputError("the TIFF has no full-size image: it is truncated, or a camera's raw file")
        if pages[0].imagedepth != 1 or _is_stack(tiff, pages[0]):
            raise several_images("pages")
        yield pages[0]


def _is_stack(tiff: Any, page: Any) -> bool:
    """Large stacks have one directory, and tell of their other planes only in the description."""
    if page.is_imagej:
        return tiff.imagej_metadata.get("images", 1) > 1
    return page.is_stk or '"truncated": true' in page.description


def _photometric(page: Any) -> int:
    # Scientific writers often leave the tag out, and do not mean "white is zero" by that.
    return int(page.photometric) if _PHOTOMETRIC_TAG in page.tags else _BLACK_IS_ZERO


def _delivered(page: Any) -> tuple[int, np.dtype[Any]]:
    photometric, samples = _photometric(page), int(page.samplesperpixel)
    dtype = _UINT8 if page.dtype == np.bool_ else page.dtype
    if dtype not in NUMERIC_TYPES or not isinstance(page.bitspersample, int):
        raise InputError(f"TIFF samples of {page.bitspersample} bits ({page.dtype}) are not supported")
    if not 1 <= samples <= 4:
        raise InputError(f"the TIFF has {samples} channels; an image has 1 to 4")
    if photometric == _PALETTE and samples == 1:
        return 3, _palette(page).dtype
    if photometric == _CMYK and samples == 4 and page.bitspersample == 8 and dtype == _UINT8:
        return 3, _UINT8
    decoded_to_rgb = (
        photometric == _YCBCR and page.compression in _JPEG_COMPRESSIONS and page.planarconfig == 1
    )
    if photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or decoded_to_rgb:
        return samples, dtype
    kind = getattr(page.photometric, "name", photometric)
    raise InputError(f"a TIFF of {samples} {dtype} channels in colour space {kind} is not supported")


def _palette(page: Any) -> Array:
    """TIFF palettes have 16 bits, into which most writers put 8: in the low byte, the high, or both."""
    colors = page.colormap.T.astype(np.uint16)
    if colors.max() < 256:
        return colors.astype(np.uint8)
    if not (colors % 257).any() or not (colors % 256).any():
        return (colors >> 8).astype(np.uint8)
    return colors


def _check_segments(page: Any, file_size: int) -> None:
    """tifffile fills missing strips and tiles with zeros, and allocates whatever a tile claims."""
    offsets, sizes = page.dataoffsets, page.databytecounts
    if not len(offsets) == len(sizes) == math.prod(page.chunked):
        raise InputError("damaged TIFF: it lists the wrong number of strips or tiles")
    if any(offset + size > file_size for offset, size in zip(offsets, sizes, strict=True)):
        raise InputError("the TIFF is truncated")
    # An offset and a size that are both zero mark a tile that a sparse file leaves out on purpose.
    if any((offset == 0) != (size == 0) for offset, size in zip(offsets, sizes, strict=True)):
        raise InputError("damaged TIFF: a strip or tile is empty")
    tile_pixels = page.tilewidth * page.tilelength * page.tiledepth
    if tile_pixels > max(_ANY_TILE_PIXELS, 4 * page.imagewidth * page.imagelength):
        raise InputError("damaged TIFF: its tiles are far larger than the image")


def _interpret(samples: Array, page: Any) -> Array:
    photometric, bits = _photometric(page), page.bitspersample
    if samples.dtype == np.bool_:
        samples = samples.astype(np.uint8)
    if photometric == _PALETTE:
        return _palette(page)[samples[..., 0]]
    if photometric == _CMYK:
        return inverted_cmyk_to_rgb(255 - samples)
    if samples.dtype.kind != "u":
        return samples
    greatest = (1 << bits) - 1
    if photometric == _WHITE_IS_ZERO:
        samples[..., 0] = greatest - samples[..., 0]
    return samples * np.uint8(255 // greatest) if bits in (1, 2, 4) else samples
