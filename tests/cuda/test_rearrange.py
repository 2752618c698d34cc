import numpy as np
import pytest

from gpuproc.cuda.rearrange import View, rearrange
from tests.support import upload


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
def test_flips_turns_and_swaps_match_numpy(lane, dtype):
    rng = np.random.default_rng(1)
    arrays = [
        rng.integers(0, 127, shape).astype(dtype) for shape in [(1, 1), (5, 37, 3), (300, 2, 2), (9, 64, 4)]
    ]
    images = [upload(array) for array in arrays]
    views = [View.of_rows(image.spec, image.ptr, image.pitch, swap_bytes=True) for image in images]
    for change, expected in [
        (View.upside_down, np.flipud),
        (View.mirrored, np.fliplr),
        (View.transposed, lambda array: array.swapaxes(0, 1)),
    ]:
        for made, array in zip(rearrange(lane, [change(view) for view in views]), arrays, strict=True):
            np.testing.assert_array_equal(made.to_host(), expected(array).byteswap())
