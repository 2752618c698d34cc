"""Palette PNGs written by the host and by the GPU, read back by pypng and Pillow."""

import numpy as np
import png
import pytest

from gpuproc.codecs import format_for
from gpuproc.codecs.png.encode_cuda import PngEncoder
from gpuproc.core.tags import Palette
from tests.codecs.files import assert_same, by_pypng, encoded, in_pillow, noise, srgb_profile, write_options
from tests.support import encode_on_gpu

COLORS = noise(3, height=1, width=256)[0]


@pytest.fixture
def write(device, request):
    def on_gpu(image, **given):
        lane = request.getfixturevalue("lane")
        return encode_on_gpu(lane, PngEncoder(), image, format_for("png"), write_options(**given))

    return on_gpu if device == "cuda" else lambda image, **given: encoded("png", image, **given)


@pytest.mark.parametrize("alphas", [b"", b"\0", b"\xff\x80\xff", bytes(range(256))], ids=len)
@pytest.mark.parametrize(("height", "width"), [(1, 1), (13, 19), (90, 801)])
def test_ids_colours_and_alphas_come_back(write, alphas, height, width):
    ids = noise(1, "u1", height, width)
    ids[height // 2 :, width // 3 :] = 1
    file = write(ids, palette=Palette(COLORS.tobytes(), alphas))
    expected = np.c_[COLORS, np.frombuffer(alphas.ljust(256, b"\xff"), "u1")][ids]
    assert [list(row) for row in png.Reader(bytes=file).read()[2]] == ids.tolist()
    assert_same(by_pypng(file), expected if alphas else expected[..., :3])
    assert in_pillow(file).mode == "P"
    assert_same(np.asarray(in_pillow(file).convert("RGBA")), expected)


def test_an_id_past_a_short_palette_is_kept_and_black(write):
    file = write(np.array([[0, 1, 2, 255]], "u1"), palette=Palette(b"abcdef"))
    assert np.asarray(in_pillow(file)).tolist() == [[0, 1, 2, 255]]
    assert by_pypng(file).tobytes() == b"abcdef" + bytes(6)


def test_an_rgb_profile_is_carried(write):
    profile = srgb_profile()
    file = write(noise(1), palette=Palette(COLORS.tobytes(), b"\0"), icc_profile=profile)
    assert [kind for kind, _ in png.Reader(bytes=file).chunks()][:4] == [b"IHDR", b"iCCP", b"PLTE", b"tRNS"]
    assert in_pillow(file).info["icc_profile"] == profile


@pytest.mark.parametrize(("channels", "dtype"), [(3, "u1"), (2, "u1"), (1, "u2")])
def test_other_images_ignore_a_palette(write, channels, dtype):
    image = noise(channels, dtype)
    assert write(image, palette=Palette(b"abc")) == write(image)


@pytest.mark.parametrize(("colors", "alphas"), [(0, 0), (4, 0), (771, 0), (6, 3)])
def test_an_impossible_palette_is_refused(colors, alphas):
    with pytest.raises(ValueError, match="1 to 256 colours"):
        Palette(bytes(colors), bytes(alphas))
