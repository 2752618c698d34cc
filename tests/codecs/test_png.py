import struct
import zlib

import cv2
import numpy as np
import png
import pytest

from gpuproc.codecs.png import chunks, encoding, unfilter
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from tests.codecs import deflate_streams
from tests.codecs.files import (
    IEND,
    assert_same,
    by_pillow,
    by_pypng,
    decoded,
    encoded,
    exif_block,
    flat_pictures,
    header_of,
    ihdr,
    noise,
    png_of,
    written_by,
)

ROWS = bytes([0, 1, 2, 3, 0, 4, 5, 6])
STREAM = zlib.compress(ROWS)
HEAD, DATA = ihdr(3, 2), (b"IDAT", STREAM)
SIZES = [(1, 1), (1, 9), (9, 1), (13, 19)]


def pypng_file(samples, **options):
    height, width = samples.shape[:2]
    return written_by(png.Writer(width, height, **options).write, samples.reshape(height, -1).tolist())


def test_pngsuite_equals_pypng(public_data):
    paths = sorted((public_data / "pngsuite").glob("*.png"))
    assert len(paths) >= 160
    for path in paths:
        data = path.read_bytes()
        np.testing.assert_array_equal(decoded(data), by_pypng(data), path.name, strict=True)


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_depth_and_channels_are_kept(channels, dtype, interlace):
    for height, width in SIZES:
        image = noise(channels, dtype, height, width)
        kind = {"greyscale": channels < 3, "alpha": channels % 2 == 0, "bitdepth": 8 * image.itemsize}
        data = pypng_file(image, interlace=interlace, **kind)
        assert_same(decoded(data), image)
        assert header_of(data).plain is not interlace
        assert_same(by_pypng(encoded("png", image)), image)


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(("depth", "step"), [(1, 255), (2, 85), (4, 17)])
def test_narrow_grey_is_scaled_to_8_bits(depth, step, interlace):
    levels = noise(1) >> (8 - depth)
    data = pypng_file(levels, greyscale=True, bitdepth=depth, interlace=interlace)
    assert_same(decoded(data), levels * step)
    assert not header_of(data).plain


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_palette_is_expanded(depth, channels):
    colors, indices = noise(channels, height=1, width=2**depth)[0], noise(1, height=70) >> (8 - depth)
    data = pypng_file(indices, palette=list(map(tuple, colors.tolist())), bitdepth=depth)
    assert_same(decoded(data), colors[indices])
    assert not header_of(data).plain


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_transparent_colour_becomes_alpha(channels, dtype):
    image = noise(channels, dtype) % 2
    data = pypng_file(
        image, greyscale=channels == 1, bitdepth=8 * image.itemsize, transparent=(1,) * channels
    )
    alpha = np.where(np.atleast_3d(image).all(axis=2), 0, np.iinfo(dtype).max).astype(dtype)
    assert_same(decoded(data), np.dstack([image, alpha]))
    assert not header_of(data).plain


