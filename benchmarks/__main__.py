"""python -m benchmarks"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from benchmarks import (
    audit,
    audit_recall,
    audit_search,
    batches,
    compare,
    first_run,
    isolated,
    jobs,
    load,
    masks,
    match,
    match_accuracy,
    memory,
    rates,
    score,
    startup,
    training,
)
from benchmarks.bench import Bench
from benchmarks.catalogue import JOBS
from benchmarks.files import CORES
from benchmarks.runner import FOLDER, FRACTION, common_options, run_sections
from benchmarks.sides import Side

PARTS = {
    "jobs": jobs.SECTION,
    "masks": masks.SECTION,
    "load": load.SECTION,
    "batches": batches.SECTION,
    "training": training.SECTION,
    "startup": startup.SECTION,
    "first-run": first_run.SECTION,
    "memory": memory.SECTION,
    "rates": rates.COUNTS,
    "budgets": rates.BUDGETS,
    "kernels": isolated.KERNELS,
    "filters": isolated.FILTERS,
    "score": score.SECTION,
    "score-kernels": isolated.SCORE_KERNELS,
    "match": match.SECTION,
    "match-kernels": isolated.MATCH_KERNELS,
    "match-accuracy": match_accuracy.SECTION,
    "compare": compare.SECTION,
    "audit": audit.SECTION,
    "audit-search": audit_search.SECTION,
    "audit-recall": audit_recall.SECTION,
}
# Each name that --only takes, with the part that it implies when none is given.
ROWS = {name: "jobs" for job in JOBS for name in (job.group, job.name)} | {"masks": "masks"}
ROWS |= dict.fromkeys(training.CASES, "training") | dict.fromkeys(match.JOBS, "match")
ROWS |= {name: part for part, module in isolated.MODULES.items() for name in module.CASES}

_REPEATS_BESIDE_A_BASELINE = 3


def _rows(_: click.Context, __: click.Parameter, lists: Sequence[str]) -> list[str]:
    names = [name for listed in lists for name in listed.split(",")]
    if unknown := [name for name in names if name not in ROWS]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(ROWS)}")
    return names


def _sides(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> list[Side]:
    try:
        return [Side.parse(text) for text in texts or [""]]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def _baseline(_: click.Context, __: click.Parameter, checkout: Path | None) -> Side | None:
    # Python would otherwise find another gpuproc, and this one would be timed against itself.
    if checkout and not (checkout / "gpuproc" / "__main__.py").is_file():
        raise click.BadParameter(f"{checkout} has no gpuproc/__main__.py")
    return checkout and Side("baseline", checkout)


@click.command(
    context_settings={"show_default": True},
    epilog=f"Rows: {', '.join(ROWS)}.\n\n\b\nExample:\n"
    "  python -m benchmarks --only photo,tile --peer-scale 0.1 --ours '' --ours '--workers 8'",
)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--only", multiple=True, callback=_rows, metavar="ROW,...", help="Only these rows or groups.")
@click.option("--peer-scale", type=FRACTION, default=1.0, help="Give the peer this share of a whole job.")
@click.option("--no-peer", is_flag=True, help="Do not time the peers.")
@click.option(
    "--repeats",
    type=click.IntRange(1),
    help=f"Take the median of so many runs. Default: 1, or {_REPEATS_BESIDE_A_BASELINE} with --baseline.",
)
@click.option(
    "--ours",
    "sides",
    multiple=True,
    callback=_sides,
    metavar="'NAME=VALUE... FLAG...'",
    help="Environment variables and flags for gpuproc. Repeat it to compare variants.",
)
@click.option(
    "--baseline",
    type=FOLDER,
    callback=_baseline,
    help="Another checkout, timed in turns with this one in the parts `jobs`, `startup` and `first-run`.",
)
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder of real JPEG photographs, all different: for resize-real, `training` and `audit-recall`.",
)
@click.option(
    "--stereo", type=FOLDER, help="A folder with Middlebury's or KITTI's pairs, for `match-accuracy`."
)
@click.option("--disk", type=FOLDER, default=Bench.disk, help="A folder on a disk, for the row resize-cold.")
@click.option("--cores", type=click.IntRange(1, CORES), help="Run both sides on so many cores.")
@click.option("--stats", is_flag=True, help="Print gpuproc's --stats for each row.")
@common_options
def main(parts: tuple[str, ...], no_peer: bool, **options: Any) -> None:
    """Time gpuproc beside its peers, check its outputs, and print the tables. By default all parts run.

    The exit status is 1 if a run failed, or an output was wrong or larger than the peer's. A missed target
    is only marked.
    """
    options["repeats"] = options["repeats"] or (_REPEATS_BESIDE_A_BASELINE if options["baseline"] else 1)
    options["peer_scale"] = None if no_peer else options["peer_scale"]
    chosen = dict.fromkeys(parts or [ROWS[name] for name in options["only"]] or PARTS)
    run_sections("Benchmarks", [PARTS[part] for part in chosen], **options)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
