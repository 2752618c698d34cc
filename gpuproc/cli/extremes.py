"""minmax's findings as text, CSV and JSON, and the extremes of a whole batch."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuproc.cli.terminal import printable
from gpuproc.ops.minmax.extremes import BatchExtremes, Extremes, Record, Single

# A channel's JSON fields. The batch's also have "min_input" and "max_input".
Channel = dict[str, Any]

_COLUMNS = ["input", "channel", "min", "min_x", "min_y", "max", "max_x", "max_y", "count"]
_SUMMARY_COLUMNS = ["min_input", "max_input"]


def as_fields(found: Extremes) -> Channel:
    return {
        "min": _as_typed(found.min),
        "min_loc": found.min_loc,
        "max": _as_typed(found.max),
        "max_loc": found.max_loc,
        "count": found.count,
    }


def _as_typed(value: float | None) -> float | None:
    """For a float32, the number with the fewest digits that reads back as it."""
    return float(np.format_float_scientific(np.float32(value))) if isinstance(value, Single) else value


def summary_fields(summary: BatchExtremes) -> list[Channel]:
    return [
        _record_fields("min", channel.least)
        | _record_fields("max", channel.greatest)
        | {"count": channel.count}
        for channel in summary.channels
    ]


def _record_fields(end: str, record: Record | None) -> Channel:
    values = (None, None, None) if record is None else (_as_typed(record.value), record.loc, record.input)
    return dict(zip((end, f"{end}_loc", f"{end}_input"), values, strict=True))


def strict_json(channels: Sequence[Channel]) -> list[Channel]:
    """JSON has no infinity, so it is a string."""
    return [
        found | {end: str(found[end]) for end in ("min", "max") if found[end] in (math.inf, -math.inf)}
        for found in channels
    ]


def text_lines(title: str, channels: Sequence[Channel]) -> Iterator[str]:
    for index, found in enumerate(channels):
        label = title if len(channels) == 1 else f"{title} channel {index}"
        if found["count"]:
            pixels = f"{found['count']} pixel{'s' * (found['count'] != 1)}"
            yield f"{label}: {_end(found, 'min')}, {_end(found, 'max')}, {pixels}"
        else:
            yield f"{label}: no pixel selected"


def csv_header(summary: bool) -> str:
    return ",".join(_COLUMNS + _SUMMARY_COLUMNS * summary)


def csv_lines(path: str | None, channels: Sequence[Channel], summary: bool) -> Iterator[str]:
    """The batch's own rows have no `path`."""
    for index, found in enumerate(channels):
        cells = [_as_text(path), index]
        for end in "min", "max":
            cells += [found[end], *(found[f"{end}_loc"] or (None, None))]
        cells.append(found["count"])
        cells += [_as_text(found.get(column)) for column in _SUMMARY_COLUMNS * summary]
        line = io.StringIO()
        # Names are always quoted, because some spreadsheets split at semicolons.
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(cells)
        yield line.getvalue()


def _end(found: Channel, end: str) -> str:
    x, y = found[f"{end}_loc"]
    path = found.get(f"{end}_input")
    return f"{end} {found[end]} at ({x}, {y})" + ("" if path is None else f" in {path}")


def _as_text(path: str | None) -> str | None:
    """`./` keeps a spreadsheet from running a name as a formula, and the path still leads to the file."""
    if path is None:
        return None
    return printable("./" + path if path.lstrip().startswith(("=", "+", "-", "@")) else path)
