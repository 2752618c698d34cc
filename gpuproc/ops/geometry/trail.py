"""Where the pixels of an image lie in the input, after any number of steps."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.ops.step import History, PixelMap, Step

if TYPE_CHECKING:
    from gpuproc.stereo.calibration import Calibration


class Trail(NamedTuple):
    """`shrink` is what the steps have divided the disparities by.

    `kept` is the left, right, top and bottom edge of the input's part that is left. Past it lies a border.
    """

    map: PixelMap = PixelMap()
    shrink: float = 1
    kept: tuple[float, float, float, float] = (-math.inf, math.inf, -math.inf, math.inf)

    @classmethod
    def of(cls, history: History, output: int = 0) -> "Trail":
        """`output` chooses among the last step's."""
        trail = cls()
        for position, (step, source) in enumerate(history, 1):
            trail = trail._through(step, source, step.maps(source)[output if position == len(history) else 0])
        return trail

    def _through(self, step: Step, source: Spec, own: PixelMap) -> "Trail":
        left, right, top, bottom = self.kept
        if step.padding(source) is not None:
            ax, bx, ay, by = self.map
            across = sorted(ax * edge + bx for edge in (-0.5, source.width - 0.5))
            down = sorted(ay * edge + by for edge in (-0.5, source.height - 0.5))
            left, right = max(left, across[0]), min(right, across[1])
            top, bottom = max(top, down[0]), min(bottom, down[1])
        shrink = self.shrink * (abs(own.ax) if step.reading else 1)
        return Trail(self.map.then(own), shrink, (left, right, top, bottom))

    def calibration(self, original: "Calibration", made: Spec, shrink: float) -> "Calibration":
        """That of the image `made`, for disparities that were divided by `shrink`."""
        ax, bx, ay, by = self.map
        to_original = np.array([[ax, 0, 0, bx], [0, ay, 0, by], [0, 0, shrink, 0], [0, 0, 0, 1]])
        return original.for_pixels(to_original, (made.width, made.height))
