"""Float32 filter kernels, made on either device."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpuproc.choices import NORMALIZATIONS
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import struct
from gpuproc.ops.makefilter.formulas import Formula, Shape, formulas_for, is_bank
from gpuproc.ops.makefilter.options import MakeFilterOptions

KERNEL = Kernel("ops/makefilter/makefilter.cu", "make_filters")
_FORMULA = struct(
    *((name, "i4" if name in ("shape", "width", "height") else "f8") for name in Formula._fields)
)
_THREADS = 256
# A sum or norm this far below a kernel's amplitude is rounding error.
_NOISE = 1e-9
# The limit on the sum of the taps' magnitudes, once the taps sum to 1. A second derivative would sum to 0,
# but its cut tails leave up to a sixteenth.
_MOST_GAIN, _MOST_DERIVATIVE_GAIN = 100, 10


@dataclass(frozen=True, eq=False)
class MakeFilter(MakeFilterOptions):
    """A request for a kernel or a bank. Making one checks the parameters and the limits."""

    formulas: dict[str, Formula] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "formulas", formulas_for(self.kind, self.parameters))
        if self.kind == "hmax-s1" and self.normalize is None:
            object.__setattr__(self, "normalize", "zero-mean-l2")

    @property
    def is_bank(self) -> bool:
        return is_bank(self.kind, self.parameters)

    def cpu(self) -> dict[str, Array]:
        kernels = {}
        for name, formula in self.formulas.items():
            taps = _evaluate(formula)
            if formula.shape == Shape.GABOR or self.normalize == "zero-mean-l2":
                taps -= taps.mean()
            if self.normalize:
                divisor = taps.sum() if self.normalize == "sum" else np.sqrt(np.square(taps).sum())
                self._check_divisor(name, divisor)
                taps /= divisor
                self._check_gain(name, taps)
            kernels[name] = taps.astype(np.float32)
        return kernels

    def cuda(self, lane: Lane) -> dict[str, Array]:
        formulas: Sequence[Formula] = list(self.formulas.values())
        starts = np.cumsum([0] + [formula.width * formula.height for formula in formulas], dtype=np.int64)
        count = int(starts[-1])
        tables = (
            lane.upload(np.array([tuple(formula) for formula in formulas], _FORMULA)),
            lane.upload(starts),
        )
        exact, taps, divisors = (
            lane.allocate(8 * count),
            lane.allocate(4 * count),
            lane.allocate(8 * len(formulas)),
        )
        normalization = np.int32((None, *NORMALIZATIONS).index(self.normalize))
        lane.launch(KERNEL[()], len(formulas), _THREADS, *tables, normalization, exact, taps, divisors)
        if self.normalize:
            for name, divisor in zip(self.formulas, lane.download(divisors, np.float64), strict=True):
                self._check_divisor(name, divisor)
        flat = np.split(lane.download(taps, np.float32), starts[1:-1])
        for name, kernel in zip(self.formulas, flat, strict=True):
            self._check_gain(name, kernel)
        return {
            name: kernel.reshape(formula.height, formula.width)
            for name, formula, kernel in zip(self.formulas, formulas, flat, strict=True)
        }

    def _check_divisor(self, name: str, divisor: float) -> None:
        if abs(divisor) > _NOISE * abs(self.formulas[name].amplitude):
            return
        if self.normalize == "sum":
            raise UsageError(f"{name} sums to 0, so it cannot be scaled to sum to 1; normalize by l2")
        raise UsageError(f"{name} is flat, so it cannot be normalized by {self.normalize}")

    def _check_gain(self, name: str, taps: Array) -> None:
        most = _MOST_DERIVATIVE_GAIN if self.formulas[name].shape == Shape.SECOND_DERIVATIVE else _MOST_GAIN
        if self.normalize == "sum" and (gain := np.abs(taps).sum()) > most:
            raise UsageError(
                f"{name} sums to nearly 0 ({1 / gain:.1%} of its taps' magnitudes), so it cannot be scaled to"
                " sum to 1; normalize by l2"
            )


def _evaluate(formula: Formula) -> Array:
    x = np.arange(formula.width, dtype=np.float64) - (formula.width - 1) // 2
    y = np.arange(formula.height, dtype=np.float64)[:, None] - (formula.height - 1) // 2
    u, v = x * formula.cosine + y * formula.sine, x * formula.sine - y * formula.cosine
    radius2 = x * x + y * y
    bell = np.exp(-formula.falloff * radius2)
    if formula.shape == Shape.GAUSSIAN:
        return formula.amplitude * bell
    if formula.shape == Shape.SECOND_DERIVATIVE:
        return formula.amplitude * (2 * formula.falloff * u * u - 1) * bell
    if formula.shape == Shape.DIFFERENCE:
        wide = np.exp(-formula.falloff2 * radius2)
        return bell / bell.sum() - wide / wide.sum()
    taps = np.cos(formula.frequency * u + formula.phase) * np.exp(
        -formula.falloff * u * u - formula.falloff2 * v * v
    )
    if formula.shape == Shape.DISC_GABOR:
        taps[4 * radius2 > formula.width**2] = 0
    return taps
