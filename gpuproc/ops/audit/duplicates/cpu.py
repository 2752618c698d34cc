"""Matching pictures on the CPU, with a thread on each core."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array
from gpuproc.ops.audit.duplicates.features import (
    BASIS,
    BINS,
    FEATURES,
    LEAST_SIMILARITY,
    NO_MATCH,
    Thumbnails,
)

_DESCRIBE, _SEARCH, _VERIFY = (
    Loop(f"gpuproc.ops.audit.duplicates.{name}_loops", f"make_{name}")
    for name in ("describe", "search", "verify")
)
# The queries of one task. Their descriptors and sums stay in the first-level cache.
_LANES = 64
_PICTURES_A_TASK = 1024


class CpuMatcher:
    """Owns the features of all the pictures."""

    def __init__(self, count: int, thumbnails: Thumbnails, threads: ThreadPoolExecutor) -> None:
        self._threads, self._features = threads, np.zeros(count, FEATURES)
        list(threads.map(partial(self._describe, thumbnails), range(0, count, _PICTURES_A_TASK)))

    def matches(self, queries: Array, base: Array, limits: Array) -> Array:
        parts = [slice(start, start + _LANES) for start in range(0, len(queries), _LANES)]
        found = self._threads.map(lambda part: self._match(queries[part], base, limits[part]), parts)
        return np.concatenate(list(found))

    def _describe(self, thumbnails: Thumbnails, start: int) -> None:
        made = self._features[start : start + _PICTURES_A_TASK]
        made["fingerprint"] = fingerprints = thumbnails(np.arange(start, start + len(made)))
        scratch = np.empty((4, 1024), np.int32)
        _DESCRIBE((), fingerprints.view(np.uint8), len(made), BASIS, *scratch, made.view(np.int8))

    def _match(self, queries: Array, base: Array, limits: Array) -> Array:
        features, count = self._features.view(np.int8), len(queries)
        terms, ends = np.zeros((80, _LANES), np.float32), np.zeros(_LANES, np.int32)
        terms[:, :count] = self._features["descriptors"][queries, 0].T
        ends[:count] = limits
        scores = np.full((BINS, _LANES), LEAST_SIMILARITY, np.float32)
        best, sums = np.full((BINS, _LANES), NO_MATCH, np.int32), np.empty(8 * _LANES, np.float32)
        _SEARCH((_LANES,), terms, ends, features, base, int(limits[-1]), sums, scores, best)
        positions = np.ascontiguousarray(best.T[:count])
        found = np.where(positions == NO_MATCH, positions, base[positions])
        scratch = np.empty(1280, np.int8), np.empty(512, np.int64), np.empty(18), np.empty(1024, np.int8)
        if (found != NO_MATCH).any():  # A few unlike pictures do not wait for the compiler.
            _VERIFY((), features, queries, count, found, *scratch)
        return found
