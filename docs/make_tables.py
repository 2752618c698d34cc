"""Write the manual's option tables from the declarations: `python docs/make_tables.py`.

A table stands between `<!-- options: COMMAND -->` and `<!-- end -->`.
"""

import re
from importlib import import_module
from pathlib import Path

from gpuproc.core.exports import operations
from gpuproc.core.options import REQUIRED, Option

TABLE = re.compile(r"(<!-- options: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_tables(page: str) -> str:
    return TABLE.sub(lambda match: f"{match[1]}\n{table(match[2])}\n{match[3]}", page)


def table(command: str) -> str:
    declaration = import_module(f"{operations()[command]}.options").COMMAND
    rows = [("option", "in Python", "effect"), ("---",) * 3]
    rows += [
        (f"`{_usage(option)}`", f"`{field}`" if field else "", _effect(option))
        for option, field in declaration.flags()
    ]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)


def _usage(option: Option) -> str:
    if option.positional:
        return str(option.metavar)
    flags = ", ".join(filter(None, (option.short, option.flag)))
    return flags if option.kind is bool else f"{flags} {option.metavar or '|'.join(option.choices)}"


def _effect(option: Option) -> str:
    sentences = [option.description]
    if option.positional and option.choices:
        sentences.append(f"One of {', '.join(option.choices)}.")
    if option.bounds and not option.syntax:
        sentences.append(f"{option.bounds.capitalize()}.")
    if option.default is REQUIRED:
        sentences.append("Required.")
    return " ".join(sentences)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
