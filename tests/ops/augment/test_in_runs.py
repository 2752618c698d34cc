"""The random steps in runs and loaders: members, kinds, launches, memory and bad arguments."""

import json
import os
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gpuproc
from gpuproc.core.spec import Spec
from gpuproc.ops.resize.step import Resize
from tests.ops.augment.reference import augmented, pictures
from tests.ops.test_augment import by_index

pytestmark = pytest.mark.usefixtures("here")

MOVING = [
    gpuproc.RandomCrop((40, 24), 6),
    gpuproc.RandomCrop(50, pad_if_needed=True, padding_mode="reflect"),
    gpuproc.RandomResize(20, 70),
    gpuproc.RandomShortestSize([24, 50], 60),
    gpuproc.ScaleJitter((40, 40), (0.7, 2)),
    gpuproc.RandomVerticalFlip(),
    gpuproc.RandomRotation(90, "bilinear", expand=True),
    gpuproc.RandomAffine(30, (0.1, 0.1), (0.8, 1.3), 10),
    gpuproc.RandAugment(3),
    gpuproc.RandAugment(timm="rand-m7-mstd0.5-inc1-p1", interpolation="bicubic"),
    gpuproc.TrivialAugmentWide(),
]
RETOUCHING = [
    gpuproc.ColorJitter(0.4, 0.4, 0.4, 0.1),
    gpuproc.RandomGrayscale(1),
    gpuproc.RandomSolarize(100, 1),
    gpuproc.GaussianBlur(5, 1),
    gpuproc.RandomErasing(1, value="random"),
]
NUMBERS = np.arange(1, 48 * 32 + 1, dtype="u2").reshape(32, 48)


def name_of(step):
    return type(step).__name__


def run_samples(step, device, count):
    """Each sample's result, picture, mask and depths. The last two number their pixels."""
    os.mkdir("in")
    for index in range(count):
        gpuproc.imwrite(f"in/{index:02}.png", np.resize(pictures(1)[0], (32, 48, 3)))
        for field in "seg", "depth":
            gpuproc.imwrite(f"in/{index:02}.{field}.png", NUMBERS)
    members = {"mask": ".seg.png", "depth": ".depth.png"}
    for result in gpuproc.run("in", step, "out", members=members, mask_fill=9999, device=device):
        assert result.status == "ok", result.error
        stem = os.path.join("out", os.path.basename(result.input).removesuffix(".png"))
        yield result, *(gpuproc.imread(stem + field) for field in (".png", ".seg.png", ".depth.png"))


@pytest.mark.parametrize("step", MOVING, ids=name_of)
def test_masks_and_depths_lie_where_the_pictures_transform_says(device, step):
    transforms = set()
    for result, picture, mask, depths in run_samples(step, device, 12):
        assert picture.shape[:2] == mask.shape
        assert_array_equal(depths, np.where(mask == 9999, 0, mask))
        rows, columns = depths.nonzero()
        places = (np.linalg.inv(result.transform) @ [columns + 0.5, rows + 0.5, np.ones(len(rows))])[:2]
        origins = np.array(np.divmod(depths[rows, columns].astype(int) - 1, 48))[::-1] + 0.5
        is_inside = (places > 0).all(axis=0) & (places[0] < 48) & (places[1] < 32)
        # Each operation of a policy takes the nearest pixel again.
        most = 1.6 if isinstance(step, gpuproc.RandAugment) else 0.51
        assert abs(places - origins)[:, is_inside].max(initial=0) < most
        if getattr(step, "padding_mode", None) != "reflect":
            assert is_inside.sum() >= 0.95 * len(rows)
        transforms.add(result.transform)
    assert len(transforms) > 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "step",
    [gpuproc.RandomResizedCrop(27), gpuproc.RandomResize(20, 70), gpuproc.RandomAffine(30, scale=(0.8, 2))],
    ids=name_of,
)
def test_a_run_length_mask_takes_the_same_pixels_as_a_mask_file(step):
    codec, ids = pytest.importorskip("pycocotools.mask"), pictures(1, ())[0] % 2
    ids = np.resize(ids, (96, 144))
    counts = codec.encode(np.asfortranarray(ids))["counts"].decode()
    size, shape = {"width": 144, "height": 96}, {"size": [96, 144], "counts": counts}
    crowd = {"category_id": 1, "iscrowd": 1, "bbox": [0, 0, 144, 96], "area": 1, "segmentation": shape}
    images = [{"id": index, "file_name": f"{index}.png", **size} for index in range(12)]
    annotations = [{"id": index, "image_id": index, **crowd} for index in range(12)]
    with open("set.json", "w") as file:
        json.dump(
            {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "a"}]}, file
        )
    for folder in "in", "masks":
        os.mkdir(folder)
        for image in images:
            gpuproc.imwrite(f"{folder}/{image['file_name']}", ids)
    results = gpuproc.run("in", step, "out", members={"mask": "masks", "boxes": "set.json"})
    assert [each.error for each in results] == [None] * 12
    with open("out/set.json") as file:
        made = json.load(file)["annotations"]
    assert len(made) == 12
    for each in made:
        assert_array_equal(
            codec.decode(each["segmentation"]), gpuproc.imread(f"out/masks/{each['image_id']}.png")
        )


