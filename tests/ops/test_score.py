"""score on arrays."""

import pickle

import numpy as np
import pytest

import gpuproc
from gpuproc import Encoding, InputError, UsageError
from gpuproc.cuda.lane import Lane
from tests.ops.score_reference import (
    as_floats,
    as_kitti,
    assert_figures,
    assert_table,
    kitti_filled,
    kitti_frame,
    kitti_table,
    middlebury_scene,
    middlebury_table,
    random_pair,
    reference,
)
from tests.support import apply, upload


def as_sintel(disparities):
    packed = (disparities * 16384).astype(np.int32)
    return np.dstack([packed >> 16, packed >> 8, packed]).astype(np.uint8)


STORED = {
    "f32": (as_floats, None),
    "f64": (lambda d: d, None),
    "kitti": (as_kitti, "kitti"),
    "kitti i32": (lambda d: as_kitti(d).astype(np.int32), "kitti"),
    "kitti rgb": (lambda d: np.dstack([as_kitti(d)] * 3), "kitti"),
    "cityscapes": (lambda d: np.nan_to_num(d * 256 + 1).astype(np.uint16), "cityscapes"),
    "sgbm": (lambda d: np.nan_to_num(d * 16, nan=-16).astype(np.int16), "sgbm"),
    "sgbm png": (lambda d: np.nan_to_num(d * 16, nan=-16).astype(np.int16).view(np.uint16), "sgbm"),
    "hundredths": (lambda d: np.nan_to_num(d * 100).astype(np.uint16), Encoding(100, 0)),
    "negated": (lambda d: np.nan_to_num(-d, nan=1).astype(np.float32), Encoding(-1, 1)),
}
PAIRS = [(name, name) for name in STORED if name not in ("f64", "sgbm png")] + [
    ("f32", "kitti"),
    ("kitti", "f32"),
    ("kitti", "cityscapes"),
    ("sgbm", "kitti"),
    ("sgbm png", "f32"),
    ("f64", "f32"),
]


def score_as(ours, theirs, prediction, truth, *mask, **options):
    (store, encoding), (store_truth, truth_encoding) = STORED[ours], STORED[theirs]
    maps = store(prediction), store_truth(truth)
    return gpuproc.score(*maps, *mask, encoding=encoding, truth_encoding=truth_encoding, **options)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_every_way_to_store_a_pair_gives_its_figures(ours, theirs, device):
    # Whole runs and a part of one, in two tiles.
    prediction, truth = random_pair((35, 555))
    assert_figures(score_as(ours, theirs, prediction, truth, device=device), reference(prediction, truth))


@pytest.mark.parametrize("kind", ["kitti", "f32", "f64"])
@pytest.mark.parametrize("value", [None, 128, 0])
def test_a_mask_selects(kind, value, device):
    prediction, truth = random_pair((5, 555))
    mask = np.random.default_rng(1).choice(np.array([0, 128, 255], np.uint8), truth.shape)
    found = score_as(kind, kind, prediction, truth, mask, mask_value=value, device=device)
    assert_figures(found, reference(prediction, truth, mask != 0 if value is None else mask == value))


@pytest.mark.parametrize("store", [bool, np.int64, np.float32, "rgba"])
def test_masks_of_other_types(store, device):
    prediction, truth = random_pair((7, 33))
    chosen = np.random.default_rng(1).random(truth.shape) < 0.5
    white = np.ones_like(chosen)
    mask = np.dstack([white] * 3 + [chosen]).astype(np.uint8) if store == "rgba" else chosen.astype(store)
    found = score_as("f32", "f32", prediction, truth, mask, device=device)
    assert_figures(found, reference(prediction, truth, chosen))


@pytest.mark.parametrize("kind", ["kitti", "f32"])
def test_any_number_of_thresholds(kind, device):
    prediction, truth = random_pair((9, 40))
    limits = (6, 0, 0.1, 0.25, 0.26, 1.5, 1e9)
    found = score_as(kind, kind, prediction, truth, thresholds=limits, device=device)
    assert_figures(found, reference(prediction, truth, thresholds=limits))


def test_the_largest_16_bit_errors_add_up_exactly(device):
    prediction, truth = np.full((64, 512), 65535, np.uint16), np.ones((64, 512), np.uint16)
    found = gpuproc.score(prediction, truth, encoding="kitti", truth_encoding="kitti", device=device)
    assert (found.count, found.epe, found.rms, found.d1) == (32768, 65534 / 256, 65534 / 256, 100)


