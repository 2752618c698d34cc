"""Groups of copies. Each picture of a group was verified against its first, so no chain joins unlike ones.

Pictures are numbered from the best. A picture joins a better one that it matches, if that one leads a group.
Otherwise it leads its own. Only the leaders are searched, so many copies of one picture cost little.
"""

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.audit.duplicates.features import NO_MATCH, Matcher

# The pictures are taken in blocks. The first is small, in case they are all copies of one.
_FIRST_BLOCK, _LARGEST_BLOCK = 256, 1 << 15


def best_matches(matcher: Matcher, queries: Array, base: Array) -> Array:
    """For each query, the best picture of `base` that it is a copy of, or NO_MATCH."""
    if not (len(queries) and len(base)):
        return np.full(len(queries), NO_MATCH, np.int32)
    limits = np.full(len(queries), len(base), np.int32)
    return matcher.matches(queries, base, limits).view(np.uint32).min(axis=1).view(np.int32)


def leaders_of(matcher: Matcher, first: int, end: int) -> Array:
    """The leader of each picture from `first` up to `end`, which may be that picture."""
    leaders = np.full(end, NO_MATCH, np.int32)
    numbers = np.arange(end, dtype=np.int32)
    block, size = numbers[:0], _FIRST_BLOCK
    taken = first
    while len(block) or taken < end:
        more = numbers[taken : taken + max(size - len(block), 0)]
        block, taken, size = np.concatenate([block, more]), taken + len(more), min(2 * size, _LARGEST_BLOCK)
        leaders[block] = best_matches(matcher, block, numbers[leaders == numbers])
        block = block[leaders[block] == NO_MATCH]
        _group_block(matcher, block, leaders)
        # A picture whose leader has joined another group is searched again. Only then, as in a slow pan, can
        # it join a worse leader.
        block = block[leaders[leaders[block]] != leaders[block]]
        leaders[block] = NO_MATCH
    return leaders[first:]


def _group_block(matcher: Matcher, block: Array, leaders: Array) -> None:
    leaders[block] = queries = block
    while len(queries):
        matches = np.sort(
            matcher.matches(queries, block, block.searchsorted(queries).astype(np.int32)), axis=1
        )
        rows, bins = np.nonzero(matches != NO_MATCH)
        joined: dict[int, int] = {}
        for query, match in zip(queries[rows].tolist(), matches[rows, bins].tolist(), strict=True):
            if match not in joined:
                joined.setdefault(query, match)
        leaders[list(joined)] = list(joined.values())
        # A picture that matched only followers is searched again, since one of them may have hidden a leader.
        queries = queries[matches[:, -1] != NO_MATCH]
        queries, block = queries[leaders[queries] == queries], block[leaders[block] == block]
