"""Telling a worker that hangs from one that is slow."""

import os
from dataclasses import field

from gpuproc.core.errors import UsageError
from gpuproc.core.records import record
from gpuproc.engine.workers.heartbeat import COMPUTING, WorkerStatus

_TIMEOUT_VARIABLE = "GPUPROC_STALL_SECONDS"
_TIMEOUT_SECONDS = 120
# The timeout is extended by its own length for every this many bytes to read, encode or write.
_BYTES_PER_TIMEOUT = 128 << 20


def stall_timeout() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE) or _TIMEOUT_SECONDS
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{_TIMEOUT_VARIABLE} is a number of seconds above 0; got {text!r}")


@record
class HangDetector:
    """Watches one order. The caller gives the time that has passed, so that suspension is not counted.

    `skipped` are the bytes of a compressed stream that the worker may have to inflate before it can start.
    """

    status: WorkerStatus
    skipped: int = 0
    waited: float = 0
    _current: tuple[int, int] | None = None
    _processor_time: list[bytes] = field(default_factory=list)

    def has_hung(self, seconds: float, timeout: float) -> bool:
        current = self.status.current
        self.waited = self.waited + seconds if current == self._current else 0
        self._current = current
        if self.waited < timeout * (1 + (current[1] + self.skipped) / _BYTES_PER_TIMEOUT):
            return False
        if current[1] != COMPUTING:
            return True
        before, self._processor_time = self._processor_time, self.status.processor_time()
        if before and before == self._processor_time:
            return True
        self.waited = 0
        return False
