"""`gpuproc.score`."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface import dispatch
from gpuproc.ops.score.figures import Figures
from gpuproc.ops.score.options import KITTI, MIDDLEBURY
from gpuproc.ops.score.step import Score
from gpuproc.ops.step import Findings
from gpuproc.stereo.encoding import Encoding

__all__ = ["Score", "score"]

_FIELDS = "count", "density", "epe", "rms", "d1", "bad", "table"


class ScoreResult:
    """What `score` found. It waits for the device when a figure is first read."""

    def __init__(self, findings: Callable[[], Findings], picture: Any) -> None:
        self._findings, self.picture = findings, picture

    @cached_property
    def _figures(self) -> Figures:
        figures, messages = self._findings()
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return figures

    def __getattr__(self, name: str) -> Any:
        if name not in _FIELDS:
            raise AttributeError(f"a score has {', '.join(_FIELDS)} and picture, but no {name}")
        return getattr(self._figures, name)

    def __dir__(self) -> list[str]:
        return [*_FIELDS, "picture"]

    def __getstate__(self) -> dict[str, Any]:
        """The findings alone, so that a result can go to another process."""
        return {"_figures": self._figures, "picture": self.picture}

    def __repr__(self) -> str:
        return f"ScoreResult({', '.join(f'{name}={getattr(self, name)}' for name in _FIELDS[:-1])})"


def score(
    prediction: Any,
    truth: Any,
    mask: Any = None,
    *,
    encoding: Encoding | str | None = None,
    truth_encoding: Encoding | str | None = None,
    mask_value: float | None = None,
    thresholds: Sequence[float] | None = None,
    benchmark: str | None = None,
    ndisp: float | None = None,
    truth_noc: Any = None,
    objects: Any = None,
    pictures: bool = False,
    device: str | None = None,
) -> ScoreResult:
    """Score a disparity map over the pixels whose truth is valid, and which `mask` selects.

    `count` is their number, and `density` the per cent that have a prediction. `epe` and `rms` are the mean
    and the root mean square error of those. `bad[t]` is the per cent with an error above t or no prediction,
    and `d1` the same for an error above both 3 and 5 per cent of the truth. A mask selects what is not 0, or
    what equals `mask_value`. With `pictures` the result's `picture` shows the errors. A 16-bit map needs its
    encoding.

    A `benchmark` adds its `table`. "kitti2015" takes `disp_occ_0` as `truth`, `disp_noc_0` as `truth_noc` and
    `obj_map` as `objects`. "middlebury" takes `mask0nocc.png` as `mask`, and the truth's `ndisp`.

    >>> import numpy as np, gpuproc
    >>> found = gpuproc.score(np.array([[10.0, 24.0]]), np.array([[11.0, 20.0]]))
    >>> found.epe, found.bad[2], found.d1
    (2.5, 50.0, 50.0)
    """
    step = Score(
        None, encoding, truth_encoding, None, mask_value, benchmark, thresholds, ndisp, False, pictures
    )
    if truth is None:
        raise UsageError("score needs a truth")
    if benchmark == KITTI:
        if truth_noc is None or objects is None or mask is not None:
            raise UsageError(f"{KITTI} takes truth_noc and objects, and no mask")
    elif truth_noc is not None or objects is not None:
        raise UsageError(f"truth_noc and objects need benchmark={KITTI!r}")
    elif benchmark == MIDDLEBURY and (mask is None or ndisp is None):
        raise UsageError(f"{MIDDLEBURY} takes the scene's mask and ndisp")
    elif mask is None and mask_value is not None:
        raise UsageError("mask_value needs a mask")
    further = tuple(each for each in (mask, truth_noc, objects) if each is not None)
    outcome = dispatch.apply(step, prediction, truth, device, further)
    return ScoreResult(outcome.findings, outcome.images[0] if pictures else None)
