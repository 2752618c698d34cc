"""The options of filter."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.choices import REDUCTIONS
from gpuproc.core.options import REQUIRED, Command, Options, option
from gpuproc.ops.interface.shared_options import border_option, border_value_option

if TYPE_CHECKING:
    from gpuproc.core.spec import Array


@dataclass(frozen=True, eq=False)
class FilterOptions(Options):
    kernel: "Array | Mapping[str, Array] | str | os.PathLike[str]" = option(
        REQUIRED, "A kernel, or a bank as .npz.", metavar="FILE"
    )
    separable: bool = option(
        False, "Filter rows, then columns, which is faster. A 1-D kernel is used for both."
    )
    border: str = border_option()
    border_value: float = border_value_option()
    reduce: str | None = option(
        None, "Make one image of a bank's responses.", choices=REDUCTIONS, noun="reduction"
    )
    keep_type: bool = option(False, "Round and saturate to the input's type, not float32.")


COMMAND = Command(
    FilterOptions,
    """Correlate images with a kernel or a bank of kernels.

    The result is float32, written as TIFF unless --format says otherwise. A bank gives one file a kernel,
    as {stem}_NAME, unless it is reduced. `gpuproc makefilter` makes kernels.
    """,
    examples=(
        "photos/ --kernel gaussian.npy --separable --keep-type -o blurred/",
        "scans/ --kernel bank.npz --reduce max-abs -o edges/",
    ),
)
