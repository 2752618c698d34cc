"""Reading a JSON object piece by piece, so that a large file is never in memory as Python objects."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuproc.core.errors import InputError

_MARK = re.compile(r"[ \t\r\n]*(.?)[ \t\r\n]*", re.DOTALL)
_decode = json.JSONDecoder().raw_decode
# Converting the numbers would take most of the time.
_skim = json.JSONDecoder(parse_float=str).raw_decode


class Item(NamedTuple):
    """An element of a list: its text, its first line, and its value with each fraction left as a string."""

    text: str
    line: int
    value: Any


class JsonText:
    """Its methods read on from where the last one stopped. They raise InputError, which names the line."""

    def __init__(self, data: bytes, path: str) -> None:
        self._path, self._at, self._line, self._counted = path, 0, 1, 0
        try:
            self._text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: it is not UTF-8: save it so", kind="damaged") from None

    @property
    def next_mark(self) -> str:
        return self._mark()[1]

    def keys(self) -> Iterator[str]:
        """Those of the object that is the whole file. The caller reads each key's value."""
        for _ in self._elements("{", "}"):
            if self.next_mark != '"':
                raise self._fault(self._at, "expecting a name in double quotes")
            key = self.value()
            self._take(":")
            yield key
        self.end()

    def items(self) -> Iterator[Item]:
        """The elements of a list."""
        for _ in self._elements("[", "]"):
            start, value = self._at, self._read(_skim)
            self._line += self._text.count("\n", self._counted, start)
            self._counted = start
            yield Item(self._text[start : self._at], self._line, value)

    def value(self) -> Any:
        return self._read(_decode)

    def end(self) -> None:
        if self.next_mark:
            raise self._fault(self._mark().start(1), "there is more after its end")

    def _elements(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.next_mark == closing:
            self._take(closing)
            return
        yield
        while self._take(",", closing) == ",":
            yield

    def _read(self, decode: Any) -> Any:
        try:
            value, self._at = decode(self._text, self._at)
        except json.JSONDecodeError as error:
            raise self._fault(error.pos, error.msg.lower().removesuffix(" at")) from None
        except (ValueError, RecursionError):
            raise self._fault(self._at, "a number is too long, or lists are nested too deeply") from None
        return value

    def _mark(self) -> re.Match[str]:
        match = _MARK.match(self._text, self._at)
        assert match is not None
        return match

    def _take(self, *marks: str) -> str:
        if (match := self._mark())[1] not in marks:
            raise self._fault(match.start(1), f"expecting {' or '.join(map(repr, marks))}")
        self._at = match.end()
        return match[1]

    def _fault(self, at: int, why: str) -> InputError:
        line, column = self._text.count("\n", 0, at) + 1, at - self._text.rfind("\n", 0, at)
        place = f"{self._path}, line {line}, column {column}"
        return InputError(f"{place}: not valid COCO JSON: {why}", kind="damaged")
