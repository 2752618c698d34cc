"""Printing the findings of a chain's measuring steps."""

import json
from collections.abc import Sequence
from typing import Any

from gpuproc.cli.terminal import emit, flush
from gpuproc.engine.results import Result, measured_label
from gpuproc.ops.interface.request import Request
from gpuproc.ops.step import Measuring, Splitting, Summary


class Tables:
    """The first table is printed as the results come, and the others follow it at the end.

    Under --json a lone finding gives its fields to the file's record. Several are listed under "findings".
    """

    def __init__(self, requests: Sequence[Request], as_json: bool) -> None:
        self._requests = [request for request in requests if isinstance(request.step, Measuring)]
        self._tables = {number: each.table for number, each in enumerate(self._requests) if each.table}
        self._waiting: dict[int, list[str]] = {number: [] for number in list(self._tables)[1:]}
        self.waits_for_the_end = any(request.conclusion for request in requests)
        self._as_json, self._is_listed, is_split = as_json, len(self._requests) > 1, False
        for step in (request.step for request in requests):
            self._is_listed |= is_split and isinstance(step, Measuring)
            is_split |= isinstance(step, Splitting) and step.suffixes(None) != ("",)

    def __bool__(self) -> bool:
        """Whether any table has lines to print while the run goes on."""
        return any(self._requests[number].conclusion is None for number in self._tables)

    def begin(self) -> None:
        for number, table in self._tables.items():
            self._print(number, list(table.heading()))

    def add(self, result: Result) -> None:
        for number, _, suffix, value in result.findings:
            if table := self._tables.get(number):
                self._print(number, list(table.lines(measured_label(result.label, suffix), value)))

    def fields(self, result: Result) -> dict[str, Any]:
        if not self._is_listed:
            return self._tables[0].fields(result.channels) if self._tables else {}
        findings = [
            {"step": name, "suffix": suffix, **self._tables[number].fields(value)}
            for number, name, suffix, value in result.findings
            if number in self._tables
        ]
        return {"findings": findings}

    def finish(self, summaries: Sequence[Summary]) -> None:
        for number, table in self._tables.items():
            if (lines := self._waiting.pop(number, None)) is not None and not self._as_json:
                self._print(number, ["", *lines])
            if table.summarizes and self._as_json:
                step = {"step": self._requests[number].step.name} if len(self._requests) > 1 else {}
                emit(json.dumps({"summary": table.summary_fields(summaries[number]), **step}))
            elif table.summarizes:
                self._print(number, list(table.summary_lines(summaries[number])))
        flush()

    def _print(self, number: int, lines: list[str]) -> None:
        if number in self._waiting:
            self._waiting[number] += lines
        else:
            for line in lines:
                emit(line)
