"""Numbers as people and programs write them in a row or a matrix."""

import base64
import math
import re
import struct

from gpuproc.core.errors import InputError

_PUNCTUATION = str.maketrans(dict.fromkeys("[](){};|\"'", " ") | {"\N{MINUS SIGN}": "-"})
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_AT_MOST_A_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_ALONE_IN_PARENTHESES = re.compile(r"\( *+[0-9.]++(?:,[0-9]++)?(?:[eE][-+]?[0-9]++)? *+\)")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
# OpenCV's base64 starts with a header of 24 bytes that names the type: here "1d" or "1f", and spaces.
_BASE64 = re.compile(r"\s*+(?:\$base64\$)?(MW[QY]g(?:ICAg){7}[A-Za-z0-9+/=\s]*+)")


def quote(text: str) -> str:
    """A piece of a file, made fit for a one-line message."""
    return ascii(text if len(text) <= 40 else text[:37] + "...")


def mostly_numbers(line: str) -> bool:
    """True for a row of a matrix, even a mistyped one, and False for a title that begins with a date."""
    words = line.translate(_PUNCTUATION).replace(",", " ").split()
    return 2 * sum(_NUMBER.fullmatch(word) is not None for word in words) > len(words)


def read_numbers(text: str, name: str, expected: int | None = None) -> list[float]:
    """Every number in `text`, whatever separates them. All are finite."""
    if packed := _BASE64.fullmatch(text):
        text = _unpacked(packed[1], name)
    if negative := _ALONE_IN_PARENTHESES.search(text):
        raise InputError(
            f"{name} holds {quote(negative[0])}, which a spreadsheet may mean as negative: "
            "write it with its sign and no parentheses"
        )
    words = text.translate(_PUNCTUATION).split()
    if "," in text:
        words = _resolve_commas(words, name, expected)
    numbers = []
    for word in words:
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or "_" in word:
            raise InputError(f"{name} holds {quote(word)}, which is not a finite number")
        numbers.append(number)
    return numbers


def _unpacked(text: str, name: str) -> str:
    try:
        data = base64.b64decode(text)
        return " ".join(repr(number) for (number,) in struct.iter_unpack("<" + chr(data[1]), data[24:]))
    except (ValueError, struct.error):
        raise InputError(f"{name} holds base64 that is cut short") from None


def _resolve_commas(words: list[str], name: str, expected: int | None) -> list[str]:
    """Commas separate numbers, unless that gives the wrong count and each could be a decimal comma."""
    separated = " ".join(words).replace(",", " ").split()
    if len(separated) == expected or not all(map(_AT_MOST_A_DECIMAL_COMMA.fullmatch, words)):
        return separated
    with_comma = [word for word in words if "," in word]
    if all(map(_THOUSANDS.fullmatch, with_comma)):
        raise InputError(
            f"{name} holds {quote(with_comma[0])}, whose comma may mark decimals or thousands: "
            "write a decimal point and no thousands separator"
        )
    return [word.replace(",", ".") for word in words]
