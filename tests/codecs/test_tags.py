"""What files say about their pixels: read, moved, written by both codecs, or reported as lost."""

import io
import math
import struct
import zlib

import numpy as np
import png
import pytest
import tifffile

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.spec import Spec
from gpuproc.core.tags import NO_TAGS, Geo, Palette, Tags
from tests.codecs.files import (
    IEND,
    assert_same,
    by_openexr,
    by_pillow,
    by_pypng,
    decoded,
    encoded,
    header_of,
    ihdr,
    in_pillow,
    noise,
    png_of,
    srgb_profile,
    write_options,
    written_by,
)
from tests.support import encode_on_gpu

AREA, POINT = ((1, 1, 0, 2, 1025, 0, 1, kind, 3073, 34737, 9, 0) for kind in (1, 2))
SCALE, TIEPOINT = (30.0, 20.0, 0.0), (2.0, 3.0, 0.0, 500000.0, 4100000.0, 0.0)
MATRIX = (3.0, 1.0, 0.0, 700.0, 1.0, -3.0, 0.0, 900.0, *[0.0] * 7, 1.0)
COLOR = {b"cICP": b"\x09\x10\0\1", b"gAMA": (100000).to_bytes(4), b"cHRM": struct.pack(">8I", *range(1, 9))}
NUMBERED = np.arange(13 * 19, dtype="i2").reshape(13, 19)
DATA = b"IDAT", zlib.compress(bytes(4))


@pytest.fixture(params=["host", "gpu"])
def write(request):
    if request.param == "host":
        return encoded
    lane = request.getfixturevalue("lane")

    def on_gpu(extension, image, **given):
        format = format_for(extension)
        encoder = next(each for each in ENCODERS if each.takes(format, Spec.of(image)))
        return encode_on_gpu(lane, encoder, image, format, write_options(**given))

    return on_gpu


def page_of(data):
    return tifffile.TiffFile(io.BytesIO(data)).pages[0]


def geotiff(*more):
    numbers = [
        (33550, "d", 3, SCALE),
        (33922, "d", 6, TIEPOINT),
        (34735, "H", 12, AREA),
        (34736, "d", 1, 6.5),
    ]
    return written_by(tifffile.imwrite, NUMBERED, extratags=[*numbers, (34737, "s", 0, " UTM 11N|"), *more])


def on_earth(geo, x, y):
    """Where a pixel's centre lies, by the GeoTIFF standard."""
    i, j = (x, y) if geo.keys == POINT else (x + 0.5, y + 0.5)
    if geo.matrix:
        return (np.reshape(geo.matrix, (4, 4)) @ (i, j, 0, 1))[:2]
    tie_i, tie_j, _, east, north, _ = geo.tiepoints
    return east + (i - tie_i) * geo.scale[0], north - (j - tie_j) * geo.scale[1]


def test_a_pngs_colour_chunks_are_carried(write):
    tags = header_of(png_of(ihdr(1, 1, 8, 2), *COLOR.items(), DATA, IEND)).tags
    written = list(png.Reader(bytes=write("png", noise(), tags=tags)).chunks())
    assert dict(written[1:4]) == COLOR


def test_gamma_that_only_stands_in_for_srgb_is_no_tag():
    for chunks in ([(b"sRGB", b"\0"), (b"gAMA", COLOR[b"gAMA"])], [(b"gAMA", b"short")]):
        assert header_of(png_of(ihdr(1, 1, 8, 2), *chunks, DATA, IEND)).tags == NO_TAGS


@pytest.mark.parametrize("nodata", ["-32768", "nan", "-3.4028234663852886e+38", "18446744073709551615"])
def test_geotiff_tags_are_carried(write, nodata):
    data = geotiff((42113, "s", 0, nodata))
    tags = header_of(data).tags
    assert tags == header_of(data).tags
    assert tags.geo == Geo(SCALE, TIEPOINT, (), AREA, (6.5,), b" UTM 11N|")
    assert float(tags.nodata) == pytest.approx(float(nodata), nan_ok=True)
    ours, theirs = page_of(write("tif", NUMBERED, tags=tags)), page_of(data)
    for code in (33550, 33922, 34735, 34736, 34737, 42113):
        assert (ours.tags[code].value, ours.tags[code].count) == (
            theirs.tags[code].value,
            theirs.tags[code].count,
        )
    assert_same(ours.asarray(), NUMBERED)


@pytest.mark.parametrize("move", [(2, 0, 2, 0), (2.5, 0.75, 3, 1), (1, 7, 1, 4), (-1, 18, 1, 0)], ids=str)
@pytest.mark.parametrize("keys", [AREA, POINT], ids=["area", "point"])
@pytest.mark.parametrize(
    "place", [{"scale": SCALE, "tiepoints": TIEPOINT}, {"matrix": MATRIX}], ids=["scale", "matrix"]
)
def test_a_moved_pixel_stays_at_its_place_on_earth(place, keys, move):
    before, (ax, bx, ay, by) = Geo(keys=keys, **place), move
    after = Tags(geo=before).moved(*move).geo
    for x, y in (0, 0), (5, 0), (3, 9):
        assert on_earth(after, x, y) == pytest.approx(on_earth(before, ax * x + bx, ay * y + by), abs=1e-6)
    assert after.keys == keys


def test_halving_keeps_the_first_pixels_centre():
    geo = Geo((30.0, 30.0, 0.0), (0.0, 0.0, 0.0, 500000.0, 4100000.0, 0.0), keys=AREA).moved(2, 0, 2, 0)
    assert (geo.scale, geo.tiepoints) == ((60, 60, 0), (0, 0, 0, 499985, 4100015, 0))


