"""What is computed from a thumbnail to find its copies, and what both devices offer for that."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.audit.records import FINGERPRINT

# `Features` of features.cuh. The second descriptor is that of the transposed picture.
FEATURES = np.dtype(
    [
        ("descriptors", "i1", (2, 80)),
        ("fine", "i1", (32, 32)),
        ("coarse", "i1", (16, 16)),
        ("fingerprint", FINGERPRINT),
        ("ground", "u1"),
        ("backdrop", "u1"),
        ("padding", "u1", 14),
    ]
)
# The pictures that are searched are dealt into bins, and the most similar one of each bin is verified.
BINS = 16
NO_MATCH = -1

# Gives a FINGERPRINT for each of the pictures with these numbers.
Thumbnails = Callable[[Array], Array]


class Matcher(Protocol):
    def matches(self, queries: Array, base: Array, limits: Array) -> Array:
        """For each query and each bin, a picture of `base` that the query is a copy of, or NO_MATCH.

        All are sorted 32-bit integers. A query is compared with the first `limits` pictures of `base`.
        """


def _basis() -> Array:
    """Polynomials of degree 0 to 3 under a Hann window. The last three ignore a constant."""
    x = (np.arange(31) - 15) / 31
    root = np.cos(np.pi * x)[:, None]
    polynomials, factors = np.linalg.qr(root * x[:, None] ** np.arange(4))
    rows = (root * polynomials * np.sign(factors.diagonal())).T
    return np.ascontiguousarray(np.rint(200 * rows / np.linalg.norm(rows, axis=1, keepdims=True)), np.int32)


BASIS = _basis()
# A descriptor is 128 long, so this is a cosine of 0.58. Less similar pairs are not verified.
LEAST_SIMILARITY = 9500
