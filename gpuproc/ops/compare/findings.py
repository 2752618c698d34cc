"""What a comparison finds in one pair, and in many."""

import math
from typing import NamedTuple, Self


class Difference(NamedTuple):
    """`differing` counts pixels. `ssim` is None for unequal images that are smaller than its window.

    `passed` says whether the pair is within the limits.
    """

    psnr: float
    ssim: float | None
    max_diff: float
    differing: int
    passed: bool


class Extreme(NamedTuple):
    value: float
    input: str


class Differences:
    """Of `files` pairs, `equal` have no difference and `passed` are within the limits.

    `worst` has the least psnr and ssim and the greatest max_diff of the others, each with its file.
    """

    def __init__(self) -> None:
        self.files = self.equal = self.passed = 0
        # The least key is the worst, and a tie goes to the earlier file.
        self._worst: dict[str, tuple[float, int, Extreme]] = {}

    def add(self, index: int, path: str, finding: Difference) -> None:
        self.files += 1
        self.equal += not finding.differing
        self.passed += finding.passed
        for name, sign in _SIGNS.items() if finding.differing else ():
            if (value := getattr(finding, name)) is not None:
                self._offer(name, (sign * value, index, Extreme(value, path)))

    def merge(self, other: Self) -> None:
        self.files += other.files
        self.equal += other.equal
        self.passed += other.passed
        for name, entry in other._worst.items():
            self._offer(name, entry)

    @property
    def worst(self) -> dict[str, Extreme]:
        return {name: self._worst[name][-1] for name in _SIGNS if name in self._worst}

    def _offer(self, name: str, entry: tuple[float, int, Extreme]) -> None:
        self._worst[name] = min(self._worst.get(name, entry), entry)


_SIGNS = {"psnr": 1, "ssim": 1, "max_diff": -1}


def psnr_of(mean_square: float, data_range: float) -> float:
    return 20 * math.log10(data_range) - 10 * math.log10(mean_square) if mean_square else math.inf