@pytest.mark.parametrize("way", [unfilter.with_numba, unfilter.with_libpng])
@pytest.mark.parametrize(("channels", "color_type", "dtype"), [(1, 0, "u1"), (3, 2, "u1"), (3, 2, "u2")])
def test_both_unfilters_equal_pypng(way, channels, color_type, dtype):
    spec = Spec(23, 40, channels, np.dtype(dtype))
    filtered = noise(1, "u1", spec.height, spec.row_bytes + 1)
    for first in range(5):
        filtered[:, 0] = (first + np.arange(spec.height) // 2) % 5
        head = ihdr(spec.width, spec.height, 8 * spec.dtype.itemsize, color_type)
        expected = by_pypng(png_of(head, (b"IDAT", zlib.compress(filtered)), IEND))
        assert_same(way(filtered, spec).reshape(spec.shape), expected)


@pytest.mark.parametrize(
    ("channels", "color_type", "dtype"),
    [(1, 0, "u1"), (1, 0, "u2"), (4, 6, "u1"), (3, 2, "u2"), (4, 6, "u2")],
)
def test_bands_of_mostly_paeth_rows_equal_pypng(channels, color_type, dtype):
    band, draw = unfilter.BAND, np.random.default_rng(0)
    for width, height in (1, 3 * band), (5, 2 * band - 1), (band, band), (2 * band + 3, 4 * band + 1):
        spec = Spec(width, height, channels, np.dtype(dtype))
        filtered = noise(1, "u1", height, spec.row_bytes + 1)
        filtered[:, 0] = 4
        filtered[width % 3 :: 3, 0] = draw.integers(0, 4, len(filtered[width % 3 :: 3]))
        filtered[2 * band : 3 * band : 2, 0] = 2  # This band goes by rows.
        head = ihdr(width, height, 8 * spec.dtype.itemsize, color_type)
        expected = by_pypng(png_of(head, (b"IDAT", zlib.compress(filtered)), IEND))
        assert_same(unfilter.with_numba(filtered, spec).reshape(spec.shape), expected)


@pytest.mark.parametrize("in_bytes", [False, True])
def test_the_paeth_predictor_is_the_standards_for_every_input(in_bytes):
    import numba

    from gpuproc.codecs.png.unfilter_cpu import _guess, _paeth

    ours = numba.vectorize(lambda left, up, corner: _paeth(left, up, corner))
    if in_bytes:
        byte = numba.uint8
        ours = numba.vectorize(lambda left, up, corner: _guess(4, byte(left), byte(up), byte(corner)))
    left, up = np.mgrid[:256, :256]
    for corner in range(256):
        candidates = np.stack([left, up, np.full_like(up, corner)])
        nearest = np.abs(candidates - (left + up - corner)).argmin(axis=0)
        assert np.array_equal(ours(left, up, corner), np.choose(nearest, candidates))


def test_a_side_longer_than_libpng_takes():
    row = noise(1, "u1", 1, 1 << 20)
    assert_same(decoded(png_of(ihdr(1 << 20, 1), (b"IDAT", zlib.compress(b"\0" + row.tobytes())), IEND)), row)


def test_a_stream_of_several_chunks_is_written():
    image = noise(4, "u1", 1100, 1000)
    data = encoded("png", image)
    assert [kind for kind, _ in png.Reader(bytes=data).chunks()].count(b"IDAT") == 2
    assert_same(cv2.imdecode(np.frombuffer(data, "u1"), cv2.IMREAD_UNCHANGED)[..., [2, 1, 0, 3]], image)


@pytest.mark.parametrize(
    "data",
    [
        png_of(HEAD, (b"IDAT", b""), *[(b"IDAT", bytes([byte])) for byte in STREAM], (b"IDAT", b""), IEND),
        png_of(HEAD, (b"gAMA", (25000).to_bytes(4)), (b"abCd", bytes(9000)), DATA, (b"tEXt", b"a\0b"), IEND),
        png_of(HEAD, (b"iCCP", b"name\0\0not zlib"), DATA, IEND),
        png_of(HEAD, DATA, IEND) + b"appended",
    ],
    ids=["tiny chunks", "gamma and other chunks", "broken profile", "bytes after the end"],
)
def test_harmless_oddities_change_no_pixel(data):
    assert decoded(data).tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([HEAD, (b"IDAT", STREAM[:-1] + b"\0"), IEND], "Adler-32"),
        ([HEAD, (b"IDAT", STREAM[:-4]), IEND], "Adler-32"),
        ([HEAD, (b"IDAT", zlib.compress(ROWS[:-1])), IEND], "ends before the last row"),
        ([HEAD, (b"IDAT", zlib.compress(ROWS + b"\0")), IEND], "after the last row"),
        ([HEAD, (b"IDAT", STREAM + b"more"), IEND], "after the last row"),
        ([HEAD, (b"IDAT", zlib.compress(b"\5" + ROWS[1:])), IEND], "no row filter 5"),
        ([HEAD, (b"IDAT", b""), IEND], "ends before the last row"),
        ([HEAD, DATA], "no IEND"),
        ([HEAD, IEND], "no IDAT"),
        ([DATA, HEAD, IEND], "IHDR"),
        ([HEAD, HEAD, DATA, IEND], "critical chunk, IHDR"),
        ([HEAD, (b"CgBI", b""), DATA, IEND], "Apple.*CgBI"),
        ([HEAD, (b"IDAT", STREAM[:5]), (b"tEXt", b""), (b"IDAT", STREAM[5:]), IEND], "not consecutive"),
        ([HEAD, DATA, (b"tRNS", b"\0\1"), IEND], "after the pixels"),
        ([HEAD, DATA, (b"eXIf", exif_block(6)[6:]), IEND], "orientation after the pixels"),
        ([HEAD, (b"tRNS", b"\1"), DATA, IEND], "wrong length"),
        ([ihdr(3, 2, 8, 3), DATA, IEND], "palette is missing"),
        ([ihdr(3, 2, 8, 3), (b"PLTE", bytes(18)), DATA, IEND], "past the end of the palette"),
        ([ihdr(3, 2, 3, 0), DATA, IEND], "colour type 0 of 3 bits"),
        ([ihdr(3, 2, 8, 1), DATA, IEND], "colour type 1"),
        ([ihdr(3, 2, interlace=2), DATA, IEND], "interlace"),
        ([ihdr(0, 2), DATA, IEND], "0 x 2"),
        ([HEAD, (b"acTL", struct.pack(">II", 1, 0)), DATA, IEND], "several frames"),
    ],
)
def test_damage_is_named(chunks, cause):
    with pytest.raises(InputError, match=cause):
        decoded(png_of(*chunks))


