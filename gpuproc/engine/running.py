"""What every front end does to run a plan: the surveys that steps ask for, and opening an engine."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuproc.engine.engine import Engine
from gpuproc.engine.results import Results
from gpuproc.engine.settings import Settings
from gpuproc.io.jobs import Jobs
from gpuproc.ops.step import Step

if TYPE_CHECKING:
    from gpuproc.engine.cluster.client import Cluster

Notice = Callable[[str], None]


@contextlib.contextmanager
def open_engine(
    steps: Sequence[Step], settings: Settings, jobs: Jobs, cluster: str | None, notice: Notice
) -> Iterator["Engine | Cluster"]:
    """`notice` is told, on the caller's thread, whatever makes the run slower than the user would expect."""
    engine: Engine | Cluster
    if cluster is None:
        engine = Engine(steps, settings, jobs, notice)
    else:
        from gpuproc.engine.cluster import client as clusters

        engine = clusters.Cluster(steps, settings, cluster, notice)
    with engine:
        if engine.fallback is not None:
            notice(f"using the CPU: {engine.fallback}")
        yield engine


def surveyed(
    steps: Sequence[Step],
    settings: Settings,
    jobs: Jobs,
    cluster: str | None,
    notice: Notice,
    follow: Callable[[Iterable[Results]], object] = lambda results: all(True for _ in results),
) -> list[Step]:
    """The steps, each settled by its survey of the jobs, which are those of every shard.

    `follow` takes all of a survey's results. A file that fails there is reported by the run itself.
    """
    settled: list[Step] = []
    for step in steps:
        step.check_limit(settings.max_pixels)
    for step in steps:
        if (survey := step.survey) is None:
            settled.append(step)
            continue
        with open_engine(
            [*settled, survey], replace(settings, fail_fast=False), jobs, cluster, notice
        ) as engine:
            with contextlib.closing(engine.run(jobs.without_outputs())) as results:
                follow(results)
            settled.append(step.surveyed(engine.summary))
    return settled
