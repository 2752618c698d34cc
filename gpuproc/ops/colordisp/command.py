"""colordisp on the command line: it may write a legend."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuproc.codecs import check_holds, format_for
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.colordisp.legend import draw_legend
from gpuproc.ops.colordisp.step import ColorDisp
from gpuproc.ops.interface.request import Place, Request


@dataclass(frozen=True, slots=True)
class _Legend:
    path: str
    range_is_shared: bool
    flag: str = "--legend"

    def check(self, inputs: int) -> None:
        if not self.range_is_shared and inputs > 1:
            raise UsageError(
                "--legend needs one range for all the inputs: give --ndisp, or --range LO:HI or batch"
            )
        try:
            check_holds(format_for(self.path), Spec(1, 1, 3, np.dtype(np.uint8)))
        except (InputError, UsageError) as error:
            raise UsageError(f"--legend {self.path}: {error}") from error

    def draw(self, step: ColorDisp) -> Array:
        if step.fixed_range is None:
            raise InputError("no input has a valid pixel, so there is no range to draw")
        return draw_legend(step.colormap, *step.fixed_range)


def request(place: Place, legend: str | None = None, **fields: Any) -> Request:
    if "ndisp" in fields and "range" in fields:
        raise UsageError("give --ndisp or --range, not both")
    step = ColorDisp(**fields)
    if legend is None:
        return Request(step)
    figure = _Legend(legend, range_is_shared=step.fixed_range is not None or step.range == "batch")
    if step.fixed_range is None:
        # The legend needs the range beforehand. With one input, the batch's range is the image's own.
        step = replace(step, range="batch")
    return Request(step, figure=figure)
