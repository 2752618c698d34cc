"""`gpuproc.minmax`."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from gpuproc.ops import dispatch
from gpuproc.ops.base import Facts
from gpuproc.ops.minmax.extremes import Extremes
from gpuproc.ops.minmax.step import MinMax
from gpuproc.stereo.encoding import Encoding

__all__ = ["MinMax", "minmax"]


class MinMaxResult:
    """What `minmax` found. It waits for the device when it is first read.

    For several channels each field is a tuple, and `result[channel]` has that channel's five fields.
    """

    def __init__(self, facts: Callable[[], Facts]) -> None:
        self._facts = facts

    @cached_property
    def _channels(self) -> tuple[Extremes, ...]:
        return self._facts().value

    def __getstate__(self) -> dict[str, Any]:
        """The findings alone, so that a result can go to another process."""
        return {"_channels": self._channels}

    def _field(self, name: str) -> Any:
        values = tuple(getattr(channel, name) for channel in self._channels)
        return values[0] if len(values) == 1 else values

    @property
    def min(self) -> Any:
        return self._field("min")

    @property
    def max(self) -> Any:
        return self._field("max")

    @property
    def min_loc(self) -> Any:
        return self._field("min_loc")

    @property
    def max_loc(self) -> Any:
        return self._field("max_loc")

    @property
    def count(self) -> Any:
        return self._field("count")

    def __len__(self) -> int:
        return len(self._channels)

    def __getitem__(self, channel: int) -> Extremes:
        return self._channels[channel]

    def __iter__(self) -> Iterator[Extremes]:
        return iter(self._channels)

    def __repr__(self) -> str:
        fields = (f"{name}={self._field(name)}" for name in ("min", "max", "min_loc", "max_loc", "count"))
        return f"MinMaxResult({', '.join(fields)})"


def minmax(
    image: Any,
    mask: Any = None,
    *,
    ignore: float | None = None,
    finite: bool = False,
    encoding: Encoding | str | None = None,
    device: str | None = None,
) -> MinMaxResult:
    """The least and greatest value of each channel, their first places as (x, y), and how many were counted.

    `mask`, of the image's size, selects its true or non-zero pixels; a colour one, those that are neither
    black nor fully transparent. `ignore` leaves out one value and `finite` the infinities; NaN never
    counts. With nothing selected `count` is 0 and the rest is None.
    With an `encoding` the values are decoded disparities and holes are left out.

    >>> import numpy as np, gpuproc
    >>> gpuproc.minmax(np.array([[3, 1], [7, 1]], np.uint8))
    MinMaxResult(min=1, max=7, min_loc=(1, 0), max_loc=(0, 1), count=4)
    """
    step = MinMax(ignore=ignore, finite=finite, encoding=encoding)
    return MinMaxResult(dispatch.apply(step, image, mask, device).facts)
