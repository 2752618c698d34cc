"""The random steps draw their parameters from torchvision's distributions. All seeds are fixed."""

import math

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import gpuproc
from gpuproc.core.spec import Spec
from gpuproc.ops.augment.policies import NAMES
from gpuproc.ops.augment.timm_policy import TimmPolicy
from tests.ops.augment.reference import torchvision_transforms

COUNT = 3000
SPEC, PICTURE = Spec(90, 60, 3, np.dtype("u1")), Image.new("RGB", (90, 60))
JITTERS = ["brightness", "contrast", "saturation", "hue"]
RED = np.array([[[255, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]]], "u1")


def distance(ours, theirs):
    """The greatest Kolmogorov-Smirnov distance: of each parameter, and of each product of two neighbours."""
    tables = [np.array(each, float).T for each in (ours, theirs)]
    centre = tables[1].mean(axis=1, keepdims=True)
    columns = [[*table, *((table - centre)[1:] * (table - centre)[:-1])] for table in tables]
    return max(stats.ks_2samp(*pair, method="asymp").statistic for pair in zip(*columns, strict=True))


# By chance, one parameter passes this once in 4,000 times.
LIMIT = 2.12 * math.sqrt(2 / COUNT)


def their_parameters(transform):
    return transform.make_params([PICTURE])


def our_crop(step, at):
    x, y, _ = step.choose(at, SPEC)
    return x.offset, y.offset


def their_crop(transform):
    found = their_parameters(transform)
    return found["left"] - found["padding"][0], found["top"] - found["padding"][1]


def our_size(step, at):
    return step.drawn(at).outputs(SPEC)[0].shape[:2]


def their_size(transform):
    return transform(PICTURE).size[::-1]


def our_affine(step, at):
    return np.hstack(step.parameters(at, SPEC))


def their_affine(transform):
    return np.hstack(list(their_parameters(transform).values()))


def our_jitter(step, at):
    amounts = dict(step.amounts(at))
    return *map(JITTERS.index, amounts), *(amounts[name] for name in JITTERS)


def their_jitter(transform):
    order, *amounts = their_parameters(transform).values()
    return *order.tolist(), *amounts


def our_box(step, at):
    return step.choose(at, SPEC)[:4]


def their_box(transform):
    found = their_parameters(transform)
    return [0 if found["v"] is None else found[name] for name in "jiwh"]


def our_picks(step, at):
    return [each for name, magnitude in step.picks(at, SPEC) for each in (NAMES.index(name), magnitude)]


def their_picks(transform):
    picks = []

    def record(image, name, magnitude, **_):
        picks.extend([NAMES.index(name), magnitude])
        return image

    transform._apply_image_or_video_transform = record
    transform(PICTURE)
    return picks


def our_change(step, at):
    return [(step.drawn(at).cpu(RED).images[0] != RED).any()]


def their_change(transform):
    return [(np.asarray(transform(Image.fromarray(RED))) != RED).any()]


# A step's name, its arguments, slightly different ones that must be told apart, and how to read the draws.
CASES = [
    ("RandomCrop", (70, 2, True), (70, 4, True), our_crop, their_crop),
    ("RandomResize", (10, 16), (10, 17), our_size, their_size),
    ("RandomShortestSize", ([20, 10, 30], 40), ([20, 10, 30, 30], 40), our_size, their_size),
    ("ScaleJitter", ((20, 10), (0.5, 2)), ((20, 10), (0.5, 2.2)), our_size, their_size),
    (
        "RandomAffine",
        (30, (0.1, 0.3), (0.5, 2), (-5, 10, 0, 20)),
        (30, (0.1, 0.38), (0.5, 2), (-5, 10, 0, 20)),
        our_affine,
        their_affine,
    ),
    (
        "RandomRotation",
        (20,),
        (25,),
        lambda step, at: [step.angle(at)],
        lambda transform: [their_parameters(transform)["angle"]],
    ),
    ("ColorJitter", (0.4, 1.2, (1, 3), 0.1), (0.4, (0, 2), (1, 3), 0.1), our_jitter, their_jitter),
    (
        "GaussianBlur",
        (5,),
        (5, (0.3, 2)),
        lambda step, at: [step.choose(at, SPEC)],
        lambda transform: their_parameters(transform)["sigma"][:1],
    ),
    ("RandomErasing", (1,), (1, (0.02, 0.33), (0.5, 2)), our_box, their_box),
    ("RandomErasing", (1, (0.7, 1)), (0.8, (0.7, 1)), our_box, their_box),
    ("RandomGrayscale", (), (0.2,), our_change, their_change),
    ("RandomSolarize", (128,), (128, 0.6), our_change, their_change),
    ("RandomVerticalFlip", (), (0.6,), our_change, their_change),
    ("RandAugment", (), (2, 10), our_picks, their_picks),
    ("TrivialAugmentWide", (), (3,), our_picks, their_picks),
]


