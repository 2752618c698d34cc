"""Opening an engine here or on a cluster, and the first pass that some steps ask for."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuproc.engine.engine import Engine
from gpuproc.engine.results import Results
from gpuproc.engine.settings import Settings
from gpuproc.ops.step import Step, Surveying
from gpuproc.samples.table import Samples

if TYPE_CHECKING:
    from gpuproc.engine.cluster.client import Cluster

Notice = Callable[[str], None]
Follow = Callable[[Iterable[Results]], None]


def drain(run: Iterable[Results]) -> None:
    for _ in run:
        pass


@contextlib.contextmanager
def open_engine(
    steps: Sequence[Step], settings: Settings, samples: Samples, cluster: str | None, notice: Notice
) -> Iterator["Engine | Cluster"]:
    """`notice` is told, on the caller's thread, whatever makes the run slower than the user would expect."""
    engine: Engine | Cluster
    if cluster is None:
        engine = Engine(steps, settings, samples, notice)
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
    samples: Samples,
    cluster: str | None,
    notice: Notice,
    follow: Follow = drain,
) -> list[Step]:
    """The steps, each settled by its survey of the samples, which are those of every shard.

    `follow` takes all of a survey's results. A file that fails there is reported by the run itself.
    """
    settled: list[Step] = []
    for step in steps:
        if not isinstance(step, Surveying) or (survey := step.survey()) is None:
            settled.append(step)
            continue
        with open_engine(
            [*settled, survey],
            replace(settings, fail_fast=False, reports_transforms=False),
            samples,
            cluster,
            notice,
        ) as engine:
            with contextlib.closing(engine.run(samples.without_outputs())) as results:
                follow(results)
            settled.append(step.surveyed(engine.summaries[-1]))
    return settled
