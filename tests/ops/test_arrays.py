"""What goes into the functions on arrays, and what comes out."""

import pickle

import numpy as np
import pytest

import gpuproc

IMAGE = np.float32([[1, 9], [5, 3]])


def test_masked_values_are_not_read_as_pixels(device, tmp_path):
    masked = np.ma.masked_greater(IMAGE, 5)
    for function in gpuproc.minmax, gpuproc.pyrdown, gpuproc.colordisp:
        with pytest.raises(gpuproc.InputError, match="masked array"):
            function(masked, device=device)
    with pytest.raises(gpuproc.InputError, match="masked array"):
        gpuproc.imwrite(tmp_path / "a.tif", masked)
    assert gpuproc.minmax(masked.filled(np.nan), device=device).max == 5


def test_what_minmax_found_can_be_pickled(device):
    found = pickle.loads(pickle.dumps(gpuproc.minmax(IMAGE, device=device)))
    assert (found.min, found.max, found.max_loc, found.count) == (1, 9, (1, 0), 4)
