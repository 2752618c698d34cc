"""Pixels converted to sRGB from the colour space that their tags state, on the host, by Little CMS."""

import struct
from functools import lru_cache

import numpy as np

from gpuproc.codecs.base import Header
from gpuproc.codecs.color import full_range, is_narrow, through_profile, unpremultiplied, with_new_white
from gpuproc.codecs.reading import unsupported
from gpuproc.core.spec import Array
from gpuproc.core.tags import Tags

_TYPES = tuple(map(np.dtype, ("u1", "u2", "f4")))
_WITHOUT = "leave out --srgb to keep its values as they are"
_D65, _BT709, _SRGB_CURVE = (0.3127, 0.329), 1, 13
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
# White, red, green and blue as x and y, by their numbers in ITU-T H.273.
_PRIMARIES = {
    _BT709: (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
# The power and the offset of each curve, and the end and the slope of its straight part.
_CURVES = {
    **dict.fromkeys((1, 6, 14, 15), (1 / 0.45, 0.099, 0.081, 4.5)),
    4: (2.2, 0, 0, 1),
    5: (2.8, 0, 0, 1),
    8: (1, 0, 0, 1),
    _SRGB_CURVE: (2.4, 0.055, 0.04045, 12.92),
    17: (2.6, 0, 0, 1),
}
# Writers put 1 / 2.2 in gAMA to stand for sRGB's curve.
_SRGB_GAMMAS = range(45450, 45460)


def converted_header(stored: Header) -> Header:
    """Return the header after conversion, which no GPU decoder takes, or `stored` if it is already sRGB."""
    tags, spec = stored.tags, stored.spec
    if _profile(tags) is None and not is_narrow(tags):
        return stored
    if spec.dtype not in _TYPES:
        raise unsupported(f"{spec.dtype} samples have no white to convert to sRGB by; {_WITHOUT}")
    tags = tags.without_color()
    if tags.last_channel == "premultiplied":
        tags = tags._replace(last_channel="alpha")
    return Header(
        stored.format,
        spec,
        stored.orientation,
        tags,
        progressive=stored.progressive,
        frames=stored.frames,
        warnings=stored.warnings,
        whole=stored,
        frame_index=stored.frame_index,
    )


def converted(image: Array, tags: Tags) -> Array:
    """Convert to sRGB in the same type and depth. Alpha, further channels and no-data are unchanged."""
    profile = _profile(tags)
    if profile is None and not is_narrow(tags):
        return image
    pixels = full_range(image, tags).reshape(*image.shape[:2], -1)
    is_premultiplied = tags.last_channel == "premultiplied" and pixels.shape[2] in (2, 4)
    pixels = unpremultiplied(pixels) if is_premultiplied else pixels.copy()
    colors = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if profile:
        white, greatest = tags.white, 256**image.itemsize - 1
        shown = _transformed(with_new_white(colors, white, greatest) if white else colors, profile)
        is_data = colors != tags.nodata if tags.nodata is not None else True
        np.copyto(colors, with_new_white(shown, greatest, white) if white else shown, where=is_data)
    return pixels.reshape(image.shape)


def _transformed(colors: Array, profile: bytes) -> Array:
    if colors.shape[2] == 3:
        return through_profile(colors, profile, "rgb")
    if profile[16:20] == b"GRAY":
        return through_profile(colors[..., 0], profile, "gray")[..., 1:2]
    return through_profile(colors.repeat(3, axis=2), profile, "rgb")[..., 1:2]


def _profile(tags: Tags) -> bytes | None:
    """Return the profile to convert from, or None if the tags state no colour space, or sRGB."""
    stated = tags.icc_profile, tags.cicp, tags.gamma, tags.chromaticities
    return _profile_of(*stated) if any(stated) else None


@lru_cache(16)
def _profile_of(
    profile: bytes | None, cicp: bytes | None, gamma: bytes | None, chromaticities: bytes | None
) -> bytes | None:
    """Choose or build the profile. The tags have the order of precedence that PNG gives them."""
    try:
        if cicp and cicp[0] in _PRIMARIES and cicp[1] in _CURVES:
            profile = _made_profile(_PRIMARIES[cicp[0]], _CURVES[cicp[1]])
        elif cicp and not profile:
            raise unsupported(
                f"its colour space (cICP primaries {cicp[0]}, transfer {cicp[1]}) is HDR or unusual, "
                f"and is not converted to sRGB; {_WITHOUT}"
            )
        elif not profile:
            power = int.from_bytes(gamma or b"")
            curve = (
                (100_000 / power, 0, 0, 1) if power and power not in _SRGB_GAMMAS else _CURVES[_SRGB_CURVE]
            )
            points = tuple(each / 100_000 for each in struct.unpack(">8I", chromaticities or bytes(32)))
            profile = _made_profile(points if any(points) else _PRIMARIES[_BT709], curve)
        return None if _changes_nothing(profile) else profile
    except RuntimeError:
        raise unsupported(f"its colour profile cannot be read, so it is not converted; {_WITHOUT}") from None


def _made_profile(points: tuple[float, ...], curve: tuple[float, float, float, float]) -> bytes:
    from imagecodecs import cms_profile

    power, offset, knee, slope = curve
    coded = np.linspace(0, 1, 4096)
    light = np.where(coded < knee, coded / slope, ((coded + offset) / (1 + offset)) ** power)
    table = np.rint(light * 65535).astype(np.uint16)
    return cms_profile("rgb", whitepoint=points[:2], primaries=points[2:], transferfunction=table)


def _changes_nothing(profile: bytes) -> bool:
    """True if the profile acts as sRGB. There are many such profiles, so their names cannot be trusted."""
    levels = np.array([0, 4, 12, 32, 64, 96, 128, 160, 192, 224, 255], np.uint8)
    channels = 1 if profile[16:20] == b"GRAY" else 3
    colors = np.stack(np.meshgrid(*[levels] * channels), axis=-1).reshape(len(levels), -1, channels)
    return bool(np.abs(_transformed(colors, profile).astype(int) - colors).max() <= 1)
