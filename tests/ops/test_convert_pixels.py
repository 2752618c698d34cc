import itertools
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gpuproc
from gpuproc import Convert, InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.step import UNCHANGED
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import Kind
from tests.support import apply

MODES = {"gray": "L", "rgb": "RGB", "rgba": "RGBA"}


def noise(*shape, dtype="u1"):
    return np.random.default_rng(1).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


@pytest.mark.parametrize("to", MODES)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_channels_equal_pillows(device, channels, to):
    images = [noise(*size, channels) for size in [(1, 1), (50, 83), (2100, 1)]]
    for image, outcome in zip(images, apply(Convert(channels=to), images, device), strict=True):
        picture = Image.fromarray(image[..., 0] if channels == 1 else image).convert("RGBA")
        if to != "rgba":
            flat = Image.new("RGB", picture.size, "white")
            flat.paste(picture, mask=picture)
            picture = flat
        assert_array_equal(outcome.images[0], np.asarray(picture.convert(MODES[to])), strict=True)


def test_a_background_is_on_the_scale_of_8_bits_whatever_the_type(device):
    def flat(pixels, dtype, **options):
        return gpuproc.convert(np.array([pixels], dtype), background=(255, 51, 0), device=device, **options)

    assert flat([[9, 9, 9, 0], [1, 2, 3, 65535]], "u2").tolist() == [[[65535, 13107, 0], [1, 2, 3]]]
    assert flat([[0, 1, 2, 0.5], [3, 3, 3, 7]], "f8").tolist() == [[[0.5, 0.6, 1], [3, 3, 3]]]
    assert flat([[9, 0]], "u2", channels="rgb", type="uint8").tolist() == [[[255, 51, 0]]]
    assert flat([[9, 0], [9, 255]], "u1").tolist() == [[106, 9]]


@pytest.mark.parametrize(
    ("source", "target"), [("u2", "u1"), ("u1", "u2"), ("i2", "u1"), ("u4", "i2"), ("i1", "i4")]
)
def test_a_types_whole_range_maps_onto_the_others(device, source, target):
    before, after = np.iinfo(source), np.iinfo(target)
    image = noise(9, 40, dtype=source)
    image[0, :2] = before.min, before.max
    ratio = Fraction(after.max - after.min, before.max - before.min)
    expected = [[round((value - before.min) * ratio) + after.min for value in row] for row in image.tolist()]
    made = gpuproc.convert(image, type=target, device=device)
    assert_array_equal(made, np.array(expected, target), strict=True)


def test_floats_run_from_0_to_1_and_keep_their_values_among_themselves(device):
    made = gpuproc.convert(np.uint8([[0, 51, 255]]), type=np.float32, device=device)
    assert_array_equal(made, np.float32([[0, 0.2, 1]]), strict=True)
    made = gpuproc.convert(np.float64([[-3, 900.5, np.nan]]), type="float32", device=device)
    assert_array_equal(made, np.float32([[-3, 900.5, np.nan]]), strict=True)
    with pytest.warns(RuntimeWarning, match="1 values do not fit float32"):
        gpuproc.convert(np.float64([[np.inf, -1e300, 1e30]]), type="float32", device=device)


def test_what_is_clamped_is_counted_unless_the_range_was_given(device):
    image = np.float32([[-0.5, 0, 0.2, 1, 2, np.inf, np.nan]])
    (outcome,) = apply(Convert(type="uint8"), [image], device)
    assert outcome.images[0].tolist() == [[0, 0, 51, 255, 255, 255, 0]]
    clamped, nans = outcome.findings().warnings
    assert clamped.startswith("3 values are outside 0 to 1") and nans.startswith("1 values are NaN")
    (outcome,) = apply(Convert(type="uint8", from_range=(0, 2)), [image[:, :-1]], device)
    assert (outcome.images[0].tolist(), outcome.findings().warnings) == ([[0, 0, 26, 128, 255, 255]], ())


def test_a_range_is_for_colour_and_not_for_alpha(device):
    image = np.uint16([[[1000, 65535], [1400, 13107], [9000, 0]]])
    made = gpuproc.convert(image, type="uint8", from_range=(1000, 3000), alpha=True, device=device)
    assert made.tolist() == [[[0, 255], [51, 51], [255, 0]]]
    assert gpuproc.convert(np.uint8([[10, 30, 200]]), from_range=(10, 110), device=device).tolist() == [
        [0, 51, 255]
    ]


def test_the_devices_agree_bit_for_bit(gpu):
    images = [noise(20, 31, 4, dtype="i4"), (noise(20, 31, 4, dtype="i2") / 20000).astype("f4")]
    for image, (to, dtype) in itertools.product(images, [("gray", "i4"), ("rgb", "f8"), ("gray", "u2")]):
        with warnings.catch_warnings(action="ignore"):
            made = [gpuproc.convert(image, channels=to, type=dtype, device=each) for each in ("cpu", "cuda")]
        assert_array_equal(*made, strict=True)


def test_an_image_that_is_as_asked_costs_no_launch_no_copy_and_no_memory(gpu, monkeypatch):
    image, step = noise(300, 400, 3), Convert(channels="rgb", type="uint8", background=(0, 0, 0))
    monkeypatch.setattr(gpu, "launch", None)
    assert_array_equal(apply(step, [image], "cuda")[0].images[0], image)
    assert step.cpu(image).images[0] is image is gpuproc.convert(image, channels="rgb")
    assert step.bind(ImageInfo.of(Spec.of(image), Kind())) is UNCHANGED


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"channels": "grey"}, "choose from gray, rgb, rgba"),
        ({"type": "float16"}, "choose from uint8"),
        ({"type": "eight"}, "choose from uint8"),
        ({"background": (0, 0, 256)}, "from 0 to 255"),
        ({"background": "255"}, "red, green and blue"),
        ({"background": (0, 0, 0), "channels": "rgba"}, "removes alpha"),
        ({"from_range": (5, 5)}, "from low to high"),
        ({"from_range": (0, np.inf)}, "finite"),
        ({"type": "uint8", "encoding": "kitti"}, "an encoding settles"),
    ],
)
def test_options_that_cannot_work(options, cause):
    with pytest.raises(UsageError, match=cause):
        Convert(**options)


def test_an_unknown_element_type_is_named():
    with pytest.raises(InputError, match="these are int64"):
        gpuproc.convert(np.zeros((2, 2), np.int64), type="uint8")
