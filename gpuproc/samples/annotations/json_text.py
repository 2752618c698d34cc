"""Reading a JSON object piece by piece, so that a large file is never in memory as Python objects."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gpuproc.core.errors import InputError

_MARK = re.compile(r"[ \t\r\n]*(.?)[ \t\r\n]*", re.DOTALL)
_MOST_SKIMMED = 1 << 16
_decode = json.JSONDecoder().raw_decode
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")


class Item(NamedTuple):
    """An element of a list: its text, its first line and its value."""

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
        self._has_lines = self._text.find("\n", 0, -2) >= 0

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

    def items(self, skim: Callable[[str], Any] = lambda _: None) -> Iterator[Item]:
        """The elements of a list.

        An object with no object and no escape inside is found without parsing it. `skim` may then take the
        fields that it needs from its text, and they stand for its value. Its syntax has not been checked.
        """
        text = self._text
        for _ in self._elements("[", "]"):
            start, value = self._at, None
            own = text[start : text.find("}", start, start + _MOST_SKIMMED) + 1]
            if own.rfind("{") == 0 and "\\" not in own and own.count('"') % 2 == 0 and (value := skim(own)):
                self._at += len(own)
            else:
                value = self.value()
                own = text[start : self._at]
            if self._has_lines:
                self._line += text.count("\n", self._counted, start)
                self._counted = start
            yield Item(own, self._line, value)

    def value(self) -> Any:
        try:
            value, self._at = _decode(self._text, self._at)
        except json.JSONDecodeError as error:
            raise self._fault(error.pos, error.msg.lower().removesuffix(" at")) from None
        except (ValueError, RecursionError):
            raise self._fault(self._at, "a number is too long, or lists are nested too deeply") from None
        return value

    def end(self) -> None:
        if self.next_mark:
            raise self._fault(self._mark().start(1), "there is more after its end")

    def _elements(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.next_mark == closing:
            self._take(closing)
            return
        yield
        while comma := _COMMA.match(self._text, self._at):
            self._at = comma.end()
            yield
        self._take(",", closing)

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
