"""Files that fail a run because the input that belongs to them was not given."""

from collections.abc import Sequence

from gpuproc.engine.results import FAILED, Details, Results
from gpuproc.io.jobs import Jobs
from gpuproc.ops.base import Step


def lacking(steps: Sequence[Step], all_jobs: Jobs, shard: tuple[int, int] | None) -> Results:
    """Their failures, which follow the run's own results. Of several shards only the first reports them."""
    causes: dict[str, str] = {}
    for step in steps:
        causes |= step.lacking(all_jobs.paths, all_jobs.relatives)
    paths = list(causes) if shard is None or shard[0] == 0 else []
    details = {position: Details(causes[path]) for position, path in enumerate(paths)}
    return Results(Jobs(paths, paths), (), bytes([FAILED]) * len(paths), details)
