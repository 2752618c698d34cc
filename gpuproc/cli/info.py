"""`gpuproc info`."""

import json
from typing import Any

import click

from gpuproc import __version__
from gpuproc.cli.commands import BaseCommand
from gpuproc.cli.terminal import emit


@click.command(
    "info",
    cls=BaseCommand,
    epilog="""\b
Example:
  gpuproc info --json""",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool) -> None:
    """Check the GPU set-up, and say how to fix it.

    Looks for the driver, the GPUs, CuPy and NVRTC, and compiles and runs one kernel.
    """
    from gpuproc.cuda.diagnosis import diagnose

    found = {"gpuproc": __version__, **diagnose()}
    if as_json:
        emit(json.dumps(found))
        return
    for label, value in _rows(found):
        emit(f"{label:8} {value or 'not found'}")
    for problem in found["problems"]:
        emit("")
        emit(problem["cause"])
        if problem["fix"]:
            emit(f"    {problem['fix']}")


def _rows(found: dict[str, Any]) -> list[tuple[str, str | None]]:
    gpus = [
        f"cuda:{gpu['index']} {gpu['name']}, {gpu['architecture']}, {gpu['memory'] / 2**30:.1f} GiB"
        for gpu in found["gpus"]
    ]
    return [
        ("gpuproc", found["gpuproc"]),
        ("driver", found["driver"] and f"for CUDA up to {found['driver']}"),
        *(("GPU", gpu) for gpu in gpus or [""]),
        ("CuPy", ", ".join(f"{name} {version}" for name, version in found["cupy"].items())),
        ("NVRTC", found["nvrtc"]),
        ("kernel", found["kernel"]),
        ("device", f"--device auto takes {found['device']}"),
    ]
