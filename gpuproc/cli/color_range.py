"""What colordisp needs of the whole batch: one range over all the inputs, and a legend for it."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuproc.cli.chain import Step
from gpuproc.cli.options import BatchOptions
from gpuproc.cli.report import Progress, Report
from gpuproc.cli.starting import started_engine
from gpuproc.codecs import check_holds, format_for
from gpuproc.codecs.base import WriteOptions
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.engine.job import Settings
from gpuproc.io.jobs import Job
from gpuproc.io.writing import check_existing, write_files
from gpuproc.ops.base import Operation
from gpuproc.ops.colordisp.legend import draw_legend
from gpuproc.ops.colordisp.step import ColorDisp
from gpuproc.ops.convert.step import DecodeDisparity
from gpuproc.ops.filter.taps import FLOAT32_MAX
from gpuproc.ops.minmax.step import MinMax


def check_legend(step: Step, inputs: int) -> None:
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


def settle_ranges(
    steps: Sequence[Step], jobs: Sequence[Job], settings: Settings, options: BatchOptions, report: Report
) -> list[Operation]:
    """The operations, with each range that waits on the pixels measured. `jobs` are all shards' jobs."""
    ops: list[Operation] = []
    for step in steps:
        op = step.op
        if isinstance(op, ColorDisp) and op.fixed_range is None and (step.batch_range or step.legend):
            found = _measure(
                [*ops, DecodeDisparity(op.encoding), MinMax(finite=True)], jobs, settings, options, report
            )
            if found is not None:
                # A range of stored values suits stored values, whatever their scale.
                stored = " --encoding raw" * (op.encoding is None)
                report.notice(f"the range of the batch is --range {found[0]}:{found[1]}{stored}")
                op = replace(op, range=found, encoding=op.encoding or "raw")
        ops.append(op)
    return ops


def write_legend(path: str, op: Operation, settings: Settings) -> None:
    assert isinstance(op, ColorDisp)
    if op.fixed_range is None:
        raise InputError("no input has a valid pixel, so there is no range to draw")
    if not check_existing([path], settings.existing):
        picture = draw_legend(op.colormap, *op.fixed_range)
        write_files(
            [(path, format_for(path).encode(picture, WriteOptions(settings.quality)))], settings.existing
        )


def _measure(
    ops: list[Operation], jobs: Sequence[Job], settings: Settings, options: BatchOptions, report: Report
) -> tuple[float, float] | None:
    """A file that fails here is passed over: it fails again, and is reported, when it is coloured."""
    low, high = float("inf"), -float("inf")
    with started_engine(ops, replace(settings, fail_fast=False), options.cluster, report) as engine:
        results = engine.run([Job(job.path, job.relative) for job in jobs])
        with contextlib.closing(results), Progress(len(jobs), options.quiet, "range") as progress:
            for result in results:
                if result.status == "ok" and result.channels[0].count:
                    low, high = min(low, result.channels[0].min), max(high, result.channels[0].max)
                progress.advance()
    return (_shortest(low), _shortest(high)) if low <= high else None


def _shortest(value: float) -> float:
    """Colours are worked out in float32, so further digits would say nothing."""
    return float(str(np.float32(min(max(value, -FLOAT32_MAX), FLOAT32_MAX))))
