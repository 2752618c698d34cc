"""What goes into the engine and what comes out: plain values, which a cluster can send between machines."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

from gpuproc.choices import CODECS, EXISTING
from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_PIXELS, MAX_WORKERS
from gpuproc.cuda.probe import parse_device

_counting = threading.Lock()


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

    def check(self) -> None:
        parse_device(self.device)
        for name, choices in ("existing", EXISTING), ("codec", CODECS):
            if getattr(self, name) not in choices:
                raise UsageError(f"{name} is one of {', '.join(choices)}; got {getattr(self, name)!r}")
        for name, most in ("quality", 100), ("workers", MAX_WORKERS), ("memory", None), ("max_pixels", None):
            value = getattr(self, name)
            if value is None and name in ("workers", "memory"):
                continue
            if not (isinstance(value, Integral) and 1 <= int(value) <= (most or int(value))):
                raise UsageError(
                    f"{name} is a whole number from 1 {f'to {most}' if most else 'up'}; got {value!r}"
                )
            object.__setattr__(self, name, int(value))  # NumPy's integers would overflow.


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

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        with _counting:
            self.seconds[stage] += time.perf_counter() - start  # type: ignore[assignment]

    def count(self, codec: str, files: int = 1) -> None:
        with _counting:
            self.files[codec] += files
