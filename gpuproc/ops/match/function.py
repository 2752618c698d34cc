"""`gpuproc.match`."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface import dispatch
from gpuproc.ops.match.step import Match

__all__ = ["Match", "match"]


def match(
    left: Any,
    right: Any,
    ndisp: int | None = None,
    *,
    min_disp: int = 0,
    paths: int = 8,
    fill: bool = False,
    unchecked: bool = False,
    device: str | None = None,
) -> Any:
    """Find the left view's disparities, as float32 in steps of 1/16 pixel, with infinity for a hole.

    The pixel at x in the left view is the one at x - disparity in the right view. Views that are swapped,
    not rectified or unrelated raise InputError. On the device, that check waits for the result.

    Args:
        left, right: rectified views of one size: grey or colour, uint8 or uint16, on the host or the device.
        ndisp: how many disparities to try, from `min_disp` up: 128 unless given, and at most 512.
        paths: 8, or 4, which is faster, and less exact on roads.
        fill: fill the holes from the background.
        unchecked: leave out the check of the views, and so do not wait for the device.
        device: "cpu", "cuda" or "cuda:N", to override where the input is.

    Example:
        >>> import gpuproc, numpy as np
        >>> scene = np.random.default_rng(0).integers(0, 256, (40, 65), np.uint8)
        >>> disparity = gpuproc.match(scene[:, :60], scene[:, 5:], 16)
        >>> float(np.median(disparity)), float(disparity[20, 0])
        (5.0, inf)
    """
    if right is None:
        raise UsageError("match needs a right view")
    step = Match(ndisp=ndisp, min_disp=min_disp, paths=paths, fill=fill, unchecked=unchecked)
    return dispatch.single(step, left, right, device, check=not unchecked)
