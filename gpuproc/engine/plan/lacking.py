"""Files that fail a run because the input that belongs to them was not given."""

from collections.abc import Sequence

from gpuproc.core.errors import Cause
from gpuproc.engine.results import FAILED, Details, Results
from gpuproc.io.jobs import Jobs
from gpuproc.ops.step import Step


def lacking(steps: Sequence[Step], all_jobs: Jobs) -> Results:
    """Their failures, which follow the run's own results. Every shard reports them."""
    causes: dict[str, str] = {}
    for step in steps:
        causes |= step.lacking(all_jobs.paths, all_jobs.relatives)
    paths = list(causes)
    details = {at: Details(Cause(why, "mismatch")) for at, why in enumerate(causes.values())}
    return Results(Jobs(paths, paths), (), bytes([FAILED]) * len(paths), details)
