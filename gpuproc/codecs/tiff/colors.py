"""What a TIFF page's samples mean, and how they become grey or RGB with straight alpha."""

import math
from typing import Any

import numpy as np

from gpuproc.codecs.base import ReadAt, ReadOptions
from gpuproc.codecs.color import cmyk_to_rgb, unpremultiplied
from gpuproc.codecs.npy import NUMERIC_TYPES
from gpuproc.codecs.orientation import ORIENTATION_TAG, upright
from gpuproc.codecs.reading import damaged, unsupported
from gpuproc.core.spec import Array, ceil_div
from gpuproc.core.tags import LastChannel

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR, CIELAB, ICCLAB = 0, 1, 2, 3, 5, 6, 8, 9
_OLD_JPEG, _JPEG = 6, 7
_PHOTOMETRIC_TAG = 262
# DNG's tag. MaxSampleValue is not used, since it is often just the brightest pixel.
WHITE_LEVEL_TAG = 50717
_STRETCHED_BITS = (1, 2, 4)
_LEAST_BLOCK_SAMPLES, _MOST_BLOCKS = 1 << 18, 16
_MEANINGS: dict[int, LastChannel] = {0: "unspecified", 1: "premultiplied"}
_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)


def photometric_of(page: Any) -> int:
    # Scientific writers often leave the tag out, and do not mean "white is zero" by that.
    return int(page.photometric) if _PHOTOMETRIC_TAG in page.tags else BLACK_IS_ZERO


def stated_orientation(page: Any) -> int:
    stated = page.tags.valueof(ORIENTATION_TAG, 1)
    return int(stated) if stated in range(1, 9) else 1


def stored_alpha(page: Any) -> LastChannel:
    """Return the meaning of the sample that becomes the second of two channels, or else the fourth."""
    index = 4 if photometric_of(page) == CMYK else 3 if page.samplesperpixel > 2 else 1
    extra = index - page.samplesperpixel + len(page.extrasamples)
    if 0 <= extra < len(page.extrasamples):
        return _MEANINGS.get(page.extrasamples[extra], "alpha")
    # Old writers leave the tag out of RGBA. A second band of grey is as likely to be data.
    is_bands = page.samplesperpixel > 1 and photometric_of(page) in (WHITE_IS_ZERO, BLACK_IS_ZERO)
    return "unspecified" if is_bands and page.samplesperpixel != 3 else "alpha"


def gives_ids(page: Any, options: ReadOptions) -> bool:
    return options.palette_ids and photometric_of(page) == PALETTE


def is_bit_mask(page: Any, options: ReadOptions) -> bool:
    is_grey = photometric_of(page) in (WHITE_IS_ZERO, BLACK_IS_ZERO)
    return options.palette_ids and is_grey and page.bitspersample == page.samplesperpixel == 1


def is_converted(page: Any, options: ReadOptions) -> bool:
    """True if the samples are converted to other colours, so that tags about their values do not apply."""
    return photometric_of(page) in (PALETTE, CMYK, CIELAB, ICCLAB) and not gives_ids(page, options)


def stretch(page: Any, options: ReadOptions) -> tuple[int, int]:
    """Return `(gain, shift)`. Unless converted, a first sample is decoded as `gain * sample + shift`."""
    if page.dtype.kind not in "ub" or photometric_of(page) == PALETTE:
        return 1, 0
    greatest = (1 << page.bitspersample) - 1
    gain = 255 // greatest if page.bitspersample in _STRETCHED_BITS and not is_bit_mask(page, options) else 1
    return (-gain, gain * greatest) if photometric_of(page) == WHITE_IS_ZERO else (gain, 0)


def white_of(page: Any) -> int:
    """Return the white level of the decoded samples, or 0 if it is the greatest value of their type."""
    if page.bitspersample in _STRETCHED_BITS or photometric_of(page) not in (
        WHITE_IS_ZERO,
        BLACK_IS_ZERO,
        RGB,
        YCBCR,
    ):
        return 0
    stated = page.tags.valueof(WHITE_LEVEL_TAG, 0)
    stated = stated[0] if isinstance(stated, tuple) and stated else stated
    return stated if isinstance(stated, int) and stated else (1 << page.bitspersample) - 1


def delivered(page: Any, options: ReadOptions) -> tuple[int, np.dtype[Any]]:
    """Return the number of channels and the element type of the decoded pixels."""
    photometric, samples, bits = photometric_of(page), int(page.samplesperpixel), page.bitspersample
    dtype = _UINT8 if page.dtype == np.bool_ else page.dtype
    if dtype not in NUMERIC_TYPES or not isinstance(bits, int):
        raise unsupported(
            f"TIFF samples of {bits} bits ({page.dtype}) are not supported;"
            " save it with plain integers or floats first"
        )
    if samples < 1:
        raise damaged("damaged TIFF: it has no channels")
    whole = dtype in (_UINT8, _UINT16) and bits == 8 * dtype.itemsize
    if photometric == PALETTE and samples == 1:
        return (1, dtype) if options.palette_ids else (3, palette_of(page).dtype)
    if photometric == CMYK and samples in (4, 5) and whole:
        return samples - 1, dtype
    if (
        photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB)
        or (photometric in (CIELAB, ICCLAB) and samples in (3, 4) and whole)
        or (photometric == YCBCR and (samples == 1 or _is_plain_jpeg(page) or (samples, bits) == (3, 8)))
    ):
        return samples, dtype
    kind = getattr(page.photometric, "name", photometric)
    raise unsupported(
        f"a TIFF of {samples} {dtype} channels in colour space {kind} is not supported;"
        " save it as grey or RGB first"
    )


