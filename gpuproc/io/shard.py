"""Splitting a run between processes that never talk to each other."""

import hashlib
import os

from gpuproc.core.errors import UsageError
from gpuproc.io.jobs import Jobs


def take_shard(jobs: Jobs, index: int, count: int) -> Jobs:
    """A file's shard depends on its relative path alone: not on the machine, nor on the other files."""
    if not 0 <= index < count:
        raise UsageError(f"there is no shard {index}/{count}: shards are I/N with I from 0 to N - 1")
    return Jobs.of(job for job in jobs if _stable_hash(job.relative) % count == index)


def _stable_hash(relative: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(relative)).digest()[:8], "big")