@pytest.mark.parametrize("step", RETOUCHING, ids=name_of)
def test_colour_steps_leave_other_kinds_alone(device, step):
    for _, picture, mask, depths in run_samples(step, device, 2):
        assert (picture != gpuproc.imread("in/00.png")).any()
        assert_array_equal([mask, depths], [NUMBERS, NUMBERS])
    gpuproc.imwrite("ids.png", ids := pictures(1, ())[0])
    assert_array_equal(by_index("ids.png", step, kind="mask", device=device)[0][..., 0], ids)


def test_a_policy_only_moves_a_mask_that_is_the_main_member(device):
    gpuproc.imwrite("ids.png", np.where(NUMBERS % 3, 7, 21).astype("u1"))
    made = by_index(
        ["ids.png"] * 40, gpuproc.RandAugment(interpolation="bicubic"), kind="mask", device=device
    )
    assert set(np.unique(list(made.values()))) == {0, 7, 21}


def test_a_loader_gives_each_image_its_own_draws_on_both_devices(gpu):
    gpuproc.imwrite("in.png", image := pictures(1)[0])
    steps = [gpuproc.RandomCrop(24, 2), gpuproc.RandomAffine(10), gpuproc.RandAugment(), *RETOUCHING[::2]]
    expected = [image] * 24
    for step in steps:
        expected = augmented(step, expected, "cpu")
    for device in "cpu", "cuda":
        assert_array_equal(list(by_index(["in.png"] * 24, steps, device=device).values()), expected)


def test_a_jpeg_that_a_policy_only_recolours_is_not_copied(device):
    os.mkdir("in")
    for index in range(16):
        Image.fromarray(pictures(1)[0]).save(f"in/{index:02}.jpg", quality=95, subsampling=0)
    step, image = gpuproc.RandAugment(1, 30), gpuproc.imread("in/00.jpg")
    results, recoloured = list(gpuproc.run("in", step, "out", device=device)), 0
    for at, (result, expected) in enumerate(zip(results, augmented(step, [image] * 16, "cpu"), strict=True)):
        if step.picks(at, Spec.of(image))[0][0] in ("Brightness", "Solarize", "Equalize"):
            recoloured += 1
            made = gpuproc.imread(result.outputs[0])
            assert abs(made.mean() - expected.mean()) < 3 < abs(made.mean() - image.mean())
    assert recoloured


def test_disparities_are_scaled_with_the_width_and_never_turned(device):
    np.save("in.npy", np.full((20, 30), 6, "f4"))

    def loaded(step):
        ((_, image),) = gpuproc.load("in.npy", step, kind="disparity", device=device)
        return image if device == "cpu" else image.to_host()

    assert_array_equal(loaded(gpuproc.RandomShortestSize(10)), np.full((10, 15), 3))
    assert set(np.unique(loaded(gpuproc.RandomAffine(0, scale=(0.5, 0.5))))) == {3, np.inf}
    assert set(np.unique(loaded(gpuproc.RandomCrop(40, pad_if_needed=True, fill=9)))) == {6, np.inf}
    for step in gpuproc.RandomRotation(10), gpuproc.RandAugment():
        with pytest.raises(gpuproc.InputError, match="a disparity is a distance along a row"):
            loaded(step)


@pytest.mark.parametrize(
    ("step", "most"),
    [
        (gpuproc.RandAugment(), 6),
        (gpuproc.TrivialAugmentWide(), 3),
        (gpuproc.ColorJitter(0.4, 0.4, 0.4, 0.1), 8),
        (gpuproc.RandomAffine(30), 1),
        (gpuproc.GaussianBlur(3), 1),
        (gpuproc.RandomErasing(), 1),
    ],
    ids=name_of,
)
def test_a_batch_takes_a_few_launches(gpu, monkeypatch, step, most):
    launches, launch = Counter(), type(gpu).launch
    monkeypatch.setattr(
        type(gpu),
        "launch",
        lambda self, kernel, *rest: (launches.update([kernel]), launch(self, kernel, *rest)),
    )
    augmented(step, [pictures(1)[0][:4, :4].copy()] * 256, "cuda")
    assert 0 < launches.total() <= most


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("interpolation", ["nearest", "lanczos"])
def test_no_size_takes_more_memory_than_is_declared(dtype, interpolation):
    step = gpuproc.RandomResize(1, 225, interpolation)
    for width, height in (224, 224), (224, 5000), (9000, 224), (30, 17), (500, 375), (9000, 7000):
        source = Spec(width, height, 3, np.dtype(dtype))
        sizes = (Resize(shorter=side, filter=interpolation) for side in range(1, 225))
        assert max(each.scratch_bytes(source) for each in sizes) <= step.scratch_bytes(source)


