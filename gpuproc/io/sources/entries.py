"""Where in their archives the inputs lie, as a table of numbers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array

# How a member is kept: bare as in a tar, or behind a zip's local header.
BARE, STORED, DEFLATED = range(3)
# The columns of a table, which are Entry's fields.
ORIGIN, OFFSET, SIZE, METHOD, PACKED_SIZE, CRC, NAME_CRC, IS_CARRIED = COLUMNS = range(8)


class Archive(NamedTuple):
    """An archive as it was when its members were listed."""

    path: str
    size: int
    modified: int


class Entry(NamedTuple):
    """`origin` is the archive, or why the member is refused. One that `is_carried` is copied unchanged."""

    origin: Archive | str
    offset: int
    size: int
    method: int
    packed_size: int
    crc: int
    name_crc: int
    is_carried: int

    @property
    def refusal(self) -> str | None:
        return self.origin if isinstance(self.origin, str) else None


class Index(NamedTuple):
    """An archive's files in its own order, with a row of `table` each.

    `refusals` say, by position, why a file cannot be read. `losses` describe the damage before a position.
    """

    names: list[str]
    table: Array
    refusals: dict[int, str]
    losses: dict[int, str]


class Entries:
    """A row for each job. A file that is in no archive has the origin 0."""

    def __init__(self, table: Array, origins: dict[int, Archive | str]) -> None:
        self._table, self._origins = table, origins

    def __getitem__(self, index: int) -> Entry | None:
        return self._member(*self._table[index].tolist())

    def __iter__(self) -> Iterator[Entry | None]:
        return (self._member(*row.tolist()) for row in self._table)

    def take(self, rows: slice | Sequence[int] | Array) -> "Entries":
        """Some rows with only their own origins, so that they pickle without the rest."""
        table = self._table[rows]
        return Entries(table, {each: self._origins[each] for each in set(table[:, ORIGIN].tolist()) if each})

    @property
    def carried(self) -> Array:
        return self._table[:, IS_CARRIED] != 0

    @property
    def refused(self) -> Array:
        refusals = [number for number, origin in self._origins.items() if isinstance(origin, str)]
        return np.isin(self._table[:, ORIGIN], refusals)

    def _member(self, origin: int, *numbers: int) -> Entry | None:
        return Entry(self._origins[origin], *numbers) if origin else None


def new_table(rows: int) -> Array:
    return np.zeros((rows, len(COLUMNS)), np.int64)
