"""WebP, BMP, GIF, TGA, QOI and Sun raster."""

import cv2
import numpy as np
import pytest
from PIL import Image

from gpuproc.codecs import format_for
from gpuproc.core.spec import Spec
from gpuproc.core.tags import NO_TAGS
from tests.codecs.files import assert_same, by_pillow, decoded, encoded, in_pillow, noise, photograph


def by_opencv(data):
    image = cv2.imdecode(np.frombuffer(data, "u1"), cv2.IMREAD_UNCHANGED)
    return image if image.ndim == 2 else image[..., [2, 1, 0, 3][: image.shape[2]]]


@pytest.mark.parametrize(("extension", "channels"), [("webp", 3), ("webp", 4), ("bmp", 1), ("bmp", 3)])
def test_opencv_reads_our_files_with_nothing_lost(extension, channels):
    data = encoded(extension, noise(channels))
    assert_same(by_opencv(data), noise(channels))
    assert_same(decoded(data), noise(channels))


@pytest.mark.parametrize(
    ("extension", "channels"), [("gif", 1), ("tga", 1), ("tga", 2), ("tga", 3), ("tga", 4)]
)
def test_pillow_reads_our_files_with_nothing_lost(extension, channels):
    data = encoded(extension, noise(channels))
    assert_same(np.asarray(in_pillow(data)), noise(channels))
    assert_same(decoded(data), noise(channels))


def test_webp_widens_grey():
    assert_same(decoded(encoded("webp", noise(1))), np.dstack([noise(1)] * 3))


@pytest.mark.parametrize("channels", [3, 4])
def test_lossy_webp_equals_opencvs(channels):
    data = by_pillow(noise(channels), "WEBP", quality=70)
    assert_same(decoded(data), by_opencv(data))


@pytest.mark.parametrize("plugin", ["GIF", "BMP", "TGA"])
def test_a_palette_is_expanded(plugin):
    picture, colors = Image.fromarray(noise(1)), noise(3, height=1, width=256)[0]
    picture.putpalette(colors.tobytes())
    assert_same(decoded(by_pillow(picture, plugin)), colors[noise(1)])


def test_gif_transparency_becomes_alpha():
    picture = Image.fromarray(np.array([[0, 1]], "u1"))
    picture.putpalette([9, 8, 7, 1, 2, 3])
    assert decoded(by_pillow(picture, "GIF", transparency=1)).tolist() == [[[9, 8, 7, 255], [1, 2, 3, 0]]]


def test_formats_that_are_only_read():
    assert_same(decoded(by_pillow(noise(4), "QOI")), noise(4))
    assert_same(decoded(cv2.imencode(".ras", noise()[..., ::-1])[1].tobytes()), noise())


@pytest.mark.parametrize("plugin", ["PCX", "SGI", "DDS"])
def test_rarer_formats(plugin):
    assert_same(decoded(by_pillow(noise(), plugin)), noise())


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_gif_of_few_colours_loses_none(channels):
    image = noise(channels)
    if channels != 3:
        image[..., -1] = np.where(image[..., -1] > 99, 255, 0)
    expected = np.asarray(Image.fromarray(image).convert("RGBA"))
    written = np.asarray(in_pillow(encoded("gif", image)).convert("RGBA"))
    assert_same(written[..., 3], expected[..., 3])
    assert_same(written[written[..., 3] > 0], expected[expected[..., 3] > 0])


def test_a_photograph_as_a_gif_is_close_and_says_what_it_loses():
    assert np.abs(decoded(encoded("gif", photograph())) - photograph().astype(int)).mean() < 3
    assert format_for("gif").lost(NO_TAGS, Spec.of(photograph())) == ("colours past GIF's 256",)


def test_our_pixel_limit_counts_and_pillows_is_left_as_it_was(monkeypatch, recwarn):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 9)
    assert_same(decoded(by_pillow(noise(), "BMP")), noise())
    assert (Image.MAX_IMAGE_PIXELS, len(recwarn)) == (9, 0)
