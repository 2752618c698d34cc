"""SSIM's windows and constants, as in scikit-image.

With s = x + y and d = x - y, SSIM needs only the window's sums S, D, SS and DD of s, d and their squares:

    (S S - D D + k1) / (S S + D D + k1) * (P - Q + k2) / (P + Q + k2),  P = n SS - S S,  Q = n DD - D D

where n is the sum of the weights. That is one sum fewer than with x and y, and equal images give exactly 1.
"""

from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array, Column

_K1, _K2, _SIGMA = 0.01, 0.03, 1.5


class Window(NamedTuple):
    """`weights` are for one axis. `total` is n, and P / `spread` is the variance of s."""

    weights: Array
    total: int
    spread: int

    @property
    def side(self) -> int:
        return len(self.weights)

    def constants(self, data_range: Column) -> tuple[Column, Column]:
        """k1 and k2."""
        return 2 * (_K1 * data_range * self.total) ** 2, 2 * (_K2 * data_range) ** 2 * self.spread


_BELL = np.exp(-0.5 * (np.arange(-5, 6) / _SIGMA) ** 2)
# The uniform window takes the sample variance, and Wang's the population's.
WINDOWS = {"uniform": Window(np.ones(7), 49, 49 * 48), "gaussian": Window(_BELL / _BELL.sum(), 1, 1)}
