"""For the parameters that it draws, each random step gives the pixels of torchvision on a PIL image."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageEnhance, ImageOps

import gpuproc
from gpuproc.core.spec import Spec
from gpuproc.ops.augment.timm_policy import NAMES, TimmPolicy
from tests.ops.augment.reference import augmented, on_pillow, pictures, torchvision_transforms

CHANNELS = [(), (3,)]


@pytest.fixture
def v2():
    return torchvision_transforms()


def each_result(step, images, device):
    """The position, the input, its spec and the result."""
    made = augmented(step, images, device)
    return [(at, image, Spec.of(image), made[at]) for at, image in enumerate(images)]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_random_crop(v2, device, mode):
    step = gpuproc.RandomCrop((60, 20), (1, 2, 3, 4), True, (9, 8, 7), mode)
    for at, image, spec, made in each_result(step, pictures(20), device):
        (x, y, _), more = step.choose(at, spec), max(56 - spec.width, 0)
        padded = on_pillow(v2.functional.pad, image, [1 + more, 2, 3 + more, 4], (9, 8, 7), mode)
        assert_array_equal(made, padded[y.offset + 2 :, x.offset + 1 + more :][:20, :60])


@pytest.mark.parametrize(
    "step",
    [
        gpuproc.RandomResize(3, 70),
        gpuproc.RandomShortestSize([40, 10, 25], 60, "bicubic"),
        gpuproc.ScaleJitter((50, 30), interpolation="nearest"),
    ],
)
def test_random_sizes(v2, device, step):
    mode = v2.InterpolationMode(step.interpolation)
    for _, image, spec, made in each_result(step, pictures(12), device):
        # One axis at a time, since Pillow may choose the other order.
        across = on_pillow(v2.functional.resize, image, [spec.height, made.shape[1]], mode)
        assert_array_equal(made, on_pillow(v2.functional.resize, across, list(made.shape[:2]), mode))


def test_a_vertical_flip(device):
    step = gpuproc.RandomVerticalFlip()
    assert 0 < sum(map(step.mirrors, range(8))) < 8
    for at, image, spec, made in each_result(step, pictures(8), device):
        assert_array_equal(made, image[::-1] if step.mirrors(at) else image)
        x, y = step.drawn(at).geometry(spec)[0].position(*np.indices(made.shape[:2])[::-1])
        assert_array_equal(made, image[y, x])


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("options", [{}, {"expand": True, "fill": 77}, {"center": (3, 20.5)}])
def test_random_rotation(v2, device, interpolation, options):
    mode = v2.InterpolationMode(interpolation)
    step = gpuproc.RandomRotation(180, mode, **options)
    for at, image, _, made in each_result(step, pictures(10), device):
        assert_array_equal(made, on_pillow(v2.functional.rotate, image, step.angle(at), mode, **options))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_random_affine(v2, device, interpolation, channels):
    mode = v2.InterpolationMode(interpolation)
    for step in (
        gpuproc.RandomAffine(40, (0.2, 0.1), (0.5, 2), (-20, 20, -5, 30), mode),
        gpuproc.RandomAffine(0, (0.3, 0.3), (0.7, 1.3), None, mode, 255, (4, 9)),
    ):
        options = {"interpolation": mode, "fill": step.fill, "center": step.center}
        for at, image, spec, made in each_result(step, pictures(8, channels), device):
            assert_array_equal(
                made, on_pillow(v2.functional.affine, image, *step.parameters(at, spec), **options)
            )


@pytest.mark.parametrize("channels", CHANNELS)
def test_color_jitter(v2, device, channels):
    step = gpuproc.ColorJitter(0.8, 1.5, 0.9, 0.5)
    for at, image, _, made in each_result(step, pictures(30, channels), device):
        for name, amount in step.amounts(at):
            image = on_pillow(getattr(v2.functional, f"adjust_{name}"), image, amount)
        assert_array_equal(made, image)


def test_the_hue_of_many_colours(v2, device):
    colors = np.random.default_rng(0).integers(0, 256, (300, 700, 3), "u1")
    (made,) = augmented(gpuproc.ColorJitter(hue=(-0.2, -0.2)), [colors], device)
    assert_array_equal(made, on_pillow(v2.functional.adjust_hue, colors, -0.2))


@pytest.mark.parametrize("channels", CHANNELS)
def test_grayscale_and_solarize(v2, device, channels):
    images = pictures(3, channels)
    for name, arguments in ("RandomGrayscale", ()), ("RandomSolarize", (128,)), ("RandomSolarize", (70.5,)):
        for p in 0, 1:
            for _, image, _, made in each_result(getattr(gpuproc, name)(*arguments, p), images, device):
                assert_array_equal(made, on_pillow(getattr(v2, name)(*arguments, p), image))


@pytest.mark.parametrize("channels", [(2,), (4,)])
@pytest.mark.parametrize("step", [gpuproc.ColorJitter(0.5, 0.5, 0.5, 0.2), gpuproc.RandomSolarize(0, 1)])
def test_colour_steps_keep_alpha(device, step, channels):
    images = pictures(6, channels)
    plain = augmented(step, [image[..., :-1].squeeze().copy() for image in images], "cpu")
    for image, colors, made in zip(images, plain, augmented(step, images, device), strict=True):
        assert_array_equal(made, np.dstack([colors, image[..., -1]]))


@pytest.mark.parametrize(
    ("size", "sigma", "channels"), [(23, (0.1, 2), (3,)), ((3, 41), (5, 9), ()), ((9, 1), (1, 3), (4,))]
)
def test_gaussian_blur(v2, device, size, sigma, channels):
    step, images = gpuproc.GaussianBlur(size, sigma), pictures(6, channels)
    images.append(np.tile(images[0], (1, 21, 1)[: images[0].ndim]))
    for at, image, spec, made in each_result(step, images, device):
        expected = on_pillow(
            v2.functional.gaussian_blur, image, list(step.kernel_size), step.choose(at, spec)
        )
        errors = abs(made.astype(int) - expected)
        assert errors.max() <= 1 and errors.mean() < 0.002


def test_both_devices_blur_alike_even_beyond_the_images_size(gpu):
    images = [*pictures(4), np.full((1, 1, 3), 255, "u1"), pictures(1)[0][:2, :3].copy()]
    for step in gpuproc.GaussianBlur(7), gpuproc.GaussianBlur((255, 31), (20, 1e9)):
        on_cpu, on_gpu = (augmented(step, images, device) for device in ("cpu", "cuda"))
        assert all(map(np.array_equal, on_cpu, on_gpu))
        assert (on_gpu[4] == 255).all()


@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize(
    "step",
    [
        gpuproc.RandAugment(),
        gpuproc.RandAugment(3, 25, interpolation="bicubic", fill=120),
        gpuproc.RandAugment(0),
        gpuproc.TrivialAugmentWide(interpolation="bilinear"),
    ],
)
def test_policies(v2, device, step, channels):
    images, names = pictures(80, channels), set()
    images[:12] = [
        np.ascontiguousarray(image[: 1 + at % 3, : 1 + at]) for at, image in enumerate(images[:12])
    ]
    theirs = v2.RandAugment(interpolation=v2.InterpolationMode(step.interpolation), fill=step.fill)
    for at, image, spec, made in each_result(step, images, device):
        for pick in step.picks(at, spec):
            options = theirs.interpolation, theirs._fill
            image = on_pillow(theirs._apply_image_or_video_transform, image, *pick, *options)
            names.add(pick[0])
        assert_array_equal(made, image)
    assert names == (set() if step == gpuproc.RandAugment(0) else set(theirs._AUGMENTATION_SPACE))


def test_histograms_of_images_that_take_many_blocks(v2, device):
    step, images = gpuproc.RandAugment(1), pictures(40)
    picks = [step.picks(at, Spec.of(image))[0][0] for at, image in enumerate(images)]
    places = {name: picks.index(name) for name in ("Equalize", "AutoContrast")}
    for at in places.values():
        images[at] = np.sort(np.tile(images[at], (20, 15, 1)), axis=0)
    made = augmented(step, images, device)
    for name, at in places.items():
        assert_array_equal(made[at], on_pillow(getattr(v2.functional, name.lower()), images[at]))


def as_timm(picture, name, magnitude, sign):
    """The operations of "inc1" with bicubic interpolation, as timm documents them."""
    share, options = magnitude / 10, {"resample": Image.Resampling.BICUBIC, "fillcolor": (128,) * 3}
    matrices = {
        "ShearX": (1, sign * share * 0.3, 0, 0, 1, 0),
        "ShearY": (1, 0, 0, sign * share * 0.3, 1, 0),
        "TranslateXRel": (1, 0, sign * share * 0.45 * picture.width, 0, 1, 0),
        "TranslateYRel": (1, 0, 0, 0, 1, sign * share * 0.45 * picture.height),
    }
    if name in matrices:
        return picture.transform(picture.size, Image.Transform.AFFINE, matrices[name], **options)
    if hasattr(ImageEnhance, name):
        return getattr(ImageEnhance, name)(picture).enhance(max(0.1, 1 + sign * share * 0.9))
    lost = 2 ** (4 + int(share * 4))
    return {
        "Rotate": lambda: picture.rotate(sign * share * 30, **options),
        "Posterize": lambda: picture.point(lambda level: level // lost * lost),
        "Solarize": lambda: ImageOps.solarize(picture, 256 - int(share * 256)),
        "SolarizeAdd": lambda: picture.point(lambda level: level + int(share * 110) * (level < 128)),
    }.get(name, lambda: getattr(ImageOps, name.lower())(picture))()


def test_timms_variant(device):
    text, names = "rand-m9-mstd0.5-inc1", set()
    step = gpuproc.RandAugment(timm=text, interpolation="bicubic")
    for at, image, _, made in each_result(step, pictures(100), device):
        for pick in filter(None, TimmPolicy.parse(text).picks(step.draws(at))):
            image = on_pillow(as_timm, image, *pick)
            names.add(pick[0])
        assert_array_equal(made, image)
    assert names == set(NAMES)


MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.mark.parametrize("value", [0, (1, -1, 0.5)])
def test_erasing_gives_the_value_after_normalising(v2, device, value):
    import torch

    step = gpuproc.RandomErasing(0.7, value=value).for_normalized(MEAN, STD)
    for at, image, spec, made in each_result(step, pictures(12), device):
        left, top, width, height, _ = step.choose(at, spec)
        tensor = torch.from_numpy((image / 255 - MEAN) / STD).permute(2, 0, 1)
        expected = v2.functional.erase(
            tensor, top, left, height, width, torch.tensor(value).reshape(-1, 1, 1)
        )
        assert abs((expected.permute(1, 2, 0).numpy() * STD + MEAN) * 255 - made).max() <= 0.5


def test_erasing_with_noise(device):
    def box_of(step, channels=3):
        image = np.zeros((300, 300, channels), "u1")
        (made,), (left, top, width, height, _) = (
            augmented(step, [image], device),
            step.choose(0, Spec.of(image)),
        )
        assert_array_equal(made, augmented(step, [image], "cpu")[0])
        return made[top : top + height, left : left + width]

    step = gpuproc.RandomErasing(1, (0.5, 0.5), (1, 1), "random")
    noise = (box_of(step.for_normalized(MEAN, STD)) / 255 - MEAN) / STD
    # The quartiles, and one standard deviation, of a normal distribution.
    found = np.quantile(noise, [0.1587, 0.25, 0.5, 0.75, 0.8413], axis=(0, 1)).T
    assert abs(found - [-1, -0.6745, 0, 0.6745, 1]).max() < 0.04
    for axis in range(3):
        assert abs((noise * np.roll(noise, 1, axis)).mean()) < 0.015
    counts = np.bincount(box_of(step, 4).ravel())
    assert len(counts) == 256 and counts.min() > 0.8 * counts.mean()
    assert (box_of(gpuproc.RandomErasing(1, value=200), 2) == 200).all()
