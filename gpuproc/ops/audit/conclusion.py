"""What audit does once every input is measured: it finds the copies, and writes its files."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Bytes
from gpuproc.io.output.writing import write_files
from gpuproc.ops.audit.findings import AuditFindings
from gpuproc.ops.audit.fingerprints import Fingerprints
from gpuproc.ops.audit.index import index_pieces, is_meant_as_index, read_index, with_indexes_named
from gpuproc.ops.audit.records import MAP
from gpuproc.ops.audit.table import json_fields
from gpuproc.ops.interface.request import FinishedRun
from gpuproc.ops.measure.printing import quantity
from gpuproc.samples.table import Samples, main_of


class AuditConclusion:
    """Making one reads the indexes, and raises UsageError for a bad one."""

    def __init__(
        self,
        min_side: int,
        against: Sequence[str] = (),
        report: str | None = None,
        keep_list: str | None = None,
        index: str | None = None,
        fail_on: Iterable[str] = (),
    ) -> None:
        self._min_side, self._fail_on = min_side, dict.fromkeys(fail_on)
        if "leak" in self._fail_on and not against:
            raise UsageError("--fail-on leak needs --against")
        self._report, self._keep_list, self._index = report, keep_list, index
        self.writes = [path for path in (index, keep_list, report) if path is not None]
        if not all(map(_names_a_file, self.writes)):
            raise UsageError("--report, --keep-list and --index each take the name of a file")
        against = [path for each in against for path in with_indexes_named(each)]
        self.reads = list(filter(is_meant_as_index, against))
        if index and os.path.realpath(index) in map(os.path.realpath, self.reads):
            raise UsageError(
                f"--index saves only this run's inputs, so {index} would lose its own:"
                " give a new name, and later one --against for each index"
            )
        self.other_inputs = [path for path in against if path not in self.reads]
        self._saved = list(map(read_index, self.reads))

    def conclude(self, summary: Any, run: FinishedRun) -> AuditFindings:
        parts = [*self._saved, run.other_summary] if self.other_inputs else self._saved
        others = parts[0] if parts else Fingerprints()
        while len(parts) > 1:
            others.merge(parts.pop(1))
        return AuditFindings(summary, others, run.failures, self._min_side, run.hardware)

    def json_fields(self, findings: AuditFindings) -> Iterator[str]:
        return json_fields(findings)

    def write(self, findings: AuditFindings, run: FinishedRun, existing: str) -> Iterator[InputError]:
        makers: list[tuple[str | None, Callable[[], Iterable[Bytes]]]] = [
            (self._index, lambda: index_pieces(findings.pictures)),
            (self._keep_list, lambda: [_keep_list(findings, run.samples, run.notice)]),
            (self._report, lambda: [_report(findings, run)]),
        ]
        for path, make in makers:
            try:
                if path is not None:
                    write_files([(path, make())], existing)
            except InputError as error:
                yield error

    def objections(self, findings: AuditFindings) -> Iterator[str]:
        for name in self._fail_on:
            if count := findings.flags[name]:
                yield f"--fail-on {name}: {quantity(count, 'picture', ',')}"


def _names_a_file(path: str) -> bool:
    """Not a folder, a device or a pipe. The findings go to stdout, so `-` cannot stand for it."""
    return path != "-" and bool(os.path.basename(path)) and (os.path.isfile(path) or not os.path.exists(path))


def _keep_list(findings: AuditFindings, samples: Samples, notice: Callable[[str], None]) -> bytes:
    """A file that gave several pictures, such as frames, is kept if any of them is."""
    is_map = findings.pictures.measures["content"] == MAP
    if not (is_map.all() or findings.is_kept.all()):
        strays = [number for number in np.flatnonzero(is_map).tolist() if number not in findings.members]
        if strays:
            notice(
                f"--keep-list judges {quantity(len(strays), 'map', ',')} alone, such as"
                f" {findings.pictures.names[strays[0]]}, since no picture has a matching path"
            )
    kept = np.unique(findings.pictures.inputs[findings.is_kept]).tolist()
    paths = list(samples.paths) if samples.starts is None else [main_of(sample).path for sample in samples]
    # `./` keeps the reader of the list from taking a name for a comment, or its first letter for padding.
    names = dict.fromkeys(
        "./" + path if path[0] in ' \t"#`' else path for path in map(paths.__getitem__, kept)
    )
    text = "\0".join([*names, ""])
    if "\n" not in text and "\r" not in text:
        return os.fsencode(text.replace("\0", "\n"))
    notice("a name holds a line break, so NUL separates the names of --keep-list: give -0 with --files-from")
    return os.fsencode(text)


def _report(findings: AuditFindings, run: FinishedRun) -> bytes:
    from gpuproc.ops.audit.report import render  # Jinja2 and Pillow are slow to import.

    return render(findings, run).encode()
