"""A TIFF's EXIF, XMP and text are kept on request, and its CMYK goes through its profile."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import gpuproc
from gpuproc.codecs import format_for
from gpuproc.codecs.base import ReadOptions, WriteOptions
from gpuproc.codecs.registry import read_header_of
from gpuproc.codecs.tiff.encode_cuda import TiffEncoder
from gpuproc.codecs.tiff.exif import with_exif
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from tests.codecs.test_color_conversion import ink_profile

EXIF, GPS, ARTIST, EXPOSURE, LATITUDE, XMP = 34665, 34853, 315, 33434, 2, 700
PACKET = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><title>Harbour</title></x:xmpmeta>'
PIXELS = np.arange(35, dtype=np.float32).reshape(5, 7)


def photograph():
    file = io.BytesIO()
    tags = {ARTIST: "Ann", XMP: PACKET, EXIF: {EXPOSURE: 0.25}, GPS: {LATITUDE: (48.0, 51.0, 30.0)}}
    Image.fromarray(PIXELS).save(file, "TIFF", tiffinfo=tags)
    return file.getvalue()


def by_host(tags):
    return b"".join(format_for("tif").encode(PIXELS, WriteOptions(tags=tags)))


def by_gpu_framing(tags):
    payload = memoryview(PIXELS.tobytes())
    return b"".join(TiffEncoder().frame(payload, Spec.of(PIXELS), format_for("tif"), WriteOptions(tags=tags)))


@pytest.mark.parametrize("write", [by_host, by_gpu_framing])
@pytest.mark.parametrize(("metadata", "gps"), [(False, False), (True, False), (True, True)])
def test_exif_and_xmp_are_kept_on_request(write, metadata, gps):
    file = write(read_header_of(photograph(), ReadOptions(metadata=metadata, gps=gps)).tags)
    with Image.open(io.BytesIO(file)) as image:
        exif = image.getexif()
        found = exif.get(ARTIST), exif.get_ifd(EXIF).get(EXPOSURE), b"Harbour" in exif.get(XMP, b"")
        assert found == (("Ann", 0.25, True) if metadata else (None, None, False))
        assert exif.get_ifd(GPS).get(LATITUDE) == ((48, 51, 30) if gps else None)
        np.testing.assert_array_equal(image, PIXELS)
    np.testing.assert_array_equal(gpuproc.imread(file, strict=True), PIXELS)


def test_a_big_endian_block_goes_into_a_bigtiff():
    exif, file = Image.Exif(), io.BytesIO()
    exif.endian, exif[ARTIST], exif[EXIF] = ">", "Ann", {EXPOSURE: 0.25}
    tifffile.imwrite(file, PIXELS, bigtiff=True)
    made = b"".join(with_exif([file.getvalue()], exif.tobytes()[6:]))
    with tifffile.TiffFile(io.BytesIO(made)) as tiff:
        tags = tiff.pages[0].tags
        assert (tags.valueof(ARTIST), tags.valueof(EXIF)) == ("Ann", {"ExposureTime": 0.25})
        np.testing.assert_array_equal(tiff.asarray(), PIXELS)


def test_a_description_of_the_shape_is_not_kept():
    tifffile.imwrite(file := io.BytesIO(), PIXELS, software=False)
    assert b'"shape"' in file.getvalue()
    assert read_header_of(file.getvalue(), ReadOptions(metadata=True)).tags.exif is None


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_text_stays_text():
    rasterio = pytest.importorskip("rasterio")
    text = (("Note", 'é &amp; </Item><Item name="SCALE" sample="0" role="scale">9'),)
    file = by_host(Tags(text=text))
    with rasterio.open(io.BytesIO(file)) as made:
        assert (made.tags()["Note"], made.scales) == (text[0][1], (1,))
    assert read_header_of(file, ReadOptions(metadata=True)).tags.text == text
    assert read_header_of(file).tags.text is None


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_cmyk_goes_through_its_profile(dtype):
    inks = np.array([[[255, 0, 0, 0], [0, 128, 255, 30]]], np.uint8)
    gain = np.iinfo(dtype).max // 255
    tifffile.imwrite(
        file := io.BytesIO(), inks.astype(dtype) * gain, photometric="separated", iccprofile=ink_profile()
    )
    expected = ImageCms.profileToProfile(
        Image.frombytes("CMYK", (2, 1), inks.tobytes()),
        io.BytesIO(ink_profile()),
        ImageCms.createProfile("sRGB"),
        outputMode="RGB",
    )
    np.testing.assert_allclose(gpuproc.imread(file.getvalue()) / gain, expected, atol=4)
