"""An image's shape and type: all that planning needs, known from a header before any pixel is read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuproc.core.errors import InputError

Array = NDArray[Any]
# A number for each image of a batch: an array, or one number that holds for all.
Column = Any
Bytes = bytes | bytearray | memoryview

# A cloud is one row of these records, laid out as in a binary PLY file.
POINT = np.dtype([(axis, "<f4") for axis in "xyz"])
COLORED_POINT = np.dtype(POINT.descr + [(name, "u1") for name in ("red", "green", "blue")])

PITCH_ALIGNMENT = 128
FLOAT32_MAX = float(np.finfo(np.float32).max)


def round_up(size: Column, multiple: Column) -> Column:
    return -(-size // multiple) * multiple


def ceil_div(size: Column, part: Column) -> Column:
    return -(-size // part)


def packed(array: Array) -> Array:
    """The array itself if it is contiguous and aligned, as a loop needs it, and else such a copy."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, slots=True)
class Spec:
    """An image's size, channels and element type. In `Images` the sides and derived sizes are columns."""

    width: int
    height: int
    channels: int
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: Any) -> "Spec":
        """Describe a host or device array, refusing what is not an image."""
        shape = tuple(array.shape)
        channels = shape[2] if len(shape) == 3 else 1
        if len(shape) not in (2, 3) or not 1 <= channels <= 4 or 0 in shape:
            raise InputError(
                f"an image is (height, width) or (height, width, 1 to 4 channels) and not empty; got {shape}"
            )
        return cls(shape[1], shape[0], channels, np.dtype(array.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        plane = (self.height, self.width)
        return plane if self.channels == 1 else (*plane, self.channels)

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def pixel_bytes(self) -> int:
        return self.channels * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return self.width * self.channels * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.row_bytes * self.height

    @property
    def pitch(self) -> int:
        """Bytes from one row to the next in device memory."""
        return round_up(self.row_bytes, PITCH_ALIGNMENT)

    @property
    def device_bytes(self) -> int:
        return self.pitch * self.height

    @property
    def is_cloud(self) -> bool:
        return self.dtype.names is not None

    def __str__(self) -> str:
        if self.is_cloud:
            return "a point cloud"
        return f"{self.width} x {self.height}, {self.channels}-channel {self.dtype.name}"
