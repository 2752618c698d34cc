"""AVIF, HEIF, JPEG 2000 and JPEG XL, and what `quality` does."""

import io
import sys

import imagecodecs
import numpy as np
import pytest
from PIL import ImageOps

import gpuproc
from gpuproc.core.errors import InputError
from tests.codecs.files import (
    assert_same,
    by_pillow,
    decoded,
    encoded,
    exif_block,
    header_of,
    in_pillow,
    noise,
    photograph,
    srgb_profile,
    written_by,
)

PHOTO = photograph()
THEIRS = {
    "avif": lambda image, bits: imagecodecs.avif_encode(image, 100, bitspersample=bits, speed=10),
    "jp2": lambda image, bits: imagecodecs.jpeg2k_encode(image, bitspersample=bits, planar=False),
    "j2k": lambda image, bits: imagecodecs.jpeg2k_encode(image, bitspersample=bits, codecformat="j2k"),
    "jxl": lambda image, bits: imagecodecs.jpegxl_encode(
        image, lossless=True, bitspersample=bits, usecontainer=bits > 10
    ),
}


def error(image, other):
    return np.abs(image.astype(float) - other).mean()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("extension", THEIRS)
def test_a_file_is_read_and_written_back_at_its_own_depth(extension, bits, channels):
    image = noise(channels) if bits == 8 else noise(channels, "u2") >> 16 - bits
    data = THEIRS[extension](image, bits)
    assert_same(decoded(data), image)
    tags = header_of(data).tags
    assert tags.bits == (bits if bits > 8 else None)
    ours = encoded(extension, image, tags=tags)
    assert_same(decoded(ours), image)
    assert header_of(ours).tags.bits == tags.bits


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_jpeg_xl_holds_floats(dtype):
    light = abs(noise(3, dtype))
    assert_same(decoded(encoded("jxl", light)), light.astype("f4"))


def test_an_encoder_that_gives_up_fails_one_file_and_its_advice_works(device, tmp_path, monkeypatch):
    """As libjxl 0.13 does on some floats of mixed sign."""
    encode = imagecodecs.jpegxl_encode

    def fussy(image, *arguments, **options):
        if image.min() < 0:
            raise RuntimeError("no")
        return encode(image, *arguments, **options)

    monkeypatch.setattr(imagecodecs, "jpegxl_encode", fussy)
    paths = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for path, value in zip(paths, (-1, 1), strict=True):
        np.save(path, np.full((4, 4), value, "f4"))
    failed, done = gpuproc.run(paths, gpuproc.Convert(), tmp_path / "out", format="jxl", device=device)
    assert failed.error.endswith("write .tif instead") and done.status == "ok"
    (done,) = gpuproc.run(paths[0], gpuproc.Convert(), tmp_path / "out", format="tif", device=device)
    assert_same(gpuproc.imread(done.outputs[0]), np.full((4, 4), -1, "f4"))


@pytest.mark.parametrize(("height", "width"), [(8, 16), (24, 40), (10, 12), (9, 16), (600, 3), (3, 9000)])
def test_each_way_that_jpeg_xl_gives_its_size(height, width):
    image = np.zeros((height, width), "u1")
    assert header_of(THEIRS["jxl"](image, 8)).spec.shape == image.shape


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_xl_comes_upright(orientation):
    jpeg = by_pillow(PHOTO, "JPEG", exif=exif_block(orientation), subsampling=0)
    data = imagecodecs.jpegxl_encode_jpeg(jpeg)
    assert error(decoded(data), ImageOps.exif_transpose(in_pillow(jpeg))) < 1
    assert error(decoded(data, orient=False), in_pillow(jpeg)) < 1


def test_what_jpeg_xl_has_that_is_not_read_is_said():
    with pytest.raises(InputError, match="animated JPEG XL"):
        header_of(imagecodecs.jpegxl_encode(np.stack([noise()] * 2)))
    header = header_of(
        imagecodecs.jpegxl_encode_jpeg(by_pillow(PHOTO, "JPEG", icc_profile=srgb_profile() + b"own"))
    )
    assert gpuproc.codecs.format_for("png").lost(header.tags, header.spec) == ("ICC profile",)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("extension", "plugin"), [("avif", "AVIF"), ("jp2", "JPEG2000")])
