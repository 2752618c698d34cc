"""Matching pictures on the GPU."""

import numpy as np

from gpuproc.core.spec import Array, ceil_div
from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import struct
from gpuproc.ops.audit.duplicates.features import (
    BASIS,
    BINS,
    FEATURES,
    LEAST_SIMILARITY,
    NO_MATCH,
    Thumbnails,
)
from gpuproc.ops.audit.records import FINGERPRINT

DESCRIBE, SEARCH, VERIFY = (
    Kernel(f"ops/audit/duplicates/{name}.cu", f"duplicates_{name}")
    for name in ("describe", "search", "verify")
)

# As in the kernels.
_THREADS, _WARP = 256, 32
_PICTURES = struct(("features", "u8"), ("rows", "u8"), ("count", "i4"))
_CANDIDATE = struct(("similarity", "i4"), ("position", "i4"))
# The most queries or thumbnails that are uploaded at once, and the most pictures that one launch searches.
_MOST_QUERIES, _MOST_SEARCHED = 1 << 15, 1 << 18
_BYTES_A_QUERY = FINGERPRINT.itemsize + FEATURES.itemsize + BINS * _CANDIDATE.itemsize + 8
_SLACK = 4096


class CudaMatcher:
    """Owns the GPU memory, which stays within `budget`. The GPU must be the thread's current one.

    The features of all the pictures stay on the GPU if they fit. Otherwise they are made again for each use.
    """

    def __init__(self, count: int, thumbnails: Thumbnails, gpu: Gpu, budget: int) -> None:
        self._thumbnails = thumbnails
        self._most_queries = max(min(count, _MOST_QUERIES, budget // 4 // _BYTES_A_QUERY), 1)
        fixed = self._most_queries * _BYTES_A_QUERY + _SLACK
        fitting = max((budget - fixed) // (FEATURES.itemsize + 4) // BINS, 1) * BINS
        self._most_searched = min(fitting, _MOST_SEARCHED)
        arena = gpu.allocate(fixed + min(count, fitting) * (FEATURES.itemsize + 4))
        self._lane = Lane(gpu, gpu.new_stream(), arena)
        self._basis = self._lane.upload(BASIS)
        self._resident = self._described(np.arange(count)) if count <= fitting else None

    def matches(self, queries: Array, base: Array, limits: Array) -> Array:
        parts = [
            slice(start, start + self._most_queries) for start in range(0, len(queries), self._most_queries)
        ]
        return np.concatenate([self._match(queries[part], base, limits[part]) for part in parts])

    def _match(self, queries: Array, base: Array, limits: Array) -> Array:
        lane = self._lane
        # A launch is also needed where there is nothing to search, to clear the candidates.
        firsts = range(0, max(limits[-1], 1), self._most_searched)
        with lane.scratch():
            own, ends = self._pictures(queries), lane.upload(limits)
            best = lane.allocate(len(queries) * BINS * _CANDIDATE.itemsize)
            blocks, least = ceil_div(len(queries), _THREADS) * BINS, np.int32(LEAST_SIMILARITY)
            for first in firsts:
                with lane.scratch():
                    part = self._pictures(base[first : first + self._most_searched])
                    lane.launch(SEARCH[()], blocks, _THREADS, own, ends, part, np.int32(first), least, best)
            for first in firsts:
                with lane.scratch():
                    part = self._pictures(base[first : first + self._most_searched])
                    lane.launch(VERIFY[()], len(queries) * BINS, _WARP, own, part, np.int32(first), best)
            positions = lane.download(best, _CANDIDATE)["position"].reshape(-1, BINS)
        return np.where(positions == NO_MATCH, positions, base[positions])

    def _pictures(self, numbers: Array) -> Array:
        features = self._resident or self._described(numbers)
        rows = self._lane.upload(numbers if self._resident else np.arange(len(numbers), dtype=np.int32))
        return np.array([(features.ptr, rows.ptr, len(numbers))], _PICTURES)

    def _described(self, numbers: Array) -> Buffer:
        lane = self._lane
        features = lane.allocate(len(numbers) * FEATURES.itemsize)
        for start in range(0, len(numbers), self._most_queries):
            with lane.scratch():
                part = self._thumbnails(numbers[start : start + self._most_queries])
                made = np.uint64(features.ptr + start * FEATURES.itemsize)
                lane.launch(DESCRIBE[()], len(part), _THREADS, lane.upload(part), self._basis, made)
        return features
