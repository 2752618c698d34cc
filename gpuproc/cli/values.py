"""Click's types for values that are more than a number or a choice."""

from collections.abc import Callable
from typing import Any

import click

from gpuproc.core.options import groups

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """Text that `parse` turns into a value, raising ValueError if it cannot."""

    def __init__(self, parse: Callable[[str], Any], expected: str) -> None:
        self.name = parse.__name__
        self._parse = parse
        self._expected = expected

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not {self._expected}", param, ctx)


def _size(text: str) -> int:
    number, unit = groups(r"([0-9.]+) *([KMGT]?)(?:i?B)?", text)
    size = int(float(number) * _UNITS[unit.upper()])
    if size < _UNITS["M"]:
        raise ValueError(text)
    return size


def _shard(text: str) -> tuple[int, int]:
    index, count = map(int, groups(r"(\d+)/(\d+)", text))
    if index >= count:
        raise ValueError(text)
    return index, count


def _frame(text: str) -> int | str:
    return "all" if text.lower() == "all" else int(*groups(r"(\d+)", text))


def _bands(text: str) -> tuple[int, ...]:
    bands = tuple(int(*groups(r"(\d+)", part.strip())) for part in text.split(","))
    if len(bands) > 4:
        raise ValueError(text)
    return bands


def _device(text: str) -> str:
    from gpuproc.cuda.probe import parse_device

    parse_device(text)
    return text


SIZE = Parsed(_size, "a size of 1M or more, such as 512M or 8G")
SHARD = Parsed(_shard, "I/N with I from 0 to N - 1, such as 0/8")
FRAME = Parsed(_frame, "a number from 0 up, or all")
BANDS = Parsed(_bands, "1 to 4 channel numbers, counted from 0, such as 3,2,1")
DEVICE = Parsed(_device, "auto, cuda, cuda:N or cpu")
# Checked where it is opened; the type is for the shell's completion.
PATH = click.Path(readable=False)
