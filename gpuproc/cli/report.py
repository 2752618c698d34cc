"""What a run prints: data, failures, the progress bar and the closing line."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Self

from gpuproc.cli.options import BatchOptions
from gpuproc.cli.tables import Tables
from gpuproc.cli.terminal import complain, emit, flush, flush_if_possible, say
from gpuproc.engine.results import Result, Results, Timings
from gpuproc.io.find.passed_over import PassedOver

# A folder of calibrations can have a notice a file.
_MOST_NOTICES = 10
_BEST_TO_WORST = "skipped", "ok", "failed"


class Progress:
    """A bar on a terminal, and nothing elsewhere."""

    def __init__(self, total: int, quiet: bool, label: str | None = None) -> None:
        self._bar = None
        self._drawn = False
        if not quiet and total > 1 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=total, desc=label, unit=" files", leave=False, miniters=1, smoothing=0.05)
            self._drawn = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, files: int) -> None:
        if self._bar is not None and self._bar.update(files):
            self._drawn = True

    def make_room(self) -> None:
        """Wipe the bar for a line of text; it comes back with its next update."""
        if self._bar is not None and self._drawn:
            self._bar.clear()
            self._drawn = False


class Report:
    """If some file `has_windows`, it has several results. It is counted once, by the worst of them."""

    def __init__(self, options: BatchOptions, tables: Tables, has_windows: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self._statuses: dict[str, str] | None = {} if has_windows else None
        self._options = options
        self._tables = tables
        self._notices: set[str] = set()

    def notice(self, message: str) -> None:
        """Print a notice once."""
        if self._options.quiet or not self._is_news(message):
            return
        self._notices.add(message)
        complain(message if len(self._notices) <= _MOST_NOTICES else "further notices are not shown")

    def follow_survey(self, run: Iterable[Results], total: int) -> None:
        with Progress(total, self._options.quiet, "survey") as progress:
            for results in run:
                progress.advance(len(results.samples))

    def following_others(self, run: Iterable[Results], total: int) -> Iterator[Results]:
        """For the inputs that the run's own are compared with. Only their failures and warnings are shown."""
        with Progress(total, self._options.quiet, "others") as progress:
            for results in run:
                for result in results.with_details():
                    progress.make_room()
                    self._remark_on(result)
                progress.advance(results.samples.inputs)
                yield results

    def follow(self, run: Iterable[Results], total: int) -> None:
        self._tables.begin()
        prints_each = not self._tables.waits_for_the_end if self._options.json else bool(self._tables)
        takes_each = prints_each or self._statuses is not None
        shares_terminal = prints_each and sys.stdout.isatty()
        with Progress(total, self._options.quiet) as progress:
            for results in run:
                if not takes_each:
                    self.counts += results.counts()
                for result in results if takes_each else results.with_details():
                    if (
                        shares_terminal
                        or result.error
                        or result.warnings
                        or any(map(self._is_news, result.notices))
                    ):
                        progress.make_room()
                        self._remark_on(result)
                    if takes_each:
                        self._count(result)
                    if prints_each:
                        self._print(result)
                progress.advance(results.samples.inputs + results.held)
                flush()

    def close(self, total: int, seconds: float, device: str, stats: Timings, passed_over: PassedOver) -> None:
        flush_if_possible()
        if not self._options.quiet:
            seen, worked = self.counts.total(), self.counts["ok"] + self.counts["failed"]
            files = f"{total:,} file" if total == 1 else f"{total:,} files"
            files = files if seen == total else f"{seen:,} of {files}"
            skipped = f", {self.counts['skipped']:,} skipped" if self.counts["skipped"] else ""
            pace = f"{seconds:.2f} s, {worked / seconds:,.1f} files/s"
            others = f"; passed over {kinds}" if (kinds := str(passed_over)) else ""
            say(f"{files}, {self.counts['failed']:,} failed{skipped}, {pace}, on {device}{others}")
        if self._options.stats:
            width = max(map(len, [*stats.seconds, *stats.files]), default=0)
            say("time by stage, summed over the workers and lanes that overlap:")
            for stage, spent in stats.seconds.items():
                say(f"  {stage:{width}} {spent:10.3f} s")
            say("files by codec:")
            for codec, count in sorted(stats.files.items()):
                say(f"  {codec:{width}} {count:10}")

    def _count(self, result: Result) -> None:
        status: str = result.status
        if self._statuses is not None:
            if earlier := self._statuses.get(result.label):
                self.counts[earlier] -= 1
                status = max(status, earlier, key=_BEST_TO_WORST.index)
            self._statuses[result.label] = status
        self.counts[status] += 1

    def _is_news(self, notice: str) -> bool:
        return notice not in self._notices and len(self._notices) <= _MOST_NOTICES

    def _remark_on(self, result: Result) -> None:
        for notice in result.notices:
            self.notice(notice)
        for warning in result.warnings:
            complain(f"{result.label}: warning: {warning}")
        if result.error is not None:
            complain(f"{result.label}: {result.error}")

    def _print(self, result: Result) -> None:
        if self._options.json:
            emit(json.dumps(json_record(result) | self._tables.fields(result)))
        else:
            self._tables.add(result)


def json_record(result: Result) -> dict[str, Any]:
    record: dict[str, Any] = {
        "input": result.input,
        "status": result.status,
        "outputs": result.outputs,
        "error": result.error,
        "warnings": result.warnings,
    }
    if result.error_kind is not None:
        record["error_kind"] = result.error_kind
    if result.frame is not None:
        record["frame"] = result.frame
    if result.window is not None:
        record["window"] = result.window
    if result.transform is not None:
        record["transform"] = result.transform
    elif result.transforms:
        record["transforms"] = result.transforms
    return record
