"""Splitting a run between processes that never talk to each other."""

import hashlib
import os

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.io.find.columns import sample_of
from gpuproc.io.jobs import Jobs
from gpuproc.io.packs import PackedJobs


def take_shard(jobs: Jobs, index: int, count: int) -> Jobs:
    """A file's shard depends on its relative path alone: not on the machine, nor on the other files.

    Into an archive go whole samples, and numbered archives are dealt out in turn.
    """
    if not 0 <= index < count:
        raise UsageError(f"there is no shard {index}/{count}: shards are I/N with I from 0 to N - 1")
    if not isinstance(jobs, PackedJobs):
        return jobs.take(np.flatnonzero([_stable_hash(each) % count == index for each in jobs.relatives]))
    if jobs.next_shard is None:
        return jobs.keeping(
            np.array([_stable_hash(sample_of(each)) % count == index for each in jobs.relatives])
        )
    is_ours = [number % count == index for number in range(len(jobs.packs))]
    return jobs.keeping(np.repeat(is_ours, [pack.end - pack.start for pack in jobs.packs]))


def _stable_hash(relative: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(relative)).digest()[:8], "big")