def test_sintel(device):
    prediction, truth = random_pair((9, 40), holes=0)
    found = gpuproc.score(prediction, as_sintel(truth), truth_encoding="sintel", device=device)
    assert_figures(found, reference(prediction, truth))


def test_a_batch_of_mixed_sizes_takes_two_launches(gpu, monkeypatch):
    launches, launch = [], Lane.launch
    monkeypatch.setattr(Lane, "launch", lambda *given, **more: launches.append(launch(*given, **more)))
    pairs = [random_pair((3 + 5 * (seed % 4), 9 + 41 * seed), seed) for seed in range(20)]
    predictions, truths = ([as_kitti(pair[side]) for pair in pairs] for side in (0, 1))
    outcomes = apply(gpuproc.Score(None, "kitti", "kitti"), predictions, "cuda", truths)
    assert len(launches) == 2
    for outcome, pair in zip(outcomes, pairs, strict=True):
        assert_figures(outcome.findings().value, reference(*pair))


def test_a_resident_map_is_scored_where_it_is_and_the_result_pickles(gpu):
    prediction, truth = random_pair((9, 41))
    found = gpuproc.score(upload(as_floats(prediction)), upload(as_floats(truth)))
    assert_figures(pickle.loads(pickle.dumps(found)), reference(prediction, truth))


@pytest.mark.parametrize("store", [as_kitti, as_floats, lambda d: np.nan_to_num(d, nan=-1)])
def test_kitti_2015(store, device):
    frame = prediction, occ, noc, objects = kitti_frame((11, 101), 0)
    others = {"truth_noc": as_kitti(noc), "objects": objects}
    found = gpuproc.score(store(prediction), as_kitti(occ), benchmark="kitti2015", device=device, **others)
    assert_table(found.table, kitti_table([frame]))
    density = reference(prediction, occ)["density"]
    assert_figures(found, reference(kitti_filled(prediction), occ) | {"density": density})


def test_kitti_2015_with_nothing_predicted(device):
    _, occ, noc, objects = kitti_frame((9, 20), 0)
    nothing, others = np.full(occ.shape, np.nan), {"truth_noc": noc, "objects": objects}
    with pytest.warns(RuntimeWarning, match="the prediction has no valid pixel"):
        found = gpuproc.score(nothing, occ, benchmark="kitti2015", device=device, **others)
        assert (found.density, found.epe, found.d1) == (0, None, 100)


@pytest.mark.parametrize("zoom", [1, 2, 4])
def test_middlebury(zoom, device):
    prediction, truth, mask = middlebury_scene((6, 37), zoom, 0)
    maps = as_floats(prediction), as_floats(truth), mask
    found = gpuproc.score(*maps, benchmark="middlebury", ndisp=90, device=device)
    assert_table(found.table, middlebury_table(prediction, truth, mask, 90))
    assert found.epe == found.table["nonocc"]["avgerr"]


def test_the_picture_has_kittis_ten_colours(device):
    errors = [0, 0.18, 0.1875, 0.4, 0.8, 2.9, 3, 6, 12, 24, 48, 3, np.nan, 1, 1]
    truth = np.array([[10] * 11 + [100, 10, np.nan, 10]] * 2)
    mask = np.arange(15) < np.array([[14]] * 2)
    found = gpuproc.score(truth + errors, truth, mask, pictures=True, device=device)
    blues = [(49, 54, 149), (49, 54, 149), (69, 117, 180), (116, 173, 209), (171, 217, 233), (224, 243, 248)]
    reds = [(254, 224, 144), (253, 174, 97), (244, 109, 67), (215, 48, 39), (165, 0, 38)]
    rest = [(224, 243, 248), (255, 0, 255), (0, 0, 0), (0, 0, 0)]
    np.testing.assert_array_equal(found.picture, [blues + reds + rest] * 2)


def test_a_truth_with_no_valid_pixel_has_no_figures(device):
    with pytest.warns(RuntimeWarning, match="no pixel is scored"):
        found = gpuproc.score(np.ones((2, 2)), np.full((2, 2), np.inf), device=device)
        assert (found.count, found.density, found.epe, found.d1, found.bad[1]) == (0, None, None, None, None)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_zeros_in_a_truth_that_marks_no_holes_draw_a_warning(dtype, device):
    prediction, truth = np.full((1, 3), 8, np.float32), np.array([[0, 8, 9]], dtype)
    with pytest.warns(RuntimeWarning, match="1 pixels of the truth are 0 or less"):
        assert gpuproc.score(prediction, truth, device=device).epe == 3
    assert gpuproc.score(prediction, truth, truth_encoding=Encoding(1, 0), device=device).epe == 0.5


