"""The row of photographs with masks passes right outputs, and notices each kind of wrong one."""

import os
import shutil

import cv2
import numpy as np

from benchmarks import corpus, masks, store
from benchmarks.child import Child
from benchmarks.files import listing
from benchmarks.timing import finish
from tests.cli.runner import succeed


def test_outputs_are_checked_against_the_peer(tmp_path):
    photos, ids = (store.write_originals(tmp_path / k, corpus.KINDS[k].write, 4) for k in ("photo", "mask"))
    assert [cv2.imread(str(path)).shape for path in photos] == [cv2.imread(str(path)).shape for path in ids]
    references, out = tmp_path / "references", tmp_path / "out"
    peer = "resize_with_mask", tmp_path / "photo", references, "threads", "--masks", tmp_path / "mask"
    finish(Child(["-m", "benchmarks.peer", *peer]), 60)
    options = "--size", "512x512", "--fit", "pad", "--device", "cpu"
    succeed("resize", tmp_path / "photo", *options, "-o", out / "images")
    succeed("resize", tmp_path / "mask", *options, "--labels", "-o", out / "masks")
    inputs = store.Inputs(tmp_path / "photo", photos, 4)
    assert masks.check(out, inputs, references).problems == []

    images, (blended, moved, missing, _) = listing(out / "images"), listing(out / "masks")
    shutil.copyfile(images[0], images[1])
    cv2.imwrite(str(blended), cv2.blur(cv2.imread(str(blended), cv2.IMREAD_UNCHANGED), (2, 2)))
    cv2.imwrite(str(moved), np.roll(cv2.imread(str(moved), cv2.IMREAD_UNCHANGED), 1, 0))
    os.unlink(missing)
    blamed = {problem.partition(":")[0] for problem in masks.check(out, inputs, references).problems}
    assert blamed == {str(path.relative_to(out)) for path in (images[1], blended, moved, missing)}
