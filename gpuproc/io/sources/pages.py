"""Find where the cells of an uncompressed binary column lie in a Parquet file, without reading them.

pyarrow can only read a row group whole, which is 100 MB in Hugging Face's files. With these positions a cell
is read like a member of a tar: in any order, with one copy, and with no memory for its neighbours. Only the
usual encodings are known here. Anything else, and any damage, is left to pyarrow.
"""

import os
from typing import Any

import numpy as np

from gpuproc.core.spec import Array

# The numbers below are those of parquet.thrift.
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
_TYPE, _SIZE, _CRC = 1, 3, 4
_DETAILS = {_DATA_PAGE: 5, _DICTIONARY_PAGE: 7, _DATA_PAGE_V2: 8}
_HEADER_BYTES = 16 << 10
_NULL = 0, -1


def cell_places(descriptor: int, start: int, end: int, depth: int, rows: int) -> Array | None:
    """Return each cell's offset and size, which is -1 for a null. Return None if pyarrow is needed.

    `depth` is the definition level of a cell that is not null.
    """
    places: list[tuple[int, int]] = []
    dictionary: list[tuple[int, int]] = []
    try:
        while len(places) < rows:
            reader = _Reader(os.pread(descriptor, _HEADER_BYTES, start))
            header = reader.struct()
            kind, at = header[_TYPE], start + reader.at
            details, start = header[_DETAILS[kind]], at + header[_SIZE]
            if _CRC in header or not at <= start <= end or not 0 <= details[1] <= rows - len(places):
                return None
            if kind != _DICTIONARY_PAGE:
                places += _data_page(descriptor, at, start, kind, details, depth, dictionary)
            elif details[2] in (_PLAIN, _PLAIN_DICTIONARY):
                dictionary = _plain(descriptor, at, start, details[1])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
    return np.array(places, np.int64)


def _data_page(
    descriptor: int,
    at: int,
    end: int,
    kind: int,
    details: dict[int, Any],
    depth: int,
    dictionary: list[tuple[int, int]],
) -> list[tuple[int, int]]:
    count, level_bytes = details[1], 0
    if kind == _DATA_PAGE_V2:
        encoding, level_bytes, at = details[4], details[5], at + details[6]
    else:
        encoding = details[2]
        if depth and details[3] != _RLE:
            raise ValueError("an old encoding of levels")
        if depth:
            level_bytes, at = int.from_bytes(os.pread(descriptor, 4, at), "little"), at + 4
    if not 0 <= level_bytes <= end - at:
        raise ValueError("the levels run past their page")
    levels = [depth] * count
    if depth:
        levels = _Reader(os.pread(descriptor, level_bytes, at)).runs(depth.bit_length(), count)
    at, present = at + level_bytes, levels.count(depth)
    if encoding == _PLAIN:
        values = _plain(descriptor, at, end, present)
    elif encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
        reader = _Reader(os.pread(descriptor, end - at, at))
        values = [dictionary[index] for index in reader.runs(reader.number(1), present)]
    else:
        raise ValueError("another encoding")
    following = iter(values)
    return values if present == count else [next(following) if each == depth else _NULL for each in levels]


def _plain(descriptor: int, at: int, end: int, count: int) -> list[tuple[int, int]]:
    """Each value follows its length. Together they must fill the page."""
    places = []
    for _ in range(count):
        size = int.from_bytes(os.pread(descriptor, 4, at), "little")
        places.append((at + 4, size))
        at += 4 + size
    if at != end:
        raise ValueError("the values do not fill their page")
    return places


class _Reader:
    """Decodes Thrift's compact protocol, and Parquet's runs of small numbers."""

    def __init__(self, data: bytes) -> None:
        self._data, self.at = data, 0

    def number(self, size: int) -> int:
        self.at += size
        if self.at > len(self._data):
            raise ValueError("the data is cut short")
        return int.from_bytes(self._data[self.at - size : self.at], "little")

    def varint(self) -> int:
        value = shift = 0
        while True:
            byte = self._data[self.at]
            self.at += 1
            value |= (byte & 127) << shift
            if byte < 128:
                return value
            shift += 7

    def struct(self) -> dict[int, Any]:
        """Return the integers and the inner structs by their field numbers."""
        fields: dict[int, Any] = {}
        field = 0
        while byte := self._data[self.at]:
            self.at += 1
            field, kind = field + (byte >> 4), byte & 15
            if byte < 16 or kind not in (1, 2, 5, 6, 8, 12):
                raise ValueError("a field that page headers do not have")
            if kind in (5, 6):
                value = self.varint()
                fields[field] = value >> 1 ^ -(value & 1)
            elif kind == 12:
                fields[field] = self.struct()
            elif kind == 8:
                self.at = self.varint() + self.at
        self.at += 1
        return fields

    def runs(self, bits: int, count: int) -> list[int]:
        values: list[int] = []
        while (left := count - len(values)) > 0:
            length, is_packed = divmod(self.varint(), 2)
            if not is_packed:
                values += [self.number((bits + 7) // 8)] * min(length, left)
            for _ in range(min(length, (left + 7) // 8) if is_packed else 0):
                eight = self.number(bits)
                values += [eight >> bits * each & (1 << bits) - 1 for each in range(8)]
        return values[:count]
