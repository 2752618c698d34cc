"""The end of a run whose findings depend on all the inputs. Its JSON records are held back until then."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from json.encoder import encode_basestring_ascii
from typing import Any

from gpuproc.cli.options import BatchOptions
from gpuproc.cli.report import Report, json_record
from gpuproc.cli.tables import Tables
from gpuproc.cli.terminal import complain, emit
from gpuproc.core.errors import InputError, UsageError
from gpuproc.engine.concluding import RunEnd
from gpuproc.engine.planned import PlannedRun
from gpuproc.engine.results import OK, PENDING, Results, measured_label, results_of
from gpuproc.io.output.folders import prepare_output_folders
from gpuproc.io.output.writing import check_existing
from gpuproc.ops.interface.request import Request
from gpuproc.ops.step import Measuring

# What `json_record` gives after the name, for a file that was measured with nothing to remark.
_USUAL_FIELDS = '"status": "ok", "outputs": [], "error": null, "warnings": []'


class Ending:
    """For the one request that has a conclusion. Making one raises UsageError if the run cannot work."""

    def __init__(
        self, requests: Sequence[Request], planned: PlannedRun, options: BatchOptions, report: Report
    ) -> None:
        position, *more = [at for at, request in enumerate(requests) if request.conclusion]
        step, conclusion = requests[position].step, requests[position].conclusion
        assert conclusion is not None
        if more:
            raise UsageError(f"give {step.name} once in a chain")
        try:
            check_existing(conclusion.writes, options.existing)
        except InputError as error:
            raise UsageError(str(error).replace(" or --skip-existing", "")) from None
        self._run = RunEnd(planned, position, conclusion.other_inputs, conclusion.writes, report.notice)
        self._conclusion, self._options, self._report = conclusion, options, report
        self._number = sum(isinstance(request.step, Measuring) for request in requests[:position])
        self._held: list[Results] = []
        # In the usual run each input has one finding, and the summary alone brings it. Then the process that
        # owns the GPU has no work for each file.
        samples, chain = planned.samples, planned.chain
        is_lone = samples.starts is None and samples.frames is None and samples.outputs is None
        self._is_usual = is_lone and len(chain.measuring) == 1 and chain.suffixes == ("",)
        planned.settings = replace(planned.settings, reports_findings=not self._is_usual)
        if options.shard:
            report.notice(
                f"{step.name} compares only the inputs of this --shard: for the whole set, use --cluster"
            )

    def prepare(self) -> None:
        """Find out before the work that a file could not be written after it."""
        for path in self._conclusion.writes:
            prepare_output_folders([os.path.join(os.path.dirname(path), "")])

    def watch(self, run: Iterable[Results]) -> Iterator[Results]:
        for results in run:
            self._run.note_failures(results)
            if self._options.json:
                self._held.append(replace(results, details=dict(results.details)))
            yield results

    def conclude(self, summaries: Sequence[Any], tables: Tables) -> bool:
        """Print the findings and write the files. False if the exit status must be 1."""
        run, conclusion = self._run, self._conclusion
        run.finish(self._options.cluster, self._follow_others)
        findings = conclusion.conclude(summaries[self._number], run)
        objections = list(conclusion.objections(findings))
        # The files come first, so that they are there even if `head` closes the output.
        if not (run.failures and self._options.fail_fast):
            objections += map(str, conclusion.write(findings, run, self._options.existing))
        elif conclusion.writes:
            objections.append(
                f"the run stopped early, so this was not written: {', '.join(conclusion.writes)}"
            )
        if self._is_usual:
            self._print_usual_records(conclusion.json_fields(findings), tables)
        else:
            self._print_records(findings, tables)
        tables.finish([findings if at == self._number else each for at, each in enumerate(summaries)])
        for objection in objections:
            complain(objection)
        return not (objections or run.failures)

    def _follow_others(self, run: Iterable[Results]) -> None:
        for results in self._report.following_others(run, self._run.other_inputs):
            self._run.note_failures(results)

    def _print_usual_records(self, fields: Iterator[str], tables: Tables) -> None:
        for held in self._held:
            names = map(encode_basestring_ascii, held.samples.paths)
            for at, (name, status) in enumerate(zip(names, held.statuses, strict=True)):
                if at in held.details:
                    (result,) = results_of(held.samples[at], held.suffixes, status, held.details[at])
                    rest = f"{next(fields)}}}" if status == OK else json.dumps(tables.fields(result))[1:]
                    emit(f"{json.dumps(json_record(result))[:-1]}, {rest}")
                elif status != PENDING:
                    emit(f'{{"input": {name}, {_USUAL_FIELDS}, {next(fields)}}}')

    def _print_records(self, findings: Any, tables: Tables) -> None:
        for result in (result for held in self._held for result in held):
            final = tuple(
                each._replace(value=findings[measured_label(result.label, each.suffix)])
                if each.step == self._number
                else each
                for each in result.findings
            )
            if final:
                result = replace(result, findings=final, channels=final[-1].value)
            emit(json.dumps(json_record(result) | tables.fields(result)))
