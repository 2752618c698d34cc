"""Timing a whole process, start-up and exit included."""

import contextlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from benchmarks import pss
from benchmarks.child import Child
from benchmarks.nvml import Cards

_SECONDS_BETWEEN_READINGS = 0.05


class RunError(Exception):
    """A process ended badly, or not at all."""


@dataclass(frozen=True)
class Run:
    seconds: float
    host_bytes: int | None
    gpu_bytes: int | None
    stdout: str
    stderr: str

    def records(self) -> list[dict[str, Any]]:
        """What `--json` printed."""
        return [json.loads(line) for line in self.stdout.splitlines() if line.startswith("{")]

    def figures(self) -> dict[str, Any]:
        """With what `--stats` printed."""
        codecs = re.findall(r"^  (\S.*?) +(\d+)$", self.stderr, re.MULTILINE)
        return {
            "seconds": self.seconds,
            "host_bytes": self.host_bytes,
            "gpu_bytes": self.gpu_bytes,
            "stats": "\n".join(self.stderr.splitlines()[-40:]),
            "codecs": {codec: int(files) for codec, files in codecs},
        }


def for_share(peer: Run, share: float) -> Run:
    """The run of a peer that had this share of the files, with that share of its start-up and exit.

    Its rate is then that of a whole job. A peer's last line has the seconds that its pool worked.
    """
    working = float(peer.stdout.splitlines()[-1])
    return replace(peer, seconds=working + (peer.seconds - working) * share)


def finish(
    child: Child, timeout: float, status: int = 0, cards: Cards | None = None, watch_host: bool = False
) -> Run:
    """Wait for the end. Any exit status but `status` is an error, and so is a process left behind."""
    with child:
        with cards.watch() if cards else contextlib.nullcontext([]) as on_gpu:
            polls = child.polls(_SECONDS_BETWEEN_READINGS, timeout)
            on_host = [pss.total(child.family()) for _ in polls if watch_host]
        if problem := bad_ending(child, status):
            raise RunError(problem)
        peaks = max(on_host, default=None), max(on_gpu, default=None)
        return Run(child.seconds, *peaks, child.stdout, child.stderr)


def bad_ending(child: Child, status: int) -> str | None:
    """What is wrong with a child that should by now have ended as `status`, with its last words."""
    if not child.wait(0):
        ending = "did not end in time"
    elif child.status != status:
        ending = f"exited with {child.status}, not {status}"
    elif survivors := child.survivors():
        ending = f"left {survivors} processes behind"
    else:
        return None
    lines = child.stderr.splitlines()
    if "Traceback" not in child.stderr:
        lines = [line for line in lines if not line.startswith(("  ", "time by", "files by"))]
    return "\n".join([f"`python {' '.join(child.words)}` {ending}", *lines[-12:]])
