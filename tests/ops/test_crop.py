from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gpuproc
from gpuproc import Crop, InputError, PyrDown, Resize, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import device_bytes
from tests.ops.augment.reference import torchvision_transforms
from tests.ops.resizing import noise, windowed
from tests.support import apply


def shortened(steps):
    return list(Chain(steps).steps)


# Of these, every version of Pillow resizes across first.
PHOTOS = [(500, 375), (333, 500), (741, 497), (256, 256), (259, 256), (120, 90)]


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 3), ("i2", 2), ("f4", 3), ("f8", 4)])
def test_a_window_at_any_alignment_and_overhang(device, dtype, channels):
    image = noise(600, 13, channels, dtype)
    corners = [(x, x % 7 - 3) for x in range(-17, 18)] + [(590, 0), (-900, 0), (900, 0), (0, 99), (0, -99)]
    outcomes = apply([Crop((530, 10), corner, 7) for corner in corners], [image] * len(corners), device)
    for corner, outcome in zip(corners, outcomes, strict=True):
        assert_array_equal(outcome.images[0], windowed(image, *corner, 530, 10, 7))


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (5, [1, 2, 3, 4, 5]),
        (3, [3, 4, 5]),
        (4, [2, 3, 4, 5]),
        (7, [1, 2, 3, 4, 5, 6, 0]),
        (9, [0, *range(1, 7), 0, 0]),
    ],
)
def test_the_centre_rounds_half_to_even(device, width, expected):
    row = np.uint8([[1, 2, 3, 4, 5, 6]])
    assert gpuproc.crop(row, (width, 1), device=device).tolist() == [expected]
    assert gpuproc.crop(row.T, (1, width), device=device).T.tolist() == [expected]


@pytest.mark.parametrize(
    ("at", "left", "top"),
    [("top-left", 0, 0), ("top-right", 1, 0), ("bottom-left", 0, 1), ("bottom-right", 1, 1)],
)
def test_corners_in_a_mixed_batch(device, at, left, top):
    images = [noise(*size, 3) for size in [(30, 20), (8, 9), (5, 40), (1, 1)]]
    for image, outcome in zip(images, apply(Crop((8, 9), at, (1, 2, 3)), images, device), strict=True):
        corner = left * (image.shape[1] - 8), top * (image.shape[0] - 9)
        assert_array_equal(outcome.images[0], windowed(image, *corner, 8, 9, (1, 2, 3)))


@pytest.mark.parametrize("dtype", ["bool", "f2", "i8"])
def test_any_type_is_copied(device, dtype):
    image = np.ones((2, 2), dtype)
    made = gpuproc.crop(image, (3, 1), device=device)
    assert (made.dtype, made.tolist()) == (dtype, [[1, 1, 0]])
    assert not np.shares_memory(gpuproc.crop(image, (2, 2), device=device), image)


def test_no_side_is_limited(device):
    for image in noise(3, 200_000), noise(200_000, 3):
        assert_array_equal(
            gpuproc.crop(image, np.array(image.shape[::-1]) - 1, (1, 1), device=device), image[1:, 1:]
        )


@pytest.mark.parametrize("at", [(3, 0), (0, 3), (-1, 0)])
def test_a_placed_window_needs_a_fill_to_leave_the_image(at):
    image = noise(4, 4)
    with pytest.raises(InputError, match=r"leaves the image, which is 4 x 4: .* --fill"):
        gpuproc.crop(image, (2, 2), at)
    assert_array_equal(gpuproc.crop(image, (2, 2), at, fill=0), windowed(image, *at, 2, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((0, 1),), "size must be"),
        ((5,), "size must be"),
        (((1, 1), "middle"), "unknown place 'middle'"),
        (((1, 1), (0.5, 1)), "at must be"),
        (((20_000, 20_000),), "--size asks for .* over the limit"),
    ],
)
def test_options_that_cannot_work(arguments, message):
    with pytest.raises(UsageError, match=message):
        gpuproc.crop(noise(4, 4), *arguments)


@pytest.mark.parametrize(
    "resize",
    [
        Resize(shorter=30),
        Resize(factor=0.1, filter="lanczos"),
        Resize((25, 25), "stretch"),
        Resize(factor=1.5, labels=True, filter="mode"),
        Resize(longer=40, nodata=255),
    ],
)
@pytest.mark.parametrize(
    "crop", [Crop((20, 16)), Crop((60, 8), "bottom-right", 9), Crop((9, 9), (500, -3), 0)]
)
def test_a_crop_joins_a_resize_and_gives_the_same(device, resize, crop):
    images = [noise(*size, 4) for size in [(70, 50), (21, 64), (200, 120)]]
    (joined,) = shortened([resize, crop])
    for image, outcome in zip(images, apply(joined, images, device), strict=True):
        # A border of an image with a no-data value is made of holes.
        alone = replace(crop, fill=resize.nodata) if crop.fill is None else crop
        assert_array_equal(outcome.images[0], alone.cpu(resize.cpu(image).images[0]).images[0])


def test_a_joined_step_takes_memory_only_for_what_it_keeps():
    (joined,) = shortened([Resize(factor=100), Crop((64, 64))])
    source = Spec(1000, 1000, 3, np.dtype("f4"))
    assert device_bytes(joined, source, joined.outputs(source)) < 1 << 17
    assert joined.cpu(np.ones(source.shape, source.dtype)).images[0] == pytest.approx(1)


def test_what_is_not_joined():
    crop = Crop((4, 4))
    fits = [[Resize((9, 9), fit), crop] for fit in ("pad", "cover")]
    for chain in *fits, [crop, Resize(factor=2)], [Resize(factor=2), PyrDown()]:
        assert shortened(chain) == chain
    assert shortened([Resize(factor=2), crop, crop])[1:] == [crop]


def prepared(tmp_path, device):
    """Each photo, and what the usual chain makes of its file."""
    pictures = [Image.fromarray(noise(*size, 3)) for size in PHOTOS]
    for index, picture in enumerate(pictures):
        np.save(tmp_path / f"{index}.npy", picture)
    steps = [Resize(shorter=256, filter="bilinear"), Crop((224, 224))]
    results = list(gpuproc.run(tmp_path, steps, tmp_path / "out", device=device))
    return [(picture, np.load(result.outputs[0])) for picture, result in zip(pictures, results, strict=True)]


def test_the_usual_chain_equals_pillows(tmp_path, device):
    for picture, made in prepared(tmp_path, device):
        size = [int(256 * side / min(picture.size)) for side in picture.size]
        x, y = (round((side - 224) / 2) for side in size)
        assert_array_equal(
            made, picture.resize(size, Image.Resampling.BILINEAR).crop((x, y, x + 224, y + 224))
        )


def test_the_usual_chain_equals_torchvisions(tmp_path, device):
    transforms = torchvision_transforms()
    for picture, made in prepared(tmp_path, device):
        assert_array_equal(made, transforms.CenterCrop(224)(transforms.Resize(256)(picture)))
    small = noise(7, 6, 3)
    expected = transforms.CenterCrop((9, 4))(Image.fromarray(small))
    assert_array_equal(gpuproc.crop(small, (4, 9), device=device), expected)
