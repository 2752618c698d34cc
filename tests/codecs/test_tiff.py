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
        (tiff(noise(), photometric="itulab"), "ITULAB"),
        (tiff(noise(), tile=(16, 16))[:-100], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_one_whole_image_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        decoded(data)


def with_tags(data, **tags):
    file = io.BytesIO(data)
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


@pytest.mark.parametrize("space", ["cielab", "icclab"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_lab_becomes_srgb(dtype, space):
    # Red, white, grey and a pale blue of sRGB, under D50.
    lab = np.array([[[54.29, 80.80, 69.89], [100, 0, 0], [53.59, 0, 0], [61.98, -8.41, -31.36]]])
    greatest = np.iinfo(dtype).max
    step = (greatest + 1) // 256
    stored = np.round(lab * (greatest / 100, step, step)).astype(int) + (
        0,
        128 * step,
        128 * step,
    ) * np.array(space == "icclab")
    image = decoded(tiff(stored.astype(dtype), photometric=space))
    assert image.dtype == dtype
    assert np.abs(image / greatest * 255 - [[255, 0, 0], [255] * 3, [128] * 3, [102, 155, 205]]).max() < 9


@pytest.mark.parametrize("extra", [0, 1])
def test_cmyk_of_16_bits(extra):
    inks = noise(4 + extra, "u2")
    data = tiff(inks, photometric="separated", planarconfig="contig", extrasamples=["unassalpha"] * extra)
    expected = np.round((65535 - inks[..., :3]) * (1 - inks[..., 3:4] / 65535))
    assert_same(decoded(data), np.dstack([expected, inks[..., 4:]]).astype("u2"))


def test_a_palette_of_8_bit_ids_is_8_bits():
    colors = noise(1, "u2", 3, 256)
    assert_same(
        decoded(tiff(noise(1), photometric="palette", colormap=colors)),
        (colors.T >> 8).astype("u1")[noise(1)],
    )


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (8, 1), (3, 2), (6, 3)])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_subsampled_ycbcr(compression, orientation, turns):
    luma, (blue, red) = noise(1, "u1", 6, 8), noise(2, "u1", 4, 3).T
    units = np.dstack([luma.reshape(3, 2, 4, 2).swapaxes(1, 2).reshape(3, 4, 4), blue, red])
    # tifffile does not write these, so they go in as a picture of half the height.
    kind = {"photometric": "ycbcr", "subsampling": (1, 1), "extratags": [(274, "H", 1, orientation)]}
    data = tiff(units.reshape(3, 8, 3), compression=compression, **kind)
    data = with_tags(data, ImageLength=6, RowsPerStrip=6, YCbCrSubSampling=(2, 2))
    cb, cr = (plane.repeat(2, 0).repeat(2, 1) - 128.0 for plane in (blue, red))
    expected = np.dstack([luma + 1.402 * cr, luma - 0.344136 * cb - 0.714136 * cr, luma + 1.772 * cb])
    assert np.abs(decoded(data) - np.rot90(expected.clip(0, 255), turns)).max() <= 1
    with pytest.raises(InputError, match="damaged"):
        decoded(with_tags(data, StripByteCounts=40))


def test_old_style_jpeg():
    jpeg = by_pillow(photograph(), "JPEG", subsampling=0)
    scan = jpeg.index(b"\xff\xda") + 14
    tags = [(512, "H", 1, 1), (513, "I", 1, 0), (514, "I", 1, scan)]
    data = tiff(
        photograph(),
        photometric="ycbcr",
        subsampling=(1, 1),
        extratags=[(code + 100, *rest) for code, *rest in tags],
    )
    for code, *_ in tags:
        at = tifffile.TiffFile(io.BytesIO(data)).pages[0].tags[code + 100].offset
        data = data[:at] + code.to_bytes(2, "little") + data[at + 2 :]
    places = {
        "JPEGInterchangeFormat": len(data),
        "StripOffsets": len(data) + scan,
        "StripByteCounts": len(jpeg) - scan,
    }
    data = with_tags(data + jpeg, Compression=6, **places)
    assert np.abs(decoded(data) - np.asarray(in_pillow(jpeg), int)).max() <= 1
    with pytest.raises(InputError, match="truncated"):
        decoded(data[:-99])
