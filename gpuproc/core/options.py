"""Declaring options. Checks, flags, help and the manual's tables all come from these declarations."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from gpuproc.core.errors import UsageError

REQUIRED: Any = MISSING

_TYPES = {"bool": bool, "int": int, "float": float}
_PATH_METAVARS = {"FILE", "DIR", "FILE|DIR"}


class Syntax(NamedTuple):
    """How a flag's text becomes a value. `parse` raises ValueError for text that is not as `expected`."""

    parse: Callable[[str], Any]
    expected: str


class Option(NamedTuple):
    """One declared field. `declared` fills in its name and type.

    metavar: what stands for the value in help. FILE, DIR and FILE|DIR complete as paths.
    choices: the names that it takes. With `open_choices` it takes more, which the step checks.
    minimum, maximum: inclusive bounds. `positive` also rules out infinity. NaN is refused unless `nan`.
    needs: another option, and the value that it must have for this one to be given.
    noun: what messages call it, if not its name.
    syntax: for a flag whose value is more than a number or a name.
    repeats: the flag may be given several times, and its value is a tuple.
    flags: a dataclass of several flags that stand for this field. Its `value()` combines them.
    short: a one-letter flag. A `positional` option has no flag, and one with no help is for Python only.
    """

    default: Any
    help: str | None
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    open_choices: bool = False
    minimum: float | None = None
    maximum: float | None = None
    positive: bool = False
    nan: bool = False
    needs: tuple[str, str] | None = None
    noun: str | None = None
    syntax: Syntax | None = None
    flags: type | None = None
    short: str | None = None
    positional: bool = False
    repeats: bool = False
    name: str = ""
    kind: type = str

    @property
    def flag(self) -> str:
        return flag_for(self.name)

    @property
    def is_path(self) -> bool:
        return self.metavar in _PATH_METAVARS

    @property
    def description(self) -> str:
        """The help, with the default where there is one to show."""
        shown = self.default not in (None, REQUIRED, ()) and self.kind is not bool
        return f"{self.help} Default: {str(self.default).removesuffix('.0')}." if shown else str(self.help)

    @property
    def bounds(self) -> str:
        """Such as "from 1 to 20", or nothing."""
        if self.minimum is None:
            return "" if self.maximum is None else f"up to {self.maximum}"
        return f"from {self.minimum} " + ("up" if self.maximum is None else f"to {self.maximum}")

    def check(self, value: Any) -> None:
        if value is None and self.default is None:
            return
        noun = self.noun or self.name
        if self.choices and not self.open_choices:
            if not isinstance(value, str) or value not in self.choices:
                raise UsageError(f"unknown {noun} {value!r}: choose from {', '.join(self.choices)}")
        elif self.kind in (int, float):
            self._check_number(noun, value)

    def _check_number(self, noun: str, value: Any) -> None:
        wanted = "a whole number" if self.kind is int else "a number"
        expected = f"{wanted} {self.bounds}".strip()
        low = -math.inf if self.minimum is None else self.minimum
        high = math.inf if self.maximum is None else self.maximum
        if isinstance(value, Integral if self.kind is int else Real):
            try:
                number = float(value)
            except OverflowError:
                raise UsageError(f"{noun} is too large") from None
            if self.positive and not 0 < number < math.inf:
                expected = "positive and finite"
            elif low <= number <= high or (self.nan and math.isnan(number)):
                return
        raise UsageError(f"{noun} must be {expected}; got {value!r}")


class Options:
    """The base of a dataclass of `option` fields. Making one raises UsageError for a value out of bounds."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, each in declared(kind).items():
            value = getattr(self, name)
            each.check(value)
            if each.needs and value != each.default and getattr(self, each.needs[0]) != each.needs[1]:
                raise UsageError(f"{name} needs {each.needs[0]}={each.needs[1]!r}")


class Command(NamedTuple):
    """An operation on the command line: `COMMAND` in its options.py.

    `extras` is a dataclass of the flags that are not fields of the step. `writes` is false for a command
    that only prints, and `chains` for one that reads no images.
    """

    options: type
    help: str
    examples: tuple[str, ...]
    extras: type | None = None
    writes: bool = True
    chains: bool = True

    def flags(self) -> Iterator[tuple[Option, str | None]]:
        """Each flag, with the field of the step that it sets."""
        for name, each in declared(self.options).items():
            if each.flags:
                yield from ((part, name) for part in declared(each.flags).values())
            elif each.help:
                yield each, name
        if self.extras:
            yield from ((each, None) for each in declared(self.extras).values())

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The fields and extras that the given flags stand for. The rest are left to their defaults."""
        options, found = declared(self.options), dict(given)
        for name, each in options.items():
            if each.needs and name in given:
                other, value = each.needs
                if given.get(other, options[other].default) != value:
                    raise UsageError(f"{each.flag} needs {flag_for(other)} {value}")
            if each.flags:
                parts = {part: found.pop(part) for part in declared(each.flags) if part in given}
                found[name] = each.flags(**parts).value()
        return found


def option(default: Any, help: str | None = None, **details: Any) -> Any:
    """A dataclass field that is an option. `Option` lists the details; the type is the field's own."""
    return field(default=default, metadata={"option": Option(default, help, **details)})


@cache
def declared(options: type) -> dict[str, Option]:
    """The options of a dataclass, by name."""
    return {
        each.name: each.metadata["option"]._replace(name=each.name, kind=_kind(each.type))
        for each in fields(options)
        if "option" in each.metadata
    }


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def groups(pattern: str, text: str) -> tuple[str, ...]:
    """For a `Syntax`: the pattern's groups, or ValueError."""
    if match := re.fullmatch(pattern, text.strip(), re.IGNORECASE):
        return match.groups()
    raise ValueError(text)


def _kind(annotation: Any) -> type:
    """Return an annotation's type.

    It is read as text, since its class may be too slow to import for --help.
    """
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return _TYPES.get(text.removesuffix(" | None"), str)
