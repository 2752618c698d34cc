"""RandomApply, RandomChoice and Views, and random steps that come twice."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest, chisquare

import gpuproc
from gpuproc import Crop, RandomApply, RandomChoice, RandomFlip, RandomResizedCrop, Views
from gpuproc.cuda.lane import Lane
from tests.samples.data_sets import mask, photo, read, write

pytestmark = pytest.mark.usefixtures("here")
IMAGE = photo(0, (8, 12))
MIRROR = RandomFlip(1)


def made_by(steps, count, device="cpu", **options):
    """The images of each of so many samples."""
    write(".", {"a.png": IMAGE, "a.seg.png": mask(0, IMAGE.shape)})
    results = list(gpuproc.run(["a.png"] * count, steps, device=device, workers=1, **options))
    assert {result.error for result in results} == {None}
    return [
        [np.asarray(each if device == "cpu" else each.to_host()) for each in one.images] for one in results
    ]


def test_all_the_steps_are_applied_or_none(device):
    samples = made_by(RandomApply([MIRROR, Crop((4, 4), (0, 0))], 0.3), 400, device)
    applied = [image for (image,) in samples if image.shape == (4, 4)]
    assert binomtest(len(applied), 400, 0.3).pvalue > 0.001
    assert all(np.array_equal(image, IMAGE[:4, :-5:-1]) for image in applied)
    assert all(np.array_equal(image, IMAGE) for (image,) in samples if image.shape != (4, 4))


def test_choices_follow_their_weights_and_masks_follow_them(device):
    choices = [Crop((1, 1), (0, 0)), [MIRROR, Crop((2, 2), (0, 0))], [], Crop((3, 3))]
    samples = made_by(RandomChoice(choices, (1, 2, 5, 0)), 400, device, members={"mask": ".seg.png"})
    counts = Counter(len(image) for image, _ in samples)
    assert chisquare([counts[1], counts[2], counts[8]], [50, 100, 250]).pvalue > 0.001
    for image, labels in samples:
        part = {1: np.s_[:1, :1], 2: np.s_[:2, :-3:-1], 8: np.s_[:]}[len(image)]
        assert np.array_equal(image, IMAGE[part]) and np.array_equal(labels, mask(0, IMAGE.shape)[part])


def test_each_view_and_each_repeated_step_has_its_own_draws(device):
    samples = made_by([RandomFlip(), Views([[RandomFlip()], [RandomFlip()], []])], 400, device)
    mirrored = Counter(tuple(not np.array_equal(view, IMAGE) for view in views) for views in samples)
    assert len(mirrored) == 8 and chisquare(list(mirrored.values())).pvalue > 0.001


def test_views_are_written_with_their_numbers_from_one_decoding(device):
    write("in", {"a.png": IMAGE, "a.seg.png": mask(0, IMAGE.shape)})
    steps = Views([RandomResizedCrop(4), [RandomResizedCrop(2), RandomFlip()]])
    (result,) = gpuproc.run("in/a.png", steps, "out", members={"mask": ".seg.png"}, device=device)
    assert list(read("out")) == ["a_0.png", "a_0.seg.png", "a_1.png", "a_1.seg.png"]
    assert result.transforms[0] != result.transforms[1]
    with pytest.raises(gpuproc.UsageError, match="views"):
        gpuproc.run("in/a.png", Views([RandomResizedCrop(5), []]), "out", existing="skip")


def test_samples_that_differ_in_their_steps_share_launches(gpu, monkeypatch):
    launches, launch = [], Lane.launch
    monkeypatch.setattr(Lane, "launch", lambda *given, **more: launches.append(launch(*given, **more)))
    monkeypatch.setattr("gpuproc.engine.gpu.lanes.GATHERING_SECONDS", 5)
    write(".", {"a.npy": IMAGE})
    steps = [RandomApply(MIRROR) for _ in range(6)]
    with gpuproc.batches(["a.npy"] * 40, steps, dtype="uint8", device="cuda", workers=1) as loader:
        assert len(next(loader).indices) == 40
    assert 6 <= len(launches) < 20


@pytest.mark.parametrize(
    "make",
    [
        lambda: RandomApply([gpuproc.Stats()]),
        lambda: RandomApply([MIRROR], 2),
        lambda: RandomChoice([MIRROR, MIRROR], [1]),
        lambda: RandomChoice([MIRROR], [0]),
        lambda: RandomChoice([]),
        lambda: RandomChoice([Views([[], []])]),
        lambda: Views([gpuproc.Tile((4, 4))]),
        lambda: Views([[print]]),
        lambda: Views(MIRROR),
    ],
)
def test_what_cannot_work_is_refused(make):
    with pytest.raises(gpuproc.UsageError):
        make()
