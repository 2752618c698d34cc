"""Timing a whole process, start-up and exit included."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.nvml import Cards
from gpuproc.cuda.compiler import cache_folder

REPOSITORY = Path(__file__).resolve().parents[1]


class RunError(Exception):
    """A process ended badly, or not at all."""


@dataclass(frozen=True)
class Run:
    seconds: float
    host_bytes: int
    gpu_bytes: int | None
    stdout: str
    stderr: str

    def records(self) -> list[dict[str, Any]]:
        """What `--json` printed."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    def figures(self) -> dict[str, Any]:
        """With what `--stats` printed."""
        stages = re.findall(r"^  (\S.*?) +([\d.]+) s$", self.stderr, re.MULTILINE)
        codecs = re.findall(r"^  (\S.*?) +(\d+)$", self.stderr, re.MULTILINE)
        return {
            "seconds": self.seconds,
            "host_bytes": self.host_bytes,
            "gpu_bytes": self.gpu_bytes,
            "stages": {stage: float(seconds) for stage, seconds in stages},
            "codecs": {codec: int(files) for codec, files in codecs},
        }


def run_python(*arguments: object, timeout: float, status: int = 0, cards: Cards | None = None) -> Run:
    """Run `python ARGUMENTS` in the repository. Any exit status but `status` is an error."""
    words = [str(argument) for argument in arguments]
    with tempfile.TemporaryDirectory() as folder:
        report, out, err = (Path(folder, name) for name in ("report", "out", "err"))
        stopwatch = [sys.executable, "-I", "-S", str(Path(__file__).with_name("stopwatch.py")), str(report)]
        with contextlib.ExitStack() as watching:
            readings = watching.enter_context(cards.watch()) if cards else []
            ended = _run([*stopwatch, sys.executable, *words], out, err, timeout)
        stdout, stderr = out.read_text(errors="replace"), err.read_text(errors="replace")
        if ended:
            found, seconds, host_bytes = report.read_text().split()
            if int(found) == status:
                return Run(float(seconds), int(host_bytes), max(readings, default=None), stdout, stderr)
    ending = f"exited with {found}, not {status}" if ended else f"was stopped after {timeout:g} s"
    lines = [line for line in stderr.splitlines() if not line.startswith(("  ", "time by", "files by"))]
    if "Traceback" in stderr:
        lines = stderr.splitlines()
    raise RunError("\n".join([f"`python {' '.join(words)}` {ending}", *lines[-12:]]))


def _environment() -> dict[str, str]:
    """With bytecode for both sides, as pip leaves it, even where the packages are read-only and have none."""
    return os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(cache_folder() / "bytecode"),
    }


def _run(command: list[str], out: Path, err: Path, timeout: float) -> bool:
    """Whether it ended in time. If not, it is killed with its children."""
    with open(out, "wb") as stdout, open(err, "wb") as stderr:
        process = subprocess.Popen(
            command,
            cwd=REPOSITORY,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
        )
    try:
        process.wait(timeout)
        return True
    except subprocess.TimeoutExpired:
        return False
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
