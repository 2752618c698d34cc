"""python -m benchmarks"""

import fcntl
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from benchmarks import batches, endings, isolated, jobs, load, memory, million, rates, score, soak, startup
from benchmarks.bench import Bench
from benchmarks.catalogue import JOBS
from benchmarks.files import CORES, delete
from benchmarks.nvml import Cards
from benchmarks.results import Results
from benchmarks.sides import Side
from benchmarks.store import Store

PARTS = {
    "jobs": jobs.SECTION,
    "load": load.SECTION,
    "batches": batches.SECTION,
    "startup": startup.SECTION,
    "memory": memory.SECTION,
    "rates": rates.COUNTS,
    "budgets": rates.BUDGETS,
    "kernels": isolated.KERNELS,
    "filters": isolated.FILTERS,
    "score": score.SECTION,
    "score-kernels": isolated.SCORE_KERNELS,
    "mixed": soak.MIXED,
    "giant": soak.GIANT,
    "million": million.SECTION,
    "endings": endings.SECTION,
}
# Each name that --only takes, with the part that it implies when none is given.
ROWS = {name: "jobs" for job in JOBS for name in (job.group, job.name)} | {
    name: part for part, module in isolated.MODULES.items() for name in module.CASES
}

_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
_FRACTION = click.FloatRange(0, 1, min_open=True)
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
@click.option("--folder", type=_FOLDER, default="/dev/shm", help="The corpus is kept in a folder under this.")
@click.option("--clean", is_flag=True, help="Remove the corpus at the end.")
@click.option("--out", type=_FOLDER, help="Write results.json and results.md into this folder.")
@click.option("--device", type=click.Choice(["cuda", "cpu"]), default="cuda", help="Where gpuproc runs.")
@click.option("--scale", type=_FRACTION, default=1.0, help="Take this share of the files, or of the pixels.")
@click.option("--peer-scale", type=_FRACTION, default=1.0, help="Give the peer this share of a whole job.")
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
    type=_FOLDER,
    callback=_baseline,
    help="Another checkout, timed in turns with this one on the large files and on start-up.",
)
@click.option("--cores", type=click.IntRange(1, CORES), help="Run both sides on so many cores.")
@click.option("--stats", is_flag=True, help="Print gpuproc's --stats for each row.")
@click.option("--endings", type=click.IntRange(1), default=300, help="How many runs `endings` makes.")
@click.option("--timeout", type=click.FloatRange(1), default=90, help="Seconds after which a run has hung.")
def main(
    parts: tuple[str, ...],
    folder: Path,
    clean: bool,
    out: Path | None,
    no_peer: bool,
    stats: bool,
    **options: Any,
) -> None:
    """Time gpuproc beside its peers, check its outputs, and print the tables. By default all parts run.

    The exit status is 1 if a run failed, or an output was wrong or larger than the peer's. A missed target
    is only marked.
    """
    # Handled, so that the scratch files go, and so that children do not inherit a shell's "ignore".
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    options["repeats"] = options["repeats"] or (_REPEATS_BESIDE_A_BASELINE if options["baseline"] else 1)
    options["peer_scale"] = None if no_peer else options["peer_scale"]
    store = _open_store(folder / "gpuproc-benchmarks", out)
    try:
        bench = Bench(store, cards=None if options["device"] == "cpu" else _open_cards(), **options)
        results = Results(bench, out, stats)
        click.echo(results.heading())
        for part in dict.fromkeys(parts or [ROWS[name] for name in bench.only] or PARTS):
            bench.folder.mkdir(parents=True)
            click.echo(results.measure(PARTS[part]))
            delete(bench.folder)
    finally:
        delete(store.root if clean else store.scratch)
    if not clean:
        click.echo(f"The corpus stays in {store.root} for the next run. --clean removes it.", err=True)
    sys.exit(results.failed)


def _open_store(root: Path, out: Path | None) -> Store:
    try:
        for needed in filter(None, (root, out)):
            needed.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(root, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise click.UsageError(f"another run is using {root}") from None
    except OSError as error:
        raise click.UsageError(f"{error.filename}: {error.strerror}") from error
    store = Store(root)
    delete(store.scratch)
    return store


def _open_cards() -> Cards | None:
    try:
        return Cards()
    except OSError as error:
        click.echo(f"GPU memory will not be measured ({error}). With no GPU, give --device cpu.", err=True)
        return None


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
