"""The kernel rows pass right results and refuse wrong ones. NumPy stands in for CuPy."""

import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import gpuproc
from benchmarks import kernels, resident

TINY = 1e-9


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    cuda = mock.Mock(get_elapsed_time=lambda start, end: 1.0)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(asarray=np.array, asnumpy=np.array, cuda=cuda))
    monkeypatch.setattr(resident, "copy_rate", lambda: 1.0)
    monkeypatch.setenv("GPUPROC_DEVICE", "cpu")


@pytest.mark.parametrize("name", kernels.CASES)
def test_a_right_result_gives_a_row(name):
    assert f"| {name} |" in kernels.table([{"label": name, **kernels.measure(name, TINY, peers=False)}])


@pytest.mark.parametrize("name", kernels.CASES)
def test_a_wrong_result_gives_none(name, monkeypatch):
    function = name.partition("-")[0]
    right = getattr(gpuproc, function)

    def spoiled(image, *arguments, device=None, **options):
        wrong = image.copy() if function == "stats" else image[::-1].copy()
        if function == "stats":  # Which an image upside down would not change.
            wrong[0] = 100
        return right(image if device else wrong, *arguments, **options)

    monkeypatch.setattr(gpuproc, function, spoiled)
    with pytest.raises(AssertionError):
        kernels.measure(name, TINY, peers=False)
