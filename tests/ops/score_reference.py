"""The rules of scoring, written out plainly and with nothing of gpuproc. A hole is NaN."""

import math

import numpy as np
import pytest

THRESHOLDS = (0.5, 1, 2, 3, 4)


def random_pair(shape, seed=0, holes=0.2):
    """A prediction and its truth in steps of 1/4, so that many errors lie right on a threshold."""
    random = np.random.default_rng(seed)
    truth = random.integers(1, 480, shape) / 4
    prediction = np.maximum(truth + random.integers(-28, 29, shape) / 4, 0.25)
    for each in prediction, truth:
        each[random.random(shape) < holes] = np.nan
    return prediction, truth


def as_kitti(disparities):
    return np.nan_to_num(disparities * 256).astype(np.uint16)


def as_floats(disparities):
    return np.nan_to_num(disparities, nan=np.inf).astype(np.float32)


def reference(prediction, truth, selected=True, thresholds=THRESHOLDS):
    chosen = ~np.isnan(truth) & selected
    true, errors = truth[chosen], np.abs(prediction - truth)[chosen]
    missing = np.isnan(errors)
    with np.errstate(all="ignore"):
        outliers = (errors > 3) & (errors / np.abs(true) > 0.05)
    return {
        "count": true.size,
        "density": 100 * np.mean(~missing),
        "epe": errors[~missing].mean(),
        "rms": math.sqrt(np.mean(errors[~missing] ** 2)),
        "d1": 100 * np.mean(outliers | missing),
        "bad": {limit: 100 * np.mean((errors > limit) | missing) for limit in thresholds},
    }


def assert_figures(found, expected):
    """`found` is a result, or a record of the JSON."""
    for name, value in expected.items():
        actual = found[name] if isinstance(found, dict) else getattr(found, name)
        if name == "bad":
            actual = {float(limit): share for limit, share in actual.items()}
        assert actual == pytest.approx(value, rel=1e-12), name


def assert_table(found, expected):
    assert found.keys() == expected.keys()
    for name, row in expected.items():
        assert found[name] == pytest.approx(row, rel=1e-12), name


def kitti_filled(prediction):
    filled = prediction.copy()
    for row in filled:
        known = [x for x, value in enumerate(row) if not math.isnan(value)]
        for left, right in zip(known, known[1:], strict=False):  # noqa: RUF007
            row[left + 1 : right] = min(row[left], row[right])
        if known:
            row[: known[0]], row[known[-1] :] = row[known[0]], row[known[-1]]
    for column in filled.T:
        if known := [y for y, value in enumerate(column) if not math.isnan(value)]:
            column[: known[0]], column[known[-1] :] = column[known[0]], column[known[-1]]
    return filled


def kitti_table(frames):
    """Each frame is a prediction, `disp_occ_0`, `disp_noc_0` and `obj_map`."""
    frames = [(kitti_filled(frame[0]), *frame) for frame in frames]
    filled, given, occ, noc, objects = (np.concatenate([f[at].ravel() for f in frames]) for at in range(5))
    table = {}
    for name, truth in ("all", occ), ("noc", noc):
        density = reference(given, truth)["density"]
        for row, among in (name, True), (f"{name}_estimated", ~np.isnan(given)):
            parts = {"d1_bg": objects == 0, "d1_fg": objects > 0, "d1_all": True}
            table[row] = {key: reference(filled, truth, part & among)["d1"] for key, part in parts.items()}
            table[row]["density"] = density
    return table


