"""The GaussianBlur step."""

from dataclasses import dataclass
from numbers import Real
from struct import Struct

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.choosing import Retouching
from gpuproc.ops.augment.draws import uniform
from gpuproc.ops.step import Outcome, form_of

# As in blur.cu. Weights are whole numbers of 2^-22, so that both devices get the same sums.
WEIGHT_BITS, MOST_TAPS = 22, 255


@dataclass(frozen=True)
class GaussianBlur(Retouching[float]):
    """Blur with a Gaussian whose `sigma`, in pixels, is drawn from (least, greatest), or is one number.

    `kernel_size` is odd: (width, height), or the side of a square. The image is mirrored at its edges.
    """

    kernel_size: int | tuple[int, int]
    sigma: float | tuple[float, float] = (0.1, 2.0)

    takes_data = True
    _name, _layout = b"blur", Struct("<I")
    _sigma, _taps = (1.0, 1.0), (1, 1)

    def __post_init__(self) -> None:
        taps = arguments.sides("kernel_size", self.kernel_size)
        if any(each % 2 == 0 or each > MOST_TAPS for each in taps):
            raise UsageError(f"kernel_size must be odd, and at most {MOST_TAPS}; got {self.kernel_size!r}")
        given = (self.sigma, self.sigma) if isinstance(self.sigma, Real) else self.sigma
        sigma = arguments.bounds("sigma", given, "(0.1, 2.0)")
        self._set(kernel_size=taps, _taps=taps, sigma=sigma, _sigma=sigma)

    def choose(self, position: int, source: Spec) -> float:
        return uniform(self.draws(position)[0], self._sigma)

    def values_of(self, chosen: float) -> tuple[float, ...]:
        return (chosen,)

    def weights(self, sigmas: Array) -> list[Array]:
        """For x and for y, a row for each sigma: the weights from the centre outwards."""
        tables = []
        for taps in self._taps:
            exact = np.exp(-0.5 * (np.arange(taps // 2 + 1) / sigmas[:, None]) ** 2)
            table = np.rint(exact / (2 * exact.sum(axis=1, keepdims=True) - 1) * 2**WEIGHT_BITS)
            table[:, 0] = 2**WEIGHT_BITS - 2 * table[:, 1:].sum(axis=1)
            tables.append(table.astype(np.uint32))
        return tables

    def cpu_seconds(self, source: Spec) -> float:
        return super().cpu_seconds(source) * sum(self._taps) / 10

    def apply(self, chosen: float, image: Array) -> Outcome:
        return Outcome([form_of(self, "cpu").blurred(self, chosen, image)])
