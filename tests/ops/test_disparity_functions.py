import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuproc
from gpuproc.core.errors import InputError

Q = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 500], [0, 0, 10, 0]]  # Z = 50 / d
BLUE, GREEN, RED = [0, 0, 255], [0, 255, 0], [255, 0, 0]

pytestmark = pytest.mark.filterwarnings("error")


def test_reproject_a_strided_view(device):
    view = np.float32([[25, 1, 10, 1, 0]])[:, ::2]
    points = gpuproc.reproject(view, Q, homogeneous=True, device=device)
    assert_array_equal(points, np.float32([[[0, 0, 2, 1], [0.01, 0, 5, 1], [np.nan] * 4]]), strict=True)


def test_depth_that_does_not_fit_is_a_warning(device):
    options = {"depth": True, "depth_scale": 1000, "depth_dtype": "uint16"}
    with pytest.warns(RuntimeWarning, match="1 depths do not fit"):
        assert gpuproc.reproject(np.float32([[25, 0.5]]), Q, **options, device=device).tolist() == [[2000, 0]]


def test_16_bit_arrays_are_taken_as_they_are_with_a_warning(device):
    stored = np.int16([[0, 160, 320]])
    with pytest.warns(RuntimeWarning, match="encoding='sgbm'") as caught:
        assert gpuproc.colordisp(stored, ndisp=320, device=device).tolist() == [[BLUE, GREEN, RED]]
        assert gpuproc.reproject(stored, Q, depth=True, device=device)[0, 1] == 50 / 160
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert gpuproc.colordisp(stored, device=device).tolist() == [[BLUE, GREEN, RED]]
    assert gpuproc.reproject(stored, Q, depth=True, encoding="sgbm", device=device)[0, 1] == 5


def test_device_images_stay_on_the_device(gpu):
    image = gpuproc.DeviceImage.from_host(np.uint8([[10, 25, 40]]))
    assert gpuproc.colordisp(image).to_host().tolist() == [[BLUE, GREEN, RED]]
    assert gpuproc.reproject(image, Q, depth=True).to_host().tolist() == [[5, 2, 1.25]]


def test_a_colour_picture_on_the_device_is_refused(gpu):
    picture = gpuproc.DeviceImage.from_host(np.uint8([[[1, 2, 3]]]))
    with pytest.raises(InputError, match="colour picture"):
        gpuproc.colordisp(picture)
    with pytest.raises(InputError, match="colour picture"):
        gpuproc.reproject(picture, Q)