def test_no_single_bit_can_change_unnoticed():
    data = png_of(HEAD, (b"tEXt", b"a\0b"), DATA, (b"tIME", bytes(7)), IEND)
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(InputError):
            decoded(damaged)


def test_a_transfer_in_text_mode_is_named():
    with pytest.raises(InputError, match="text mode"):
        decoded(by_pillow(noise(), "PNG").replace(b"\r\n", b"\n"))


def test_output_is_no_larger_than_opencvs():
    from skimage import data

    left, _, disparity = data.stereo_motorcycle()
    wide = np.round(np.nan_to_num(disparity, posinf=0) * 256).astype("u2")
    jet = cv2.applyColorMap((wide // 64).astype("u1"), cv2.COLORMAP_JET)
    for image in (left, cv2.pyrDown(left), wide, jet, *flat_pictures()):
        assert len(encoded("png", image)) <= len(cv2.imencode(".png", image)[1])


def test_sparse_disparity_gets_a_filter_that_suits_it(public_data):
    sparse = by_pypng((public_data / "kitti2015/disp_occ_0/000046_10.png").read_bytes())
    assert len(encoded("png", sparse)) <= 1.05 * len(cv2.imencode(".png", sparse)[1])


@pytest.mark.parametrize("kind", range(4))
@pytest.mark.parametrize(("channels", "dtype"), [(1, "u1"), (3, "u1"), (4, "u2")])
def test_pypng_undoes_each_filter_that_is_written(monkeypatch, kind, channels, dtype):
    monkeypatch.setattr(encoding, "_best_filter", lambda rows, step: kind)
    for height, width in SIZES:
        image = noise(channels, dtype, height, width)
        assert_same(by_pypng(encoded("png", image)), image)


@pytest.mark.parametrize(("height", "width"), [(1, 70_000), (2, 40_000), (70_000, 1)])
def test_long_thin_images_are_written(height, width):
    image = noise(1, "u1", height, width)
    assert_same(by_pypng(encoded("png", image)), image)


def test_an_animation_of_one_frame_is_an_image():
    control = [(b"acTL", struct.pack(">II", 1, 0)), (b"fcTL", struct.pack(">5I2H2B", 0, 3, 2, *[0] * 6))]
    assert decoded(png_of(HEAD, *control, DATA, IEND)).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_one_pass_checks_the_crc_of_every_chunk():
    stream = zlib.compress(bytes(range(200)), 0)
    file = deflate_streams.png_file((1, 199, 1), stream, piece=[0, 1, 50, 50])
    found = list(chunks._walk(memoryview(file)))
    assert chunks._all_crcs_hold(memoryview(bytearray(file)), found)
    for _, start, end in found:
        for place in range(start + 4, end):
            damaged = bytearray(file)
            damaged[place] ^= 0x10
            assert not chunks._all_crcs_hold(memoryview(damaged), found)
