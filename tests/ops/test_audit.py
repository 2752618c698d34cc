"""audit's measures of one picture."""

import imagehash
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import gpuproc
from gpuproc.core.spec import Spec
from gpuproc.cuda.arrays import as_device_image
from gpuproc.cuda.lane import Lane
from gpuproc.ops.audit.records import RECORD
from gpuproc.ops.step import Operands, device_bytes
from tests.ops.photos import photo


def audit(picture, **options):
    return gpuproc.audit(np.asarray(picture), **options)


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


# Pillow 13 resizes the columns first from a height of 169 on, at a width of 100.
@pytest.mark.parametrize("size", [(97, 61), (100, 168), (100, 169), (20, 33), (32, 32), (9, 5), (1, 1)])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA"])
def test_the_hash_is_imagehashs(size, mode, device):
    picture = photo(0).resize(size).convert(mode)
    if "A" in mode:
        picture.putalpha(Image.fromarray(noise(size[::-1])))
    found = audit(picture, device=device)
    assert (found.width, found.height, found.phash) == (*size, str(imagehash.phash(picture)))


@pytest.mark.parametrize(
    "pixels", [np.zeros((40, 50)), np.full((40, 50), 77), np.tile(np.arange(50) ** 2 // 10, (40, 1))]
)
def test_the_hash_is_imagehashs_where_terms_are_zero(pixels, device):
    picture = Image.fromarray(pixels.astype(np.uint8))
    assert audit(picture, device=device).phash == str(imagehash.phash(picture))


@pytest.mark.parametrize(
    "image",
    [
        np.asarray(photo(1)),
        noise((3, 700, 4)),
        noise((700, 2, 3)),
        noise((33, 17, 2)),
        np.dstack([np.full((90, 70, 3), 255, np.uint8), noise((90, 70))]),
        np.dstack([noise((40, 37, 3), np.float32) / 999 + 0.8, noise((40, 37), np.float32) / 255]),
        noise((40, 37), np.uint16) * 257,
        noise((40, 37, 3), np.float32) / 200,
    ],
    ids=lambda image: str(Spec.of(image)),
)
def test_the_devices_agree_within_the_declared_memory(image, gpu):
    step, uploading = gpuproc.Audit(), Lane(gpu, gpu.new_stream())
    lane = Lane(gpu, uploading.stream, gpu.allocate(device_bytes(step, Spec.of(image), [])))
    queued = step.cuda(lane, Operands(as_device_image(image, uploading)._as_table(), np.zeros((1, 0))))
    found = queued.findings(*(lane.download(each, np.uint8).tobytes() for each in queued.tallies))
    assert found == step.cpu(image).findings()


def test_brightness_is_the_mean_of_pillows_grey_over_white():
    picture = photo(2).convert("RGBA")
    assert audit(picture).brightness == pytest.approx(np.mean(picture.convert("L")), abs=0.005)
    picture.putalpha(photo(0).convert("L").resize(picture.size))
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    assert audit(picture).brightness == pytest.approx(np.mean(flat.convert("L")), abs=0.05)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_the_colours_are_the_means_of_cells(mode, device):
    picture = photo(1).resize((128, 128)).convert(mode)
    if mode == "RGBA":
        picture.putalpha(Image.fromarray(noise((128, 128))))
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    differences = np.moveaxis(np.asarray(flat, float), 2, 0)[[0, 2]] - np.asarray(flat.convert("L"))
    found = np.frombuffer(audit(picture, device=device).record, RECORD)["colors"][0]
    np.testing.assert_allclose(found, differences.reshape(2, 8, 16, 8, 16).mean((2, 4)) / 2, atol=0.6)


def artwork(color, opacity=255):
    """A ring that alpha alone draws."""
    picture, alpha = Image.new("RGB", (120, 90), color), Image.new("L", (120, 90))
    ImageDraw.Draw(alpha).ellipse((20, 10, 90, 80), outline=opacity, width=9)
    picture.putalpha(alpha)
    return picture


@pytest.mark.parametrize(
    ("picture", "ground", "flags"),
    [
        (artwork("white"), "black", ("grey",)),
        (artwork("white", 128), "black", ("grey",)),
        (artwork("yellow"), "black", ()),
        (artwork("orange"), "white", ()),
        (artwork("black"), "white", ("grey",)),
        (artwork("black", 40), "white", ("bright", "grey")),
        (artwork("white", 0), "white", ("blank", "bright", "grey")),
        (Image.new("RGBA", (80, 80), "white"), "white", ("blank", "bright", "grey")),
        (Image.new("RGBA", (80, 80), (255, 255, 255, 99)), "white", ("blank", "bright", "grey")),
    ],
)
def test_artwork_is_laid_over_a_ground_that_shows_it(picture, ground, flags, device):
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, ground), picture).convert("L")
    for pixels in np.asarray(picture), np.asarray(picture, np.uint16) * 257:
        found = audit(pixels, device=device)
        assert (found.flags, found.phash) == (flags, str(imagehash.phash(picture)))
        assert found.brightness == pytest.approx(np.mean(flat), abs=0.05)


