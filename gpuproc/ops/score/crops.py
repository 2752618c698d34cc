"""The windows in which papers on depth score KITTI and NYU Depth v2."""

import numpy as np

from gpuproc.core.spec import Column, Spec

# Left, top, right and bottom, as shares of KITTI's sides.
_KITTI = {
    "eigen": (0.0359477, 0.3324324, 0.96405229, 0.91351351),
    "garg": (0.03594771, 0.40810811, 0.96405229, 0.99189189),
}
_NYU_SIZE, _NYU_EIGEN = (640, 480), (41, 45, 601, 471)


def crop_edges(crop: str | None, truth: Spec) -> tuple[Column, ...]:
    """Left, top, right and bottom. The last two lie outside the window."""
    width, height = truth.width, truth.height
    if crop is None:
        return 0, 0, width, height
    is_nyu = (crop == "eigen") & (width == _NYU_SIZE[0]) & (height == _NYU_SIZE[1])
    edges = zip(_KITTI[crop], (width, height) * 2, _NYU_EIGEN, strict=True)
    return tuple(np.where(is_nyu, fixed, share * side).astype(np.int64) for share, side, fixed in edges)
