"""`gpuproc.minmax`."""

from typing import Any

from gpuproc.ops.interface import dispatch
from gpuproc.ops.measure.channel_results import ChannelResults, by_channel
from gpuproc.ops.minmax.extremes import Extremes
from gpuproc.ops.minmax.step import MinMax
from gpuproc.stereo.encoding import Encoding

__all__ = ["MinMax", "minmax"]


class MinMaxResult(ChannelResults[Extremes]):
    """What `minmax` found. It waits for the device when it is first read.

    For several channels each field is a tuple, and `result[channel]` has that channel's five fields.
    """

    _SHOWN = "min", "max", "min_loc", "max_loc", "count"
    min, max, min_loc, max_loc, count = map(by_channel, _SHOWN)


def minmax(
    image: Any,
    mask: Any = None,
    *,
    ignore: float | None = None,
    finite: bool = False,
    encoding: Encoding | str | None = None,
    device: str | None = None,
    mask_value: float | None = None,
) -> MinMaxResult:
    """The least and greatest value of each channel, their first places as (x, y), and how many were counted.

    `mask`, of the image's size, selects its true or non-zero pixels; a colour one, those that are neither
    black nor fully transparent. `ignore` leaves out one value and `finite` the infinities; NaN never
    counts. With nothing selected `count` is 0 and the rest is None.
    `mask_value` selects the mask's pixels of that value instead.
    With an `encoding` the values are decoded disparities and holes are left out.

    >>> import numpy as np, gpuproc
    >>> gpuproc.minmax(np.array([[3, 1], [7, 1]], np.uint8))
    MinMaxResult(min=1, max=7, min_loc=(1, 0), max_loc=(0, 1), count=4)
    """
    step = MinMax(ignore=ignore, finite=finite, encoding=encoding, mask_value=mask_value)
    return MinMaxResult(dispatch.apply(step, image, mask, device).findings)