def changed(change):
    return Image.fromarray(change(np.asarray(photo(0), float)).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("picture", "flags"),
    [
        (photo(0), ()),
        (photo(0).resize((63, 80)), ("small",)),
        (photo(0).resize((64, 80)), ()),
        (photo(0).resize((260, 64)), ("odd-shape",)),
        (Image.new("RGB", (80, 80), (200, 90, 40)), ("blank",)),
        (changed(lambda pixels: pixels * 0.15), ("dark",)),
        (changed(lambda pixels: 215 + pixels * 0.15), ("bright",)),
        (ImageOps.expand(photo(0, 60), 350, "white"), ()),
        (ImageOps.expand(photo(0, 60), 350, "black"), ()),
        (photo(0).filter(ImageFilter.GaussianBlur(1.5)), ("blurry",)),
        (changed(lambda pixels: sum(np.roll(pixels, by, 1) for by in range(12))[:, 12:] / 12), ("blurry",)),
        (photo(0).convert("L"), ("grey",)),
        (photo(0).convert("L").convert("RGB"), ("grey",)),
        (np.tile(noise((80, 1, 3)), (1, 80, 1)), ()),  # Stripes are sharp.
        (np.dstack([np.zeros((80, 80, 3), np.uint8), noise((80, 80))]), ("grey",)),  # Drawn in alpha alone.
        (noise((80, 80), np.uint16) * 4, ("dark", "grey")),  # Ten bits of sixteen are not blank.
    ],
)
def test_flags(picture, flags):
    assert audit(picture).flags == flags


@pytest.mark.parametrize("number", range(3))
def test_sharpness_does_not_depend_on_the_size(number):
    sharp = photo(number, 450)
    for picture in sharp, sharp.filter(ImageFilter.GaussianBlur(3)):
        sizes = [(round(picture.width * scale), round(picture.height * scale)) for scale in (0.6, 3)]
        found = [audit(picture.resize(size, Image.Resampling.LANCZOS)).sharpness for size in sizes]
        assert found == pytest.approx([audit(picture).sharpness] * 2, rel=0.1)


def test_a_sharp_subject_on_a_soft_background_is_not_blurry():
    sharp = photo(2, 450)
    soft = sharp.filter(ImageFilter.GaussianBlur(8))
    subject = Image.new("L", sharp.size)
    subject.paste(255, (130, 70, 220, 160))
    portrait = Image.composite(sharp, soft, subject.filter(ImageFilter.GaussianBlur(6)))
    assert (audit(soft).flags, audit(portrait).flags) == (("blurry",), ())


def test_a_path_is_sent_to_audit_files():
    with pytest.raises(gpuproc.UsageError, match="audit_files"):
        gpuproc.audit("photos")
