"""score of depths on arrays, and the options that any score takes."""

import pickle

import numpy as np
import pytest

import gpuproc
from gpuproc import Encoding, InputError, UsageError
from tests.ops.score_reference import (
    as_floats,
    as_kitti,
    assert_depth_figures,
    assert_figures,
    assert_table,
    depth_reference,
    eth3d_table,
    kitti_2012_table,
    kitti_filled,
    kitti_frame,
    middlebury_scene,
    middlebury_table,
    random_depths,
    random_pair,
    reference,
)
from tests.support import apply

MILLIMETRES = Encoding(1000)


def in_millimetres(depths):
    return np.nan_to_num(np.rint(depths * 1000)).astype(np.uint16)


def score_depths(*maps, **options):
    return gpuproc.score(*maps, kind="depth", **options)


def test_figures_worked_out_by_hand(device):
    found = score_depths(np.array([[2.0, 5, 1, 0, 7]]), np.array([[2.0, 4, 2, 3, 0]]), device=device)
    assert (found.count, found.density, found.abs_rel, found.sq_rel) == (4, 75, 0.25, 0.25)
    assert (found.delta1, found.delta2, found.delta3) == (25, 50, 50)  # 5 / 4 is not below 1.25.
    assert (found.rmse, found.rmse_log, found.silog) == pytest.approx((0.816497, 0.420415, 39.0133), rel=2e-6)
    assert pickle.loads(pickle.dumps(found)).abs_rel == 0.25 and "abs_rel=0.25" in repr(found)


@pytest.mark.parametrize("align", ["none", "median", "scale-shift"])
@pytest.mark.parametrize("shape", [(35, 555), (3, 7)])
def test_depths_in_floats_against_millimetres(align, shape, device):
    prediction, truth = random_depths(shape)
    maps = np.nan_to_num(prediction), in_millimetres(truth)
    found = score_depths(*maps, truth_encoding=MILLIMETRES, align=align, max_truth=8, device=device)
    assert_depth_figures(found, depth_reference(prediction, truth, truth <= 8, align))


@pytest.mark.parametrize("align", ["median", "scale-shift"])
def test_each_map_of_a_batch_has_its_own_alignment(align, device):
    pairs = [random_depths((2 + seed, 9 + 41 * seed), seed) for seed in range(4)]
    pairs = [(prediction * 3**number, truth) for number, (prediction, truth) in enumerate(pairs)]
    step = gpuproc.Score(None, align=align, fill=True, pictures=True).only_for(of_depths=True)
    predictions, truths = zip(*pairs, strict=True)
    for outcome, pair in zip(apply(step, predictions, device, truths), pairs, strict=True):
        expected = depth_reference(-kitti_filled(-pair[0]), pair[1], align=align)
        assert_depth_figures(outcome.findings().value, expected | {"density": reference(*pair)["density"]})


def test_an_exact_fit_is_found_from_negative_values(device):
    truth = random_depths((9, 40))[1]
    found = score_depths((truth - 5.0005) / 4, truth, align="scale-shift", device=device)
    assert (found.density, found.scale, found.shift, found.rmse) == pytest.approx(
        (100, 4, 5.0005, 0), abs=1e-9
    )


def test_a_flat_prediction_is_fitted_to_the_mean(device):
    found = score_depths(np.full((1, 3), 0.1), np.array([[1.0, 2, 6]]), align="scale-shift", device=device)
    assert (found.scale, found.shift) == (0, 3)


def test_depths_that_the_fit_makes_negative_need_a_clip(device):
    prediction, truth = np.array([[1.0, 2, 3, 4]]), np.array([[1.0, 1, 1, 21]])  # The fit is 6 p - 9.
    with pytest.warns(RuntimeWarning, match="1 predictions are 0 or less .* give --clip"):
        assert score_depths(prediction, truth, align="scale-shift", device=device).density == 75
    found = score_depths(prediction, truth, align="scale-shift", clip=(0.5, 10), device=device)
    assert_depth_figures(found, depth_reference(np.array([[0.5, 3, 9, 10]]), truth))


@pytest.mark.parametrize("align", ["none", "median", "scale-shift"])
def test_no_prediction_gives_no_errors(align, device):
    with pytest.warns(RuntimeWarning, match="the prediction has no valid pixel"):
        found = score_depths(np.zeros((2, 2)), np.array([[1.0, -1], [np.inf, 2]]), align=align, device=device)
        assert (found.count, found.density, found.abs_rel, found.silog, found.delta1) == (2, 0, None, None, 0)


def test_another_unit_draws_a_warning(device):
    with pytest.warns(RuntimeWarning, match="about 0.001 times the truths"):
        assert score_depths(np.full((2, 2), 2.0), np.full((2, 2), 2000.0), device=device).delta3 == 0


@pytest.mark.parametrize(
    ("crop", "shape", "window"),
    [
        ("garg", (375, 1242), np.s_[153:371, 44:1197]),
        ("eigen", (375, 1242), np.s_[124:342, 44:1197]),
        ("eigen", (480, 640), np.s_[45:471, 41:601]),
    ],
)
def test_the_crops_are_those_of_the_papers(crop, shape, window, device):
    truth, prediction = np.ones(shape, np.float32), np.full(shape, 3, np.float32)
    prediction[window] = 1
    found = score_depths(prediction, truth, crop=crop, device=device)
    assert (found.count, found.rmse) == (truth[window].size, 0)


