"""While outputs are small, some workers read before they write. Every output must still arrive."""

import cv2
import numpy as np
import pytest

from gpuproc.engine.schedule import scheduler
from tests.cli.corpus import fill, read
from tests.cli.runner import succeed


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_every_output_is_written(gpu, tmp_path, monkeypatch, workers):
    monkeypatch.setattr(scheduler, "_MANY_FILES", 1)
    images = fill(tmp_path / "in", 120)
    succeed("pyrdown", tmp_path / "in", "-o", tmp_path / "out", "--device", "cuda", "--workers", workers)
    for name, image in images.items():
        assert np.array_equal(read(tmp_path / "out" / name), cv2.pyrDown(image))
