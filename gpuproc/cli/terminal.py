"""The two streams: data on stdout, everything else on stderr, and no control character on either."""

import contextlib
import sys
import unicodedata
from typing import NoReturn

from gpuproc.core.errors import FatalError

# Controls, formatting (which can reverse a line), undecodable bytes, line and paragraph separators.
_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """`text` on one line, with what a terminal would act on spelt as an escape."""
    return text if text.isprintable() else "".join(map(_spelt, text))


def emit(line: str) -> None:
    """A line of data."""
    try:
        sys.stdout.write(printable(line) + "\n")
    except OSError as error:
        _cannot_write(error)


def flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        _cannot_write(error)


def flush_if_possible() -> None:
    """For endings that have their own trouble to report."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()


def say(line: str) -> None:
    """A line for the user. A night's work does not stop because nobody is reading."""
    with contextlib.suppress(OSError):
        sys.stderr.write(printable(line) + "\n")


def complain(message: str) -> None:
    say(f"gpuproc: {message}")


def _spelt(character: str) -> str:
    if unicodedata.category(character) not in _UNSAFE_CATEGORIES:
        return character
    if "\udc80" <= character <= "\udcff":  # How Python carries a byte that is not UTF-8.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def _cannot_write(error: OSError) -> NoReturn:
    if isinstance(error, BrokenPipeError):
        raise error
    raise FatalError(f"cannot write to standard output: {error.strerror}") from error
