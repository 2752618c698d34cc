import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuproc.choices import ENCODINGS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.convert.step import Convert
from gpuproc.samples.kinds import Kind
from gpuproc.stereo.encoding import Encoding
from tests.support import apply

NAN, INF = np.nan, np.inf


def run(op, image, device):
    (outcome,) = apply(op, [image], device)
    return outcome.images[0], outcome.findings().warnings


@pytest.mark.parametrize(
    ("encoding", "stored", "expected"),
    [
        (None, np.uint16([[0, 65535]]), [0, 65535]),
        ("raw", np.float32([[-2.5, INF, -INF, NAN, 1e-42]]), [-2.5, NAN, NAN, NAN, np.float32(1e-42)]),
        ("kitti", np.uint16([[0, 1, 256, 65535]]), [NAN, 1 / 256, 1, 65535 / 256]),
        ("cityscapes", np.uint16([[0, 1, 257]]), [NAN, 0, 1]),
        ("sintel", np.uint8([[[0, 0, 0], [3, 32, 1], [255, 255, 255]]]), [0, 12.5 + 2**-14, 1024 - 2**-14]),
        ("sgbm", np.int16([[-16, -1, 0, 24]]), [NAN, NAN, 0, 1.5]),
        ("sgbm", np.int16([[-16, -1, 0, 24]]).view(np.uint16), [NAN, NAN, 0, 1.5]),
        (Encoding(scale=10, invalid=255), np.uint8([[0, 3, 255]]), [0, 0.3, NAN]),
        (Encoding(scale=-1), np.float64([[-7.25, INF]]), [7.25, NAN]),
        (Encoding(invalid=-0.1), np.float32([[-0.1, 2]]), [NAN, 2]),
        (Encoding(invalid=-1), np.int32([[-1, 2**31 - 1]]), [NAN, 2**31 - 1]),
        (None, np.float32([[[1, 1, 1], [NAN, NAN, NAN]]]), [1, NAN]),
    ],
)
def test_decoding(device, encoding, stored, expected):
    decoded, warnings = run(Convert(encoding or "raw"), stored, device)
    floats = np.array([expected], np.float64 if stored.dtype == np.float64 else np.float32)
    assert_array_equal(decoded, np.where(np.isnan(floats), INF, floats), strict=True)
    assert not warnings


@pytest.mark.parametrize(
    ("name", "expected", "misfits"),
    [
        ("kitti", np.uint16([[0, 0, 1, 2637, 65535, 0, 0]]), 3),
        ("cityscapes", np.uint16([[0, 0, 1, 2638, 0, 0, 0]]), 4),
        ("sgbm", np.int16([[-16, -16, 0, 165, 4096, 4800, -16]]), 2),
    ],
)
def test_what_does_not_fit_is_invalid_and_counted(device, name, expected, misfits):
    disparity = np.float32([[INF, -2, 0, 10.3, 65535 / 256, 300, 1e30]])
    stored, warnings = run(Convert(to_encoding=name), disparity, device)
    assert_array_equal(stored, expected, strict=True)
    assert len(warnings) == 1 and warnings[0].startswith(f"{misfits} values do not fit {name}")


def test_sintel_cannot_mark_holes_and_says_so(device):
    stored, warnings = run(Convert(to_encoding="sintel"), np.float32([[12.5 + 2**-14, NAN, 1024]]), device)
    assert_array_equal(stored, np.uint8([[[3, 32, 1], [0, 0, 0], [0, 0, 0]]]), strict=True)
    assert warnings[0].startswith("2 pixels") and "written as 0" in warnings[0]


def test_an_encoding_alone_gives_floats_with_infinite_holes(device):
    floats, warnings = run(Convert("kitti"), np.uint16([[0, 384]]), device)
    assert_array_equal(floats, np.float32([[INF, 1.5]]), strict=True)
    assert not warnings


@pytest.mark.parametrize("name", ENCODINGS)
def test_round_trip_of_a_mixed_batch(device, name):
    rng = np.random.default_rng(1)
    kinds = [((1, 1), "f4"), ((3, 2049), "f8"), ((2100, 1), "u1"), ((37, 61), "i4"), ((37, 61), "f4")]
    images = [(rng.integers(16, 4000, shape) / 16).astype(dtype) for shape, dtype in kinds]
    stored = [outcome.images[0] for outcome in apply(Convert(to_encoding=name), images, device)]
    for image, outcome in zip(images, apply(Convert(name), stored, device), strict=True):
        assert_array_equal(outcome.images[0], image)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i4", "f4", "f8"])
def test_one_unequal_pixel_is_a_colour_picture(device, dtype):
    image = np.full((40, 70, 3), 9, dtype)
    image[39, 69, 2] = 8
    with pytest.raises(InputError, match="looks like a colour picture"):
        run(Convert("raw"), image, device)


def test_a_colour_picture_does_not_fail_its_batch(gpu):
    grey, colour = np.uint8([[[5, 5, 5]]]), np.uint8([[[5, 6, 5]]])
    first, second, third = apply(Convert("raw"), [grey, colour, grey], "cuda")
    assert first.findings().warnings == third.findings().warnings == ()
    with pytest.raises(InputError):
        second.findings()


def test_no_encoding_passes_anything_through(device):
    image = np.int8([[[-1, 2], [3, 4]]])
    assert_array_equal(run(Convert(), image, device)[0], image, strict=True)
    assert Convert().makes(Kind()).extension is None


@pytest.mark.parametrize(
    ("encoding", "channels", "dtype", "cause"),
    [
        (None, 1, "u2", "needs a scale: give --encoding kitti"),
        (None, 1, "i2", "needs a scale"),
        ("kitti", 1, "u1", "kitti disparity is 16-bit"),
        ("sgbm", 1, "f4", "sgbm disparity is 16-bit"),
        ("sintel", 1, "u1", "8-bit RGB"),
        ("raw", 4, "u1", "colour picture"),
        ("raw", 1, "i1", "a disparity map is one of"),
    ],
)
def test_unfit_images_are_refused(encoding, channels, dtype, cause):
    with pytest.raises(InputError, match=cause):
        Convert(encoding, "raw").outputs(Spec(4, 4, channels, np.dtype(dtype)))


@pytest.mark.parametrize("scale", [0, NAN, INF, "wide", None])
def test_a_useless_scale_is_refused(scale):
    with pytest.raises(UsageError, match="scale"):
        Encoding(scale)


def test_encodings_by_name():
    with pytest.raises(UsageError, match="choose from raw, kitti"):
        Convert("kiti")
    cityscapes = pickle.loads(pickle.dumps(Encoding.named("cityscapes")))
    assert cityscapes == Encoding.named("cityscapes") != Encoding.named("kitti")
    extensions = {name: Chain([Convert(to_encoding=name)]).made.extension for name in ENCODINGS}
    assert extensions == {
        "raw": ".pfm",
        "kitti": ".png",
        "cityscapes": ".png",
        "sintel": ".png",
        "sgbm": ".tif",
    }
