"""With no encoding given, -1 is a hole in a float map whose only negative value it is."""

import shutil

import numpy as np
import pytest

import gpuproc
from tests.cli.runner import records, run_cli, succeed

# Focal length 500 and baseline 0.1, so that depth is 50 / d.
Q = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 500], [0, 0, 10, 0]]
pytestmark = pytest.mark.filterwarnings("ignore:.*(0 or less|behind the camera)")


def matched(dtype="f4", last=20.0):
    """As OpenCV leaves a map. It is wide and tall enough for several blocks to share it."""
    disparity = np.full((19, 601), 10, dtype)
    disparity[:, :12], disparity[3, 40], disparity[-1, -1] = -1, -np.inf, last
    return disparity


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("last", "encoding", "is_hole"), [(20, None, True), (-0.5, None, False), (20, "raw", False)]
)
def test_array_functions(device, dtype, last, encoding, is_hole):
    disparity, options = matched(dtype, last), {"encoding": encoding, "device": device}
    holes = np.isinf(disparity) | (is_hole & (disparity == -1))
    depth = gpuproc.reproject(disparity, Q, depth=True, **options)
    np.testing.assert_allclose(depth, np.where(holes, np.nan, 50 / disparity), rtol=1e-6)
    for ndisp in None, 64:
        picture = gpuproc.colordisp(disparity, ndisp=ndisp, layout="rgba", **options)
        assert np.array_equal(picture[..., 3] == 0, holes)
    raw = gpuproc.convert(disparity, to_encoding="raw", **options)
    assert np.array_equal(raw, np.where(holes, np.inf, disparity))
    flat = np.full(disparity.shape, 10, "f4")
    assert gpuproc.score(disparity, flat, **options).density == pytest.approx(100 * (~holes).mean())
    assert gpuproc.score(flat, disparity, truth_encoding=encoding, device=device).count == (~holes).sum()


def test_it_is_a_value_in_integers_and_a_hole_in_three_equal_channels(device):
    assert gpuproc.reproject(np.int32([[-1, 5, 5]]), Q, depth=True, device=device)[0, 0] == -50
    gray = np.float32([[-1, 5, 5]])[..., None].repeat(3, 2)
    assert np.isnan(gpuproc.reproject(gray, Q, depth=True, device=device)[0, 0])
    assert gpuproc.score(gray, gray, device=device).count == 2


def test_each_file_of_a_batch_is_judged_alone(device, tmp_path):
    (maps := tmp_path / "maps").mkdir()
    np.save(maps / "a.npy", matched())
    np.save(maps / "b.npy", matched(last=-2))
    counts = [19 * 589 - 1, 19 * 601 - 1]
    succeed("reproject", maps, "--focal", 500, "--baseline", 0.1, "-o", tmp_path / "out", "--device", device)
    for name, count in zip("ab", counts, strict=True):
        assert f"element vertex {count}\n".encode() in (tmp_path / f"out/{name}.ply").read_bytes()
    truths = shutil.copytree(maps, tmp_path / "truths")
    scores = records(succeed("score", maps, "--truth", truths, "--json", "--device", device))
    assert [each["count"] for each in scores[:2]] == counts


@pytest.mark.parametrize(("last", "shown"), [(20, "10.0:20.0"), (-0.5, "-1.0:10.0")])
def test_the_range_of_a_batch(device, tmp_path, last, shown):
    np.save(source := tmp_path / "a.npy", matched(last=last))
    options = "--layout", "rgba", "--device", device
    _, _, stderr = run_cli("colordisp", source, "--range", "batch", *options, "-o", tmp_path / "batch.png")
    assert f"--range {shown}\n" in stderr
    picture = gpuproc.imread(tmp_path / "batch.png")
    assert (picture[0, 0, 3] == 0) == (last > 0)
    succeed("colordisp", source, f"--range={shown}", *options, "-o", tmp_path / "again.png")
    assert np.array_equal(gpuproc.imread(tmp_path / "again.png"), picture)
