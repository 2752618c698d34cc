"""python -m stress"""

from typing import Any

import click

from benchmarks.runner import common_options, run_sections
from stress import endings, million, soak


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(["mixed", "giant", "million", "endings"]))
@click.option("--endings", "runs", type=click.IntRange(1), default=300, help="How many runs `endings` makes.")
@common_options
def main(parts: tuple[str, ...], runs: int, **options: Any) -> None:
    """Run gpuproc on damaged and huge files, kill it at random, and check the results.

    By default all parts run. The exit status is 1 if a run hung, crashed or gave a wrong output.
    """
    sections = soak.MIXED, soak.GIANT, million.SECTION, endings.section(runs)
    run_sections("Stress tests", [each for each in sections if each.name in parts or not parts], **options)


if __name__ == "__main__":
    main(prog_name="python -m stress")
