"""Resolution and the shape of pixels, outside TIFF."""

import struct

import pytest
from PIL import Image

from gpuproc.core.tags import NO_TAGS
from tests.codecs.files import by_pillow, encoded, exif_block, header_of, in_pillow, noise

PLUGINS = {"jpg": "JPEG", "png": "PNG", "bmp": "BMP"}


def per_metre(*dpi):
    return pytest.approx([each / 0.0254 for each in dpi], rel=1e-3)


@pytest.mark.parametrize("target", PLUGINS)
@pytest.mark.parametrize("source", PLUGINS)
def test_a_resolution_is_read_and_written(source, target):
    tags = header_of(by_pillow(noise(), PLUGINS[source], dpi=(300, 150))).tags
    assert tags.resolution == per_metre(300, 150)
    assert in_pillow(encoded(target, noise(), tags=tags)).info["dpi"] == pytest.approx((300, 150), rel=1e-3)


@pytest.mark.parametrize("plugin", ["JPEG", "PNG"])
def test_it_turns_with_the_picture(plugin):
    data = by_pillow(noise(), plugin, dpi=(300, 150), exif=exif_block(6))
    assert header_of(data).tags.resolution == per_metre(150, 300)
    assert header_of(data, orient=False).tags.resolution == per_metre(300, 150)


def test_exif_gives_it_where_jfif_does_not():
    def read(across, down, unit, **more):
        exif = Image.Exif()
        exif.update({282: across, 283: down, 296: unit})
        return header_of(by_pillow(noise(), "JPEG", exif=exif, **more)).tags.resolution

    assert read(40.0, 20.0, 3) == (4000, 2000)
    assert read(40.0, 20.0, 3, dpi=(254, 254)) == (10000, 10000)
    assert read(72.0, 72.0, 2) is None


@pytest.mark.parametrize("dpi", [(4.49, 4.51), (0.01, 0.02), (254_000, 127_000)])
def test_a_jpeg_states_in_exif_what_jfif_cannot(dpi):
    data = encoded("jpg", noise(), resolution=tuple(each / 0.0254 for each in dpi))
    exif = in_pillow(data).getexif()
    assert [float(exif[282]), float(exif[283]), exif[296]] == pytest.approx([*dpi, 2])
    assert header_of(data).tags.resolution == per_metre(*dpi)


@pytest.mark.parametrize("extension", ["jpg", "png", "avif"])
def test_pixels_twice_as_wide_as_high(extension):
    data = encoded(extension, noise(), pixel_aspect=2.0)
    if extension == "avif":
        assert b"pasp" + struct.pack(">II", 2, 1) in data
    else:
        assert in_pillow(data).info["aspect" if extension == "png" else "jfif_density"] == (1, 2)
    assert header_of(data).tags.pixel_aspect == 2


@pytest.mark.parametrize("extension", PLUGINS)
def test_no_size_is_made_up(extension):
    data = encoded(extension, noise())
    assert not any(in_pillow(data).info.get("dpi", ()))
    assert header_of(data).tags == NO_TAGS
