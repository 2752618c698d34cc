"""The rows of match: both sides find the corpus's disparities, and the accuracy is that of known scenes."""

import cv2
import numpy as np
import pytest

from benchmarks import corpus, match, match_accuracy, match_peer
from tests.cli.runner import succeed
from tests.ops.match_reference import scene
from tests.stereo.frames import save


@pytest.mark.parametrize("mode", match_peer.MODES)
def test_both_sides_make_nearly_the_same_map(mode, here):
    for side in "left", "right":
        save(f"{side}/a.png", corpus.stereo_view(side, 0)[100:200])
    (here / "peer").mkdir()
    match_peer.match(mode, "left", "right", "peer", "a.png")
    succeed("match", "left", "--right", "right", *match.OPTIONS, "-o", "ours")
    ours, theirs = (cv2.imread(f"{folder}/a.png", -1) / 256 for folder in ("ours", "peer"))
    both = (ours > 0) & (theirs > 0)
    assert both.mean() > 0.5 and np.median(np.abs(ours - theirs)[both]) < 0.5


def test_accuracy_is_measured_against_each_set_s_truth(here):
    left, right, truth = scene(200, 96, 4, 9)
    for name, view in ("im2", left), ("im6", right), ("disp2", (4 * truth).astype(np.uint8)):
        save(f"old/cones/{name}.png", view)
    truth[:24] += 10
    for name, view in ("image_2", left), ("image_3", right), ("disp_occ_0", (256 * truth).astype(np.uint16)):
        save(f"training/{name}/000000_10.png", view)
    true, a_quarter_wrong = match_accuracy.rows_of(here)
    assert true["ours"] < 2 and true["opencv"] < 4
    assert 25 <= a_quarter_wrong["ours"] < 27 and a_quarter_wrong["label"] == match_accuracy.KITTI
