"""Options that several operations declare: what the pixels mean, masks, borders, sizes and fills."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from gpuproc.choices import BORDERS, ENCODINGS
from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.options import Syntax, groups, option

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding

# One value for every channel, or one for each.
Fill = float | tuple[float, ...]


@dataclass
class DisparityFlags:
    encoding: str | None = option(None, "How disparities are stored.", choices=ENCODINGS)
    scale: float | None = option(None, "Or: the true value is the stored one divided by S.", metavar="S")
    invalid: float | None = option(None, "With --scale: the stored value that marks a hole.", metavar="V")

    def value(self) -> "Encoding | str | None":
        from gpuproc.stereo.encoding import Encoding

        if self.encoding is not None and (self.scale is not None or self.invalid is not None):
            raise UsageError("give --encoding, or --scale and --invalid, not both")
        if self.scale is None and self.invalid is not None:
            hole = str(self.invalid).removesuffix(".0")
            raise UsageError(
                "--invalid needs --scale, which makes the values disparities (--scale 1 if unscaled)."
                f" For holes in other data, shrink with --nodata {hole} and measure with --ignore {hole}"
            )
        return self.encoding if self.scale is None else Encoding(self.scale, self.invalid)


def encoding_option() -> Any:
    return option(None, flags=DisparityFlags)


def mask_option() -> Any:
    return option(None, "Look only where the mask is not 0.", metavar="FILE|DIR")


def mask_value_option() -> Any:
    return option(None, "Or only where the mask is V, such as 255.", metavar="V", noun="the mask value")


def ignore_option() -> Any:
    return option(None, "Leave out pixels of this value.", metavar="V", nan=True, noun="the value to ignore")


def border_option() -> Any:
    return option("reflect101", "What lies outside the image.", choices=BORDERS)


def border_value_option() -> Any:
    return option(
        0,
        "The value outside a constant border.",
        metavar="V",
        nan=True,
        needs=("border", "constant"),
        noun="the border value",
    )


def labels_option() -> Any:
    return option(False, "The pixels are class ids, as with --kind mask.")


def nodata_option() -> Any:
    return option(None, "Pixels of this value are holes, and carry no weight.", metavar="V", nan=True)


def calib_option() -> Any:
    return option(None, "The inputs' calibration: write each output's own beside it.", metavar="FILE|DIR")


def right_option() -> Any:
    return option(None, "The right view, or a folder of them, paired by name.", metavar="FILE|DIR")


def cameras_option() -> Any:
    syntax = Syntax(_parse_cameras, "two camera numbers, such as 2,3")
    return option(None, "Which two cameras of a KITTI calibration.", metavar="L,R", syntax=syntax)


def _parse_cameras(text: str) -> tuple[int, ...]:
    return tuple(map(int, groups(r"(\d+) *, *(\d+)", text)))


def doffs_option() -> Any:
    return option(None, "The right camera's cx less the left's, in place of the calibration's.", metavar="D")


def check_at_most_one(**given: bool) -> None:
    """Raise UsageError if more than one of these flags was given."""
    if len(flags := [f"--{name}" for name, is_given in given.items() if is_given]) > 1:
        raise UsageError(f"give {flags[0]} or {flags[1]}, not both")


def size_option(default: Any, help: str) -> Any:
    expected = f"WIDTHxHEIGHT with sides from 1 to {MAX_SIDE}, such as 224x224"
    return option(default, help, metavar="WxH", syntax=Syntax(_size, expected))


def _size(text: str) -> tuple[int, int]:
    return checked_pair("size", [int(side) for side in groups(r"(\d+) *[x\u00d7] *(\d+)", text)])


def checked_pair(name: str, value: Any, form: str = "(width, height)", least: int = 1) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, Iterable) else ()
    if len(pair) != 2 or not all(
        isinstance(each, Integral) and least <= int(each) <= MAX_SIDE for each in pair
    ):
        raise UsageError(f"{name} must be {form}, whole numbers from {least} to {MAX_SIDE}; got {value!r}")
    return int(pair[0]), int(pair[1])


def fill_option(help: str, **details: Any) -> Any:
    syntax = Syntax(_fill, "a number, or one for each channel, such as 0 or 124,116,104")
    return option(None, help, metavar="V", syntax=syntax, **details)


def _fill(text: str) -> Fill | None:
    return checked_fill([float(value) for value in text.split(",")])


def checked_fill(fill: Any) -> Fill | None:
    if fill is None:
        return None
    values = tuple(fill) if isinstance(fill, Iterable) else (fill,)
    if not 1 <= len(values) <= 4 or not all(isinstance(value, Real) for value in values):
        raise UsageError(f"fill must be a number, or one for each channel; got {fill!r}")
    return float(values[0]) if len(values) == 1 else tuple(map(float, values))


def _parse_range(text: str) -> tuple[float, ...]:
    return tuple(map(float, groups(r"(.+):(.+)", text)))


def range_option(help: str) -> Any:
    return option(None, help, metavar="LO:HI", syntax=Syntax(_parse_range, "LO:HI, such as 0:4095"))
