"""PFM, PGM, PPM and NPY, and the outputs PLY and CSV."""

import io

import cv2
import numpy as np
import plyfile
import pytest

import gpuproc
from gpuproc.codecs.base import RawLayout
from gpuproc.core.errors import InputError
from gpuproc.core.spec import COLORED_POINT, POINT
from tests.codecs.files import assert_same, decoded, encoded, header_of, noise, written_by

FLOATS = np.array([[1.5, np.inf, -2], [4, np.nan, 6]], "f4")
BOTTOM_UP = FLOATS[::-1].tobytes()


@pytest.mark.parametrize(
    ("extension", "channels", "dtype"),
    [
        ("pfm", 1, "f4"),
        ("pfm", 3, "f4"),
        ("pgm", 1, "u1"),
        ("pgm", 1, "u2"),
        ("ppm", 3, "u1"),
        ("ppm", 3, "u2"),
    ],
)
def test_opencv_agrees_both_ways(extension, channels, dtype):
    image = noise(channels, dtype)
    bgr = image[..., ::-1] if channels == 3 else image
    assert_same(decoded(cv2.imencode("." + extension, bgr)[1].tobytes()), image)
    assert_same(cv2.imdecode(np.frombuffer(encoded(extension, image), "u1"), cv2.IMREAD_UNCHANGED), bgr)


@pytest.mark.parametrize(
    "header",
    [
        b"Pf\n3 2\n-0.003922\n",
        b"Pf \n3 2 \n-1.0\n",
        b"Pf\r\n3 2\r\n-1\r\n",
        b"Pf\t3\n\n2 -1e0 \n",
        b"Pf\n# a comment\n3 2\n-255\n",
    ],
)
def test_pfm_scale_and_whitespace_change_nothing(header):
    assert_same(decoded(header + BOTTOM_UP), FLOATS)
    assert header_of(header + BOTTOM_UP).raw == RawLayout(len(header), bottom_up=True)


def test_a_positive_pfm_scale_means_big_endian():
    assert_same(decoded(b"Pf\n3 2\n0.5\n" + FLOATS[::-1].astype(">f4").tobytes()), FLOATS)


