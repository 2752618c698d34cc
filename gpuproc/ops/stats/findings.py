"""What stats finds in one image, and in many.

Sums are whole numbers or fractions. So nothing cancels, and a summary is the same to the last bit in
whatever order its parts are merged.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, Self

from gpuproc.core.spec import Array

COLORS = {1: "gray", 2: "gray+alpha", 3: "rgb", 4: "rgba"}
# Such as `[2]` or `[sigma=1.5]`, after the path of a file that gives several images.
_IMAGE_LABELS = re.compile(r"(\[[^\[\]]*\])+$")


class Bins(NamedTuple):
    """Equal bins from `low` to `high`. If `whole`, they hold integers and `high` is past the last."""

    number: int
    low: float
    high: float
    whole: bool


@dataclass(frozen=True, slots=True, eq=False)
class ChannelStats:
    """One channel over its `count` selected pixels. With none, `min`, `max`, `mean` and `std` are None."""

    count: int = 0
    min: float | None = None
    max: float | None = None
    total: int | Fraction = field(default=0, repr=False)
    squares: int | Fraction = field(default=0, repr=False)
    histogram: Array | None = None

    @property
    def mean(self) -> float | None:
        return float(self.total / self.count) if self.count else None

    @property
    def std(self) -> float | None:
        """The population's standard deviation."""
        if not self.count:
            return None
        return math.sqrt((self.count * self.squares - self.total**2) / self.count**2)

    def __add__(self, other: "ChannelStats") -> "ChannelStats":
        if self.min is None or self.max is None:
            return other
        if other.min is None or other.max is None:
            return self
        return ChannelStats(
            self.count + other.count,
            min(self.min, other.min),
            max(self.max, other.max),
            self.total + other.total,
            self.squares + other.squares,
            None if self.histogram is None else self.histogram + other.histogram,
        )


@dataclass(frozen=True, slots=True, eq=False)
class ImageStats(Sequence[ChannelStats]):
    """An image's channels. `type` names its element type, or is "disparity" or "depth".

    `white` is the value of white, if it is below the greatest value of the type.
    """

    channels: tuple[ChannelStats, ...]
    width: int
    height: int
    type: str
    bins: Bins | None
    white: int | None = None

    def __len__(self) -> int:
        return len(self.channels)

    def __getitem__(self, channel: Any) -> Any:
        return self.channels[channel]


@dataclass(slots=True)
class PooledStats:
    """The files of one type. Those with the same number of channels are summed as they come."""

    bins: Bins | None
    white: int | None = None
    _files: Counter[int] = field(default_factory=Counter)
    _sums: dict[int, Sequence[ChannelStats]] = field(default_factory=dict)

    @property
    def files(self) -> int:
        return self._files.total()

    @property
    def colors(self) -> dict[str, int]:
        return {COLORS[channels]: files for channels, files in sorted(self._files.items())}

    @property
    def channels(self) -> list[ChannelStats]:
        """Grey counts as three equal channels if some files have colour. Alpha is last, where it exists."""
        colors = range(3 if max(self._sums) >= 3 else 1)
        parts = [[sums[color if len(sums) >= 3 else 0] for sums in self._sums.values()] for color in colors]
        alphas = [sums[-1] for sums in self._sums.values() if len(sums) % 2 == 0]
        return [reduce(ChannelStats.__add__, each) for each in (*parts, alphas) if each]

    def include(self, sums: Sequence[ChannelStats], files: int) -> None:
        self._files[len(sums)] += files
        own = self._sums.get(len(sums))
        self._sums[len(sums)] = sums if own is None else list(map(ChannelStats.__add__, own, sums))

    def merge(self, other: Self) -> None:
        for channels, sums in other._sums.items():
            self.include(sums, other._files[channels])


@dataclass(slots=True)
class BatchStats:
    """The pixels of many files, pooled by type. `sizes` and `formats` count files."""

    types: dict[str, PooledStats] = field(default_factory=dict)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)

    @property
    def files(self) -> int:
        return self.formats.total()

    @property
    def channels(self) -> list[ChannelStats] | None:
        """None if the types are mixed, since their values are on different scales: see `types`."""
        if len(self.types) > 1:
            return None
        return [channel for pool in self.types.values() for channel in pool.channels]

    def add(self, index: int, path: str, finding: ImageStats) -> None:
        name = f"{finding.type} up to {finding.white}" if finding.white else finding.type
        self._pool(name, finding.bins, finding.white).include(finding.channels, 1)
        self.sizes[finding.width, finding.height] += 1
        if path.endswith("]"):
            path = _IMAGE_LABELS.sub("", path)
        self.formats[os.path.splitext(path)[1][1:].lower() or "none"] += 1

    def merge(self, other: Self) -> None:
        for name, pool in other.types.items():
            self._pool(name, pool.bins, pool.white).merge(pool)
        self.sizes.update(other.sizes)
        self.formats.update(other.formats)

    def _pool(self, name: str, bins: Bins | None, white: int | None) -> PooledStats:
        if name not in self.types:
            self.types[name] = PooledStats(bins, white)
        return self.types[name]
