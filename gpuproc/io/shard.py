"""Splitting a run between processes that never talk to each other."""

import hashlib
import os
from itertools import compress

from gpuproc.core.errors import UsageError
from gpuproc.io.jobs import Jobs


def take_shard(jobs: Jobs, index: int, count: int) -> Jobs:
    """A file's shard depends on its relative path alone: not on the machine, nor on the other files."""
    if not 0 <= index < count:
        raise UsageError(f"there is no shard {index}/{count}: shards are I/N with I from 0 to N - 1")
    taken = [_stable_hash(relative) % count == index for relative in jobs.relatives]
    outputs = None if jobs.outputs is None else list(compress(jobs.outputs, taken))
    return Jobs(list(compress(jobs.paths, taken)), list(compress(jobs.relatives, taken)), outputs)


def _stable_hash(relative: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(relative)).digest()[:8], "big")
