"""resize takes NaN and infinity as holes, with no option."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuproc
from tests.cli.runner import succeed
from tests.ops.resizing import nearest, weight_matrix

FILTERS = ["bicubic", "bilinear", "box", "lanczos"]


def with_holes(dtype="f4"):
    image = np.random.default_rng(0).uniform(100, 200, (36, 48)).astype(dtype)
    image[5:15, 7:20], image[25, 30:40], image[0, 0] = np.nan, np.inf, -np.inf
    return image


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("size", [(36, 27), (12, 9), (70, 36), (101, 77)])
def test_holes_stay_where_nearest_puts_them_and_carry_no_weight(device, filter, size):
    image = with_holes()
    made = gpuproc.resize(image, size, "stretch", filter=filter, device=device)
    valid, chosen = np.isfinite(image), nearest(image, size)
    holes = ~np.isfinite(chosen)
    np.testing.assert_array_equal(made[holes], chosen[holes])

    across, down = weight_matrix(48, size[0], filter), weight_matrix(36, size[1], filter)
    values, ahead, below = np.where(valid, image, 0), across.clip(0), down.clip(0)
    with np.errstate(invalid="ignore"):
        mean = (below @ values @ ahead.T) / (below @ valid @ ahead.T)
    plain = down @ values @ across.T
    is_near = (abs(down) > 1e-9) @ ~valid @ (abs(across) > 1e-9).T
    np.testing.assert_allclose(made[is_near & ~holes], mean[is_near & ~holes], rtol=1e-5)
    # A hole under a weight of 0 may count as near.
    assert (np.isclose(made, plain, rtol=1e-5) | np.isclose(made, mean, rtol=1e-5))[~holes].all()
    np.testing.assert_allclose(made[-1, :3], plain[-1, :3], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("alpha", [False, True])
def test_the_devices_agree_bit_for_bit(gpu, dtype, alpha):
    image = np.dstack([with_holes(dtype), with_holes(dtype)[::-1] / 200])
    made = [gpuproc.resize(image, (40, 40), "pad", alpha=alpha, device=each) for each in ("cpu", "cuda")]
    np.testing.assert_array_equal(*made)
    assert np.array_equal(
        np.isfinite(made[0][5:35]), np.isfinite(np.dstack([nearest(image[..., c], (40, 30)) for c in (0, 1)]))
    )


def test_a_transparent_colour_does_not_show_beside_a_hole(device):
    image = np.float32([[[np.nan, 1], [1, 1], [1, 1], [900, 0]]])
    made = gpuproc.resize(image, (1, 1), "stretch", filter="box", alpha=True, device=device)
    assert made.tolist() == [[[1, 0.75]]]


def test_the_command_and_a_flipped_random_crop(device, tmp_path):
    image = np.full((36, 48), 7, "f4")
    image[5:15, 7:20] = np.nan
    tifffile.imwrite(source := tmp_path / "in.tif", image)
    expected = np.asarray(Image.fromarray(image).resize((24, 18), Image.NEAREST))
    succeed("resize", source, "--factor", 0.5, "-o", tmp_path / "out.tif", "--device", device)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out.tif"), expected, rtol=1e-6)
    steps = [gpuproc.RandomResizedCrop((24, 18), (1, 1), (4 / 3, 4 / 3)), gpuproc.RandomFlip(1)]
    assert not any(each.error for each in gpuproc.run([source], steps, tmp_path / "cut.tif", device=device))
    np.testing.assert_allclose(tifffile.imread(tmp_path / "cut.tif"), expected[:, ::-1], rtol=1e-6)