def test_control_points_follow_their_pixels():
    geo = Geo(tiepoints=(4.0, 6.0, 0.0, 1.0, 2.0, 0.0, 10.0, 2.0, 0.0, 3.0, 4.0, 0.0), keys=POINT)
    assert geo.moved(2, 2, 4, 2).tiepoints == (1, 1, 0, 1, 2, 0, 4, 0, 0, 3, 4, 0)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_geotiff_stays_in_place(orientation):
    data = geotiff((274, "H", 1, orientation))
    image, geo = decoded(data), header_of(data).tags.geo
    for x, y in (0, 0), (7, 2):
        row, column = divmod(int(image[y, x]), 19)
        assert on_earth(geo, x, y) == pytest.approx(on_earth(Geo(SCALE, TIEPOINT), column, row), abs=1e-6)


def test_a_palette_tiff_is_written(write):
    colors = noise(3, height=1, width=256)[0]
    picture = in_pillow(write("tif", noise(1), palette=Palette(colors.tobytes())))
    assert_same(np.asarray(picture), noise(1))
    assert_same(np.asarray(picture.convert("RGB")), colors[noise(1)])


@pytest.mark.parametrize(
    ("dtype", "stored", "straight"),
    [
        (
            "u1",
            [[100, 50, 25, 128], [0, 0, 0, 0], [9, 3, 0, 3]],
            [[199, 99, 49, 128], [0, 0, 0, 0], [255, 255, 0, 3]],
        ),
        ("u2", [[1000, 13107]], [[5000, 13107]]),
        ("f4", [[0.25, 2, 0, 0.5], [1, 0, 0, 0]], [[0.5, 4, 0, 0.5], [1, 0, 0, 0]]),
    ],
)
def test_premultiplied_alpha_is_made_straight(write, dtype, stored, straight):
    stored, straight = np.array([stored], dtype), np.array([straight], dtype)
    data = write("tif", stored, last_channel="premultiplied")
    assert page_of(data).extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,)
    assert_same(page_of(data).asarray(), stored)
    assert_same(decoded(data), straight)
    assert (header_of(data).tags.last_channel, header_of(data).segments) == ("alpha", None)
    if dtype != "f4":
        assert_same(by_pypng(write("png", stored, last_channel="premultiplied")), straight)


@pytest.mark.parametrize("extension", ["webp", "tga", "avif", "jp2", "jxl"])
def test_every_format_of_straight_alpha_is_given_that(extension):
    data = encoded(extension, np.array([[[100, 50, 25, 128]]], "u1"), last_channel="premultiplied")
    assert decoded(data).tolist() == [[[199, 99, 49, 128]]]


@pytest.mark.parametrize("channels", [2, 4])
def test_a_channel_that_is_not_alpha_stays_so(write, channels):
    kind = {"photometric": "rgb" if channels == 4 else "minisblack", "planarconfig": "contig"}
    data = written_by(tifffile.imwrite, noise(channels), extrasamples=["unspecified"], **kind)
    assert_same(decoded(data), noise(channels))
    ours = page_of(write("tif", noise(channels), tags=header_of(data).tags))
    assert ours.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,)


def test_exr_alpha_is_premultiplied():
    library = pytest.importorskip("OpenEXR")
    pixel = np.array([[[0.5, 4, 0, 0.5]]], "f4")

    def stored(image, last_channel):
        file = library.File(
            io.BytesIO(encoded("exr", image, last_channel=last_channel)), separate_channels=True
        )
        return {name: channel.pixels.item() for name, channel in file.channels().items()}

    data = by_openexr(dict(zip("RGBA", pixel.T, strict=True)))
    assert header_of(data).tags.last_channel == "premultiplied"
    assert_same(decoded(data), pixel)
    assert stored(pixel, "alpha") == {"R": 0.25, "G": 2, "B": 0, "A": 0.5}
    assert stored(pixel, "premultiplied") == stored(pixel, "unknown") == {"R": 0.5, "G": 4, "B": 0, "A": 0.5}
    assert stored(pixel * 4, "alpha") == {"R": 2, "G": 16, "B": 0, "A": 2}
    for image in (pixel, pixel[..., :2]):
        data = encoded("exr", image, last_channel="unspecified")
        assert header_of(data).tags.last_channel == "unspecified"
        assert_same(decoded(data), image)


@pytest.mark.parametrize(
    "extension", ["png", "jpg", "tif", "webp", "avif", "jp2", "j2k", "jxl", "bmp", "npy"]
)
@pytest.mark.parametrize(
    ("tags", "image", "word"),
    [
        (Tags(srgb_profile()), noise(), "ICC"),
        (Tags(cicp=COLOR[b"cICP"]), noise(), "cICP"),
        (Tags(gamma=COLOR[b"gAMA"]), noise(), "gAMA"),
        (Tags(nodata=math.nan), noise(), "no-data"),
        (Tags(geo=Geo(SCALE, TIEPOINT)), noise(), "GeoTIFF"),
        (Tags(srgb_profile(), palette=Palette(bytes(range(256)) * 3)), noise(1), "palette"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_says_just_what_it_loses(extension, tags, image, word):
    kept = header_of(encoded(extension, image, tags=tags), palette_ids=True).tags
    lost = format_for(extension).lost(tags, Spec.of(image))
    if kept._replace(last_channel="alpha") == tags:
        assert lost == ()
    else:
        assert word in " ".join(lost)
    assert format_for(extension).lost(NO_TAGS, Spec.of(image)) == ()


def test_a_last_channel_counts_only_where_there_is_one():
    tags, lost = Tags(last_channel="unspecified"), format_for("png").lost
    assert lost(tags, Spec.of(noise(4))) == ("note that the last channel is not alpha",)
    assert lost(tags, Spec.of(noise(3))) == ()
    assert header_of(by_pillow(noise(4), "PNG")).tags is NO_TAGS
