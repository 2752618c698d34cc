"""The last of two channels, or of four floats, is data in a bare array unless the caller says otherwise."""

import numpy as np
import pytest
from PIL import Image

import gpuproc
from tests.cli.runner import records, succeed
from tests.ops.resizing import noise


@pytest.mark.parametrize("channels", [2, 4])
def test_each_channel_of_floats_is_resized_as_pillow_does_it_alone(device, channels):
    flow = np.random.default_rng(0).uniform(-5, 3, (20, 30, channels)).astype("f4")
    planes = [Image.fromarray(flow[..., c]).resize((15, 10), Image.BICUBIC) for c in range(channels)]
    np.testing.assert_allclose(gpuproc.resize(flow, factor=0.5, device=device), np.dstack(planes), atol=1e-5)


def test_resize_weights_by_the_second_channel_when_told(device, tmp_path):
    image = noise(30, 20, 2)
    expected = np.asarray(Image.fromarray(image).resize((15, 10), Image.BICUBIC))
    assert np.array_equal(gpuproc.resize(image, factor=0.5, alpha=True, device=device), expected)
    np.save(source := tmp_path / "in.npy", image)
    succeed("resize", source, "--factor", 0.5, "--alpha", "-o", tmp_path / "out.npy", "--device", device)
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    with pytest.raises(gpuproc.UsageError, match="--alpha or --no-alpha"):
        gpuproc.resize(image, factor=0.5, alpha=True, no_alpha=True)


def test_convert_maps_both_channels_from_the_range(device):
    flow, options = (
        np.float32([[[-5, 3], [3, -5]]]),
        {"type": "uint8", "from_range": (-5, 3), "device": device},
    )
    assert gpuproc.convert(flow, **options).tolist() == [[[0, 255], [255, 0]]]
    gray = np.uint8([[[10, 0], [10, 255]]])
    assert gpuproc.convert(gray, channels="gray", device=device).tolist() == [[10, 10]]
    assert gpuproc.convert(gray, channels="gray", alpha=True, device=device).tolist() == [[255, 10]]


def test_a_mask_selects_where_either_channel_is_not_zero(device):
    image, mask = np.float32([[1, 2, 4, 8]]), np.uint8([[[0, 0], [1, 0], [0, 1], [0, 0]]])
    assert gpuproc.stats(image, mask, device=device).mean == 3
    assert gpuproc.minmax(image, mask, device=device).count == 2
    assert gpuproc.score(image, image, mask, device=device).count == 2


def test_a_mask_file_with_alpha_selects_no_transparent_pixel(device, tmp_path):
    np.save(source := tmp_path / "in.npy", np.float32([[1, 2, 4]]))
    Image.fromarray(np.uint8([[[0, 255], [9, 255], [9, 0]]])).save(mask := tmp_path / "mask.png")
    (found,) = records(succeed("stats", source, "--mask", mask, "--json", "--device", device))
    assert found["channels"][0]["mean"] == 2
