import numpy as np
import pytest

from gpuproc.cuda.rearrange import View, rearrange
from tests.support import upload_table


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
def test_flips_turns_and_swaps_match_numpy(lane, dtype):
    rng = np.random.default_rng(1)
    for channels in range(1, 5):
        sizes = (1, 1), (5, 37), (300, 2), (9, 64)
        arrays = [rng.integers(0, 127, (*size, channels)).astype(dtype) for size in sizes]
        images = upload_table(arrays)
        view = View.of_rows(images.spec, images.ptr, images.pitch, swap_bytes=True)
        for changed, expected in [
            (view.upside_down(), np.flipud),
            (view.mirrored(), np.fliplr),
            (view.transposed(), lambda array: array.swapaxes(0, 1)),
        ]:
            made = lane.images(changed.spec, len(arrays))
            rearrange(lane, changed, made)
            for row, array in enumerate(arrays):
                found = np.atleast_3d(lane.image_of(made, row).to_host())
                np.testing.assert_array_equal(found, expected(array).byteswap())
