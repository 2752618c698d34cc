"""Batches as tables: C structs as NumPy records, and images as columns."""

from typing import Any

import numpy as np

from gpuproc.core.records import record
from gpuproc.core.spec import Array, Column, Spec
from gpuproc.cuda.gpu import Buffer


def struct(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """A record type laid out as the C struct with those members is."""
    return np.dtype(list(fields), align=True)


# `Image` of common.cuh. A `descriptor` is one of these as a tuple.
IMAGE = struct(("data", "u8"), ("pitch", "i8"), ("width", "i4"), ("height", "i4"))
NO_IMAGE = (0, 0, 0, 0)


def records(dtype: np.dtype[Any], count: int, *fields: Any) -> Array:
    """Build a table from a column for each field, in order. A nested struct takes a tuple of columns.

    If the first field is an image whose address is a plain int, every other column must be one number too.
    """
    if count == 1 and type(fields[0]) is tuple and type(fields[0][0]) is int:
        return np.array([fields], dtype)  # Five times as fast, which matters for one array.
    table = np.empty(count, dtype)
    _fill(table, fields)
    return table


def _fill(table: Array, fields: tuple[Any, ...]) -> None:
    for name, column in zip(table.dtype.names or (), fields, strict=True):
        if type(column) is tuple:
            _fill(table[name], column)
        else:
            table[name] = column


def spread(column: Column, count: int) -> Column:
    """The column as an array, even if it is one number for all."""
    return column if isinstance(column, np.ndarray) else np.full(count, column, np.int64)


def spaced(buffer: Buffer, count: int) -> Column:
    """The addresses of a buffer's `count` equal parts."""
    return buffer.ptr if count == 1 else buffer.ptr + buffer.nbytes // count * np.arange(count)


@record
class Images:
    """Images of one element type and channel count in device memory, which is valid while `owner` lives."""

    count: int
    spec: Spec
    ptr: Column
    pitch: Column
    owner: Any = None

    @property
    def descriptor(self) -> tuple[Column, Column, Column, Column]:
        return self.ptr, self.pitch, self.spec.width, self.spec.height

    def __getitem__(self, rows: Array) -> "Images":
        ptr, pitch, width, height = (spread(column, self.count)[rows] for column in self.descriptor)
        return Images(
            len(ptr), Spec(width, height, self.spec.channels, self.spec.dtype), ptr, pitch, self.owner
        )
