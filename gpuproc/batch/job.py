"""What goes into the engine and what comes out: plain values, which a cluster can send between machines."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from gpuproc.limits import MAX_PIXELS


@dataclass(frozen=True, slots=True)
class Job:
    """One input. `output` is the file to write, before a step's suffix is added to its stem."""

    path: str
    relative: str
    output: str | None = None

    def outputs(self, suffixes: tuple[str, ...]) -> tuple[str, ...]:
        if self.output is None:
            return ()
        if suffixes == ("",):
            return (self.output,)
        stem, extension = os.path.splitext(self.output)
        return tuple(stem + suffix + extension for suffix in suffixes)


@dataclass(frozen=True, slots=True)
class Settings:
    """How a run is done. None leaves the choice to the engine."""

    device: str | None = None
    workers: int | None = None
    memory: int | None = None
    codec: str = "auto"
    max_pixels: int = MAX_PIXELS
    quality: int = 95
    existing: str = "fail"
    fail_fast: bool = False


@dataclass(frozen=True, slots=True)
class Result:
    """What became of one input.

    `channels` is minmax's finding. `images` holds the last step's pixels when nothing is written.
    `notices` name choices made for the user, and repeat from file to file.
    """

    input: str
    status: Literal["ok", "failed", "skipped"]
    outputs: tuple[str, ...] = ()
    error: str | None = None
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    channels: Any = None
    images: tuple[Any, ...] = ()


@dataclass(slots=True)
class Stats:
    """Seconds by stage, summed over lanes or workers, and files by codec, such as "decode png gpu"."""

    seconds: Counter[str] = field(default_factory=Counter)
    files: Counter[str] = field(default_factory=Counter)
