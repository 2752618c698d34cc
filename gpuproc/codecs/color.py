"""Colour profiles, alpha and sample depth, as all the formats treat them."""

from contextlib import suppress
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags

_ICC_HEADER_BYTES = 128
# Little CMS otherwise takes 16 bits through a coarse table.
_NO_OPTIMIZATION = 0x100


def fitting_profile(profile: bytes | None, channels: int) -> bytes | None:
    """Return the profile if it is complete and suits the channels: a grey or CMYK one is wrong on RGB."""
    if not isinstance(profile, bytes) or len(profile) < _ICC_HEADER_BYTES or profile[36:40] != b"acsp":
        return None
    whole = int.from_bytes(profile[:4]) <= len(profile)
    return profile if whole and profile[16:20] == (b"RGB " if channels >= 3 else b"GRAY") else None


def through_profile(pixels: Array, profile: bytes, space: str) -> Array:
    """Convert 8 or 16-bit "gray", "rgb" or "cmyk" pixels to sRGB. A bad profile raises RuntimeError."""
    from imagecodecs import cms_profile, cms_transform

    return cms_transform(
        np.ascontiguousarray(pixels),
        profile,
        cms_profile("srgb"),
        colorspace=space,
        planar=False,
        outcolorspace="rgb",
        flags=_NO_OPTIMIZATION if pixels.itemsize > 1 else 0,
    )


def cmyk_to_rgb(pixels: Array, profile: bytes | None) -> Array:
    """Convert 8 or 16-bit CMYK to sRGB. Channels after the fourth are ignored.

    Without a CMYK profile that Little CMS can use, `R = (1 - C)(1 - K)`.
    """
    inks = pixels[..., :4]
    if isinstance(profile, bytes) and profile[16:20] == b"CMYK":
        with suppress(RuntimeError):
            return through_profile(inks, profile, "cmyk")
    inverted, greatest = ~inks, np.iinfo(inks.dtype).max
    product = inverted[..., :3] * inverted[..., 3:4].astype(f"u{2 * inverted.itemsize}")
    return ((product + greatest // 2) // greatest).astype(inverted.dtype)


def unpremultiplied(image: Array) -> Array:
    """Divide the colours by the last channel, where it is above 0. Integers round down, as in Pillow."""
    exact: Any = np.float32 if image.itemsize == 1 else np.float64
    colors, alpha = image[..., :-1].astype(exact), image[..., -1:]
    if image.dtype.kind != "f":
        limits = np.iinfo(image.dtype)
        colors *= np.where(alpha > 0, exact(limits.max), exact(1))
    straight = image.copy()
    with np.errstate(all="ignore"):
        np.divide(colors, alpha, out=colors, where=alpha > 0)
        straight[..., :-1] = colors if image.dtype.kind == "f" else colors.clip(limits.min, limits.max)
    return straight


def for_straight_alpha(image: Array, tags: Tags) -> Array:
    """Prepare an image for a format with only straight alpha: contiguous, and in native byte order."""
    spec = Spec.of(image)
    # Codecs also check the stride of an axis of length 1, and only a reshape resets it.
    image = np.ascontiguousarray(image, image.dtype.newbyteorder("=")).ravel().reshape(spec.shape)
    return (
        unpremultiplied(image) if tags.last_channel == "premultiplied" and spec.channels in (2, 4) else image
    )


def is_narrow(tags: Tags) -> bool:
    """True if the cICP says that black is 16 and white 235, as in video."""
    return tags.cicp is not None and not tags.cicp[3]


def full_range(image: Array, tags: Tags) -> Array:
    """Stretch narrow-range colours to the full range of their depth. Alpha is always full range."""
    if not is_narrow(tags) or image.dtype.kind != "u":
        return image
    bits = tags.bits or 8 * image.itemsize
    step, white = 2.0 ** (bits - 8), 2**bits - 1
    levels = np.rint((np.arange(white + 1) - 16 * step) * (white / (219 * step))).clip(0, white)
    stretched = levels.astype(image.dtype).take(image, mode="clip")
    if image.ndim == 3 and image.shape[2] in (2, 4):
        stretched[..., -1] = image[..., -1]
    return stretched


def with_new_white(image: Array, white: int, wanted: int) -> Array:
    """Unsigned samples scaled so that `white` becomes `wanted`, in the same type."""
    levels = (np.arange(white + 1) * wanted + white // 2) // white
    return levels.astype(image.dtype).take(image, mode="clip")


def within_depth(image: Array, tags: Tags) -> Array:
    """Clamp samples to the depth that they were read at, since a sharp filter can overshoot it."""
    return np.minimum(image, np.uint16(2**tags.bits - 1)) if tags.bits and image.dtype == np.uint16 else image


def stored_bits(image: Array, tags: Tags, most: int, label: str) -> int:
    """Return the depth to write integers at: the one they were read at, or else the format's greatest."""
    if image.dtype != np.uint16:
        return 8 * image.itemsize
    bits = min(tags.bits or most, most)
    if bits < 16 and (greatest := int(image.max())) >> bits:
        raise InputError(
            f"{label} of {bits} bits cannot hold the value {greatest:,}; write .png or .tif instead"
        )
    return bits


def cicp_of(primaries: int, transfer: int) -> bytes | None:
    """Return the cICP of full-range RGB, or None if it is sRGB (the default) or unspecified."""
    primaries, transfer = 1 if primaries == 2 else primaries, 13 if transfer == 2 else transfer
    ordinary = (primaries, transfer) == (1, 13) or not (0 < primaries < 256 and 0 < transfer < 256)
    return None if ordinary else bytes((primaries, transfer, 0, 1))
