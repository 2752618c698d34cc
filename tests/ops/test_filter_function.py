import numpy as np
import pytest
from scipy import ndimage

import gpuproc

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 30), "u1")
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])


def sobel(image, axis=1):
    return ndimage.sobel(image.astype("f4"), axis, mode="mirror")


@pytest.mark.parametrize("view", [IMAGE, IMAGE[::-2, 1::3], IMAGE.T, IMAGE.astype(">u2"), IMAGE.astype("f4")])
def test_any_host_array_gives_float32_and_is_left_alone(device, view):
    before = view.copy()
    result = gpuproc.filter(view, SOBEL.tolist(), device=device)
    np.testing.assert_array_equal(result, sobel(view), strict=True)
    assert view.flags.writeable and (view == before).all()


def test_a_channel_axis_is_kept(device):
    result = gpuproc.filter(IMAGE[..., None], SOBEL, device=device)
    np.testing.assert_array_equal(result, sobel(IMAGE)[..., None], strict=True)


def test_a_bank_gives_a_dict_or_its_reduction(device, tmp_path):
    np.savez(path := tmp_path / "bank.npz", x=SOBEL, y=SOBEL.T)
    expected = {"x": sobel(IMAGE), "y": sobel(IMAGE, 0)}
    np.testing.assert_equal(gpuproc.filter(IMAGE, {"x": SOBEL, "y": SOBEL.T}, device=device), expected)
    strongest = gpuproc.filter(IMAGE, path, reduce="max", device=device)
    np.testing.assert_array_equal(strongest, np.maximum(*expected.values()))


def test_a_step_names_a_kernel_file_that_cannot_be_read(tmp_path):
    with pytest.raises(gpuproc.UsageError, match=r"gone\.npz: No such file"):
        gpuproc.Filter(tmp_path / "gone.npz")


def test_a_made_gaussian_blurs_as_scipy_does(device):
    kernel = gpuproc.makefilter("gaussian", sigma=2, normalize="sum")
    blurred = gpuproc.filter(IMAGE, kernel, separable=True, border="reflect", device=device)
    np.testing.assert_allclose(blurred, ndimage.gaussian_filter(IMAGE.astype("f8"), 2, radius=6), rtol=1e-6)


def test_a_device_image_gives_a_device_image(gpu):
    image, kernel = map(gpuproc.DeviceImage.from_host, (IMAGE, SOBEL.astype("f4")))
    np.testing.assert_array_equal(gpuproc.filter(image, kernel).to_host(), sobel(IMAGE))


@pytest.mark.real_gpu
def test_cupy_gives_cupy():
    import cupy

    result = gpuproc.filter(cupy.asarray(IMAGE)[:, 1::2], cupy.asarray(SOBEL))
    np.testing.assert_array_equal(result.get(), sobel(IMAGE[:, 1::2]))
