"""`gpuproc.summarize`."""

from collections.abc import Iterable
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.engine.concluding import hardware_for
from gpuproc.engine.results import measured_label
from gpuproc.engine.settings import Settings
from gpuproc.ops.step import Concluding, Measuring, Step, Total


def summarize(step: Step, results: Iterable[Any]) -> Any:
    """Reduce the Results of a run with `step` to what its command prints under --summary.

    For `MinMax` that has `files` and `channels`, and each channel has `min`, `min_loc`, `min_input`, the
    same for `max`, and `count`. A tie goes to the earlier result. Files that failed are left out.

    For `Score` it has `files`, `pooled`, `mean` and `worst`. A file that was not scored raises InputError,
    since a score over part of a set must not pass for the whole.

    For `Compare` it has `files`, `equal`, `passed` and `worst`, over the pairs that could be compared.
    For `Audit` it is what `audit_files` returns.

    >>> step = gpuproc.MinMax(finite=True)
    >>> gpuproc.summarize(step, gpuproc.run("depth/", step)).channels[0].max_input
    """
    summary = step.summary() if isinstance(step, Measuring) else None
    if summary is None:
        raise UsageError(f"summarize takes a step that measures, such as MinMax; got {type(step).__name__}")
    index, failures = 0, []
    for index, result in enumerate(results):
        if result.status != "ok" and not result.findings:
            if isinstance(summary, Total):
                raise InputError(f"{result.label}: {result.error or 'it was skipped'}")
            failures.append((result.label, result.error or "it was skipped"))
            continue
        own = [each for each in result.findings if each.name == step.name]
        if not own and (result.findings or result.channels is None):
            raise UsageError(
                f"{result.label} was not measured: the run's steps must include {type(step).__name__}"
            )
        # Of two steps with one name, the later counts.
        last = [each[2:] for each in own if each.step == own[-1].step]
        for suffix, value in last or [("", result.channels)]:
            summary.add(index, measured_label(result.label, suffix), value)
    if isinstance(step, Concluding):
        return step.concluded(summary, failures, hardware_for(Settings(), index + 1))
    return summary
