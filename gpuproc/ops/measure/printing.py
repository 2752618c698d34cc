"""Shared code for the tables of findings: short numbers, JSON and CSV."""

import csv
import io
import math
from collections.abc import Iterable
from typing import Any

import numpy as np


class Single(float):
    """A float32 pixel's exact value, marked so that a report can print fewer digits."""


def shortest(value: Any) -> Any:
    """For a float32, the number with the fewest digits that reads back as it."""
    return float(np.format_float_scientific(np.float32(value))) if isinstance(value, Single) else value


def strict_json(value: float | None) -> float | str | None:
    """JSON has no infinity, so it is a string."""
    return str(value) if value in (math.inf, -math.inf) else value


def quantity(count: int, noun: str, separator: str = "") -> str:
    """Such as "1 file" or "2 files". `separator` goes between the thousands."""
    return f"{count:{separator}} {noun}" if count == 1 else f"{count:{separator}} {noun}s"


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    # Names are always quoted, because some spreadsheets split at semicolons.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(cells)
    return line.getvalue()


def path_cell(path: str | None) -> str | None:
    """`./` keeps a spreadsheet from running a name as a formula, and the path still leads to the file."""
    return "./" + path if path and path.lstrip().startswith(("=", "+", "-", "@")) else path
