"""python -m benchmarks"""

import signal
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import isolated, jobs, rates, soak, startup
from benchmarks.bench import Bench
from benchmarks.catalogue import JOBS
from benchmarks.files import delete
from benchmarks.nvml import Cards
from benchmarks.results import Results

PARTS = {
    "jobs": jobs.SECTIONS,
    "rates": rates.SECTIONS,
    "startup": startup.SECTIONS,
    "kernels": isolated.KERNELS,
    "filters": isolated.FILTERS,
    "overlap": isolated.OVERLAP,
    "soak": soak.MIXED,
    "scale": soak.SCALE,
}

_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
_FRACTION = click.FloatRange(0, 1, min_open=True)


@click.command(
    context_settings={"show_default": True},
    epilog="\b\nExample:\n  python -m benchmarks jobs --only pyrdown-png --peer-scale 0.1 --out results",
)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--folder", type=_FOLDER, default="/dev/shm", help="Where the corpus lives. It takes 50 GB.")
@click.option("--out", type=_FOLDER, help="Write results.json and results.md into this folder.")
@click.option("--device", type=click.Choice(["cuda", "cpu"]), default="cuda", help="Where gpuproc runs.")
@click.option(
    "--only", multiple=True, type=click.Choice([job.name for job in JOBS]), help="Only this job. Repeatable."
)
@click.option("--scale", type=_FRACTION, default=1.0, help="Take this share of the files.")
@click.option("--peer-scale", type=_FRACTION, default=1.0, help="Give the peer this share of a whole job.")
@click.option("--no-peer", is_flag=True, help="Do not time the peer.")
@click.option(
    "--repeats", type=click.IntRange(1), default=1, help="Take the median of so many runs of a job."
)
@click.option("--timeout", type=click.FloatRange(1), default=90, help="Seconds after which a run has hung.")
def main(
    parts: tuple[str, ...],
    folder: Path,
    out: Path | None,
    device: str,
    only: tuple[str, ...],
    scale: float,
    peer_scale: float,
    no_peer: bool,
    repeats: int,
    timeout: float,
) -> None:
    """Time gpuproc beside OpenCV, check its outputs, and print the tables. By default all parts run.

    The exit status is 1 if a run failed or an output was wrong. A missed target is only marked.
    """
    cards = None if device == "cpu" else _open_cards()
    # Gigabytes must not stay behind in memory.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for needed in filter(None, (folder, out)):
            needed.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="gpuproc-benchmarks-", dir=folder))
    except OSError as error:
        raise click.UsageError(f"{error.filename}: {error.strerror}") from error
    try:
        bench = Bench(scratch, device, cards, only, scale, None if no_peer else peer_scale, repeats, timeout)
        results = Results(bench, out)
        click.echo(results.heading())
        for part in dict.fromkeys(parts or PARTS):
            for section in PARTS[part]:
                click.echo(results.measure(section))
            bench.clear()
    finally:
        delete(scratch)
    sys.exit(results.failed)


def _open_cards() -> Cards | None:
    try:
        return Cards()
    except OSError as error:
        click.echo(f"GPU memory will not be measured ({error}). With no GPU, give --device cpu.", err=True)
        return None


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
