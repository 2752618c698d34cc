import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuproc.core.errors import InputError
from tests.codecs.files import (
    assert_same,
    by_pillow,
    decoded,
    encoded,
    in_pillow,
    noise,
    photograph,
    written_by,
)


def tiff(image, **options):
    return written_by(tifffile.imwrite, image, **options)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
def test_every_type_is_written_as_one_page(dtype, channels):
    for height, width in ((13, 19), (1, 1), (3, 4), (5, 1), (1, 5)):
        image = noise(channels, dtype, height, width)
        data = encoded("tif", image)
        (page,) = tifffile.TiffFile(io.BytesIO(data)).pages
        assert_same(page.asarray(), image)
        assert_same(decoded(data), image)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 16)},
        {"rowsperstrip": 2, "compression": "lzw", "predictor": True},
        {"compression": "zstd"},
        {"compression": "packbits"},
        {"byteorder": ">"},
        {"bigtiff": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_storage_changes_nothing(dtype, options):
    image = noise(3, dtype)
    assert_same(decoded(tiff(image, photometric="rgb", **options)), image)
    planes = np.moveaxis(image, 2, 0)
    assert_same(decoded(tiff(planes, photometric="rgb", planarconfig="separate", **options)), image)


@pytest.mark.parametrize(
    ("mode", "compression", "delivered"),
    [
        ("1", "group4", "L"),
        ("1", None, "L"),
        ("P", None, "RGB"),
        ("CMYK", None, "RGB"),
        ("RGB", "jpeg", "RGB"),
    ],
)
def test_colour_spaces_equal_pillows(mode, compression, delivered):
    data = by_pillow(Image.fromarray(photograph()).convert(mode), "TIFF", compression=compression)
    assert_same(decoded(data), np.asarray(in_pillow(data).convert(delivered)))


def test_white_is_zero_is_inverted():
    assert_same(decoded(tiff(noise(1), photometric="miniswhite")), 255 - noise(1))


def test_an_overview_is_not_a_page():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(noise(1))
        writer.write(noise(1)[::2, ::2], subfiletype=1)
    assert_same(decoded(file.getvalue()), noise(1))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tiff(np.zeros((5, 8, 8), "u1"), imagej=True, truncate=True), "several pages"),
        (tiff(np.zeros((5, 8, 8), "u1"), truncate=True), "several pages"),
        (tiff(np.zeros((8, 8, 5), "u1"), photometric="minisblack", planarconfig="contig"), "5 channels"),
        (tiff(np.zeros((8, 8), "c8")), "complex64"),
        (tiff(noise(), photometric="cielab"), "CIELAB"),
        (tiff(noise(), tile=(16, 16))[:-100], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_one_whole_image_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        decoded(data)
