"""`gpuproc.audit_files`."""

import contextlib
import os
import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.engine.concluding import RunEnd
from gpuproc.engine.plan.planning import PathLike, Paths, Selection
from gpuproc.engine.planned import PlannedRun
from gpuproc.engine.results import Results
from gpuproc.engine.settings import Settings
from gpuproc.io.output.writing import check_existing
from gpuproc.ops.audit.conclusion import AuditConclusion
from gpuproc.ops.audit.findings import AuditFindings
from gpuproc.ops.audit.step import Audit


def audit_files(
    inputs: Paths,
    *,
    against: Paths = (),
    min_side: int = 64,
    report: PathLike | None = None,
    keep_list: PathLike | None = None,
    index: PathLike | None = None,
    overwrite: bool = False,
    recursive: bool = False,
    include: str | Iterable[str] = (),
    device: str | None = None,
    workers: int | None = None,
    memory: int | None = None,
    cluster: str | None = None,
    orient: bool = True,
    strict: bool = False,
    kind: str | None = None,
) -> AuditFindings:
    """Find the broken files, bad pictures, duplicates and leaks of a set. The options are the command's.

    The result has `files`, `failures`, `flags`, `groups`, `leaks` and `kept`, and gives each input's measures
    by its name. A file that cannot be read is in `failures`, and raises nothing. The subfolders of `against`
    are always read.

        found = gpuproc.audit_files("val/", against="train/", recursive=True)
        gpuproc.run(found.kept, gpuproc.Resize(shorter=256), "clean/")
    """
    step, existing = Audit(min_side), "overwrite" if overwrite else "fail"
    others = list(map(os.fsdecode, [against] if isinstance(against, str | os.PathLike) else against))
    files = [None if path is None else os.fsdecode(path) for path in (report, keep_list, index)]
    conclusion = AuditConclusion(min_side, others, files[0], files[1], files[2])
    settings = Settings(
        device, workers, memory, orient=orient, strict=strict, kind=kind, reports_findings=False
    )
    selection = Selection(recursive, include if isinstance(include, str) else list(include))
    planned = PlannedRun(inputs, [step], settings, None, selection, None, conclusion.reads, conclusion.writes)
    try:
        check_existing(conclusion.writes, existing)
    except InputError:
        raise UsageError(
            f"{next(filter(os.path.lexists, conclusion.writes))} exists: give overwrite=True"
        ) from None
    notice: Any = partial(warnings.warn, category=RuntimeWarning)
    end = RunEnd(planned, 0, conclusion.other_inputs, conclusion.writes, notice)

    def follow(run: Iterable[Results]) -> None:
        for results in run:
            end.note_failures(results)

    with planned.open(cluster, notice) as engine, contextlib.closing(engine.run(planned.samples)) as run:
        follow(run)
    end.finish(cluster, follow)
    findings = conclusion.conclude(engine.summaries[0], end)
    if errors := list(conclusion.write(findings, end, existing)):
        raise errors[0]
    return findings
