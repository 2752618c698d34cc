"""MixUp and CutMix. Expected values are torchvision's, for the same draws."""

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc import CutMix, MixUp, RandomApply, RandomChoice
from gpuproc.loader.mixing import drawn_mix
from tests.loader.support import host, pictures
from tests.ops.augment.reference import torchvision_transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LABELS = [0, 1, 2, 2, 4, 3, 1]


@pytest.fixture
def v2():
    return torchvision_transforms()


@pytest.fixture
def paths(tmp_path):
    return pictures(tmp_path, len(LABELS), lambda _: (50, 61, 3))


def mixed(paths, step, device="cpu", **options):
    options = {
        "batch_size": 4,
        "mean": MEAN,
        "std": STD,
        "labels": LABELS,
        "classes": list("abcde"),
    } | options
    return gpuproc.batches(paths, [gpuproc.RandomFlip(0), step], device=device, **options)


@pytest.mark.parametrize(("layout", "dtype"), [("nchw", "float32"), ("nhwc", "float16")])
@pytest.mark.parametrize("step", [MixUp(0.8), CutMix()], ids=repr)
def test_images_and_labels_are_torchvisions(paths, device, v2, monkeypatch, step, layout, dtype):
    import torch

    mixes = []
    monkeypatch.setattr("gpuproc.loader.batch.drawn_mix", lambda *a: mixes.append(drawn_mix(*a)) or mixes[-1])
    batches = list(mixed(paths, step, device, layout=layout, dtype=dtype))
    assert len({share for share, _ in mixes}) == 2
    normalise = v2.Compose([v2.PILToTensor(), lambda x: x / 255, v2.Normalize(MEAN, STD)])
    for batch, (share, box) in zip(batches, mixes, strict=True):
        theirs = getattr(v2, type(step).__name__)(num_classes=5)
        theirs.make_params = lambda _, share=share, box=box: {"lam": share, "lam_adjusted": share, "box": box}
        images = torch.stack([normalise(Image.open(paths[index])) for index in batch.indices])
        images, labels = theirs(images, torch.tensor(LABELS)[batch.indices])
        images = images.numpy().astype(dtype)
        assert np.array_equal(
            host(batch.images), images if layout == "nchw" else images.transpose(0, 2, 3, 1)
        )
        assert np.array_equal(batch.labels, labels.numpy())


def test_cutmix_keeps_bytes_and_its_labels_go_by_area(tmp_path, device):
    for number in range(2):
        Image.new("L", (40, 30), number).save(tmp_path / f"{number}.png")
    loader = gpuproc.batches(tmp_path, CutMix(num_classes=2), dtype="uint8", labels=[0, 1], device=device)
    batches = [batch for _ in range(4) for batch in loader]
    shares = [host(batch.images).mean((1, 2, 3)) for batch in batches]
    np.testing.assert_allclose([batch.labels[:, 1] for batch in batches], shares, atol=1e-6)
    assert len({each[0] for each in shares}) == 4


@pytest.mark.parametrize("step", [MixUp(0.2), CutMix(1.0)], ids=repr)
def test_the_draws_have_torchvisions_distribution(v2, step):
    import torch
    from scipy.stats import ks_2samp

    torch.manual_seed(0)
    theirs, images = getattr(v2, type(step).__name__)(alpha=step.alpha), [torch.zeros(2, 3, 30, 50)]
    drawn = [theirs.make_params(images) for _ in range(1500)]
    expected = np.array(
        [(each.get("lam") or each.get("lam_adjusted", 0), *each.get("box", ())) for each in drawn]
    )
    random = np.random.RandomState(0)
    ours = np.array([(share, *(box or ())) for share, box in (step.mix(random, 50, 30) for _ in range(1500))])
    assert ks_2samp(ours.round(4), expected.round(4)).pvalue.min() > 0.001


def test_choices_are_drawn_for_each_batch():
    step, random = RandomApply(RandomChoice([MixUp(), CutMix()], [1, 3]), 0.8), np.random.RandomState(0)
    mixes = [drawn_mix(step, random, 8, 8) for _ in range(2000)]
    kinds = np.bincount([0 if mix is None else 1 if mix.box is None else 2 for mix in mixes]) / 2000
    np.testing.assert_allclose(kinds, [0.2, 0.2, 0.6], atol=0.04)


def test_a_batch_that_is_not_mixed_still_has_rows_for_labels(paths):
    batch, plain = next(mixed(paths, RandomApply(MixUp(), 0))), next(mixed(paths, gpuproc.Convert()))
    assert np.array_equal(batch.images, plain.images)
    assert np.array_equal(batch.labels, np.eye(5)[LABELS[:4]])


def test_draws_depend_on_the_seed_the_epoch_the_rank_and_the_batch(paths):
    def shares(**options):
        loader = mixed(paths, MixUp(), batch_size=2, labels=range(7), classes=list("abcdefg"), **options)
        return [batch.labels[0, batch.indices[0]] for batch in loader][:2]

    variants = [{}, {"seed": 1}, {"epoch": 1}, {"rank": 1}]
    assert len({share for each in variants for share in shares(world_size=2, **each)}) == 8
    assert shares(world_size=2) == shares(shuffle=True)


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([MixUp(), gpuproc.RandomFlip()], {}, "comes last"),
        ([MixUp(), CutMix()], {}, "RandomChoice"),
        (RandomChoice([MixUp(), gpuproc.RandomFlip()]), {}, "comes last"),
        (gpuproc.Views([MixUp()]), {}, "comes last"),
        ([gpuproc.Views([[], []]), MixUp()], {}, "no Views"),
        (MixUp(), {"labels": None}, "need a class for each image"),
        (MixUp(), {"labels": [0.5] * 7}, "need a class for each image"),
        (MixUp(), {}, "give num_classes"),
        (MixUp(num_classes=5), {"dtype": "uint8"}, "uint8 cannot hold"),
        (RandomChoice([MixUp(1, 5), CutMix(1, 6)]), {}, "one num_classes"),
    ],
)
def test_mixing_that_cannot_work_is_refused(paths, steps, options, message):
    with pytest.raises(gpuproc.UsageError, match=message):
        gpuproc.batches(paths, steps, **{"labels": LABELS} | options)


@pytest.mark.parametrize("step", [CutMix(), RandomApply(MixUp())], ids=repr)
@pytest.mark.parametrize("function", [gpuproc.run, gpuproc.load])
def test_mixing_is_refused_outside_batches(paths, function, step):
    with pytest.raises(gpuproc.UsageError, match=r"only in gpuproc\.batches"):
        function(paths, step)


def test_a_label_beyond_the_classes_names_its_sample(paths):
    with pytest.raises(gpuproc.InputError, match=r"004\.png: its label is 4, .* from 0 to 3"):
        list(mixed(paths, MixUp(num_classes=4)))


def test_the_advice_for_unequal_images_keeps_the_mixing_last(tmp_path):
    paths, options = (
        pictures(tmp_path, 2, lambda index: (4 + index, 4, 3)),
        {"labels": [0, 1], "device": "cpu"},
    )
    with pytest.raises(gpuproc.InputError, match=r", just before MixUp$") as caught:
        list(gpuproc.batches(paths, MixUp(1, 2), **options))
    step = eval(str(caught.value).partition("end the steps with ")[2].partition(", just")[0])
    assert next(gpuproc.batches(paths, [step, MixUp(1, 2)], **options)).images.shape == (2, 3, 4, 4)
