"""What minmax finds in one image, and in many."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

# An extreme's stored value, x and y, and the count of selected pixels. With a count of 0 the rest is unset.
Finding = tuple[float, int, int, int]


@dataclass(frozen=True, slots=True)
class Extremes:
    """One channel over its `count` selected pixels. With none, the rest is None. A place is (x, y)."""

    min: float | None
    max: float | None
    min_loc: tuple[int, int] | None
    max_loc: tuple[int, int] | None
    count: int


class Record(NamedTuple):
    """An extreme of a batch: its value, and the place and the file in which it first occurs."""

    value: float
    position: int
    input: str
    loc: tuple[int, int] | None


def _part(record: str, name: str) -> Any:
    """A property that reads one field of a Record, and is None while there is no record."""
    return property(lambda self: getattr(getattr(self, record), name, None))


@dataclass(slots=True)
class ChannelRecords:
    """One channel over a batch: the fields of `Extremes`, and the file that each extreme is in."""

    least: Record | None = None
    greatest: Record | None = None
    count: int = 0

    min, min_loc, min_input = (_part("least", name) for name in ("value", "loc", "input"))
    max, max_loc, max_input = (_part("greatest", name) for name in ("value", "loc", "input"))

    def include(self, least: Record | None, greatest: Record | None, count: int) -> None:
        self.least = min(filter(None, (self.least, least)), key=lambda one: one[:2], default=None)
        self.greatest = min(
            filter(None, (self.greatest, greatest)), key=lambda one: (-one.value, one.position), default=None
        )
        self.count += count


@dataclass(slots=True)
class BatchExtremes:
    """The extremes of many files, channel by channel. A tie goes to the earlier file."""

    files: int = 0
    channels: list[ChannelRecords] = field(default_factory=list)

    def add(self, index: int, path: str, finding: Sequence[Extremes]) -> None:
        self.files += 1
        for records, found in zip(self._first(len(finding)), finding, strict=True):
            if found.min is not None and found.max is not None:
                least = Record(found.min, index, path, found.min_loc)
                records.include(least, Record(found.max, index, path, found.max_loc), found.count)

    def merge(self, other: Self) -> None:
        self.files += other.files
        for records, theirs in zip(self._first(len(other.channels)), other.channels, strict=True):
            records.include(theirs.least, theirs.greatest, theirs.count)

    def _first(self, count: int) -> list[ChannelRecords]:
        self.channels += [ChannelRecords() for _ in range(count - len(self.channels))]
        return self.channels[:count]
