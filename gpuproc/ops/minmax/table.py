"""minmax's findings as text, CSV and JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpuproc.ops.measure.printing import csv_line, path_cell, quantity, shortest, strict_json
from gpuproc.ops.minmax.extremes import BatchExtremes, Extremes

# A channel's fields by name.
Channel = dict[str, Any]

_FIELDS = ("min", "min_loc", "max", "max_loc", "count")
_SUMMARY_FIELDS = ("min", "min_loc", "min_input", "max", "max_loc", "max_input", "count")
_COLUMNS = ["input", "channel", "min", "min_x", "min_y", "max", "max_x", "max_y", "count"]
_SUMMARY_COLUMNS = ["min_input", "max_input"]


@dataclass(frozen=True, slots=True)
class ExtremesTable:
    as_csv: bool
    summarizes: bool

    def heading(self) -> list[str]:
        columns = _COLUMNS + _SUMMARY_COLUMNS if self.summarizes else _COLUMNS
        return [",".join(columns)] if self.as_csv else []

    def lines(self, path: str, finding: Sequence[Extremes]) -> Iterator[str]:
        channels = _channels(finding, _FIELDS)
        return _csv_lines(path, channels, self.summarizes) if self.as_csv else _text_lines(path, channels)

    def fields(self, finding: Sequence[Extremes] | None) -> dict[str, Any]:
        return {"channels": _json_channels(_channels(finding, _FIELDS)) if finding else None}

    def summary_lines(self, summary: BatchExtremes) -> Iterator[str]:
        channels = _channels(summary.channels, _SUMMARY_FIELDS)
        return _csv_lines(None, channels, True) if self.as_csv else _text_lines("summary", channels)

    def summary_fields(self, summary: BatchExtremes) -> dict[str, Any]:
        return {
            "files": summary.files,
            "channels": _json_channels(_channels(summary.channels, _SUMMARY_FIELDS)),
        }


def _channels(channels: Sequence[object], names: Sequence[str]) -> list[Channel]:
    return [{name: shortest(getattr(channel, name)) for name in names} for channel in channels]


def _json_channels(channels: Sequence[Channel]) -> list[Channel]:
    return [found | {end: strict_json(found[end]) for end in ("min", "max")} for found in channels]


def _text_lines(title: str, channels: Sequence[Channel]) -> Iterator[str]:
    for index, found in enumerate(channels):
        label = title if len(channels) == 1 else f"{title} channel {index}"
        if found["count"]:
            pixels = quantity(found["count"], "pixel")
            yield f"{label}: {_end(found, 'min')}, {_end(found, 'max')}, {pixels}"
        else:
            yield f"{label}: no pixel selected"


def _csv_lines(path: str | None, channels: Sequence[Channel], summary: bool) -> Iterator[str]:
    """The summary's rows have no `path`."""
    for index, found in enumerate(channels):
        cells = [path_cell(path), index]
        for end in "min", "max":
            cells += [found[end], *(found[f"{end}_loc"] or (None, None))]
        cells.append(found["count"])
        if summary:
            cells += [path_cell(found.get(column)) for column in _SUMMARY_COLUMNS]
        yield csv_line(cells)


def _end(found: Channel, end: str) -> str:
    x, y = found[f"{end}_loc"]
    path = found.get(f"{end}_input")
    return f"{end} {found[end]} at ({x}, {y})" + ("" if path is None else f" in {path}")