def test_the_picture_of_depths_turns_yellow_at_delta1(device):
    prediction, truth = np.array([[4, 4.9, 5, 3.2, 40, 0, 4]]), np.array([[4.0] * 6 + [0]])
    colours = [(49, 54, 149), (224, 243, 248), *[(254, 224, 144)] * 2, (165, 0, 38), (255, 0, 255), (0, 0, 0)]
    np.testing.assert_array_equal(
        score_depths(prediction, truth, pictures=True, device=device).picture, [colours]
    )


@pytest.mark.parametrize("store", [as_kitti, as_floats])
def test_disparities_are_scored_below_the_greatest_truth(store, device):
    prediction, truth = random_pair((9, 140))
    truth[0] = 96
    encoding = "kitti" if store is as_kitti else None
    found = gpuproc.score(store(prediction), store(truth), encoding=encoding, max_truth=96, device=device)
    assert_figures(found, reference(prediction, truth, truth < 96))


@pytest.mark.parametrize(("hole", "shift"), [(-1, 0), (np.inf, -41)])
def test_any_score_can_fill_from_the_background(hole, shift, device):
    prediction, truth, _, mask = kitti_frame((11, 101), 0)
    prediction, truth = prediction + shift, truth + shift
    prediction[5, 5] = -1 if shift else np.nan
    found = gpuproc.score(
        np.nan_to_num(prediction, nan=hole, posinf=hole),
        truth,
        mask,
        truth_encoding="raw",
        fill=True,
        device=device,
    )
    density = reference(prediction, truth, mask != 0)["density"]
    assert_figures(found, reference(kitti_filled(prediction), truth, mask != 0) | {"density": density})


def test_middlebury_after_filling(device):
    prediction, truth, mask = middlebury_scene((6, 37), 2, 0)
    found = gpuproc.score(prediction, truth, mask, benchmark="middlebury", ndisp=90, fill=True, device=device)
    assert_table(found.table, middlebury_table(kitti_filled(prediction), truth, mask, 90))


def test_kitti_2012(device):
    prediction, occ, noc, _ = kitti_frame((11, 101), 0)
    maps = as_kitti(prediction), as_kitti(occ)
    found = gpuproc.score(*maps, truth_noc=as_kitti(noc), benchmark="kitti2012", device=device)
    assert_table(found.table, kitti_2012_table(prediction, occ, noc))


def test_eth3d(device):
    prediction, truth, mask = middlebury_scene((23, 101), 1, 0)  # Some disparities exceed the width.
    prediction += np.random.default_rng(0).random(truth.shape)
    found = gpuproc.score(prediction, truth, mask, benchmark="eth3d", device=device)
    assert_table(found.table, eth3d_table(prediction, truth, mask))
    with pytest.warns(RuntimeWarning, match="no valid pixel"):
        row = gpuproc.score(prediction * np.nan, truth, mask, benchmark="eth3d", device=device).table["all"]
    assert (row["coverage"], row["a50"]) == (0, None)


ONES, WHOLE = np.ones((4, 6), np.float32), np.ones((4, 6), np.uint16)
COLOURS = np.arange(72, dtype=np.float32).reshape(4, 6, 3)


@pytest.mark.parametrize(
    ("maps", "options", "message"),
    [
        ((WHOLE, ONES), {}, "the depths need a scale"),
        ((ONES, WHOLE), {}, "the true depths need a scale"),
        ((ONES, WHOLE), {"encoding": MILLIMETRES}, "the true depths need a scale"),
        ((WHOLE, WHOLE), {"align": "median"}, "the true depths need a scale"),
        ((COLOURS, ONES), {}, "^looks like a colour picture"),
        ((ONES, COLOURS), {}, "the truth looks like a colour picture"),
        ((np.full((4, 6), 1e200), ONES), {}, "errors are too large"),
    ],
)
def test_bad_depths_give_no_score(maps, options, message, device):
    with pytest.raises(InputError, match=message):
        score_depths(*maps, device=device, **options).rmse  # noqa: B018


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"align": "median"}, "give --kind depth"),
        ({"kind": "mask"}, "kind must be"),
        ({"kind": "depth", "thresholds": (1,)}, "are for disparities"),
        ({"kind": "depth", "clip": (0, 80)}, "above 0"),
        ({"kind": "depth", "clip": (8, 1)}, "from low to high"),
        ({"max_truth": 0}, "positive"),
        ({"benchmark": "eth3d", "max_truth": 9}, "selects its own pixels"),
        ({"benchmark": "eth3d"}, "takes the scene's mask"),
        ({"benchmark": "kitti2012"}, "takes truth_noc"),
    ],
)
def test_options_that_cannot_work(options, message):
    with pytest.raises(UsageError, match=message):
        gpuproc.score(ONES, ONES, **options)
