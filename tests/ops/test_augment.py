"""The random steps: their pixels against Pillow, and their boxes against torchvision's procedure."""

import math
import random

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc import RandomFlip, RandomResizedCrop
from gpuproc.core.spec import Spec
from tests.cli.corpus import noise
from tests.loader.test_batches import host, write


def by_index(paths, steps, **options):
    loader = gpuproc.batches(paths, steps, dtype="uint8", layout="nhwc", **options)
    return {index: image for each in loader for index, image in zip(each.indices, host(each), strict=True)}


def pillows(path, box, size, filter):
    """One axis at a time, since Pillow may choose the other order."""
    left, top, width, height = box
    part = Image.open(path).crop((left, top, left + width, top + height))
    return np.asarray(part.resize((size[0], height), filter).resize(size, filter))


@pytest.mark.parametrize("filter", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("flips", [False, True])
def test_the_pixels_are_pillows_for_the_same_box(tmp_path, device, filter, flips):
    paths = write(tmp_path, 12, lambda index: (20 + 9 * index, 24 + 31 * index % 170, 3))
    crop = RandomResizedCrop((24, 20), filter=filter)
    made = by_index(paths, [crop, RandomFlip(1)][: 1 + flips], device=device)
    for index, path in enumerate(paths):
        expected = pillows(
            path, crop.box(index, *Image.open(path).size), (24, 20), Image.Resampling[filter.upper()]
        )
        assert np.array_equal(made[index], expected[:, ::-1] if flips else expected)


def test_no_box_takes_more_memory_than_is_declared():
    whole = gpuproc.Resize((224, 224), "stretch", filter="lanczos")
    crop = RandomResizedCrop(224, filter="lanczos")
    for width, height in (224, 224), (224, 5000), (9000, 224), (30, 17), (500, 375), (9000, 7000):
        for dtype in "u1", "f4":
            source = Spec(width, height, 3, np.dtype(dtype))
            windows = (crop.window(position, source) for position in range(50))
            drawn = (whole._with(_window=each) for each in windows)
            assert max(each.scratch_bytes(source) for each in drawn) <= crop.scratch_bytes(source)


def reference_box(width, height, generator):
    for _ in range(10):
        area = width * height * generator.uniform(0.08, 1)
        ratio = math.exp(generator.uniform(math.log(3 / 4), math.log(4 / 3)))
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < across <= width and 0 < down <= height:
            return generator.randint(0, width - across), generator.randint(0, height - down), across, down
    across, down = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    return (width - across) // 2, (height - down) // 2, across, down


@pytest.mark.parametrize(("width", "height"), [(500, 375), (100, 600), (6, 5)])
def test_the_boxes_have_torchvisions_distribution(width, height):
    count, generator, crop = 20_000, random.Random(0), RandomResizedCrop(224)
    ours = np.array([crop.box(index, width, height) for index in range(count)])
    theirs = np.array([reference_box(width, height, generator) for _ in range(count)])

    def measures(boxes):
        left, top, across, down = boxes.T
        return np.sort([left, top, across, down, across * down, across / down, left + across, left * top])

    for found, expected in zip(measures(ours), measures(theirs), strict=True):
        # Kolmogorov and Smirnov's distance. By chance it passes 0.022 once in 8,000 times.
        gaps = found.searchsorted(expected, "right") - expected.searchsorted(expected, "right")
        assert abs(gaps).max() / count < 0.022


def test_a_box_that_cannot_fit_becomes_the_middle():
    assert RandomResizedCrop(8, scale=(0.9, 1)).box(0, 1000, 30) == (480, 0, 40, 30)
    assert RandomResizedCrop(8, scale=(0.9, 1)).box(0, 30, 1000) == (0, 480, 30, 40)
    assert RandomResizedCrop(8, ratio=(50, 60)).box(0, 1, 1) == (0, 0, 1, 1)


@pytest.mark.parametrize("p", [0, 0.2, 0.5, 1])
def test_flips_have_their_probability_whatever_the_box(p):
    flips = np.array([RandomFlip(p).mirrors(index) for index in range(8000)])
    on_the_left = np.array([RandomResizedCrop(8).box(index, 999, 999)[0] < 100 for index in range(8000)])
    for chosen in flips[on_the_left], flips[~on_the_left]:
        assert chosen.mean() == pytest.approx(p, abs=0.03 * (0 < p < 1))


@pytest.mark.parametrize(("channels", "dtype"), [((), "u1"), ((3,), "u1"), ((2,), "u2")])
def test_a_flip_alone(tmp_path, device, channels, dtype):
    arrays = [noise(index, (3 + index, 20 - index, *channels), dtype) for index in range(10)]
    for index, array in enumerate(arrays):
        np.save(tmp_path / f"{index}.npy", array)
    flips = [RandomFlip().mirrors(index) for index in range(10)]
    assert 0 < sum(flips) < 10
    loaded = gpuproc.load(tmp_path, RandomFlip(), device=device)
    for (_, image), array, flipped in zip(loaded, arrays, flips, strict=True):
        assert np.array_equal(
            image if device == "cpu" else image.to_host(), array[:, :: -1 if flipped else 1]
        )


def test_only_the_seed_the_epoch_and_the_index_matter(tmp_path, device):
    paths = write(tmp_path, 40, lambda index: (30 + index, 50, 3))
    steps, draws = [RandomResizedCrop(12), RandomFlip()], {"seed": 5, "epoch": 2}
    expected = by_index(paths[:16], steps, device="cpu", **draws)
    apart = [steps[0], gpuproc.Convert(channels="rgb"), steps[1]]
    shares = {"shuffle": True, "world_size": 2, "batch_size": 3, "device": device, "workers": 2}
    made = by_index(paths, steps, rank=0, **shares, **draws) | by_index(
        paths, apart, rank=1, **shares, **draws
    )
    assert all(np.array_equal(made[index], image) for index, image in expected.items())
    for changed in {"seed": 6}, {"epoch": 3}:
        other = by_index(paths[:16], steps, device="cpu", **draws | changed)
        assert not any(np.array_equal(other[index], image) for index, image in expected.items())


def test_a_later_epoch_of_one_loader_draws_as_a_new_loader_does(tmp_path, device):
    paths, step = write(tmp_path, 20, lambda _: (30, 40, 3)), RandomResizedCrop(8)
    loader = gpuproc.batches(paths, step, shuffle=True, device=device, workers=2)
    _, (second,) = list(loader), list(loader)
    (expected,) = gpuproc.batches(paths, step, epoch=1, device="cpu", workers=1)
    assert np.array_equal(host(second), expected.images[second.indices])


def test_masks_stay_aligned_with_their_images(tmp_path):
    images = write(tmp_path, 6, lambda index: (30 + index, 50, 3))
    masks = [path.replace(".png", ".pgm") for path in images]
    for image, mask in zip(images, masks, strict=True):
        Image.open(image).getchannel("G").save(mask)
    steps = RandomResizedCrop(16, filter="nearest"), RandomFlip()
    (first,), (second,) = (
        gpuproc.batches(each, steps, shuffle=True, device="cpu") for each in (images, masks)
    )
    assert np.array_equal(first.images[:, 1], second.images[:, 0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RandomResizedCrop(0), "size must be"),
        (lambda: RandomResizedCrop("224"), "size must be"),
        (lambda: RandomResizedCrop(8, scale=0.5), r"scale is \(least, greatest\)"),
        (lambda: RandomResizedCrop(8, scale=(8, 100)), "share of the image's area"),
        (lambda: RandomResizedCrop(8, ratio=(2, 1)), r"ratio is \(least, greatest\)"),
        (lambda: RandomResizedCrop(8, filter="cubic"), "unknown filter"),
        (lambda: RandomFlip(50), "p is a probability"),
    ],
)
def test_options_that_cannot_work(make, message):
    with pytest.raises(gpuproc.UsageError, match=message):
        make()


def test_a_palette_mask_gives_its_ids_in_the_boxes_of_its_image(device, tmp_path):
    ids = np.random.default_rng(0).choice(np.array([0, 7, 15, 255], np.uint8), (40, 60))
    mask = Image.fromarray(ids)
    mask.save(tmp_path / "grey.png")
    mask.putpalette(list(range(256)) * 3)
    mask.save(tmp_path / "palette.png")

    def drawn(name, **options):
        steps = gpuproc.RandomResizedCrop(16, **options), gpuproc.RandomFlip()
        (batch,) = gpuproc.batches([tmp_path / name] * 8, steps, dtype="uint8", device=device)
        return batch.images if device == "cpu" else batch.images.to_host()

    made = drawn("palette.png", labels=True)
    assert set(np.unique(made)) == {0, 7, 15, 255}
    np.testing.assert_array_equal(made, drawn("grey.png", filter="nearest"))
