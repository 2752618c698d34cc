"""CMYK through its profile, `srgb`, and narrow range."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

import gpuproc
from gpuproc.codecs.color import cmyk_to_rgb
from gpuproc.codecs.gpu_registry import DECODERS
from gpuproc.core.errors import InputError
from gpuproc.core.tags import NO_TAGS
from tests.codecs.files import (
    assert_same,
    by_pillow,
    decoded,
    encoded,
    header_of,
    noise,
    srgb_profile,
)
from tests.codecs.tagged import display_p3

# Linear Display P3 to linear sRGB, as CSS Color 4 gives it.
P3_TO_SRGB = np.array([[1.22494, -0.22494, 0], [-0.042057, 1.042057, 0], [-0.019638, -0.078636, 1.098274]])


def srgb_coded(light):
    light = np.clip(light, 0, 1)
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def mild_colors(channels, white):
    """From 0.4 to 0.6, which lies inside sRGB."""
    return np.rint((0.4 + noise(channels) / 255 * 0.2) * white).astype("u1" if white == 255 else "u2")


def ink_profile():
    """Of a press with white paper and black ink, whose other inks all give a grey of L* 50."""
    corners = b"".join(
        struct.pack(">3H", 0 if inks % 2 else 0x7F80 if inks else 0xFF00, 0x8000, 0x8000)
        for inks in range(16)
    )
    straight, identity = struct.pack(">2H", 0, 65535), struct.pack(">9I", *[65536, 0, 0, 0] * 2, 65536)
    table = (
        b"mft2"
        + bytes((0, 0, 0, 0, 4, 3, 2, 0))
        + identity
        + b"\0\2\0\2"
        + straight * 4
        + corners
        + straight * 3
    )
    head = struct.pack(
        ">I4xI12s12x4s28x3I48x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp", 63190, 65536, 54061
    )
    return head + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def test_cmyk_goes_through_its_profile():
    cyan = Image.new("CMYK", (16, 8), (255, 0, 0, 0))
    # L* 50 is 119 in sRGB.
    assert np.abs(decoded(by_pillow(cyan, "JPEG", icc_profile=ink_profile())) - 119.0).max() <= 1
    assert np.abs(cmyk_to_rgb(np.asarray(cyan) * np.uint16(257), ink_profile()) / 257 - 119).max() <= 1
    for useless in None, ink_profile()[:150], srgb_profile():
        assert decoded(by_pillow(cyan, "JPEG", icc_profile=useless))[0, 0].tolist() == [0, 255, 255]


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "avif", "tif", "jp2"])
def test_a_profile_is_applied_and_dropped(extension):
    data = encoded(extension, noise(), icc_profile=display_p3())
    picture, source = Image.fromarray(decoded(data)), io.BytesIO(display_p3())
    expected = np.asarray(ImageCms.profileToProfile(picture, source, ImageCms.createProfile("sRGB")))
    assert np.abs(decoded(data, srgb=True).astype(int) - expected).max() <= 1
    assert np.abs(decoded(data, srgb=True, bands=(2,)).astype(int) - expected[..., 2]).max() <= 1
    header = header_of(data, srgb=True)
    assert header.tags.icc_profile is None
    assert not any(each.takes(header, len(data)) for each in DECODERS)


@pytest.mark.parametrize(("extension", "bits"), [("png", 16), ("avif", 10), ("png", 8)])
def test_depth_and_alpha_are_kept(extension, bits):
    white = 2**bits - 1
    image = mild_colors(4, white)
    data = encoded(extension, image, icc_profile=display_p3(), bits=bits if bits == 10 else None)
    ours = decoded(data, srgb=True)
    expected = srgb_coded((image[..., :3] / white) ** 2.2 @ P3_TO_SRGB.T) * white
    assert np.abs(ours[..., :3] - expected).max() <= max(1, white / 2000)
    assert_same(ours[..., 3], image[..., 3])


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize(
    "tags", [{"gamma": (100_000).to_bytes(4)}, {"cicp": bytes((1, 8, 0, 1))}], ids=["gAMA", "cICP"]
)
def test_linear_light_is_coded_as_srgb(tags, channels):
    image = mild_colors(channels, 65535)
    expected = srgb_coded(image / 65535) * 65535
    if channels == 2:
        expected[..., 1] = image[..., 1]
    data = encoded("png", image, **tags)
    assert np.abs(decoded(data, srgb=True) - expected).max() <= 16
    assert header_of(data, srgb=True).tags == NO_TAGS


def test_a_grey_profile_is_applied():
    image = mild_colors(1, 255)
    data = encoded("png", image, icc_profile=imagecodecs.cms_profile("gray", gamma=1.0))
    assert np.abs(decoded(data, srgb=True) - srgb_coded(image / 255) * 255).max() <= 1


@pytest.mark.parametrize(
    "tags", [{}, {"icc_profile": srgb_profile()}, {"gamma": (45455).to_bytes(4)}], ids=["none", "ICC", "gAMA"]
)
@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_srgb_pixels_are_left_alone_and_stay_with_the_gpu(extension, tags):
    data = encoded(extension, noise(), **tags)
    assert_same(decoded(data, srgb=True), decoded(data))
    assert any(each.takes(header_of(data, srgb=True), len(data)) for each in DECODERS)


@pytest.mark.parametrize(
    "tags",
    [{"cicp": bytes((9, 16, 0, 1))}, {"icc_profile": srgb_profile()[:128] + bytes(900)}],
    ids=["PQ", "damaged"],
)
def test_what_cannot_be_converted_is_refused(tags):
    data = encoded("png", noise(), **tags)
    with pytest.raises(InputError, match="leave out --srgb"):
        header_of(data, srgb=True)
    assert_same(decoded(data), noise())


@pytest.mark.parametrize("extension", ["avif", "heic"])
def test_narrow_range_is_stretched_for_a_format_that_is_marked_full(extension, tmp_path):
    if extension == "heic":
        pytest.importorskip("pillow_heif")
    image = np.tile(np.array([16, 89, 235], "u1"), (64, 64, 1))
    (tmp_path / "in.png").write_bytes(encoded("png", image, cicp=bytes((9, 1, 0, 0))))
    list(gpuproc.run(tmp_path / "in.png", gpuproc.Convert(), tmp_path / f"out.{extension}", device="cpu"))
    data = (tmp_path / f"out.{extension}").read_bytes()
    assert decoded(data)[0, 0].tolist() == [0, 85, 255]
    assert header_of(data).tags.cicp == bytes((9, 1, 0, 1))


def test_grey_heif_of_narrow_range_is_stretched():
    pytest.importorskip("pillow_heif")
    data = bytearray(encoded("heic", np.tile(np.array([16, 89, 235, 235], "u1"), (64, 16))))
    data[data.index(b"nclx") + 10] = 0
    assert decoded(bytes(data))[0, :3].tolist() == [0, 85, 255]


@pytest.mark.parametrize("quality", [{}, {"quality": 95}])
@pytest.mark.parametrize(("channels", "bits"), [(1, 16), (3, 16), (4, 12)])
def test_jpeg_xl_of_many_bits_is_not_marked_as_linear_light(channels, bits, quality):
    image = np.full_like(noise(channels, "u2"), 2**bits // 3)
    data = encoded("jxl", image, bits=bits if bits < 16 else None, **quality)
    assert header_of(data).tags.cicp is None
    assert np.abs(imagecodecs.jpegxl_decode(data).astype(int) - image).max() <= (
        2**bits / 100 if quality else 0
    )


@pytest.mark.parametrize("bits", [1, 4, 7])
def test_jpeg_xl_of_few_bits_has_its_own_white(bits):
    image = np.tile(np.array([0, 2**bits - 1], "u1"), (8, 4))
    assert decoded(imagecodecs.jpegxl_encode(image, lossless=True, bitspersample=bits))[0, :2].tolist() == [
        0,
        255,
    ]
