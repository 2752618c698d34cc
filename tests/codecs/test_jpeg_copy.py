"""A JPEG copied with its coded data untouched and its private metadata left out."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.jpeg import without_metadata
from tests.codecs.files import (
    assert_same,
    by_pillow,
    decoded,
    exif_block,
    header_of,
    in_pillow,
    photograph,
    srgb_profile,
)
from tests.codecs.tagged import camera_exif, display_p3


def copied(data, **options):
    pieces = without_metadata(data, header_of(data, **options), ReadOptions(**options))
    return pieces and b"".join(pieces)


def segment(marker, body):
    return bytes((0xFF, marker)) + (len(body) + 2).to_bytes(2) + body


@pytest.mark.parametrize(
    "how",
    [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"dpi": (300, 150)}, {"subsampling": 0}],
)
def test_a_file_with_nothing_private_is_copied_byte_for_byte(how):
    data = by_pillow(photograph(), "JPEG", icc_profile=srgb_profile(), **how)
    assert copied(data) == data


def test_nothing_private_is_left_wherever_it_was():
    plain = by_pillow(photograph(), "JPEG", progressive=True)
    thumbnail = by_pillow(photograph(8, 8), "JPEG", comment="secret")
    hidden = b"".join(segment(marker, b"secret" + thumbnail) for marker in (0xE0, 0xE1, 0xE2, 0xED, 0xFE))
    last_scan = plain.rindex(b"\xff\xda")
    exif = segment(0xE1, b"Exif\0\0" + camera_exif(orientation=1))
    data = (
        plain[:20] + exif + hidden + b"secret" + plain[20:last_scan] + hidden + plain[last_scan:] + thumbnail
    )
    assert copied(data) == plain


def test_metadata_is_kept_when_asked_for_and_gps_only_then():
    data = by_pillow(photograph(), "JPEG", exif=b"Exif\0\0" + camera_exif(orientation=1), comment="hello")
    copy = in_pillow(copied(data, metadata=True))
    assert (copy.getexif()[271], copy.info["comment"], 34853 in copy.getexif()) == ("Maker", b"hello", False)
    assert in_pillow(copied(data, metadata=True, gps=True)).getexif().get_ifd(34853)[2] == (51, 28, 40)


def test_a_file_coded_as_rgb_stays_rgb():
    data = by_pillow(photograph(), "JPEG", keep_rgb=True)
    assert_same(np.asarray(in_pillow(copied(data))), np.asarray(in_pillow(data)))


def test_twelve_bits_are_copied():
    data = imagecodecs.jpeg8_encode(photograph().astype("u2") * 16, 90, bitspersample=12)
    assert_same(decoded(copied(data)), imagecodecs.jpeg8_decode(data))


def test_the_stored_grid_is_copied_with_no_orientation():
    turned = by_pillow(photograph(), "JPEG", exif=exif_block(6))
    assert copied(turned, orient=False) == by_pillow(photograph(), "JPEG")


def test_there_is_no_copy_where_it_would_show_other_pixels():
    picture = Image.fromarray(photograph())
    plain = by_pillow(picture, "JPEG")
    assert copied(by_pillow(picture, "JPEG", exif=exif_block(3))) is None
    assert copied(by_pillow(picture.convert("CMYK"), "JPEG")) is None
    assert copied(by_pillow(picture, "JPEG", icc_profile=display_p3()), srgb=True) is None
    assert copied(plain, bands=(2, 1, 0)) is None
    assert copied(plain[:-2] + plain) is None
    assert copied(by_pillow(picture, "PNG")) is None
    assert copied(plain, srgb=True) == plain
