"""colordisp's legend."""

import numpy as np

from gpuproc.cli.chain import Request
from gpuproc.codecs import check_holds, format_for
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.engine.settings import Settings
from gpuproc.io.writing import check_existing, write_files
from gpuproc.ops.base import Step
from gpuproc.ops.colordisp.legend import draw_legend
from gpuproc.ops.colordisp.step import ColorDisp


def check_legend(step: Request, inputs: int) -> None:
    if step.legend is None:
        return
    assert isinstance(step.op, ColorDisp)
    if step.op.fixed_range is None and not step.batch_range and inputs > 1:
        raise UsageError(
            "--legend needs one range for all the inputs: give --ndisp, or --range LO:HI or batch"
        )
    try:
        check_holds(format_for(step.legend), Spec(1, 1, 3, np.dtype(np.uint8)))
    except (InputError, UsageError) as error:
        raise UsageError(f"--legend {step.legend}: {error}") from error


def write_legend(path: str, op: Step, settings: Settings) -> None:
    assert isinstance(op, ColorDisp)
    if op.fixed_range is None:
        raise InputError("no input has a valid pixel, so there is no range to draw")
    if not check_existing([path], settings.existing):
        picture = draw_legend(op.colormap, *op.fixed_range)
        write_files([(path, format_for(path).encode(picture, settings.write_options))], settings.existing)
