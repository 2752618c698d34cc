"""The copies within a set of pictures, and those that it has in another set."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import FatalError
from gpuproc.core.spec import Array
from gpuproc.ops.audit.duplicates.features import NO_MATCH, Matcher, Thumbnails
from gpuproc.ops.audit.duplicates.grouping import best_matches, leaders_of
from gpuproc.ops.audit.fingerprints import Pictures
from gpuproc.ops.audit.records import BITS, FAULTS, MAP, flags_of
from gpuproc.ops.step import Hardware

_LEAKS_AT_ONCE = 1 << 15


class _Ranked(NamedTuple):
    """`originals` has the best picture with each one's pixels. Only those are `searched`, best first."""

    best_first: Array
    originals: Array
    searched: Array


def find_copies(
    own: Pictures, others: Pictures, min_side: int, hardware: Hardware
) -> tuple[Array, Array, Array]:
    """The pictures from the best to the worst, each one's leader, and its copy among `others` or NO_MATCH."""
    ours, theirs = _ranked(own, min_side), _ranked(others, min_side)
    leaders, leaked = np.arange(len(own)), np.full(len(own), NO_MATCH)
    # The matcher numbers the other set first.
    first, end = len(theirs.searched), len(theirs.searched) + len(ours.searched)

    def thumbnails(numbers: Array) -> Array:
        cut = numbers.searchsorted(first)
        found = own.thumbnails(ours.searched[numbers[cut:] - first])
        return np.concatenate([others.thumbnails(theirs.searched[numbers[:cut]]), found]) if cut else found

    if end > max(first, 1):
        with _matcher(end, thumbnails, hardware) as matcher:
            leaders[ours.searched] = ours.searched[leaders_of(matcher, first, end) - first]
            numbers = np.arange(end, dtype=np.int32)
            for start in range(first, end, _LEAKS_AT_ONCE):
                queries = numbers[start : start + _LEAKS_AT_ONCE]
                matches = best_matches(matcher, queries, numbers[:first])
                found = matches != NO_MATCH
                leaked[ours.searched[queries[found] - first]] = theirs.searched[matches[found]]
    if len(others):
        _, equal, their_equal = np.intersect1d(
            own.measures["digest"], others.measures["digest"], return_indices=True
        )
        leaked[ours.originals[equal]] = theirs.originals[their_equal]
    return ours.best_first, leaders[ours.originals], leaked[ours.originals]


def _ranked(pictures: Pictures, min_side: int) -> _Ranked:
    """In turn, these make a copy better: no fault, more pixels, colour, more detail, an earlier place."""
    measures = pictures.measures
    bits, pixels = flags_of(measures, min_side), measures["width"].astype(np.int64) * measures["height"]
    size = (bits & FAULTS != 0) * (1 << 62) - 2 * pixels + (bits & BITS["grey"] != 0)
    order = np.lexsort((~measures["detail"], size, measures["content"] == MAP))
    _, firsts, inverse = np.unique(measures["digest"][order], return_index=True, return_inverse=True)
    originals = np.empty_like(order)
    originals[order] = order[firsts[inverse]]
    # Blank pictures resemble each other, and so do masks. They are copies only if their pixels are equal.
    has_texture = (measures["content"] != MAP) & (bits & BITS["blank"] == 0)
    return _Ranked(order, originals, order[((originals == np.arange(len(order))) & has_texture)[order]])


@contextlib.contextmanager
def _matcher(count: int, thumbnails: Thumbnails, hardware: Hardware) -> Iterator[Matcher]:
    if (gpu := hardware.gpu) is None:
        from gpuproc.ops.audit.duplicates.cpu import CpuMatcher

        threads = ThreadPoolExecutor(hardware.cores, "gpuproc-match")
        try:
            yield CpuMatcher(count, thumbnails, threads)
        finally:
            threads.shutdown(cancel_futures=True)
        return
    from gpuproc.ops.audit.duplicates.cuda import CudaMatcher

    errors: tuple[type[Exception], ...] = MemoryError, *gpu.errors
    try:
        with gpu.activated():
            budget = min(hardware.memory or gpu.free_bytes(), gpu.free_bytes() // 2)
            yield CudaMatcher(count, thumbnails, gpu, budget * 11 // 12)
    except errors as error:
        raise FatalError(f"the search for duplicates failed ({' '.join(str(error).split())})") from error
