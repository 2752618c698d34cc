"""Draw rate against batch size from a run's results: python -m benchmarks.plot results.json rates.png"""

import json
from pathlib import Path
from typing import Any

import click
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.catalogue import PYRDOWN_PNG
from benchmarks.rates import SERIES
from benchmarks.tables import rate

_STYLES: dict[str, dict[str, Any]] = {
    "auto": {"color": "#0072b2", "marker": "o", "linewidth": 2.5},
    "gpu": {"color": "#009e73", "marker": "^", "linestyle": "--"},
    "cpu": {"color": "#e69f00", "marker": "v", "linestyle": "--"},
    "peer": {"color": "#555555", "marker": "s", "linestyle": ":"},
}


@click.command()
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("picture", type=click.Path(dir_okay=False, path_type=Path))
def main(results: Path, picture: Path) -> None:
    """Plot the rates in RESULTS, a results.json, as PICTURE, a .png or .svg file."""
    try:
        document = json.loads(results.read_text())
        setting = document["setting"]
        rows = [row for row in document["sections"]["batch_sizes"] if "error" not in row]
    except (ValueError, KeyError, TypeError):
        rows = []
    if not rows:
        raise click.UsageError(
            f"{results} has no rates: make them with `python -m benchmarks rates --out FOLDER`"
        )

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for series, label in SERIES.items():
        if points := [(row["files"], rate(row)) for row in rows if row["series"] == series]:
            axes.loglog(*zip(*points, strict=True), label=label, **_STYLES[series])
    machine = f"{setting['gpu'] or 'no GPU'}, {setting['cores']} cores"
    axes.set_title(f"{PYRDOWN_PNG.title}, whole process\n{machine}", fontsize=10, parse_math=False)
    axes.set(xlabel="files in the batch", ylabel="files a second")
    axes.set_xticks(sorted({row["files"] for row in rows}))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    try:
        figure.savefig(picture, dpi=130)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"{picture}: {error}") from error


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.plot")
