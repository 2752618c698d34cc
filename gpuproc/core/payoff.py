"""Whether to load Numba, for work that can also be done without it, more slowly and with the same result."""

import sys

# Importing it, and loading a first function from its cache.
_LOADING_SECONDS = 0.7
# So that one large file among the first few does not decide.
_DOUBT_FILES = 4

_expected_files = 0.0


def expect_files(count: float) -> None:
    """Say about how many files this process will get."""
    global _expected_files
    _expected_files = count


class Payoff:
    """For one kind of work."""

    def __init__(self) -> None:
        self._files, self._seconds = 0, 0.0

    def numba_pays(self, seconds_saved: float) -> bool:
        """`seconds_saved` is about what it would save on the file in hand."""
        self._files += 1
        self._seconds += seconds_saved
        to_come = self._seconds / (self._files + _DOUBT_FILES) * (_expected_files - self._files)
        return "numba" in sys.modules or max(self._seconds, to_come) > _LOADING_SECONDS
