"""The options of compare."""

import os
from dataclasses import dataclass

from gpuproc.core.options import REQUIRED, Command, Options, option


@dataclass(frozen=True)
class CompareOptions(Options):
    to: str | os.PathLike[str] | None = option(
        REQUIRED, "The references: one image, or a folder or an archive paired by name.", metavar="FILE|DIR"
    )
    min_psnr: float | None = option(
        None, "Fail a pair with a lower PSNR.", metavar="DB", noun="the least PSNR"
    )
    min_ssim: float | None = option(
        None, "Fail a pair with a lower SSIM.", metavar="V", minimum=-1, maximum=1, noun="the least SSIM"
    )
    max_diff: float | None = option(
        None,
        "Fail a pair in which any value differs by more.",
        metavar="N",
        minimum=0,
        noun="the greatest difference",
    )
    window: str = option(
        "uniform", "SSIM's window: 7 x 7, or Wang's 11 x 11.", choices=("uniform", "gaussian")
    )
    data_range: float | None = option(
        None,
        "The range of the values, if not the type's white.",
        metavar="R",
        positive=True,
        noun="the range",
    )
    subset: bool = option(False, "Pass over the references that have no input.")
    pictures: bool = option(False)


@dataclass
class _Extras:
    summary: bool = option(False, "End with the counts of pairs, and the worst figures with their files.")
    csv: bool = option(False, "Print a table for a spreadsheet.")


COMMAND = Command(
    CompareOptions,
    """Compare images with their references.

    Prints each pair's PSNR, SSIM, greatest difference and number of differing pixels. A pair fails if it
    misses a limit, differs in size, or lacks either side. With no limit, any difference fails.
    -o also writes pictures of the differences.
    """,
    examples=(
        "outputs/ -r --to expected/",
        "outputs/ --to expected.tar --min-psnr 45 --max-diff 8 -o differences/",
    ),
    extras=_Extras,
)
