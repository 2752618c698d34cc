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
from gpuproc.ops.makefilter.options import MakeFilterOptions
from gpuproc.ops.makefilter.recipes import Formula, Shape, is_bank, recipes_for

KERNEL = Kernel("ops/makefilter/makefilter.cu", "make_filters")
RECIPE = struct(*((name, "i4" if name in ("shape", "width", "height") else "f8") for name in Formula._fields))
_THREADS = 256
# A sum or norm this far below a kernel's amplitude is rounding error.
_NOISE = 1e-9
# The most that the magnitudes of taps that sum to 1 may add up to. A second derivative sums to 0 but for its
# cut tails, which leave up to a sixteenth.
_MOST_GAIN, _MOST_DERIVATIVE_GAIN = 100, 10


@dataclass(frozen=True, eq=False)
class MakeFilter(MakeFilterOptions):
    """A request for a kernel or a bank. Making one checks the parameters and the limits."""

    recipes: dict[str, Formula] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "recipes", recipes_for(self.kind, self.parameters))
        if self.kind == "hmax-s1" and self.normalize is None:
            object.__setattr__(self, "normalize", "zero-mean-l2")

    @property
    def is_bank(self) -> bool:
        return is_bank(self.kind, self.parameters)

    def cpu(self) -> dict[str, Array]:
        kernels = {}
        for name, recipe in self.recipes.items():
            taps = _evaluate(recipe)
            if recipe.shape == Shape.GABOR or self.normalize == "zero-mean-l2":
                taps -= taps.mean()
            if self.normalize:
                divisor = taps.sum() if self.normalize == "sum" else np.sqrt(np.square(taps).sum())
                self._check_divisor(name, divisor)
                taps /= divisor
                self._check_gain(name, taps)
            kernels[name] = taps.astype(np.float32)
        return kernels

    def cuda(self, lane: Lane) -> dict[str, Array]:
        recipes: Sequence[Formula] = list(self.recipes.values())
        starts = np.cumsum([0] + [recipe.width * recipe.height for recipe in recipes], dtype=np.int64)
        count = int(starts[-1])
        tables = lane.upload(np.array([tuple(recipe) for recipe in recipes], RECIPE)), lane.upload(starts)
        exact, taps, divisors = (
            lane.allocate(8 * count),
            lane.allocate(4 * count),
            lane.allocate(8 * len(recipes)),
        )
        normalization = np.int32((None, *NORMALIZATIONS).index(self.normalize))
        lane.launch(KERNEL[()], len(recipes), _THREADS, *tables, normalization, exact, taps, divisors)
        if self.normalize:
            for name, divisor in zip(self.recipes, lane.download(divisors, np.float64), strict=True):
                self._check_divisor(name, divisor)
        flat = np.split(lane.download(taps, np.float32), starts[1:-1])
        for name, kernel in zip(self.recipes, flat, strict=True):
            self._check_gain(name, kernel)
        return {
            name: kernel.reshape(recipe.height, recipe.width)
            for name, recipe, kernel in zip(self.recipes, recipes, flat, strict=True)
        }

    def _check_divisor(self, name: str, divisor: float) -> None:
        if abs(divisor) > _NOISE * abs(self.recipes[name].amplitude):
            return
        if self.normalize == "sum":
            raise UsageError(f"{name} sums to 0, so it cannot be scaled to sum to 1; normalize by l2")
        raise UsageError(f"{name} is flat, so it cannot be normalized by {self.normalize}")

    def _check_gain(self, name: str, taps: Array) -> None:
        most = _MOST_DERIVATIVE_GAIN if self.recipes[name].shape == Shape.SECOND_DERIVATIVE else _MOST_GAIN
        if self.normalize == "sum" and (gain := np.abs(taps).sum()) > most:
            raise UsageError(
                f"{name} sums to nearly 0 ({1 / gain:.1%} of its taps' magnitudes), so it cannot be scaled to"
                " sum to 1; normalize by l2"
            )


def _evaluate(recipe: Formula) -> Array:
    x = np.arange(recipe.width, dtype=np.float64) - (recipe.width - 1) // 2
    y = np.arange(recipe.height, dtype=np.float64)[:, None] - (recipe.height - 1) // 2
    u, v = x * recipe.cosine + y * recipe.sine, x * recipe.sine - y * recipe.cosine
    radius2 = x * x + y * y
    bell = np.exp(-recipe.falloff * radius2)
    if recipe.shape == Shape.GAUSSIAN:
        return recipe.amplitude * bell
    if recipe.shape == Shape.SECOND_DERIVATIVE:
        return recipe.amplitude * (2 * recipe.falloff * u * u - 1) * bell
    if recipe.shape == Shape.DIFFERENCE:
        wide = np.exp(-recipe.falloff2 * radius2)
        return bell / bell.sum() - wide / wide.sum()
    taps = np.cos(recipe.frequency * u + recipe.phase) * np.exp(
        -recipe.falloff * u * u - recipe.falloff2 * v * v
    )
    if recipe.shape == Shape.DISC_GABOR:
        taps[4 * radius2 > recipe.width**2] = 0
    return taps
