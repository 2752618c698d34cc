"""The score of a whole set."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from gpuproc.ops.score.figures import Figures, Rules, Sums

WORST_FILES = 5
# Numbers are added as whole multiples of 2 ** -_BITS, so that the order of the files changes no digit.
_BITS = 96


class Worst(NamedTuple):
    input: str
    d1: float
    epe: float | None


class Totals:
    """`pooled` is over all pixels, and `mean` is the mean of the files' figures.

    Both are None unless every file was scored. `worst` has the files of the highest D1, then error.
    """

    def __init__(self, rules: Rules) -> None:
        self.files = self.unscored = 0
        self._rules = rules
        self._sums: Counter[tuple[int, int]] = Counter()
        self._figures: Counter[str] = Counter()
        self._files_with: Counter[str] = Counter()
        self._ranked: list[tuple[float, float, int, Worst]] = []

    def add(self, index: int, path: str, finding: Figures) -> None:
        self.files += 1
        for selection, sums in enumerate(finding.sums):
            for position, number in enumerate(sums.flat()):
                self._sums[selection, position] += _fixed(number)
        for name, value in finding.row.items():
            if value is not None:
                self._figures[name] += _fixed(value)
                self._files_with[name] += 1
        if finding.count:
            epe = math.inf if finding.epe is None else finding.epe
            self._rank([(-finding.d1, -epe, index, Worst(path, finding.d1, finding.epe))])

    def merge(self, other: Self) -> None:
        self.files += other.files
        self._sums.update(other._sums)
        self._figures.update(other._figures)
        self._files_with.update(other._files_with)
        self._rank(other._ranked)

    def expect(self, files: int) -> None:
        self.unscored = files - self.files

    @property
    def pooled(self) -> Figures | None:
        if self.unscored or not self.files:
            return None
        selections, numbers = (last + 1 for last in max(self._sums))
        rows = [[self._sums[row, at] / (1 << _BITS) for at in range(numbers)] for row in range(selections)]
        return self._rules.figures([Sums.from_flat(row) for row in rows])

    @property
    def mean(self) -> Figures | None:
        if self.unscored or not self.files:
            return None
        means = {name: self._figures[name] / (files << _BITS) for name, files in self._files_with.items()}
        return Figures({name: means.get(name) for name in self._rules.blank().row})

    @property
    def worst(self) -> list[Worst]:
        return [entry[-1] for entry in self._ranked]

    def _rank(self, entries: Iterable[tuple[float, float, int, Worst]]) -> None:
        self._ranked = sorted([*self._ranked, *entries])[:WORST_FILES]


def _fixed(number: float) -> int:
    return int(math.ldexp(number, _BITS))
