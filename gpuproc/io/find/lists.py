"""Read the paths in a --files-from list. It may come from `find`, a spreadsheet or a text editor."""

import os
import re

from gpuproc.core.errors import UsageError
from gpuproc.core.text import decode_names

_ODD_STARTS, _ODD_ENDS = ' \t"#`s', ' \t,;"'
# A comment that cannot be a file's name, a Markdown fence, or Excel's note of its separator.
_REMARK = re.compile(r"#(\s.*|[^./]*)|```\w*\s*|sep=.")


def parse_list(data: bytes, nul_separated: bool) -> list[str]:
    text = decode_names(data)
    if nul_separated:
        return list(filter(None, text.split("\0")))
    if "\0" in text:
        raise UsageError("the list of files holds NUL bytes: give -0 if they separate its names")
    lines = filter(None, text.replace("\r", "\n").split("\n"))
    names = [_cleaned(line) if line[-1] in _ODD_ENDS or line[0] in _ODD_STARTS else line for line in lines]
    return list(filter(None, names))


def doubt_about(names: list[str]) -> str | None:
    """Guess from its first lines what is wrong with a list, or return None."""
    for name in names[:2]:
        columns = re.split(r"[\s,;]", name)
        if not os.path.lexists(name) and any(os.path.isfile(each.strip('"')) for each in columns):
            return "its lines have several columns: keep only the paths, one a line"
    if len(names) > 1 and "." not in names[0] and not os.path.lexists(names[0]) and os.path.lexists(names[1]):
        return "its first line names no file: if it is a title, remove it or start it with #"
    return None


def _cleaned(line: str) -> str:
    """Remove padding, quotes or a comment from a line, unless a file has exactly that name."""
    name = line.lstrip(" \t").rstrip(" \t,;")
    if len(name) > 1 and name[0] == name[-1] == '"':
        name = name[1:-1].replace('""', '"')
    if _REMARK.fullmatch(line):
        name = ""
    return line if name != line and os.path.lexists(line) else name
