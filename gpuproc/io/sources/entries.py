"""The positions of files in their archives, stored as a table of numbers."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.spec import Array

# How an entry is stored: bare as in a tar, behind a zip's local header, in a compressed tar, in a cell of a
# Parquet file, or in memory.
BARE, STORED, DEFLATED, STREAMED, CELL, HELD = range(6)
# The columns of a table, which are Entry's first fields.
ORIGIN, OFFSET, SIZE, METHOD, PACKED_SIZE, CRC, NAME_CRC = COLUMNS = range(7)


class Stream(NamedTuple):
    """A compressed tar, and where it lies in its file. `program` is the name of its compressor."""

    program: str
    start: int
    end: int


class Chunk(NamedTuple):
    """The cells of one field in one row group of a Parquet file.

    form: how a cell becomes bytes: "bytes", "text", "json", or "object" for several columns as one JSON.
    leaves: the numbers of the field's columns in the file's flattened schema.
    first: the number of the group's first row in the file.
    nbytes: the uncompressed size.
    pages: the start, the end and the highest definition level, if the cells can be read in place.
    """

    form: str
    leaves: tuple[int, ...]
    group: int
    first: int
    rows: int
    nbytes: int
    pages: tuple[int, int, int] | None = None


class Archive(NamedTuple):
    """An archive as it was when its files were listed. `part` is set if a file is not read from it alone."""

    path: str
    size: int
    modified: int
    part: Stream | Chunk | None = None

    @property
    def needs_order(self) -> bool:
        """True if reading one file means reading many of its neighbours."""
        part = self.part
        return isinstance(part, Stream) or (part is not None and part.form == "bytes" and not part.pages)


class Entry(NamedTuple):
    """One file of an archive. `origin` is the archive, or the reason why the file cannot be read.

    A CELL's `offset` is its row in the group, and its `size` is an estimate. Only a HELD entry has `data`.
    """

    origin: Archive | str
    offset: int = 0
    size: int = 0
    method: int = BARE
    packed_size: int = 0
    crc: int = 0
    name_crc: int = 0
    data: bytes | None = None

    @property
    def refusal(self) -> str | None:
        return self.origin if isinstance(self.origin, str) else None


class Index(NamedTuple):
    """An archive's files in its own order, with a row of `table` each.

    `refusals` say, by position, why a file cannot be read. `losses` describe the damage before a position.
    The table's first column is a position in `parts`.
    """

    names: list[str]
    table: Array
    refusals: dict[int, str]
    losses: dict[int, str]
    parts: Sequence[Stream | Chunk | None] = (None,)


class Entries:
    """A row for each file. `origins` gives the meaning of the first column; 0 is a file in no archive."""

    def __init__(self, table: Array, origins: dict[int, Archive | str]) -> None:
        self.table, self.origins = table, origins

    @classmethod
    def joined(cls, parts: Sequence["Entries | int"]) -> "Entries | None":
        """Concatenate the parts. An int stands for that many files that are in no archive."""
        known = [part for part in parts if isinstance(part, Entries)]
        if not known:
            return None
        tables = [part.table if isinstance(part, Entries) else new_table(part) for part in parts]
        origins = {number: origin for part in known for number, origin in part.origins.items()}
        return cls(np.concatenate(tables), origins)

    def __getitem__(self, index: int) -> Entry | None:
        return self._entry(self.table[index].tolist())

    def __iter__(self) -> Iterator[Entry | None]:
        return map(self._entry, map(np.ndarray.tolist, self.table))

    def take(self, rows: slice | Sequence[int] | Array) -> "Entries":
        """Return these rows, with only the origins that they use, so that their pickle is small."""
        table = self.table[rows]
        used = self.origins if len(self.origins) == 1 else set(table[:, ORIGIN].tolist())
        return Entries(table, {each: self.origins[each] for each in used if each})

    @property
    def refused(self) -> Array:
        refusals = [number for number, origin in self.origins.items() if isinstance(origin, str)]
        return np.isin(self.table[:, ORIGIN], refusals)

    @property
    def needs_order(self) -> bool:
        return any(isinstance(origin, Archive) and origin.needs_order for origin in self.origins.values())

    def _entry(self, row: list[Any]) -> Entry | None:
        if not row[ORIGIN]:
            return None
        row[ORIGIN] = self.origins[row[ORIGIN]]
        return Entry(*row)


class EntriesBuilder:
    """Collects entries one by one, without keeping an object for each."""

    def __init__(self) -> None:
        self._count = 0
        # Only the files that are in archives are stored: their positions, and their rows end to end.
        self._positions, self._rows = array("q"), array("q")
        self._origins: dict[Archive | str, int] = {}

    def append(self, entry: Entry | None) -> None:
        if entry is not None:
            self._positions.append(self._count)
            self._rows.extend((self._origins.setdefault(entry.origin, len(self._origins) + 1), *entry[1:-1]))
        self._count += 1

    def finished(self) -> Entries | None:
        if not self._origins:
            return None
        table = new_table(self._count)
        table[self._positions] = np.reshape(self._rows, (-1, len(COLUMNS)))
        return Entries(table, {number: origin for origin, number in self._origins.items()})


def new_table(rows: int) -> Array:
    return np.zeros((rows, len(COLUMNS)), np.int64)
