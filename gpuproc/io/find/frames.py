"""One input for each frame of a file, under a name that says which."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import TypeVar

import numpy as np

from gpuproc.io.find.columns import Group

T = TypeVar("T")


def by_frame(
    groups: Sequence[Group], counts: Sequence[int | None], separator: str
) -> tuple[list[Group], list[int | None]]:
    """The longer groups, and each input's frame. A file whose count is None stays as it is."""
    longer, frames, start = [], list[int | None](), 0
    for group in groups:
        own = counts[start : start + len(group.names)]
        start += len(own)
        times = [count or 1 for count in own]
        numbers = [frame for count in own for frame in (range(count) if count else [None])]
        relatives = list(map(_numbered, _repeated(group.relative_names, times), numbers, repeat(separator)))
        rows = None if group.rows is None else np.repeat(group.rows, times)
        names = _repeated(group.names, times)
        longer.append(group._replace(names=names, relative_names=relatives, distinct=False, rows=rows))
        frames += numbers
    return longer, frames


def _repeated(items: Iterable[T], times: Iterable[int]) -> list[T]:
    return list(chain.from_iterable(map(repeat, items, times)))


def _numbered(name: str, frame: int | None, separator: str) -> str:
    if frame is None:
        return name
    stem, dot, ending = name.rpartition(".")
    mark = f"{separator}F{frame:04}"
    return stem + mark + dot + ending if stem.strip(".") else name + mark