ONES, WIDE = np.ones((4, 6), np.float32), np.ones((4, 7), np.float32)
COLOURS = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
MIDDLEBURY = {"benchmark": "middlebury", "ndisp": 9}


@pytest.mark.parametrize(
    ("maps", "options", "message"),
    [
        ((ONES, WIDE), {}, "the prediction is 6 x 4 but the truth is 7 x 4"),
        ((ONES[:2, :3], ONES), {}, "the prediction is 3 x 2 but the truth is 6 x 4"),
        ((ONES[:2], ONES, ONES), MIDDLEBURY, "must be 1, 2 or 4 times as large"),
        ((ONES, ONES, WIDE), {}, "the mask is 7 x 4 but the truth is 6 x 4"),
        ((ONES, ONES, ONES > 0), {"mask_value": 255}, "cannot hold the mask value 255"),
        ((ONES.astype("u2"), ONES), {}, "16-bit disparity needs a scale"),
        ((ONES, ONES.astype("u2")), {}, "a 16-bit truth needs a scale"),
        ((ONES.astype("i2"), ONES.astype("u2")), {"encoding": "sgbm"}, "a 16-bit truth needs a scale"),
        ((ONES, ONES), {"truth_encoding": "kitti"}, "the truth: kitti disparity is 16-bit.*--truth-scale"),
        ((COLOURS, ONES), {}, "^looks like a colour picture"),
        ((ONES, COLOURS), {}, "the truth looks like a colour picture"),
        ((np.full((4, 6), 1e200), ONES), {}, "errors are too large"),
    ],
)
def test_bad_maps_give_no_score(maps, options, message, device):
    with pytest.raises(InputError, match=message):
        gpuproc.score(*maps, device=device, **options).epe  # noqa: B018


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholds": ()}, "one or more numbers"),
        ({"thresholds": (1, -1)}, "from 0 up"),
        ({"thresholds": (np.nan,)}, "from 0 up"),
        ({"thresholds": "1,2"}, "one or more numbers"),
        ({"thresholds": (1, 1.0)}, "given twice"),
        ({"mask_value": 1}, "needs a mask"),
        ({"truth_encoding": "png"}, "unknown encoding"),
        ({"benchmark": "sintel"}, "unknown benchmark"),
        ({"benchmark": "kitti2015"}, "takes truth_noc and objects"),
        ({"benchmark": "middlebury"}, "mask and ndisp"),
        ({"objects": ONES}, "need benchmark"),
        ({"ndisp": 9}, "ndisp needs benchmark"),
    ],
)
def test_options_that_cannot_work(options, message):
    with pytest.raises(UsageError, match=message):
        gpuproc.score(ONES, ONES, **options)


@pytest.mark.parametrize(
    ("value", "count", "errors", "bad", "d1"),
    [
        (None, 360_593, (2.063878, 2.366430), (87.9917, 76.4377, 53.4378, 26.2939, 0), 26.227908),
        (255, 319_078, (2.049231, 2.357464), (87.6131, 75.7536, 52.7887, 26.1854, 0), 26.110857),
    ],
)
def test_the_real_motorcycle(value, count, errors, bad, d1, public_data, device):
    scene = public_data / "middlebury/MotorcycleQ"
    truth, mask = gpuproc.imread(scene / "disp0GT.pfm"), value and gpuproc.imread(scene / "mask0nocc.png")
    found = gpuproc.score(np.round(truth / 8) * 8, truth, mask, mask_value=value, device=device)
    assert (found.count, found.density) == (count, 100)
    assert (found.epe, found.rms, found.d1) == pytest.approx((*errors, d1), abs=5e-7)
    assert tuple(found.bad.values()) == pytest.approx(bad, abs=5e-5)


def test_the_real_kitti_frame(public_data, device):
    truth = gpuproc.imread(public_data / "kitti2015/disp_occ_0/000046_10.png")
    found = gpuproc.score(1.04 * (truth / 256) + 1.5, truth, truth_encoding="kitti", device=device)
    assert (found.count, found.epe, found.d1) == pytest.approx((55_068, 2.743775, 28.281398), abs=5e-7)
