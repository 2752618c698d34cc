"""The row of compare passes the figures of both sides, and refuses wrong ones."""

from pathlib import Path

import pytest

import gpuproc
from benchmarks import compare, compare_peer
from tests.cli.runner import records, succeed
from tests.stereo.frames import save
from tests.support import SAMPLE_DATA


@pytest.mark.parametrize("side", ["ours", "peer"])
def test_a_side_needs_the_figures_of_scikit_image(side, here):
    save("references/a.png", gpuproc.imread(SAMPLE_DATA / "stereo/left.png")[100:160, 200:300])
    Path("images").mkdir()
    compare.write_changed([Path("references/a.png")], Path("images/a"), 0)
    expected = compare.figures_of((Path("images/a.png"), Path("references/a.png")))
    if side == "ours":
        found = records(succeed(*compare.JOB.command, "references", "images", "--json"))
    else:
        found = [compare_peer.compare("images", "references", "a.png")]
    assert compare.JOB.disagreements(found, {"a.png": expected}) == []
    assert compare.JOB.disagreements(found, {"a.png": expected | {"ssim": expected["ssim"] - 1e-4}})
