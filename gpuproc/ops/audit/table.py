"""audit's findings as text, CSV and JSON. Nothing is printed until the duplicates are known."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpuproc.ops.audit import records
from gpuproc.ops.audit.findings import FIELDS, AuditFindings, PictureAudit
from gpuproc.ops.audit.records import BITS, FAULTS, NAMES
from gpuproc.ops.measure.printing import csv_line, path_cell, quantity

_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True, slots=True)
class AuditTable:
    as_csv: bool
    summarizes: bool = True

    def heading(self) -> Iterable[str]:
        return ()

    def lines(self, path: str, finding: PictureAudit) -> Iterable[str]:
        return ()

    def fields(self, finding: PictureAudit | None) -> dict[str, Any]:
        return {name: finding and getattr(finding, name) for name in FIELDS}

    def summary_lines(self, summary: AuditFindings) -> Iterator[str]:
        return _csv_lines(summary) if self.as_csv else _text_lines(summary)

    def summary_fields(self, summary: AuditFindings) -> dict[str, Any]:
        return {name: getattr(summary, name) for name in ("files", "flags", "groups", "leaks")}


def json_fields(findings: AuditFindings) -> Iterator[str]:
    """Each picture's `fields` as JSON, without the braces. This is several times as fast as `json.dumps`."""
    flags = cache(lambda bits: json.dumps(NAMES[bits]))
    for width, height, sharpness, brightness, phash, bits in _rows(findings):
        yield (
            f'"width": {width}, "height": {height}, "sharpness": {sharpness}, "brightness": {brightness},'
            f' "phash": "{phash:016x}", "flags": {flags(bits)}'
        )


def _rows(findings: AuditFindings) -> Iterator[tuple[Any, ...]]:
    for start in range(0, findings.files, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = findings.pictures.measures[rows]
        figures = (
            part["width"],
            part["height"],
            records.sharpness(part),
            records.brightness(part),
            part["phash"],
        )
        yield from zip(*(column.tolist() for column in (*figures, findings.bits[rows])), strict=True)


def _csv_lines(findings: AuditFindings) -> Iterator[str]:
    yield ",".join(("input", *FIELDS, "duplicate_of", "leak_of"))
    names, others = findings.pictures.names, findings.others.names
    rows = zip(names, _rows(findings), findings.leaders.tolist(), findings.leaked.tolist(), strict=True)
    for name, (*figures, phash, bits), leader, leaked in rows:
        copies = names[leader] if bits & BITS["duplicate"] else None, others[leaked] if leaked >= 0 else None
        yield csv_line(
            [path_cell(name), *figures, f"{phash:016x}", " ".join(NAMES[bits]), *map(path_cell, copies)]
        )


def _text_lines(findings: AuditFindings) -> Iterator[str]:
    """Only the pictures with a fault have a line."""
    names, others = findings.pictures.names, findings.others.names
    faulty = np.flatnonzero(findings.bits & FAULTS)
    forms = cache(
        lambda bits: (
            ", ".join(NAMES[bits]).replace("duplicate", "duplicate of {0}").replace("leak", "leak of {1}")
        )
    )
    columns = faulty, findings.bits[faulty], findings.leaders[faulty], findings.leaked[faulty]
    for number, bits, leader, leaked in zip(*(column.tolist() for column in columns), strict=True):
        yield f"{names[number]}: {forms(bits).format(names[leader], leaked >= 0 and others[leaked])}"
    counts = ", ".join(f"{count:,} {name}" for name, count in findings.flags.items() if count) or "no flags"
    kept = np.count_nonzero(findings.is_kept)
    yield f"summary: {quantity(findings.files, 'picture', ',')}, {kept:,} to keep; {counts}"
