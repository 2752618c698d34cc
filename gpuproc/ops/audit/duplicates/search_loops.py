"""The most similar picture of each bin, as a native loop. search.cu explains it."""

from collections.abc import Callable
from typing import Any

from numba import float32, njit

BINS, TERMS, FEATURE_BYTES = 16, 80, 2608


def make_search(lanes: int) -> Callable[..., None]:
    """The innermost loop is over `lanes` queries, so that it is vectorised. Floats hold the sums exactly."""

    @njit(error_model="numpy", fastmath={"contract"})
    def add_products(queries: Any, features: Any, start: int, first: int, sums: Any, to: int) -> None:
        a, b, c, d, e = (
            float32(features[start]),
            float32(features[start + 1]),
            float32(features[start + 2]),
            float32(features[start + 3]),
            float32(features[start + 4]),
        )
        for lane in range(lanes):
            at = first * lanes + lane
            part = a * queries[at] + b * queries[at + lanes] + c * queries[at + 2 * lanes]
            sums[to + lane] += part + d * queries[at + 3 * lanes] + e * queries[at + 4 * lanes]

    def search(
        queries: Any, limits: Any, features: Any, base: Any, count: int, sums: Any, scores: Any, best: Any
    ) -> None:
        """`queries` has a row for each term. `scores` and `best` have a row for each bin."""
        for position in range(count):
            for at in range(8 * lanes):
                sums[at] = 0
            for part in range(2 * TERMS // 5):
                start = base[position] * FEATURE_BYTES + 5 * part
                add_products(queries, features, start, 5 * part % TERMS, sums, part // 4 * lanes)
            row = position % BINS * lanes
            for lane in range(lanes):
                score = scores[row + lane]
                for at in (lane, 4 * lanes + lane):
                    even, x, y, both = sums[at], sums[at + lanes], sums[at + 2 * lanes], sums[at + 3 * lanes]
                    score = max(score, even + max(abs(x + y) + both, abs(x - y) - both))
                is_better = (score > scores[row + lane]) & (position < limits[lane])
                scores[row + lane] = score if is_better else scores[row + lane]
                best[row + lane] = position if is_better else best[row + lane]

    return search
