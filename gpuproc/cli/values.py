"""Option values that are more than a number or a choice."""

import re
from collections.abc import Callable
from typing import Any

import click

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


def _match(pattern: str, text: str) -> tuple[str, ...]:
    if match := re.fullmatch(pattern, text.strip(), re.IGNORECASE):
        return match.groups()
    raise ValueError(text)


def _size(text: str) -> int:
    number, unit = _match(r"([0-9.]+) *([KMGT]?)(?:i?B)?", text)
    size = int(float(number) * _UNITS[unit.upper()])
    if size < _UNITS["M"]:
        raise ValueError(text)
    return size


def _shard(text: str) -> tuple[int, int]:
    index, count = map(int, _match(r"(\d+)/(\d+)", text))
    if index >= count:
        raise ValueError(text)
    return index, count


def _device(text: str) -> str:
    from gpuproc.cuda.probe import parse_device

    parse_device(text)
    return text


def _cameras(text: str) -> tuple[int, ...]:
    return tuple(map(int, _match(r"(\d+) *, *(\d+)", text)))


def _range(text: str) -> str | tuple[float, ...]:
    return text if text in ("image", "batch") else tuple(map(float, _match(r"(.+):(.+)", text)))


SIZE = Parsed(_size, "a size of 1M or more, such as 512M or 8G")
SHARD = Parsed(_shard, "I/N with I from 0 to N - 1, such as 0/8")
DEVICE = Parsed(_device, "auto, cuda, cuda:N or cpu")
CAMERAS = Parsed(_cameras, "two camera numbers, such as 2,3")
RANGE = Parsed(_range, "LO:HI, image or batch")
# Checked where it is opened; the type is for the shell's completion.
PATH = click.Path(readable=False)