def middlebury_table(prediction, truth, mask, ndisp, whole=False):
    zoom, table = truth.shape[1] // prediction.shape[1], {}
    for name in "nonocc", "all":
        errors, invalid = [], 0
        for (y, x), true in np.ndenumerate(truth):
            if math.isnan(true) or (name == "nonocc" and mask[y, x] != 255):
                continue
            if math.isnan(value := zoom * prediction[y // zoom, x // zoom]):
                invalid += 1
            else:
                value = max(0, min(value, ndisp))
                errors.append(abs((int(value + 0.5) if whole else value) - true))
        count = len(errors) + invalid
        row = {"mask": 100 * count / truth.size, "invalid": 100 * invalid / count, "avgerr": np.mean(errors)}
        for limit in THRESHOLDS:
            row[f"bad{limit}"] = 100 * sum(error > limit for error in errors) / count
            row[f"totbad{limit}"] = row[f"bad{limit}"] + row["invalid"]
        table[name] = row
    return table


def kitti_frame(shape, seed):
    """With empty rows at the top, in the middle and at the bottom, and a hole wider than a warp."""
    prediction, occ = random_pair(shape, seed, holes=0.4)
    random = np.random.default_rng(seed + 100)
    prediction[[0, 1, shape[0] // 2, -1]] = prediction[3, 2:70] = np.nan
    noc = np.where(random.random(shape) < 0.3, np.nan, occ + 0.25)
    return prediction, occ, noc, random.integers(0, 3, shape).astype(np.uint8)


def middlebury_scene(shape, zoom, seed):
    prediction, small = random_pair(shape, seed)
    random = np.random.default_rng(seed + 100)
    truth = np.kron(small, np.ones((zoom, zoom)))
    truth += random.integers(0, 4, truth.shape) / 4
    prediction[0, :3] = -3
    return prediction / zoom, truth, random.choice(np.array([0, 128, 255], np.uint8), truth.shape)


def kitti_2012_table(prediction, occ, noc):
    table = {}
    for name, truth in ("all", occ), ("noc", noc):
        for row, among in (name, True), (f"{name}_estimated", ~np.isnan(prediction)):
            found = reference(kitti_filled(prediction), truth, among, (2, 3, 4, 5))
            table[row] = {f"out{limit}": share for limit, share in found["bad"].items()}
            table[row] |= {"avg": found["epe"], "density": reference(prediction, truth)["density"]}
    return table


def eth3d_table(prediction, truth, mask):
    table = {}
    for name, selected in ("nonocc", mask == 255), ("all", True):
        known = ~np.isnan(truth) & selected
        errors = np.sort(np.abs(prediction - truth)[known & (np.abs(prediction) <= truth.shape[1])])
        table[name] = {
            "coverage": 100 * errors.size / known.sum(),
            **{f"bad{limit}": 100 * np.mean(errors > limit) for limit in (0.5, 1, 2, 4)},
            "avgerr": errors.mean(),
            "rms": math.sqrt(np.mean(errors**2)),
            **{f"a{percent}": errors[int(errors.size * percent / 100)] for percent in (50, 90, 95, 99)},
        }
    return table


def random_depths(shape, seed=0):
    """A prediction, and its truth in whole millimetres."""
    random = np.random.default_rng(seed)
    truth = random.integers(2000, 10000, shape) / 1000
    prediction = truth * random.lognormal(0.1, 0.25, shape)
    for each in prediction, truth:
        each[random.random(shape) < 0.2] = np.nan
    return prediction, truth


def depth_reference(prediction, truth, selected=True, align="none"):
    known = ~np.isnan(truth) & selected
    p, t = (each[known & ~np.isnan(prediction)] for each in (prediction, truth))
    line = {}
    if align != "none":
        scale, shift = (np.median(t) / np.median(p), 0) if align == "median" else np.polyfit(p, t, 1)
        p, line = scale * p + shift, {"scale": scale, "shift": shift}
    logs = np.log(p) - np.log(t)
    return {
        "count": known.sum(),
        "density": 100 * p.size / known.sum(),
        "abs_rel": np.mean(np.abs(p - t) / t),
        "sq_rel": np.mean((p - t) ** 2 / t),
        "rmse": math.sqrt(np.mean((p - t) ** 2)),
        "rmse_log": math.sqrt(np.mean(logs**2)),
        "log10": np.mean(np.abs(np.log10(p) - np.log10(t))),
        "silog": 100 * logs.std(),
        **{f"delta{k}": 100 * np.sum(np.maximum(p / t, t / p) < 1.25**k) / known.sum() for k in (1, 2, 3)},
        **line,
    }


def assert_depth_figures(found, expected):
    actual = {name: found[name] if isinstance(found, dict) else getattr(found, name) for name in expected}
    assert actual == pytest.approx(expected, rel=1e-9)
