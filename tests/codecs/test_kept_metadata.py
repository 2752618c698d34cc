"""EXIF, XMP and text under `metadata`, with and without `gps`."""

import random
import zlib
from contextlib import suppress

import imagecodecs
import pytest
from PIL import Image, PngImagePlugin

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from tests.codecs.files import (
    assert_same,
    by_pillow,
    chunk,
    decoded,
    encoded,
    header_of,
    in_pillow,
    noise,
    srgb_profile,
    write_options,
    written_by,
)
from tests.codecs.tagged import XMP, camera_exif, display_p3
from tests.codecs.test_fuzz import CASES, mutate
from tests.support import encode_on_gpu

EXTENSIONS = ["jpg", "png", "webp", "avif", "heic", "jxl"]
EXIF = b"Exif\0\0" + camera_exif()


def box(kind, body):
    return (len(body) + 8).to_bytes(4) + kind + body


def camera_file(extension):
    image = noise(3, height=64, width=64)
    if extension == "jxl":
        xmp = box(b"brob", b"xml " + imagecodecs.brotli_encode(XMP))
        return imagecodecs.jpegxl_encode(image, usecontainer=True) + box(b"Exif", b"\0\0\0\6" + EXIF) + xmp
    if extension == "heic":
        heif = pytest.importorskip("pillow_heif")
        return written_by(heif.from_pillow(Image.fromarray(image)).save, exif=EXIF, xmp=XMP)
    if extension == "png":
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
        return by_pillow(image, "PNG", exif=EXIF, pnginfo=text)
    data = by_pillow(image, {"jpg": "JPEG"}.get(extension, extension), exif=EXIF, xmp=XMP)
    # Pillow writes an AVIF's EXIF anew, and spoils the name in it.
    return data.replace(b"Zo??", "Zoë".encode())


def by_another_reader(data, extension):
    """The EXIF and the XMP."""
    if extension == "jxl":
        starts = [data.index(kind) + 4 for kind in (b"Exif", b"xml ")]
        exif, xmp = (data[at : at - 8 + int.from_bytes(data[at - 8 : at - 4])] for at in starts)
        info = {"exif": exif[4:], "xmp": xmp}
    elif extension == "heic":
        info = pytest.importorskip("pillow_heif").open_heif(data).info
    else:
        info = in_pillow(data).info
    exif = Image.Exif()
    exif.load(info["exif"])
    return exif, info["xmp"]


@pytest.mark.parametrize("gps", [False, True])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_exif_and_xmp_are_kept_without_what_is_private_or_no_longer_true(extension, gps):
    tags = header_of(camera_file(extension), metadata=True, gps=gps, strict=True).tags
    image = noise(3 if extension == "jpg" else 4, height=64, width=64)
    output = encoded(extension, image, tags=tags._replace(icc_profile=srgb_profile()))
    exif, xmp = by_another_reader(output, extension)
    assert (exif[271], exif[315].encode("latin-1").decode()) == ("Maker", "Zoë")
    assert set(exif) == {271, 315, 34665} | ({34853} if gps else set())
    assert exif.get_ifd(34665) == {36867: "2020:01:02 03:04:05"}
    assert exif.get_ifd(34853) == ({1: "N", 2: (51, 28, 40)} if gps else {})
    assert "<dc:title>Tom &amp; Zoë &lt;3</dc:title>" in xmp.decode()
    assert [place in xmp for place in (b"51,28.6N", b"12,20.7E", b"12.3456")] == [gps] * 3
    assert [each for each in (b"the whole picture", b"tiff:Orientation", b"PixelX") if each in output] == []
    assert_same(decoded(output), decoded(encoded(extension, image)))
    assert format_for(extension).lost(tags, Spec.of(image)) == ()


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_nothing_is_kept_unless_asked_for(extension):
    tags = header_of(camera_file(extension)).tags
    assert (tags.exif, tags.xmp, tags.text) == (None, None, None)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_mutated_metadata_gives_our_own_error_or_can_be_written(extension):
    tags = Tags(display_p3(), resolution=(100.0, 333.0), exif=camera_exif(), xmp=XMP)
    data, rng, read = encoded(extension, noise(height=8, width=8), tags=tags), random.Random(0), 0
    for _ in range(CASES):
        with suppress(InputError):
            tags = header_of(mutate(data, rng), metadata=True, gps=True, srgb=True).tags
            for target in "jpg", "png":
                assert_same(decoded(encoded(target, noise(), tags=tags)), decoded(encoded(target, noise())))
            read += 1
    assert read


