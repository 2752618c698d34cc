"""What the benchmarks and the stress tests share: their common options, and running their parts."""

import fcntl
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

import click

from benchmarks.bench import Bench
from benchmarks.files import delete
from benchmarks.nvml import Cards
from benchmarks.results import Results
from benchmarks.store import Store
from benchmarks.tables import Section

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
FRACTION = click.FloatRange(0, 1, min_open=True)
_OPTIONS = [
    click.option(
        "--folder", type=FOLDER, default="/dev/shm", help="The corpus is kept in a folder under this."
    ),
    click.option("--clean", is_flag=True, help="Remove the corpus at the end."),
    click.option("--out", type=FOLDER, help="Write results.json and results.md into this folder."),
    click.option("--device", type=click.Choice(["cuda", "cpu"]), default="cuda", help="Where gpuproc runs."),
    click.option(
        "--scale", type=FRACTION, default=1.0, help="Take this share of the files, or of the pixels."
    ),
    click.option(
        "--timeout", type=click.FloatRange(1), default=90, help="Seconds after which a run has hung."
    ),
]


def common_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def run_sections(
    title: str,
    sections: Iterable[Section],
    folder: Path,
    clean: bool,
    out: Path | None,
    stats: bool = False,
    **options: Any,
) -> NoReturn:
    """Print each section's table, and exit. `options` are the fields of `Bench`."""
    # Handled, so that the scratch files go, and so that children do not inherit a shell's "ignore".
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    store = _open_store(folder / "gpuproc-benchmarks", out)
    try:
        bench = Bench(store, cards=None if options["device"] == "cpu" else _open_cards(), **options)
        results = Results(title, bench, out, stats)
        click.echo(results.heading())
        for section in sections:
            bench.folder.mkdir(parents=True)
            click.echo(results.measure(section))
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
