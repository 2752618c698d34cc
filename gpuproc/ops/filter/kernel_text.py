"""Kernels as text: one row a line, as people and spreadsheets write them."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_KERNEL_SIDE
from gpuproc.core.spec import FLOAT32_MAX, Array
from gpuproc.core.text import decode_text
from gpuproc.ops.filter.taps import as_kernel

_MAX_LINE_LENGTH = 64 * MAX_KERNEL_SIDE
_MAX_LINES = 8 * MAX_KERNEL_SIDE
_MAX_TITLES = 20
_NUMBER = re.compile(r"(?ai)[+-]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:e[+-]?\d++)?|nan|inf|infinity)")
_COMMENT = re.compile(r'^[\s"]*(?:#(?![A-Z/0]+[!?]|N/A|#)|%|//).*|\s(?:#(?![A-Z/0]+[!?]|N/A|#)|//).*')
# The minus sign, and the full-width forms of East Asian keyboards. NFKC would also make 102 of 10².
_AS_ASCII = {0x2212: "-"} | {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def parse_text(data: bytes) -> Array:
    """Cells are split at semicolons, tabs, commas or spaces. Titles above the numbers are skipped."""
    text = decode_text(data)
    if "\0" in text or "\ufffd" in text[:1]:
        raise InputError("not a kernel file: expected .npy, .npz, TIFF, PFM, or text in UTF-8")
    titles, rows = _split_rows(text.translate(_AS_ASCII))
    if len(rows) > 1:  # A lone row's empty first cell may be a missing tap, not a sheet's margin.
        margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
        rows = [_Row(row.line, row.cells[margin:]) for row in rows]
    numbers = [[_number(row, cell) for cell in row.cells] for row in rows]
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != width:
            raise InputError(
                f"line {row.line} has {len(row.cells)} values, and line {rows[0].line} has {width}"
            )
    taps = np.array(numbers)
    _refuse_doubtful_commas(rows)
    _refuse_doubtful_labels(titles, rows, taps)
    return as_kernel(taps)


def _split_rows(text: str) -> tuple[list[_Row], list[_Row]]:
    titles: list[_Row] = []
    rows: list[_Row] = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if number > _MAX_LINES or len(line) > _MAX_LINE_LENGTH:
            raise InputError(
                f"line {number}: too much text for a kernel, whose side is at most {MAX_KERNEL_SIDE}"
            )
        row = _Row(number, _cells(_COMMENT.sub("", line) if re.search("[#%/]", line) else line))
        if not row.cells:
            continue
        if not rows and len(titles) < _MAX_TITLES and _is_title(row.cells):
            titles.append(row)
            continue
        if rows and _is_title(row.cells):
            raise InputError(
                f"line {number}: {row.cells[0]!r:.40} is not a number; "
                "a text file holds one kernel, and remarks below its title start with #"
            )
        if max(len(rows) + 1, len(row.cells)) > MAX_KERNEL_SIDE:
            raise InputError(f"line {number}: the kernel's side passes the limit of {MAX_KERNEL_SIDE}")
        rows.append(row)
    if not rows:
        seen = f"; line {titles[0].line} starts with {titles[0].cells[0]!r:.40}" if titles else ""
        raise InputError(f"no row of numbers was found{seen}")
    return titles, rows


def _cells(line: str) -> list[str]:
    """One kind of separator a line, so that "0,5 0,25" is never four numbers."""
    line = line.rstrip()
    separator: str | None
    if ";" in line:
        separator = ";"
    elif "\t" in line.lstrip() and not re.search(r",\s", line):
        separator = "\t"
    else:
        separator = "," if "," in line else None
    if separator is None or (separator == "\t" and "," not in line and " " in line):
        cells = [cell.strip('"') for cell in line.split()]
    else:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_title(cells: list[str]) -> bool:
    """True for a row that is mostly words. One damaged number, such as "1x" or "#REF!", is not enough."""
    filled = [cell for cell in cells if cell]
    words = [cell for cell in filled if not _NUMBER.fullmatch(cell)]
    if not words or 2 * len(words) < len(filled) or filled[0][0] in "#[({":
        return False
    return not re.match(r"[+-]?[.,]?\d", filled[0]) or any(re.search(r"[^\W\d]{3}", word) for word in words)


def _number(row: _Row, cell: str) -> float:
    if not cell:
        raise InputError(f"line {row.line} has an empty cell; write 0 if that is meant")
    if not _NUMBER.fullmatch(cell):
        raise InputError(
            f"line {row.line}: {cell!r:.40} is not a number; write one row a line, such as -0.25,1,0"
        )
    value = float(cell.replace(",", "."))
    if not abs(value) <= FLOAT32_MAX:
        raise InputError(f"line {row.line} holds {cell:.40}; taps must be finite and fit float32")
    return value


def _refuse_doubtful_commas(rows: list[_Row]) -> None:
    """A comma within a cell is a decimal mark, unless that is ambiguous."""
    commas = [(row.line, cell) for row in rows for cell in row.cells if "," in cell]
    if commas and (
        any("." in cell for row in rows for cell in row.cells)
        or all(_THOUSANDS.fullmatch(cell) for _, cell in commas)
        or (len(rows) == 1 and all(re.fullmatch(r"-?\d,\d", cell) for cell in rows[0].cells))
    ):
        line, cell = commas[0]
        raise InputError(
            f"line {line}: the comma in {cell!r:.40} is ambiguous; use decimal points and one row a line"
        )
    pairs = [row.cells for row in rows if len(row.cells) == 2 and row.cells[1].isdigit()]
    if len(pairs) == len(rows) and (
        all(whole in ("0", "-0") for whole, _ in pairs) or any(re.match(r"0\d", part) for _, part in pairs)
    ):
        raise InputError(
            f"line {rows[0].line} could be two numbers, or one with a decimal comma; use decimal points"
        )


def _refuse_doubtful_labels(titles: list[_Row], rows: list[_Row], taps: Array) -> None:
    """Refuse a table with row or column numbers, and a title that could be a damaged first row."""
    height, width = taps.shape
    for title in titles:
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in title.cells)
        if numbers and (numbers >= width or len(title.cells) == width):
            raise InputError(f"line {title.line} mixes words and numbers; if it is a title, start it with #")
    counts_across = rows[0].cells == [str(i) for i in range(width)]
    if counts_across and width > 1 and any("." in cell for row in rows[1:] for cell in row.cells):
        raise InputError(
            f"line {rows[0].line} looks like column numbers; remove it, or write taps as 0.0, 1.0"
        )
    first_cells = [row.cells[0] for row in rows]
    counts_down = any(first_cells == [str(start + i) for i in range(height)] for start in (0, 1))
    if counts_down and height > 1 and width > 1 and titles and len(titles[-1].cells) in (width - 1, width):
        raise InputError("the first column looks like row numbers; remove it, or write taps as 0.0, 1.0")
