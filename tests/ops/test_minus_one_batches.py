"""Maps with -1, with other negative values, with both and with neither, in one batch on the GPU."""

import numpy as np
import pytest

import gpuproc
from gpuproc.cuda.lane import Lane
from tests.cli.runner import records, succeed

Q = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 500], [0, 0, 10, 0]]
CAMERA = "--focal", 500, "--baseline", 0.1
# The first and the last value of each map. Different blocks load them.
CORNERS = [(-1, -3), (5, 6), (-1, 6), (-2, -3), (-0.5, -1), (-1, -np.inf), (-0.0, -1)]
HAS_HOLES = [False, False, True, False, False, True, True]
pytestmark = pytest.mark.filterwarnings("ignore:.*(0 or less|behind the camera)")


@pytest.fixture(params=["f4", "f8"])
def maps(request, tmp_path):
    """Saves the maps, and gives each with NaN for its holes. Sizes differ, and each has several tiles."""
    (tmp_path / "maps").mkdir()
    expected = []
    for index, (corners, has_holes) in enumerate(zip(CORNERS, HAS_HOLES, strict=True)):
        values = np.random.default_rng(index).uniform(8, 60, (141 + index, 37)).astype(request.param)
        values[0, 0], values[-1, -1] = corners
        np.save(tmp_path / f"maps/{index}.npy", values)
        expected.append(np.where(np.isinf(values) | (has_holes & (values == -1)), np.nan, values))
    return expected


@pytest.mark.parametrize("stride", [1, 2])
def test_depths_and_clouds(device, maps, tmp_path, stride):
    common = "reproject", tmp_path / "maps", *CAMERA, "--stride", stride, "--device", device
    succeed(*common, "--depth", "--format", "npy", "-o", tmp_path / "depths")
    succeed(*common, "-o", tmp_path / "clouds")
    for index, values in enumerate(maps):
        depth = 50 / np.where(values == 0, np.nan, values)[::stride, ::stride]
        np.testing.assert_allclose(np.load(tmp_path / f"depths/{index}.npy"), depth, rtol=1e-6)
        body = (tmp_path / f"clouds/{index}.ply").read_bytes().partition(b"end_header\n")[2]
        np.testing.assert_allclose(np.frombuffer(body, "f4")[2::3], depth[~np.isnan(depth)], rtol=1e-6)


@pytest.mark.parametrize(("options", "keywords"), [((), {}), (("--ndisp", 64), {"ndisp": 64})])
def test_colours(device, maps, tmp_path, options, keywords):
    output = "--layout", "rgba", "--format", "npy", "-o", tmp_path / "out"
    succeed("colordisp", tmp_path / "maps", *options, *output, "--device", device)
    for index, values in enumerate(maps):
        expected = gpuproc.colordisp(values, encoding="raw", layout="rgba", device="cpu", **keywords)
        assert np.array_equal(np.load(tmp_path / f"out/{index}.npy"), expected)


@pytest.mark.parametrize("are_truths", [False, True])
def test_scores(device, maps, tmp_path, are_truths):
    (flat := tmp_path / "flat").mkdir()
    for index, values in enumerate(maps):
        np.save(flat / f"{index}.npy", np.full(values.shape, 10, "f4"))
    ours, theirs = (flat, tmp_path / "maps") if are_truths else (tmp_path / "maps", flat)
    scores = records(succeed("score", ours, "--truth", theirs, "--json", "--device", device))
    for score, values in zip(scores[: len(maps)], maps, strict=True):
        assert score["count"] * score["density"] / 100 == pytest.approx((~np.isnan(values)).sum())
        assert score["epe"] == pytest.approx(np.nanmean(np.abs(values.astype("f8") - 10)), rel=1e-12)


def test_a_map_that_is_done_again_is_counted_once(device):
    values = np.full((40, 30), -2, "f4")
    values[0, :7] = -1
    with pytest.warns(RuntimeWarning, match="1,200"):
        gpuproc.reproject(values, Q, device=device)


def test_no_separate_pass_looks_for_negative_values(gpu, monkeypatch):
    launched, launch = [], Lane.launch

    def record(lane, kernel, *arguments, **keywords):
        launched.append(kernel.expression.partition("<")[0])
        launch(lane, kernel, *arguments, **keywords)

    monkeypatch.setattr(Lane, "launch", record)
    values = np.float32([[-1, 5, 9]])
    gpuproc.reproject(values, Q, device="cuda")
    gpuproc.colordisp(values, ndisp=16, device="cuda")
    gpuproc.score(values, values, device="cuda")
    assert {"reproject", "colordisp", "score_plain"} <= set(launched)
    assert "find_negatives" not in launched
