"""`gpuproc.stats`."""

from typing import Any

from gpuproc.ops.interface import dispatch
from gpuproc.ops.measure.channel_results import ChannelResults, by_channel
from gpuproc.ops.stats.findings import ChannelStats
from gpuproc.ops.stats.step import Stats
from gpuproc.stereo.encoding import Encoding

__all__ = ["Stats", "stats"]


class StatsResult(ChannelResults[ChannelStats]):
    """What `stats` found. It waits for the device when it is first read.

    For several channels each field is a tuple, and `result[channel]` has that channel's fields.
    """

    _SHOWN = "count", "min", "max", "mean", "std"
    count, min, max, mean, std, histogram = map(by_channel, (*_SHOWN, "histogram"))


def stats(
    image: Any,
    mask: Any = None,
    *,
    mask_value: float | None = None,
    ignore: float | None = None,
    histogram: int | None = None,
    range: tuple[float, float] | None = None,
    encoding: Encoding | str | None = None,
    device: str | None = None,
) -> StatsResult:
    """The count, least, greatest, mean and population standard deviation of each channel's finite values.

    `mask`, of the image's size, selects its true or non-zero pixels, or those of `mask_value`. `ignore`
    leaves out one value. With an `encoding` the values are decoded disparities and holes are left out.
    `histogram` is a number of equal bins over `range`, both ends included; unless given, that is all that an
    integer type holds, or 0 to 1. With nothing selected `count` is 0, and `min` to `std` are None.

    >>> import numpy as np, gpuproc
    >>> gpuproc.stats(np.array([[1, 1], [5, 5]], np.uint8))
    StatsResult(count=4, min=1, max=5, mean=3.0, std=2.0)
    """
    step = Stats(None, mask_value, ignore, histogram, range, encoding)
    return StatsResult(dispatch.apply(step, image, mask, device).findings)
