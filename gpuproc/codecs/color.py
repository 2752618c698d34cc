"""The little that is done about colour: ICC profiles are carried along, and never applied."""

import numpy as np

from gpuproc.core.spec import Array

_ICC_HEADER_BYTES = 128


def fitting_profile(profile: bytes | None, channels: int) -> bytes | None:
    """The profile if it is whole and describes such pixels: a grey or CMYK one is wrong on RGB."""
    if not isinstance(profile, bytes) or len(profile) < _ICC_HEADER_BYTES or profile[36:40] != b"acsp":
        return None
    whole = int.from_bytes(profile[:4]) <= len(profile)
    return profile if whole and profile[16:20] == (b"RGB " if channels >= 3 else b"GRAY") else None


def inverted_cmyk_to_rgb(inverted: Array) -> Array:
    """8-bit CMYK in which 255 is no ink, as JPEG stores it."""
    product = inverted[..., :3] * inverted[..., 3:].astype(np.uint16)
    return ((product + 127) // 255).astype(np.uint8)
