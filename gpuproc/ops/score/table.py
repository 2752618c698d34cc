"""Scores as text, CSV and JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gpuproc.ops.measure.printing import csv_line, path_cell
from gpuproc.ops.score.depth_figures import DepthFigures, DepthRules
from gpuproc.ops.score.figures import Figures, Row, Rules
from gpuproc.ops.score.options import ETH3D, KITTI, KITTI_2012, MIDDLEBURY
from gpuproc.ops.score.totals import Totals

_TITLES = {"d1": "D1", "d1_bg": "D1-bg", "d1_fg": "D1-fg", "d1_all": "D1-all", "avgerr": "avgErr"}
_KITTI_ROWS = {
    "all": "All / All",
    "all_estimated": "All / Est",
    "noc": "Noc / All",
    "noc_estimated": "Noc / Est",
}
# Other figures have two.
_DECIMALS = {
    "count": 0,
    **dict.fromkeys(("epe", "rms", "avgerr", "avg", "rmse", "scale", "shift"), 3),
    **dict.fromkeys(("abs_rel", "sq_rel", "rmse_log", "log10"), 4),
}
_COUNT_WIDTH, _WIDTH = 12, 7


@dataclass(frozen=True, slots=True)
class ScoreTable:
    rules: Rules | DepthRules
    as_csv: bool
    as_json: bool
    summarizes: bool = True

    def heading(self) -> list[str]:
        blank = self.rules.blank()
        if self.as_json:
            return []
        if self.as_csv:
            return [",".join(["input", "over", *(name.replace(" ", "_") for name in blank.row)])]
        return [_titles(self._rows(blank, "")[0][0], "file")]

    def lines(self, path: str, finding: Figures | DepthFigures) -> list[str]:
        if self.as_csv:
            return [_csv_line(path_cell(path), "file", finding)]
        return [_line(*row) for row in self._rows(finding, path)]

    def fields(self, finding: Figures | DepthFigures | None) -> Row:
        return finding.as_json() if finding else dict.fromkeys(self.rules.blank().as_json())

    def summary_lines(self, summary: Totals) -> Iterator[str]:
        pooled, mean, files = summary.pooled, summary.mean, summary.files
        if pooled is None or mean is None:
            if not self.as_csv:
                yield f"no total, because only {files:,} of {files + summary.unscored:,} files were scored"
        elif self.as_csv:
            yield from (_csv_line("", "pooled", pooled), _csv_line("", "mean", mean))
        else:
            yield ""
            of_files = "1 file" if files == 1 else f"{files:,} files"
            yield from self.lines(f"pooled over the pixels of {of_files}", pooled)
            yield from self.lines(f"mean of {of_files}", mean)
            if self._benchmark == KITTI:
                yield from _kitti_table(pooled, "KITTI 2015, pooled")
            elif self._benchmark == KITTI_2012:
                yield from _kitti_table(mean, "KITTI 2012, mean of the files")
            if files > 1 and summary.worst:
                yield from ("", _titles(summary.worst[0]._fields[1:], "the worst files"))
                for worst in summary.worst:
                    yield _line(dict(zip(worst._fields[1:], worst[1:], strict=True)), worst.input)

    def summary_fields(self, summary: Totals) -> Row:
        pooled, mean = summary.pooled, summary.mean
        return {
            "files": summary.files,
            "unscored": summary.unscored,
            "pooled": pooled and pooled.as_json(),
            "mean": mean and mean.as_json(),
            "worst": [each._asdict() for each in summary.worst],
        }

    @property
    def _benchmark(self) -> str | None:
        return self.rules.benchmark if isinstance(self.rules, Rules) else None

    def _rows(self, figures: Figures | DepthFigures, label: str) -> list[tuple[Row, str]]:
        """The lines of text for one score."""
        if self._benchmark in (MIDDLEBURY, ETH3D):
            return [(row, f"{region:6}  {label}") for region, row in figures.table.items()]
        if self._benchmark == KITTI_2012:
            return [(figures.table[region], f"{region}  {label}") for region in ("noc", "all")]
        if self._benchmark == KITTI:
            return [({"count": figures.count, "epe": figures.epe} | figures.table["all"], label)]
        return [(figures.row, label)]


def _kitti_table(figures: Figures, title: str) -> list[str]:
    rows = [_line(row, _KITTI_ROWS[name]) for name, row in figures.table.items()]
    return ["", _titles(figures.table["all"], title), *rows]


def _width(name: str) -> int:
    return _COUNT_WIDTH if name == "count" else max(_WIDTH, len(name))


def _titles(names: Iterable[str], label: str) -> str:
    return " ".join(_TITLES.get(name, name).rjust(_width(name)) for name in names) + f"  {label}"


def _line(row: Row, label: str) -> str:
    return " ".join(_cell(name, value).rjust(_width(name)) for name, value in row.items()) + f"  {label}"


def _cell(name: str, value: Any) -> str:
    return "-" if value is None else f"{value:.{_DECIMALS.get(name, 2)}f}"


def _csv_line(path: str | None, over: str, figures: Figures | DepthFigures) -> str:
    return csv_line([path, over, *figures.row.values()])
