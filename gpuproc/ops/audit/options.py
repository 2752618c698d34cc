"""The options of audit."""

import re
from dataclasses import dataclass

from gpuproc.core.options import Command, Options, Syntax, option

FLAGS = "small", "odd-shape", "blank", "dark", "bright", "blurry", "grey", "duplicate", "leak"


def _flags_in(text: str) -> tuple[str, ...]:
    words = re.findall(r"[^,;\s]+", text.lower().replace("_", "-").replace("gray", "grey"))
    names = tuple(word.removesuffix("s") for word in words)
    if not names or not set(names) <= set(FLAGS):
        raise ValueError(text)
    return names


@dataclass(frozen=True)
class AuditOptions(Options):
    min_side: int = option(64, "A picture with a shorter side is small.", metavar="N", minimum=0)


@dataclass
class _Extras:
    against: tuple[str, ...] = option(
        (),
        "Flag the inputs that have a copy among these files, or in this index. Repeatable.",
        metavar="FILE|DIR",
        repeats=True,
    )
    report: str | None = option(None, "Write the findings as one HTML page.", metavar="FILE")
    keep_list: str | None = option(
        None, "List the inputs with no flag but grey, for --files-from.", metavar="FILE"
    )
    index: str | None = option(None, "Save the fingerprints, for a later --against.", metavar="FILE")
    fail_on: tuple[tuple[str, ...], ...] = option(
        (),
        f"Exit with 1 if any input has one of these flags: {', '.join(FLAGS)}.",
        metavar="FLAG,...",
        syntax=Syntax(_flags_in, f"flags from {', '.join(FLAGS)}"),
        repeats=True,
    )
    csv: bool = option(False, "Print a table, one row an input.")


COMMAND = Command(
    AuditOptions,
    """Find broken files, bad pictures, duplicates and leaks.

    Copies are found even if they were resized, recompressed, cropped, mirrored, turned or captioned. No input
    is changed. --overwrite replaces a report, a list or an index that exists.
    """,
    examples=(
        "train/ -r --report audit.html --keep-list keep.txt",
        "val/ -r --against train/ --fail-on leak",
    ),
    extras=_Extras,
    writes=False,
)