def test_pillow_agrees_both_ways(extension, plugin, channels):
    theirs = by_pillow(noise(channels), plugin)
    assert_same(decoded(theirs), np.asarray(in_pillow(theirs)))
    ours = in_pillow(encoded(extension, noise(channels), icc_profile=srgb_profile()))
    assert_same(np.asarray(ours), noise(channels))


@pytest.mark.parametrize("image", [PHOTO, PHOTO[..., 1]], ids=["colour", "grey"])
@pytest.mark.parametrize("extension", ["webp", "avif", "jp2", "jxl"])
def test_lossless_unless_a_quality_is_given(tmp_path, extension, image):
    path, sizes, errors = tmp_path / f"a.{extension}", [], []
    for options in ({"quality": 20}, {"quality": 95}, {}):
        gpuproc.imwrite(path, image, **options)
        sizes.append(path.stat().st_size)
        errors.append(error(np.atleast_3d(gpuproc.imread(path)), np.atleast_3d(image)))
    assert sizes[0] < sizes[1] < sizes[2]
    assert 12 > errors[0] > errors[1] > errors[2] == 0


def test_a_run_is_lossless_unless_a_quality_is_given(tmp_path, device):
    gpuproc.imwrite(tmp_path / "a.png", PHOTO)
    for name, options in ("plain", {}), ("lossy", {"quality": 95}):
        output = tmp_path / f"{name}.webp"
        list(gpuproc.run(tmp_path / "a.png", gpuproc.Convert(), output, device=device, **options))
    assert_same(np.asarray(in_pillow((tmp_path / "plain.webp").read_bytes())), PHOTO)
    assert (tmp_path / "lossy.webp").read_bytes() == by_pillow(PHOTO, "WEBP", quality=95)


@pytest.fixture
def heif():
    return pytest.importorskip("pillow_heif")


def by_libheif(heif, mode, image, **options):
    file, lossless = io.BytesIO(), {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
    heif.encode(mode, image.shape[1::-1], image.tobytes(), file, **lossless, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("orientation", "turned"),
    [(1, PHOTO), (6, np.rot90(PHOTO, -1)), (5, PHOTO.swapaxes(0, 1))],
    ids=["1", "6", "5"],
)
def test_heif_comes_upright_with_its_profile(heif, orientation, turned):
    data = by_libheif(
        heif, "RGB", PHOTO, exif=exif_block(orientation), icc_profile=(profile := srgb_profile())
    )
    assert_same(decoded(data), turned)
    assert_same(decoded(data, orient=False), PHOTO)
    assert header_of(data).tags.icc_profile == profile


def test_heif_of_ten_bits_and_of_several_pictures(heif):
    data = by_libheif(heif, "RGB;16", noise(3, "u2"))
    assert_same(decoded(data), noise(3, "u2") >> 6)
    assert header_of(data).tags.bits == 10
    several = heif.from_bytes("RGB", (64, 48), PHOTO.tobytes())
    several.add_frombytes("RGB", (64, 48), PHOTO[::-1].tobytes())
    data = written_by(several.save, quality=90)
    assert error(decoded(data, frame=1), PHOTO[::-1]) < 3
    with pytest.raises(InputError, match="--frame"):
        header_of(data)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_heif_is_written(heif, channels):
    assert_same(decoded(encoded("heic", noise(channels))), noise(channels))
    lossy = encoded("heic", PHOTO, quality=50)
    assert 0 < error(decoded(lossy), PHOTO) < 6
    with pytest.raises(InputError, match="damaged"):
        decoded(lossy[:-50])


def test_the_missing_heif_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="pip install pillow-heif"):
        decoded(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")


def test_public_files_equal_pillows(public_data):
    compared = 0
    for path in sorted((public_data / "formats").iterdir()):
        if path.stem in ("shapes_hyper", "shapes_lzw_predictor3", "shapes_multi_color"):
            continue  # Pillow does not read these.
        picture = in_pillow(path.read_bytes())
        for frame in range(getattr(picture, "n_frames", 1)):
            picture.seek(frame)
            image, expected = gpuproc.imread(path, frame=frame), ImageOps.exif_transpose(picture)
            if image.ndim == 3:
                expected = expected.convert("RGBA"[: image.shape[2]])
                image = np.round(image / (257 if image.dtype == "u2" else 1))
            assert np.abs(image.astype(int) - expected).max() <= ("cmyk" in path.stem), path.name
            compared += 1
    assert compared >= 15