@pytest.mark.parametrize("step", [*RETOUCHING, gpuproc.RandAugment()], ids=name_of)
def test_other_types_are_refused_with_advice_that_works(step):
    gpuproc.imwrite("in.png", NUMBERS)
    with pytest.raises(gpuproc.InputError, match=rf'{name_of(step)} takes.*Convert\(type="uint8"\)'):
        list(gpuproc.load("in.png", step))
    ((_, made),) = gpuproc.load("in.png", [gpuproc.Convert(type="uint8"), step])
    assert made.dtype == np.uint8


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (gpuproc.RandomCrop(40), "too small for a RandomCrop of 40 x 40"),
        (gpuproc.RandomCrop(8, 1, fill=(1, 2)), "has 2 values"),
        (gpuproc.RandAugment(fill=300), "does not fit"),
        (gpuproc.RandomErasing(0, value=(1, 2)), "value has 2 numbers"),
        (gpuproc.RandomErasing(value=-1), "a level from 0 to 255"),
        (gpuproc.RandomResize(8, 50_000), "over the limit"),
    ],
)
def test_an_image_that_does_not_suit_a_step_fails_whatever_is_drawn(step, message):
    gpuproc.imwrite("in.png", pictures(1)[0])
    results = list(gpuproc.run(["in.png"] * 8, step))
    assert [message in each.error for each in results] == [True] * 8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gpuproc.RandomCrop(8, (1, 2, 3)), "padding is 1, 2 or 4"),
        (lambda: gpuproc.RandomCrop(8, -1), "padding is 1, 2 or 4"),
        (lambda: gpuproc.RandomCrop(8, padding_mode="wrap"), "unknown padding_mode"),
        (lambda: gpuproc.RandomCrop(8, fill={"others": 0}), "give mask_fill"),
        (lambda: gpuproc.RandomResize(9, 8), "max_size must be a whole number from 9"),
        (lambda: gpuproc.RandomResize(8, 9, antialias=False), "antialias=False"),
        (lambda: gpuproc.RandomShortestSize([]), "min_size must be"),
        (lambda: gpuproc.ScaleJitter((8, 8), (2, 1)), "scale_range is"),
        (lambda: gpuproc.RandomRotation(-5), "degrees is"),
        (lambda: gpuproc.RandomRotation(5, "lanczos"), "unknown interpolation"),
        (lambda: gpuproc.RandomRotation(5, center=3), "center is"),
        (lambda: gpuproc.RandomAffine(0, (10, 10)), "translate is two shares"),
        (lambda: gpuproc.RandomAffine(0, scale=(0, 1)), "scale is"),
        (lambda: gpuproc.RandomAffine(0, shear=90), "shear is"),
        (lambda: gpuproc.ColorJitter(-0.1), "brightness as one number"),
        (lambda: gpuproc.ColorJitter(hue=(0, 0.6)), "hue is"),
        (lambda: gpuproc.RandomGrayscale(float("nan")), "p is a probability"),
        (lambda: gpuproc.RandomSolarize(0.5), "give 127.5"),
        (lambda: gpuproc.GaussianBlur(4), "must be odd"),
        (lambda: gpuproc.GaussianBlur(3, 0), "sigma is"),
        (lambda: gpuproc.RandomErasing(value="pixel"), "value is a number"),
        (lambda: gpuproc.RandAugment(17), "num_ops must be"),
        (lambda: gpuproc.RandAugment(2, 31), "magnitude must be"),
        (lambda: gpuproc.RandAugment(timm="rand-m9-w0"), 'timm is "rand"'),
        (lambda: gpuproc.RandAugment(timm="rand-n99"), "n is a whole number up to 16"),
        (lambda: gpuproc.RandAugment(3, timm="rand-m9"), "give the numbers in its text"),
        (lambda: gpuproc.load(".", gpuproc.ColorJitter(1), kind="data"), "the kind data has none"),
    ],
)
def test_arguments_that_cannot_work(make, message):
    with pytest.raises(gpuproc.UsageError, match=message):
        make()
