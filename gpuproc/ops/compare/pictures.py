"""The colours of a picture of differences: black for none, then blue to red in steps that double."""

import numpy as np

from gpuproc.core.spec import Array, Column
from gpuproc.ops.score.pictures import ERROR_COLORS

PALETTE = np.array([(0, 0, 0), *ERROR_COLORS], np.uint8)
# The steps lie at 1, 2, 4 and so on to 256, for a range of 256.
_EDGES = 2.0 ** np.arange(9)


def gain_for(data_range: Column) -> Column:
    return 256 / data_range


def picture_of(differences: Array, data_range: float) -> Array:
    """`differences` has the greatest among the channels of each pixel."""
    with np.errstate(over="ignore"):
        steps = _EDGES.searchsorted(differences * gain_for(data_range), "right")
    return PALETTE.take(np.where(differences > 0, steps + 1, 0), axis=0)