@pytest.mark.parametrize(("name", "arguments", "others", "ours", "theirs"), CASES, ids=[c[0] for c in CASES])
def test_the_draws_are_torchvisions(name, arguments, others, ours, theirs):
    transform = getattr(torchvision_transforms(), name)(*arguments)
    pytest.importorskip("torch").manual_seed(0)
    expected = [theirs(transform) for _ in range(COUNT)]
    same, other = (getattr(gpuproc, name)(*each) for each in (arguments, others))
    assert distance([ours(same, at) for at in range(COUNT)], expected) < LIMIT
    assert distance([ours(other, at) for at in range(COUNT)], expected) > LIMIT


@pytest.mark.parametrize(
    ("name", "bins"), [("RandAugment", 31), ("RandAugment", 11), ("TrivialAugmentWide", 31)]
)
def test_the_policies_have_exactly_torchvisions_magnitudes(name, bins):
    expected = set()
    for key, (table, is_signed) in getattr(torchvision_transforms(), name)._AUGMENTATION_SPACE.items():
        magnitudes = table(bins, SPEC.height, SPEC.width)
        for each in [0] if magnitudes is None else magnitudes.tolist():
            expected |= {(key, each), (key, -each if is_signed else each)}
    if name == "RandAugment":
        steps, count = [gpuproc.RandAugment(16, magnitude, bins) for magnitude in range(bins)], 30
    else:
        steps, count = [gpuproc.TrivialAugmentWide(bins)], 15_000
    assert {pick for step in steps for at in range(count) for pick in step.picks(at, SPEC)} == expected


@pytest.mark.parametrize(
    ("text", "count", "p", "magnitudes"),
    [
        ("rand-m7-mstd0.5-inc1", 2, 0.5, stats.norm(7, 0.5)),
        ("rand-n3-p0.8-m6-mstd101", 3, 0.8, stats.uniform(0, 6)),
    ],
)
def test_the_draws_of_timms_variant(text, count, p, magnitudes):
    step, policy = gpuproc.RandAugment(timm=text), TimmPolicy.parse(text)
    picks = [pick for at in range(COUNT) for pick in policy.picks(step.draws(at))]
    names, found, signs = zip(*filter(None, picks), strict=True)
    assert len(picks) == count * COUNT
    assert stats.binomtest(len(names), len(picks), p).pvalue > 0.001
    assert stats.binomtest(signs.count(1), len(signs)).pvalue > 0.001
    counts = np.unique(names, return_counts=True)[1]
    assert len(counts) == 15 and stats.chisquare(counts).pvalue > 0.001
    assert (
        stats.kstest(found, magnitudes.cdf).pvalue
        > 0.001
        > stats.kstest(np.add(found, 0.3), magnitudes.cdf).pvalue
    )


def test_each_type_of_step_has_its_own_draws():
    steps = [getattr(gpuproc, name)(*arguments) for name, arguments, *_ in CASES]
    steps += [gpuproc.RandomFlip(), gpuproc.RandomResizedCrop(8)]
    assert len({step.draws(0)[0] for step in steps}) == len(set(map(type, steps)))


def test_a_resized_crop_takes_torchvisions_arguments_too():
    bicubic, expected = (
        torchvision_transforms().InterpolationMode.BICUBIC,
        gpuproc.RandomResizedCrop(8, filter="bicubic"),
    )
    assert gpuproc.RandomResizedCrop(8, interpolation=bicubic, antialias=True) == expected
    assert gpuproc.RandomResizedCrop(8, (0.08, 1), (3 / 4, 4 / 3), bicubic) == expected
    with pytest.raises(gpuproc.UsageError, match="give one of them"):
        gpuproc.RandomResizedCrop(8, filter="box", interpolation=bicubic)
