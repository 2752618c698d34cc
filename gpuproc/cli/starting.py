"""From start-up to work. Collecting garbage while modules and the plan pile up costs time and frees none."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gpuproc.cli.report import Report
from gpuproc.engine.job import Settings
from gpuproc.engine.run import open_engine
from gpuproc.ops.base import Operation

if TYPE_CHECKING:
    from gpuproc.engine.cluster import Cluster
    from gpuproc.engine.engine import Engine


@contextmanager
def started_engine(
    ops: Sequence[Operation], settings: Settings, cluster: str | None, report: Report
) -> Iterator["Engine | Cluster"]:
    with open_engine(ops, settings, cluster, report.notice) as engine:
        if engine.fallback is not None:
            report.notice(f"using the CPU: {engine.fallback}")
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        yield engine