@pytest.mark.parametrize(
    ("name", "count", "least", "greatest"),
    [
        ("middlebury/MotorcycleQ/disp0GT.pfm", 360_593, (9.177551, 5, 123), (62.87735, 472, 184)),
        ("sceneflow/dmb_left_0.pfm", 518_400, (1.153944, 455, 268), (75.883354, 541, 0)),
    ],
)
def test_real_pfm_files(public_data, name, count, least, greatest):
    image = gpuproc.imread(public_data / name)
    assert np.isfinite(image).sum() == count
    for value, x, y in (least, greatest):
        assert image[y, x] == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize(
    ("data", "expected", "dtype"),
    [
        (b"P5 2 1 1023\n\x03\xff\x01\x00", [[1023, 256]], "u2"),
        (b"P5 2 1 15\n\x0f\x01", [[15, 1]], "u1"),
        (b"P5\n# made by\n2 # hand\n1\n255\n\n ", [[10, 32]], "u1"),
        (b"P5\r\n2 1\r\n255\r\nAB", [[65, 66]], "u1"),
        (b"P5\n2 1\n255\nAB\n", [[65, 66]], "u1"),
        (b"P5\n#" + b"long " * 2000 + b"\n2 1\n255\nAB", [[65, 66]], "u1"),
        (b"P2\n2 2\n1023\n1 1023 # row\n007\t4", [[1, 1023], [7, 4]], "u2"),
        (b"P3 1 1 255 1 2 3\n", [[[1, 2, 3]]], "u1"),
        (b"P1 3 1\n10 1", [[0, 255, 0]], "u1"),
        (b"P4 3 2\n\xa0\x40", [[0, 255, 0], [255, 0, 255]], "u1"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_pnm_values_are_those_stored(data, expected, dtype):
    assert_same(decoded(data), np.array(expected, dtype))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
def test_numpy_agrees_both_ways(dtype):
    for image in (noise(1, dtype), noise(4, dtype)):
        assert_same(np.load(io.BytesIO(encoded("npy", image))), image)
        for stored in (image, np.asfortranarray(image), image.astype(">" + dtype)):
            for version in (1, 2, 3):
                data = written_by(np.lib.format.write_array, stored, (version, 0))
                assert_same(decoded(data), image.astype("f4" if dtype == "f2" else dtype))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("stored", "shape"),
    [
        ((1, 1, 6, 9), (6, 9)),
        ((1, 6, 9), (6, 9)),
        ((1, 6, 9, 3), (6, 9, 3)),
        ((1, 1, 6, 3), (6, 3)),
        ((1, 6, 3), (1, 6, 3)),
    ],
)
def test_sides_of_one_in_front_are_dropped(stored, shape, order):
    values = np.arange(np.prod(stored), dtype="f4")
    assert_same(decoded(written_by(np.save, values.reshape(stored).copy(order))), values.reshape(shape))


def test_the_advice_on_channels_that_come_first_works():
    array = np.arange(3 * 6 * 9, dtype="u1").reshape(1, 3, 6, 9)
    with pytest.raises(InputError, match=r"np.moveaxis\(array, -3, -1\)"):
        decoded(written_by(np.save, array), bands=[0])
    assert_same(decoded(written_by(np.save, np.moveaxis(array, -3, -1))), np.dstack(array[0]))


def test_a_boolean_npy_is_zeros_and_ones():
    mask = np.array([[1, 0], [255, 0]], "u1").view(bool)
    assert_same(decoded(written_by(np.save, mask)), np.array([[1, 0], [1, 0]], "u1"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"Pf\n3 2\n0\n" + BOTTOM_UP, "no byte order"),
        (b"Pf\n3 -2\n-1\n" + BOTTOM_UP, "damaged PFM header"),
        (b"Pf\n3 2\n-1\n" + BOTTOM_UP[:-1], "truncated"),
        (b"Pf\n3 1\n-1\n" + BOTTOM_UP, "12 bytes longer"),
        ((b"Pf\n3 2\n-1\n" + BOTTOM_UP) * 2, "several images"),
        (b"P5 2 1 255\nAB" * 2, "several images"),
        (b"P2 1 1 255\n1\n" * 2, "several images"),
        (b"P5 1 1 255\n\n\n", "longer than its header"),
        (b"P5 1 1 65536\nAB", "maxval is 65536"),
        (b"P5 1 1 0\nA", "maxval is 0"),
        (b"P2 2 1 255\n1", "promises 2 samples"),
        (b"P2 1 1 255\n256", "above the header's maxval"),
        (b"P2 1 1 255\n-1", "whole numbers"),
        (written_by(np.save, np.array([[print]], object)), "holds objects"),
        (written_by(np.save, np.zeros((2, 2), POINT)), "holds records"),
        (written_by(np.save, np.zeros((2, 2), "c8")), "holds complex"),
        (written_by(np.save, np.zeros(5)), r"shape is \(5,\)"),
        (written_by(np.save, np.zeros((3, 8, 8))), r"shape is \(3, 8, 8\)"),
        (written_by(np.save, np.zeros((0, 8))), r"shape is \(0, 8\)"),
        (written_by(np.save, FLOATS) * 2, "several images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        decoded(data)


@pytest.mark.parametrize("count", [0, 5])
@pytest.mark.parametrize("record", [POINT, COLORED_POINT])
def test_plyfile_reads_a_cloud(tmp_path, record, count):
    cloud = np.zeros((1, count), record)
    for index, name in enumerate(record.names):
        cloud[name] = np.arange(count) + 10 * index
    gpuproc.imwrite(tmp_path / "cloud.ply", cloud)
    assert_same(np.array(plyfile.PlyData.read(tmp_path / "cloud.ply")["vertex"].data), cloud[0])


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "f8"])
def test_csv_reads_back_exactly(dtype):
    image = noise(1, dtype)
    assert_same(np.loadtxt(io.BytesIO(encoded("csv", image)), dtype, delimiter=","), image)
