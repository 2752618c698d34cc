"""Telling a worker that hangs from one that is slow."""

import os
from dataclasses import dataclass, field

from gpuproc.core.errors import UsageError
from gpuproc.engine.workers.heartbeat import COMPUTING, WorkerStatus

_PATIENCE_VARIABLE = "GPUPROC_STALL_SECONDS"
_PATIENCE_SECONDS = 120
# A file gets as long again for each so many bytes that it has to read, code or write.
_BYTES_A_PATIENCE = 128 << 20


def patience() -> float:
    text = os.environ.get(_PATIENCE_VARIABLE) or _PATIENCE_SECONDS
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{_PATIENCE_VARIABLE} is a number of seconds above 0; got {text!r}")


@dataclass(slots=True)
class HangDetector:
    """Over one order. It is told the time that has passed, so that a suspended run blames nobody."""

    status: WorkerStatus
    waited: float = 0
    _doing: tuple[int, int] | None = None
    _processor_time: list[bytes] = field(default_factory=list)

    def has_hung(self, seconds: float, patience: float) -> bool:
        doing = self.status.doing
        self.waited = self.waited + seconds if doing == self._doing else 0
        self._doing = doing
        if self.waited < patience * (1 + doing[1] / _BYTES_A_PATIENCE):
            return False
        if doing[1] != COMPUTING:
            return True
        before, self._processor_time = self._processor_time, self.status.processor_time()
        if before and before == self._processor_time:
            return True
        self.waited = 0
        return False
