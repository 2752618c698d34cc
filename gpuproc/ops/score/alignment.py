"""The scale and the shift that fit a map of depths to its truth. Each row of an argument is for one map."""

import numpy as np

from gpuproc.core.spec import Array

# A variance below this share of the mean square is only rounding.
_LEAST_SPREAD = 1e-12


def line_by_medians(medians: Array) -> Array:
    """From the medians of the prediction and the truth. They are NaN where no pixel has both."""
    with np.errstate(all="ignore"):
        scales = medians[:, 1] / medians[:, 0]
    return np.stack([scales, np.zeros_like(scales)], axis=1)


def line_by_moments(sums: Array) -> Array:
    """Least squares, from the count and the sums of p, t, p p and p t."""
    with np.errstate(all="ignore"):
        predicted, true, squares, products = (sums[:, 1:] / sums[:, :1]).T
        variances = squares - predicted * predicted
        scales = np.where(variances > _LEAST_SPREAD * squares, (products - predicted * true) / variances, 0)
        return np.stack([scales, true - scales * predicted], axis=1)
