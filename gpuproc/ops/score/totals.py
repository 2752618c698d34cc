"""The score of a whole set."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

from gpuproc.ops.score.depth_figures import DepthFigures, DepthRules, DepthSums, WorstDepths
from gpuproc.ops.score.figures import Figures, Rules, Sums, Worst

WORST_FILES = 5
# Numbers are added as whole multiples of 2 ** -_BITS, so that the order of the files changes no digit.
_BITS = 96

# Two keys that put the worst file first, the file's index, and what is reported of it.
_Ranked = tuple[float, float, int, Worst | WorstDepths]


class Totals:
    """`pooled` is over all pixels, and `mean` is the mean of the files' figures.

    Both are None unless every file was scored. `worst` has the files of the highest D1, or abs_rel.
    """

    def __init__(self) -> None:
        self.files = self.unscored = 0
        # The findings bring them, since the inputs' kind decides which figures there are.
        self._rules: Rules | DepthRules | None = None
        self._sums: Counter[tuple[int, int]] = Counter()
        self._figures: Counter[str] = Counter()
        self._files_with: Counter[str] = Counter()
        self._ranked: list[_Ranked] = []

    def add(self, index: int, path: str, finding: Figures | DepthFigures) -> None:
        self.files += 1
        self._rules = finding.rules
        selections: Iterable[Sums | DepthSums] = finding.sums
        for selection, sums in enumerate(selections):
            for position, number in enumerate(sums.flat()):
                self._sums[selection, position] += _fixed(number)
        for name, value in finding.row.items():
            if value is not None:
                self._figures[name] += _fixed(value)
                self._files_with[name] += 1
        if finding.count:
            worst = finding.rules.worst(path, finding)
            first, second = (-math.inf if error is None else -error for error in worst[1:])
            self._rank([(first, second, index, worst)])

    def merge(self, other: Self) -> None:
        self.files += other.files
        self._rules = self._rules or other._rules
        self._sums.update(other._sums)
        self._figures.update(other._figures)
        self._files_with.update(other._files_with)
        self._rank(other._ranked)

    def expect(self, files: int) -> None:
        self.unscored = files - self.files

    @property
    def pooled(self) -> Any:
        if self.unscored or self._rules is None:
            return None
        selections, numbers = (last + 1 for last in max(self._sums))
        rows = [[self._sums[row, at] / (1 << _BITS) for at in range(numbers)] for row in range(selections)]
        return self._rules.pooled(rows)

    @property
    def mean(self) -> Any:
        if self.unscored or self._rules is None:
            return None
        means = {name: self._figures[name] / (files << _BITS) for name, files in self._files_with.items()}
        blank = self._rules.blank()
        return type(blank)({name: means.get(name) for name in blank.row})

    @property
    def worst(self) -> list[Worst | WorstDepths]:
        return [entry[-1] for entry in self._ranked]

    def _rank(self, entries: Iterable[_Ranked]) -> None:
        self._ranked = sorted([*self._ranked, *entries])[:WORST_FILES]


def _fixed(number: float) -> int:
    return int(math.ldexp(number, _BITS))
