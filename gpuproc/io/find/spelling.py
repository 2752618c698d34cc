"""Names that some file systems treat as equal: those that differ in letter case or Unicode form."""

import os
import string
import unicodedata
from collections.abc import Callable

from gpuproc.io.output.hidden import hidden_name, remove


def are_distinct(names: list[str]) -> bool:
    """True if no two of the names are equal under `fold`."""
    folded = fold(text := "\0".join(names))
    return len(set(names if folded == text else folded.split("\0"))) == len(names)


def fold(text: str) -> str:
    """Normalise a name, so that any two names that a file system may treat as equal become equal."""
    return text.lower() if text.isascii() else _decompose(_fold_case(_decompose(text)))


def folds_apart(names: list[str]) -> bool:
    """True if no letter occurs in both cases, so that `fold` keeps these names distinct."""
    text = "".join(names)
    return text.isascii() and not any(
        letter in text and letter.lower() in text for letter in string.ascii_uppercase
    )


def other_spellings(name: str) -> set[str]:
    """Return the other names that lead to this file if its file system ignores case or Unicode form."""
    if name.isascii():
        return {name.swapcase()} - {name}
    ascii_swapped = "".join(letter.swapcase() if letter.isascii() else letter for letter in name)
    return {ascii_swapped, name.swapcase(), _decompose(name), unicodedata.normalize("NFC", name)} - {name}


def folding_in(folder: str) -> Callable[[str], str]:
    """Return the function by which this folder's file system normalises names, found with a test file."""
    probe = hidden_name(folder, accented=True)
    try:
        os.close(os.open(probe, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
    except OSError:
        return str  # No output can be written there either.
    try:
        name = os.path.basename(probe)
        decomposed = os.fsdecode(_decompose(os.fsencode(name).decode()).encode())
        ignores_case = os.path.lexists(probe.removesuffix("tmp") + "TMP")
        ignores_form = os.path.lexists(os.path.join(folder, decomposed))
    finally:
        remove(probe)
    if ignores_case:
        return fold if ignores_form else _fold_case
    return _decompose if ignores_form else str


def _fold_case(text: str) -> str:
    # FAT and NTFS compare upper case, which joins a few letters that `casefold` keeps apart.
    return text.upper().casefold()


def _decompose(text: str) -> str:
    return unicodedata.normalize("NFD", text)
