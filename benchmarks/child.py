"""A Python process that we started, with every process that it starts in turn."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Self

REPOSITORY = Path(__file__).resolve().parents[1]
CACHES = Path(
    os.environ.get("GPUPROC_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuproc")
).absolute()

_SECONDS_TO_VANISH = 3.0


class Child:
    """`python ARGUMENTS` in `checkout`, on the first `cores`. Leaving the block kills what is left of it."""

    def __init__(
        self,
        arguments: Iterable[object],
        checkout: Path = REPOSITORY,
        environment: Mapping[str, str] | None = None,
        cores: int | None = None,
    ) -> None:
        self.words = [str(argument) for argument in arguments]
        self._stdout, self._stderr = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        self._ended = threading.Event()
        variables = {**_environment(checkout), **(environment or {})}
        with _limited_to(cores):
            self.started = self.ended = time.perf_counter()
            self._process = subprocess.Popen(
                [sys.executable, *self.words],
                cwd=checkout,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=self._stdout,
                stderr=self._stderr,
                start_new_session=True,
            )
        self._sessions = {self._process.pid}
        # Popen.wait with a timeout polls, which would round the time up by as much as 50 ms.
        threading.Thread(target=self._note_end, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pid in self.family():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.wait(_SECONDS_TO_VANISH)
        self._stdout.close()
        self._stderr.close()

    @property
    def status(self) -> int | None:
        return self._process.returncode

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    @property
    def stdout(self) -> str:
        return _text(self._stdout)

    @property
    def stderr(self) -> str:
        return _text(self._stderr)

    def wait(self, seconds: float) -> bool:
        """Whether it has ended."""
        return self._ended.wait(seconds)

    def polls(self, every: float, timeout: float) -> Iterator[float]:
        """The seconds since the start, again and again, until it ends or `timeout` of them have passed."""
        while not self.wait(every) and (elapsed := time.perf_counter() - self.started) < timeout:
            yield elapsed

    def send(self, number: int) -> float | None:
        """When the signal went, or None if too late. SIGINT goes to the process group, as Ctrl-C does."""
        self.family()  # Its children cannot be traced to it once it has gone.
        if self.status is None:
            with contextlib.suppress(ProcessLookupError):
                sent = time.perf_counter()
                (os.killpg if number == signal.SIGINT else os.kill)(self._process.pid, number)
                return sent
        return None

    def family(self) -> list[int]:
        """The live processes of its session, and of any session that one of them was seen to start."""
        processes = list(_live_processes())
        while True:
            members = {pid for pid, _, session in processes if session in self._sessions}
            if not (
                new := {session for _, parent, session in processes if parent in members} - self._sessions
            ):
                return sorted(members)
            self._sessions |= new

    def survivors(self, patience: float = _SECONDS_TO_VANISH) -> int:
        """How many of its processes are still there `patience` seconds after its end."""
        while (left := self.family()) and time.perf_counter() < self.ended + patience:
            time.sleep(0.01)
        return len(left)

    def _note_end(self) -> None:
        self._process.wait()
        self.ended = time.perf_counter()
        self._ended.set()


def _text(file: IO[bytes]) -> str:
    """Read without moving the offset, which the writer shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


def _live_processes() -> Iterator[tuple[int, int, int]]:
    """The id, the parent and the session of each."""
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            state, parent, _, session = file.read().rpartition(b")")[2].split()[:4]
            if state not in (b"Z", b"X"):
                yield int(name), int(parent), int(session)


def _environment(checkout: Path) -> dict[str, str]:
    """With bytecode for both sides, as pip leaves it, even where the packages are read-only and have none."""
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(checkout), *map(os.path.abspath, inherited)]),
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(CACHES / "bytecode"),
        "NUMBA_CACHE_DIR": str(CACHES / "numba"),
        "GPUPROC_CACHE_DIR": str(CACHES),
    }


@contextlib.contextmanager
def _limited_to(cores: int | None) -> Iterator[None]:
    """Affinity belongs to the calling thread, and a process started from it inherits it."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
