"""EXIF orientation and ICC profiles."""

import struct

import numpy as np
import pytest
import tifffile
from PIL import ImageOps

from gpuproc.codecs.orientation import exif_orientation
from tests.codecs.files import (
    assert_same,
    by_pillow,
    decoded,
    encoded,
    exif_block,
    header_of,
    in_pillow,
    noise,
    srgb_profile,
    written_by,
)

CARRIERS = {"png": "PNG", "jpg": "JPEG", "tif": "TIFF", "webp": "WEBP", "avif": "AVIF"}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("plugin", ["PNG", "JPEG", "WEBP", "AVIF"])
def test_pixels_come_upright(plugin, channels, orientation):
    data = by_pillow(noise(channels), plugin, exif=exif_block(orientation))
    assert_same(decoded(data), np.asarray(ImageOps.exif_transpose(in_pillow(data))))
    assert header_of(data).orientation == orientation
    assert_same(decoded(data, orient=False), np.asarray(in_pillow(data)))


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (8, 1), (3, 2), (6, 3), (9, 0)])
def test_a_tiff_comes_upright(orientation, turns):
    image = noise(3, "u2")
    data = written_by(tifffile.imwrite, image, extratags=[(274, "H", 1, orientation)])
    assert_same(decoded(data), np.rot90(image, turns))
    assert_same(decoded(data, orient=False), image)


def test_exif_of_either_byte_order_or_damaged():
    little = b"II*\0" + struct.pack("<IHHHIHH", 8, 1, 274, 3, 1, 6, 0)
    big = b"MM\0*" + struct.pack(">IHHHIHH", 8, 1, 274, 3, 1, 6, 0)
    assert exif_orientation(little) == exif_orientation(big) == 6
    assert {exif_orientation(big[:size]) for size in range(len(big) - 3)} == {1}
    assert exif_orientation(exif_block(9)) == 1


@pytest.mark.parametrize("padding", [0, 150_000])
@pytest.mark.parametrize("extension", CARRIERS)
def test_a_profile_is_read_and_written(extension, padding):
    profile = srgb_profile() + np.random.default_rng(0).bytes(padding)
    assert header_of(by_pillow(noise(), CARRIERS[extension], icc_profile=profile)).tags.icc_profile == profile
    ours = in_pillow(encoded(extension, noise(), icc_profile=profile))
    assert ours.info["icc_profile"] == profile
    assert_same(np.asarray(ours), np.asarray(in_pillow(encoded(extension, noise()))))


@pytest.mark.parametrize("extension", CARRIERS)
def test_a_profile_of_other_pixels_is_left_out(extension):
    assert not in_pillow(encoded(extension, noise(1), icc_profile=srgb_profile())).info.get("icc_profile")
    cmyk = srgb_profile().replace(b"RGB ", b"CMYK", 1)
    assert header_of(by_pillow(noise(), CARRIERS[extension], icc_profile=cmyk)).tags.icc_profile is None
