"""`gpuproc.rectify`."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Spec
from gpuproc.cuda.arrays import on_device, to_host
from gpuproc.ops.geometry.affine import Sampler
from gpuproc.ops.interface import dispatch
from gpuproc.ops.interface.shared_options import Fill
from gpuproc.ops.pixels.elements import array_has_alpha
from gpuproc.ops.rectify.step import Rectify
from gpuproc.samples.kinds import DEPTH, PICTURE, Kind
from gpuproc.samples.views import check_views
from gpuproc.stereo.calibration import Calibration

__all__ = ["Rectified", "Rectify", "rectify"]


class Rectified(NamedTuple):
    """The new views, and their calibration, which `reproject` takes. One camera has no `right`."""

    left: Any
    right: Any
    calibration: Calibration


class _RectifyPair(Rectify):
    """The right view is an array, so there is no file to pair."""

    name, _takes_pairs = "rectify", True


def rectify(
    left: Any,
    calib: str | os.PathLike[str] | Mapping[str, Any],
    right: Any = None,
    *,
    alpha: float | None = None,
    size: tuple[int, int] | None = None,
    cameras: tuple[int, ...] | None = None,
    lens: str | None = None,
    fill: Fill | None = None,
    labels: bool = False,
    kind: str = "picture",
    max_pixels: int = MAX_PIXELS,
    device: str | None = None,
) -> Rectified:
    """Rectify a raw pair or, with no `right`, undistort one frame. Each result is on its view's device.

    Args:
        calib: a raw calibration's path, or a mapping from OpenCV's names to arrays: K and D for one camera,
            or K1, D1, K2, D2, R and T for a pair.
        alpha: 0 shows only what the cameras saw, and 1 all of it. None takes the calibration's own
            rectification if it has one, and else is 0.
        size: the new (width, height).
        cameras: the numbers of the left and the right camera in the calibration, or of the one.
        lens: "pinhole" or "fisheye", if the calibration does not say.
        fill: what lies outside the frame. The default is 0.
        labels: take the nearest pixel, as masks need. Otherwise it is bilinear.
        kind: "depth" for depths. They take the nearest pixel, and are measured along the new view's axis.

    Example:
        >>> import gpuproc, numpy as np
        >>> camera = {"K": [[50, 0, 31.5], [0, 50, 23.5], [0, 0, 1]], "D": [-0.2, 0, 0, 0, 0]}
        >>> frame, _, calibration = gpuproc.rectify(np.zeros((48, 64), np.uint8), camera)
        >>> frame.shape, calibration.size
        ((48, 64), (64, 48))
    """
    views = [view if on_device(view) else to_host(view) for view in (left, right) if view is not None]
    # Only the sides matter here, and PyTorch's types are not NumPy's.
    specs = [Spec.of(np.broadcast_to(0, tuple(view.shape))) for view in views]
    check_views(specs[0], specs[-1])
    step = (Rectify if right is None else _RectifyPair)(calib, None, alpha, size, cameras, lens, fill, labels)
    step.check_limit(max_pixels)
    if kind not in (PICTURE, DEPTH):
        raise UsageError(f"kind is {PICTURE!r} or {DEPTH!r}; got {kind!r}")
    if step.rig is None:
        raise UsageError("a folder of calibrations is paired by file name: for an array, give one of them")
    rig, made = step.rig.for_size(specs[0].width, specs[0].height), []
    for side, view in enumerate(views):
        how = "nearest" if labels or kind == DEPTH else "bilinear"
        sampler = Sampler(how, step.fill, has_alpha=array_has_alpha(view))
        step = step.for_kind(Kind.named(kind), sampler).for_view(rig, bool(side))
        step.check_limit(max_pixels, specs[side])
        made.append(dispatch.single(step, view, device=device))
    return Rectified(made[0], None if right is None else made[1], step.rectification.calibration)
