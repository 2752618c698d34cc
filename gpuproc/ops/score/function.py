"""`gpuproc.score`."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface import dispatch
from gpuproc.ops.score.depth_figures import DepthFigures
from gpuproc.ops.score.figures import Figures
from gpuproc.ops.score.options import ETH3D, KITTI, KITTI_2012, MIDDLEBURY
from gpuproc.ops.score.step import Score
from gpuproc.ops.step import Findings
from gpuproc.samples.kinds import DEPTH
from gpuproc.stereo.encoding import Encoding

__all__ = ["Score", "score"]

_FIELDS = "count", "density", "epe", "rms", "d1", "bad", "table"


class ScoreResult:
    """What `score` found. It waits for the device when a figure is first read."""

    # Unpickling calls `__getattr__` before any state is there.
    _names: Sequence[str] = _FIELDS

    def __init__(self, findings: Callable[[], Findings], picture: Any, names: Sequence[str]) -> None:
        self._findings, self.picture, self._names = findings, picture, names

    @cached_property
    def _figures(self) -> Figures | DepthFigures:
        figures, messages, _ = self._findings()
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return figures

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(f"a score has {', '.join(self._names)} and picture, but no {name}")
        return getattr(self._figures, name)

    def __dir__(self) -> list[str]:
        return [*self._names, "picture"]

    def __getstate__(self) -> dict[str, Any]:
        """The findings alone, so that a result can go to another process."""
        return {"_figures": self._figures, "picture": self.picture, "_names": self._names}

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)}" for name in self._names if name != "table")
        return f"ScoreResult({', '.join(shown)})"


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
    kind: str = "disparity",
    max_truth: float | None = None,
    fill: bool = False,
    crop: str | None = None,
    align: str = "none",
    clip: tuple[float, float] | None = None,
) -> ScoreResult:
    """Score disparities or depths over the pixels whose truth is valid, and which `mask` selects.

    `count` is their number, and `density` the per cent that have a prediction. `epe` and `rms` are the mean
    and the root mean square error of those. `bad[t]` is the per cent with an error above t or no prediction,
    and `d1` the same for an error above both 3 and 5 per cent of the truth. A mask selects what is not 0, or
    what equals `mask_value`. With `pictures` the result's `picture` shows the errors. A 16-bit map needs its
    encoding. `max_truth` and `crop` leave out more pixels, and `fill` fills holes from the background.

    With `kind="depth"` the figures are `abs_rel`, `sq_rel`, `rmse`, `rmse_log`, `log10`, `silog` and `delta1`
    to `delta3`. `align` fits a `scale`, or a `scale` and a `shift`, and `clip` then limits the predictions.

    A `benchmark` adds its `table`. "kitti2015" takes `disp_occ_0` as `truth`, `disp_noc_0` as `truth_noc` and
    `obj_map` as `objects`. "middlebury" takes `mask0nocc.png` as `mask`, and the truth's `ndisp`.
    "kitti2012" takes `disp_occ` and `disp_noc` likewise, and "eth3d" the mask.

    >>> import numpy as np, gpuproc
    >>> found = gpuproc.score(np.array([[10.0, 24.0]]), np.array([[11.0, 20.0]]))
    >>> found.epe, found.bad[2], found.d1
    (2.5, 50.0, 50.0)
    >>> gpuproc.score(np.array([[2.0, 6.0]]), np.array([[2.0, 4.0]]), kind="depth").abs_rel
    0.25
    """
    options = encoding, truth_encoding, None, mask_value, benchmark, thresholds, ndisp, False, pictures
    step = Score(None, *options, max_truth, fill, crop, align, clip)
    step = step.for_array(prediction, kind).only_for(of_depths=kind == DEPTH)
    if truth is None:
        raise UsageError("score needs a truth")
    if benchmark == KITTI:
        if truth_noc is None or objects is None or mask is not None:
            raise UsageError(f"{KITTI} takes truth_noc and objects, and no mask")
    elif benchmark == KITTI_2012:
        if truth_noc is None or objects is not None or mask is not None:
            raise UsageError(f"{KITTI_2012} takes truth_noc, and no objects or mask")
    elif truth_noc is not None or objects is not None:
        raise UsageError(f"truth_noc and objects need benchmark={KITTI!r}")
    elif benchmark == MIDDLEBURY and (mask is None or ndisp is None):
        raise UsageError(f"{MIDDLEBURY} takes the scene's mask and ndisp")
    elif benchmark == ETH3D and mask is None:
        raise UsageError(f"{ETH3D} takes the scene's mask")
    elif mask is None and mask_value is not None:
        raise UsageError("mask_value needs a mask")
    further = tuple(each for each in (mask, truth_noc, objects) if each is not None)
    outcome = dispatch.apply(step, prediction, truth, device, further)
    names = tuple(step.rules.blank().row) if kind == DEPTH else _FIELDS
    return ScoreResult(outcome.findings, outcome.images[0] if pictures else None, names)
