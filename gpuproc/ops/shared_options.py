"""Options that several operations declare: how disparities are stored, masks and borders."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpuproc.choices import BORDERS, ENCODINGS
from gpuproc.core.errors import UsageError
from gpuproc.core.options import Syntax, groups, option

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding


@dataclass
class DisparityFlags:
    encoding: str | None = option(None, "How disparities are stored.", choices=ENCODINGS)
    scale: float | None = option(None, "Or: disparity is the stored value divided by S.", metavar="S")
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


def _parse_range(text: str) -> tuple[float, ...]:
    return tuple(map(float, groups(r"(.+):(.+)", text)))


def range_option(help: str) -> Any:
    return option(None, help, metavar="LO:HI", syntax=Syntax(_parse_range, "LO:HI, such as 0:4095"))
