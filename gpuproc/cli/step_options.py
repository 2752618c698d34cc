"""Options that several steps have, each for itself: how disparities are stored, and borders."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gpuproc.choices import BORDERS, ENCODINGS
from gpuproc.core.errors import UsageError

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding

Function = TypeVar("Function", bound=Callable[..., Any])


def disparity_options(function: Function) -> Function:
    """Adds the arguments of `encoding_of`."""
    function = click.option(
        "--invalid", type=float, metavar="V", help="With --scale: the stored value that marks a hole."
    )(function)
    function = click.option(
        "--scale", type=float, metavar="S", help="Or: disparity is the stored value divided by S."
    )(function)
    return click.option("--encoding", type=click.Choice(ENCODINGS), help="How disparities are stored.")(
        function
    )


def encoding_of(encoding: str | None, scale: float | None, invalid: float | None) -> "Encoding | str | None":
    from gpuproc.stereo.encoding import Encoding

    if encoding is not None and (scale is not None or invalid is not None):
        raise UsageError("give --encoding, or --scale and --invalid, not both")
    if scale is None and invalid is not None:
        raise UsageError("--invalid needs --scale (--scale 1 keeps the stored values)")
    return encoding if scale is None else Encoding(scale, invalid)


def border_options(function: Function) -> Function:
    """Adds the arguments of `border_of`."""
    function = click.option(
        "--border-value", type=float, metavar="V", help="The value outside a constant border. Default: 0."
    )(function)
    return click.option(
        "--border",
        type=click.Choice(BORDERS),
        default=BORDERS[0],
        help=f"What lies outside the image. Default: {BORDERS[0]}.",
    )(function)


def border_of(border: str, border_value: float | None) -> dict[str, Any]:
    if border_value is not None and border != "constant":
        raise UsageError("--border-value needs --border constant")
    return {"border": border, "border_value": border_value or 0}
