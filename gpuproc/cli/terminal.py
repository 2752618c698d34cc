"""Data goes to stdout and messages to stderr, both with control characters escaped."""

import contextlib
import sys
import unicodedata
from collections.abc import Iterator
from typing import NoReturn

from gpuproc.core.errors import FatalError

# Controls, formatting (which can reverse a line), undecodable bytes, line and paragraph separators.
_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """Return `text` on one line, with escapes for the characters that a terminal would act on."""
    return text if text.isprintable() else "".join(map(_escaped, text))


def emit(line: str) -> None:
    """Print a line of data."""
    try:
        sys.stdout.write(printable(line) + "\n")
    except OSError as error:
        _cannot_write(error)


def flush() -> None:
    with writing_stdout():
        sys.stdout.flush()


@contextlib.contextmanager
def writing_stdout() -> Iterator[None]:
    """Turn a failure to write into FatalError. A closed pipe stays a BrokenPipeError."""
    try:
        yield
    except OSError as error:
        _cannot_write(error)


def flush_if_possible() -> None:
    """Flush without raising, so that an earlier error is the one reported."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()


def say(line: str) -> None:
    """Print a message. The run goes on if stderr cannot be written."""
    with contextlib.suppress(OSError):
        sys.stderr.write(printable(line) + "\n")


def complain(message: str) -> None:
    say(f"gpuproc: {message}")


def _escaped(character: str) -> str:
    if unicodedata.category(character) not in _UNSAFE_CATEGORIES:
        return character
    if "\udc80" <= character <= "\udcff":  # How Python carries a byte that is not UTF-8.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def _cannot_write(error: OSError) -> NoReturn:
    if isinstance(error, BrokenPipeError):
        raise error
    raise FatalError(f"cannot write to standard output: {error.strerror}") from error