def palette_of(page: Any) -> Array:
    """Return the palette's colours, as 8 bits where that is enough or the ids have at most 8 bits.

    TIFF palettes have 16 bits, but some writers put 8-bit colours in the low byte.
    """
    colors = page.colormap.T.astype(np.uint16)
    if colors.max() < 256:
        return colors.astype(np.uint8)
    if page.bitspersample <= 8 or not (colors % 257).any() or not (colors % 256).any():
        return (colors >> 8).astype(np.uint8)
    return colors


def needs_libtiff(page: Any, read: ReadAt) -> bool:
    """True for YCbCr and for old-style JPEG strips with no headers, which tifffile cannot convert."""
    if page.compression == _OLD_JPEG:
        return any(read(offset, 2) != b"\xff\xd8" for offset in page.dataoffsets)
    return photometric_of(page) == YCBCR and page.samplesperpixel == 3 and not _is_plain_jpeg(page)


def by_libtiff(page: Any, data: bytes) -> Array:
    """Decode the first page of `data` with libtiff."""
    from imagecodecs import tiff_decode

    if page.compression not in (_OLD_JPEG, _JPEG):
        _check_whole(page, data)
    image = tiff_decode(data, 0, asrgb=True)[..., : page.samplesperpixel]
    # libtiff mirrors the image for its orientation, but never transposes it. Undo that.
    return upright(image, (stated_orientation(page) - 1) % 4 + 1)


def interpret(samples: Array, page: Any, options: ReadOptions) -> Array:
    """Convert the samples to delivered pixels. Conversions that take much memory go by blocks of rows."""
    blocks = min(samples.size // _LEAST_BLOCK_SAMPLES, _MOST_BLOCKS, len(samples))
    if blocks < 2 or not (
        photometric_of(page) in (CMYK, CIELAB, ICCLAB) or stored_alpha(page) == "premultiplied"
    ):
        return _interpreted(samples, page, options)
    channels, dtype = delivered(page, options)
    image = np.empty((*samples.shape[:2], channels), dtype)
    for source, target in zip(np.array_split(samples, blocks), np.array_split(image, blocks), strict=True):
        target[...] = _interpreted(source, page, options)
    return image


def _interpreted(samples: Array, page: Any, options: ReadOptions) -> Array:
    photometric, bits = photometric_of(page), page.bitspersample
    if samples.dtype == np.bool_:
        samples = samples.astype(np.uint8)
    if photometric == PALETTE:
        return samples if options.palette_ids else palette_of(page)[samples[..., 0]]
    if photometric == CMYK:
        if stored_alpha(page) == "premultiplied":
            samples = unpremultiplied(samples)
        return np.dstack([cmyk_to_rgb(samples, page.iccprofile), samples[..., 4:]])
    if samples.dtype.kind == "u":
        greatest = (1 << bits) - 1
        if photometric == WHITE_IS_ZERO:
            samples[..., 0] = greatest - samples[..., 0]
        if bits in _STRETCHED_BITS and not is_bit_mask(page, options):
            samples = samples * np.uint8(255 // greatest)
    if photometric in (CIELAB, ICCLAB):
        samples[..., :3] = _lab_to_rgb(samples[..., :3], signed=photometric == CIELAB)
    if stored_alpha(page) == "premultiplied":
        samples[..., :4] = unpremultiplied(samples[..., :4])
    return samples


def _is_plain_jpeg(page: Any) -> bool:
    return page.compression in (_OLD_JPEG, _JPEG) and page.planarconfig == 1


def _check_whole(page: Any, data: bytes) -> None:
    """Check the length of each strip or tile. libtiff's RGB reader hides those that it cannot read."""
    from tifffile import TIFF

    across, down = page.subsampling or (2, 2)
    width, height = (
        (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
    )
    for number, (offset, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
        top = number % math.ceil(page.imagelength / height) * height
        rows = height if page.is_tiled else min(height, page.imagelength - top)
        needed = ceil_div(width, across) * ceil_div(rows, down) * (across * down + 2)
        room = ceil_div(width, across) * ceil_div(height, down) * (across * down + 2)
        expanded = TIFF.DECOMPRESSORS[page.compression](data[offset : offset + size], out=room)
        if len(expanded) < (needed if page.planarconfig == 1 else width * rows):
            raise damaged("damaged TIFF: a strip or tile ends before its last row")


def _lab_to_rgb(lab: Array, signed: bool) -> Array:
    """To sRGB from a D50 white, by Little CMS."""
    greatest = np.iinfo(lab.dtype).max
    half = lab.dtype.type(greatest // 2 + 1)
    unsigned = lab ^ np.array([0, half, half], lab.dtype) if signed else lab
    if lab.dtype == _UINT8:
        from PIL import Image

        planes = [Image.fromarray(unsigned[..., index]) for index in range(3)]
        return np.asarray(Image.merge("LAB", planes).convert("RGB"))
    from imagecodecs import cms_profile, cms_transform

    values = (unsigned - (0.0, half, half)) * (100 / greatest, 1 / 256, 1 / 256)
    profiles = cms_profile("lab4"), cms_profile("srgb")
    return cms_transform(values, *profiles, colorspace="lab", outcolorspace="rgb", outdtype=lab.dtype)
