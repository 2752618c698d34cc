"""The operations that the colour steps and the policies are made of. Each gives Pillow's result."""

from enum import IntEnum
from typing import NamedTuple

from gpuproc.ops.geometry.placement import Placement


class Code(IntEnum):
    """As in color.cu. The comments say what an operation's `amount` is."""

    IDENTITY = 0
    BRIGHTNESS = 1  # A factor, as for the next three. 1 changes nothing.
    SATURATION = 2
    SHARPNESS = 3
    CONTRAST = 4
    AUTOCONTRAST = 5
    EQUALIZE = 6
    HUE = 7  # The shift of an 8-bit hue, from 0 to 255.
    POSTERIZE = 8  # The bits to keep.
    SOLARIZE = 9  # The least value that is inverted.
    SOLARIZE_ADD = 10  # What is added to the values below 128.
    MOVE = 11


class Operation(NamedTuple):
    """Only MOVE has a `placement`. The others keep the last of 2 or 4 channels as it is."""

    code: Code
    amount: float = 0
    placement: Placement | None = None


IDENTITY = Operation(Code.IDENTITY)
