"""DeviceImage, and sharing pixels with CuPy and PyTorch."""

import copy

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc import DeviceImage


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 200, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 1), (7, 33, 3), (5, 128), (3, 9, 4)])
def test_there_and_back(gpu, dtype, shape):
    array = noise(*shape, dtype=dtype)[::-1]
    image = DeviceImage.from_host(array)
    assert (image.height, image.width, image.shape) == (*shape[:2], shape)
    assert image.pitch % 128 == 0 and image.pitch >= array[0].nbytes
    np.testing.assert_array_equal(image.to_host(), array)


def test_a_copy_has_pixels_of_its_own(gpu):
    image = DeviceImage.from_host(noise(4, 5))
    copies = image.copy(), copy.deepcopy(image)
    image.upload(np.zeros((4, 5), np.uint8))
    assert all(np.array_equal(each.to_host(), noise(4, 5)) for each in copies)


def test_resizing_keeps_the_memory_that_is_large_enough(gpu):
    assert DeviceImage().to_host().shape == (0, 0)
    image = DeviceImage(300, 200, 3, np.uint16)
    before = image.ptr
    image.resize(100, 400)
    assert (image.ptr, image.shape, image.dtype) == (before, (400, 100, 3), np.uint16)
    image.resize(300, 400)
    assert image.ptr != before


def test_what_is_no_image_is_refused(gpu):
    for bad in (
        np.zeros(4),
        np.zeros((2, 2, 5)),
        np.zeros((2, 2), complex),
        np.ma.masked_equal(np.eye(2), 1),
    ):
        with pytest.raises(gpuproc.InputError):
            DeviceImage.from_host(bad)
    with pytest.raises(gpuproc.InputError, match="out must be"):
        DeviceImage(3, 3).to_host(np.empty((3, 4), np.uint8))
    with pytest.raises(TypeError, match="to_host"):
        np.asarray(DeviceImage(3, 3))


@pytest.mark.parametrize("device", [0, 1, "", "gpu"])
def test_a_device_is_given_by_name(device):
    with pytest.raises(gpuproc.UsageError, match="not one of auto, cuda"):
        gpuproc.pyrdown(noise(4, 4), device=device)


def test_the_result_lives_where_the_input_does(gpu):
    array = noise(9, 11, 3)
    resident, on_host = gpuproc.pyrdown(DeviceImage.from_host(array)), gpuproc.pyrdown(array, device="cuda")
    np.testing.assert_array_equal(resident.to_host(), cv2.pyrDown(array))
    np.testing.assert_array_equal(on_host, cv2.pyrDown(array), strict=True)


@pytest.mark.real_gpu
def test_cupy_arrays_and_their_views():
    import cupy

    array = noise(64, 96, 4)
    for view in (np.s_[:], np.s_[::-1, 1::2, :3], np.s_[3:, 5:, 1]):
        half = gpuproc.pyrdown(cupy.asarray(array)[view])
        assert isinstance(half, cupy.ndarray)
        np.testing.assert_array_equal(half.get(), cv2.pyrDown(np.ascontiguousarray(array[view])))
    image = DeviceImage.from_host(array)
    cupy.asarray(image)[2, 3] = 255
    assert image.to_host()[2, 3].tolist() == [255] * 4


@pytest.mark.real_gpu
def test_work_is_ordered_with_the_streams_of_pytorch():
    torch = pytest.importorskip("torch")
    array = noise(500, 700, dtype=np.float32)
    source = torch.from_numpy(array).cuda()
    gpuproc.pyrdown(source)
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    tensor = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(200_000_000)  # Whatever does not wait for this stream reads zeros.
        tensor.copy_(source)
        half = gpuproc.pyrdown(tensor)
    with torch.cuda.stream(consumer):
        found = torch.from_dlpack(half).cpu()
    np.testing.assert_allclose(found.numpy(), cv2.pyrDown(array), rtol=1e-6)


@pytest.mark.real_gpu
def test_loaded_images_stay_whole_while_pytorch_lags_behind(tmp_path):
    torch = pytest.importorskip("torch")
    for number in range(250):
        cv2.imwrite(f"{tmp_path}/{number:03}.png", np.full((100, 100), number, np.uint8))
    sums = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for _, image in gpuproc.load(tmp_path, device="cuda", memory=4 << 20):
            torch.cuda._sleep(2_000_000)
            sums.append(torch.from_dlpack(image).sum())
    torch.cuda.synchronize()
    assert [int(total) for total in sums] == [10_000 * number for number in range(250)]
