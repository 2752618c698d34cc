"""resize --multiple-of."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gpuproc
from gpuproc import Resize, resize
from gpuproc.core.spec import Spec
from tests.cli.corpus import noise
from tests.cli.runner import succeed


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (480, 352)),
        ({"fit": "stretch"}, (512, 384)),
        ({"fit": "stretch", "no_enlarge": True}, (480, 352)),
        ({"fit": "cover"}, (480, 352)),
        ({"fit": "pad"}, (512, 384)),
        ({"shorter": 200}, (256, 192)),
        ({"shorter": 200, "fit": "cover"}, (256, 192)),
        ({"shorter": 200, "fit": "pad"}, (288, 224)),
        ({"shorter": 48}, (64, 64)),
        ({"longer": 640}, (640, 480)),
        ({"longer": 250}, (224, 192)),
        ({"longer": 9}, (32, 32)),
        ({"factor": 0.25}, (128, 96)),
        ({"factor": 0.01}, (32, 32)),
        ({"size": (250, 250)}, (224, 160)),
        ({"size": (250, 100), "fit": "stretch"}, (224, 96)),
        ({"size": (250, 250), "fit": "cover"}, (224, 224)),
        ({"size": (250, 250), "fit": "pad"}, (224, 224)),
        ({"size": (999, 999), "fit": "cover", "no_enlarge": True}, (480, 352)),
    ],
)
def test_sizes(options, expected):
    (made,) = Resize(multiple_of=32, **options).outputs(Spec(500, 375, 3, np.dtype("u1")))
    assert (made.width, made.height) == expected


def test_pixels(device):
    image = noise(0, (23, 30, 4))
    assert_array_equal(resize(image, multiple_of=4, device=device), image[:20, :28])
    assert_array_equal(resize(image, fit="cover", multiple_of=9, device=device), image[2:20, 2:29])
    padded = np.pad(image, ((0, 1), (1, 1), (0, 0)), constant_values=9)
    assert_array_equal(resize(image, fit="pad", fill=9, multiple_of=8, device=device), padded)
    gray = Image.fromarray(image[..., 0]).resize((16, 23)).resize((16, 8))
    assert_array_equal(resize(image[..., 0], shorter=11, multiple_of=8, device=device), gray)


def test_cut_disparities_keep_their_values_and_a_crop_after_it_is_filled(here, device):
    disparities = noise(0, (10, 14), "u2")
    gpuproc.imwrite("in.png", disparities)
    steps = "resize in.png --encoding kitti --multiple-of 4 + crop --size 14x10 --at top-left"
    succeed(*steps.split(), "-o", "out.png", "--device", device)
    assert_array_equal(gpuproc.imread("out.png"), np.pad(disparities[:8, :12], (0, 2)))


def test_a_side_that_is_too_short_fails_with_advice_that_works():
    image = noise(0, (5, 40))
    for options in {}, {"fit": "cover"}, {"fit": "stretch", "no_enlarge": True}:
        with pytest.raises(gpuproc.InputError, match=r"5 pixels is shorter than --multiple-of 8.*--fit pad"):
            resize(image, multiple_of=8, **options)
        assert resize(image, multiple_of=8, **options | {"fit": "pad"}).shape == (8, 40)
    with pytest.raises(gpuproc.UsageError, match="a side of --size is shorter"):
        Resize((64, 16), multiple_of=32)