def with_late_chunks(*chunks):
    png = by_pillow(noise(), "PNG")
    return png[:-12] + b"".join(chunk(*each) for each in chunks) + png[-12:]


def test_png_text_is_kept_as_text_and_a_position_in_it_is_not():
    raw = f"\nexif\n{len(EXIF):8}\n{EXIF.hex()}\n".encode()
    data = with_late_chunks(
        (b"tEXt", b"Title\0caf\xe9 <b>"),
        (b"iTXt", "Author\0\0\0ja\0\0山田".encode()),
        (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(raw)),
        (b"tEXt", b"Raw profile type iptc\0\niptc\n1\n00\n"),
        (b"tEXt", b"exif:GPSLatitude\x0051/1"),
        (b"tEXt", b"exif:Orientation\x006"),
    )
    output = in_pillow(encoded("png", noise(), tags=header_of(data, metadata=True).tags))
    assert output.text == {"Title": "café <b>", "Author": "山田"}
    assert (output.getexif()[271], 34853 in output.getexif()) == ("Maker", False)


def test_text_cannot_break_out_of_its_chunk():
    output = encoded("png", noise(), text=(("a\0b", "c\0d"), ("k" * 100, "")))
    assert in_pillow(output).text == {"a b": "c d", "k" * 79: ""}


def test_text_that_inflates_past_the_limit_is_refused():
    data = with_late_chunks(*[(b"zTXt", b"k\0\0" + zlib.compress(bytes(9 << 20)))] * 2)
    with pytest.raises(InputError, match="text is over the limit"):
        header_of(data, metadata=True)


@pytest.mark.parametrize(
    "block", [{"exif": b"Exif\0\0not TIFF"}, {"xmp": XMP[:-9]}, {"xmp": b"<!DOCTYPE a []>" + XMP}]
)
def test_a_block_that_cannot_be_cleaned_is_left_out_with_a_warning(block):
    header = header_of(by_pillow(noise(), "JPEG", **block), metadata=True)
    assert (header.tags.exif, header.tags.xmp) == (None, None)
    assert "is damaged, and is left out" in header.warnings[0]


def test_what_a_format_cannot_hold_is_reported():
    tags = Tags(xmp=XMP * 100, text=(("Comment", "kept"), ("Title", "lost")))
    spec = Spec.of(noise())
    assert format_for("jpg").lost(tags, spec) == ("XMP data of over 64 KB", "text fields")
    assert format_for("bmp").lost(tags, spec) == ("XMP data", "text fields")
    info = in_pillow(encoded("jpg", noise(), tags=tags)).info
    assert (info["comment"], "xmp" in info) == (b"kept", False)


@pytest.mark.parametrize("resolution", [None, (11811.0, 5905.5), (100.0, 333.0)])
@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_the_gpu_writes_the_same_tags(lane, extension, resolution):
    tags = header_of(camera_file("jpg"), metadata=True).tags
    tags = tags._replace(resolution=resolution, text=(("Comment", "hello"),), icc_profile=srgb_profile())
    format, image = format_for(extension), noise()
    encoder = next(each for each in ENCODERS if each.takes(format, Spec.of(image)))
    ours, hosts = (
        encode_on_gpu(lane, encoder, image, format, write_options(tags=tags)),
        encoded(extension, image, tags=tags),
    )
    end = hosts.index(b"IDAT") - 4 if extension == "png" else None
    assert ours[:end] == hosts[:end]
    assert in_pillow(ours).getexif()[271] == "Maker"
