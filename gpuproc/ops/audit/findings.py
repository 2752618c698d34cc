"""What audit finds in one picture, and in a whole set."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.audit import records
from gpuproc.ops.audit.fingerprints import Fingerprints, Pictures
from gpuproc.ops.audit.records import BITS, FAULTS, MAP, MEASURES, NAMES
from gpuproc.ops.step import Hardware


class PictureAudit:
    """One picture's `width`, `height`, `sharpness` (0 to 100), `brightness` (0 to 255), `phash` and `flags`.

    The flags `duplicate` and `leak` are known only when the whole set is.
    """

    __slots__ = "_bits", "_min_side", "record"

    def __init__(self, record: bytes, min_side: int, bits: int = 0) -> None:
        self.record, self._min_side, self._bits = record, min_side, bits

    @property
    def _measures(self) -> Array:
        return np.frombuffer(self.record, MEASURES, 1)

    @property
    def width(self) -> int:
        return self._measures["width"].item()

    @property
    def height(self) -> int:
        return self._measures["height"].item()

    @property
    def sharpness(self) -> float:
        return records.sharpness(self._measures).item()

    @property
    def brightness(self) -> float:
        return records.brightness(self._measures).item()

    @property
    def phash(self) -> str:
        return f"{self._measures['phash'].item():016x}"

    @property
    def flags(self) -> tuple[str, ...]:
        return NAMES[self._bits or records.flags_of(self._measures, self._min_side).item()]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PictureAudit) and (self.record, self.flags) == (other.record, other.flags)

    def __repr__(self) -> str:
        return f"PictureAudit({', '.join(f'{name}={getattr(self, name)!r}' for name in FIELDS)})"


FIELDS = "width", "height", "sharpness", "brightness", "phash", "flags"


class AuditFindings:
    """What was found in a set. `findings[input]` is one's PictureAudit, and iterating gives the inputs.

    files: the number of pictures that were measured.
    failures: each input that could not be read, with the cause.
    flags: the number of pictures with each flag.
    groups: lists of copies, each with the one to keep first.
    leaks: pairs of an input and its copy in the other set.
    kept: the inputs with no flag but grey. A mask or a depth map is kept if its picture is.

    The arrays have a row for each picture. `leaders` has the number of the first of its group, and `leaked`
    that of its copy in `others`, or -1. `members` has the numbers of each map's pictures, where the failures
    are numbered last.
    """

    def __init__(
        self,
        own: Fingerprints,
        others: Fingerprints,
        failures: list[tuple[str, str]],
        min_side: int,
        hardware: Hardware,
    ) -> None:
        # A worker has no use for these.
        from gpuproc.ops.audit.duplicates.copies import find_copies
        from gpuproc.ops.audit.members import pictures_of_members

        self.pictures, self.others, self.min_side = Pictures(own), Pictures(others), min_side
        self.files, self.failures = len(self.pictures), failures
        content, paths = self.pictures.measures["content"], [*self.pictures.names, *dict(failures)]
        self.members = pictures_of_members(paths, (content == MAP).tolist())
        # Some masks are known only by their pictures. They are not blank, and no picture is a copy of one.
        content[[member for member in self.members if member < self.files]] = MAP
        self.bits = records.flags_of(self.pictures.measures, min_side)
        self._best_first, self.leaders, self.leaked = find_copies(
            self.pictures, self.others, min_side, hardware
        )
        self.bits += BITS["duplicate"] * (self.leaders != np.arange(self.files))
        self.bits += BITS["leak"] * (self.leaked >= 0)
        self.flags = {name: int(np.count_nonzero(self.bits & bit)) for name, bit in BITS.items()}

    @cached_property
    def grouped(self) -> tuple[Array, Array]:
        """The numbers of the pictures that are in groups, end to end, and the bounds of the groups."""
        sizes = np.bincount(self.leaders, minlength=self.files)
        members = self._best_first[sizes[self.leaders[self._best_first]] > 1]
        order = np.lexsort((self.leaders[members] != members, self.leaders[members]))
        return members[order], np.append(0, sizes[sizes > 1].cumsum())

    @cached_property
    def groups(self) -> list[list[str]]:
        members, bounds = self.grouped
        names = self.names_of(members)
        return [names[start:end] for start, end in pairwise(bounds.tolist())]

    @cached_property
    def leaks(self) -> list[tuple[str, str]]:
        found = np.flatnonzero(self.leaked >= 0)
        copies = map(self.others.names.__getitem__, self.leaked[found].tolist())
        return list(zip(self.names_of(found), copies, strict=True))

    @cached_property
    def is_kept(self) -> Array:
        is_kept = np.append(self.bits & FAULTS == 0, np.zeros(len(self.failures), bool))
        for member, pictures in self.members.items():
            if member >= self.files:
                is_kept[pictures] = False
        for member, pictures in self.members.items():
            is_kept[member] = any(map(is_kept.__getitem__, pictures))
        return is_kept[: self.files]

    @property
    def kept(self) -> list[str]:
        return self.names_of(np.flatnonzero(self.is_kept))

    def names_of(self, numbers: Array) -> list[str]:
        return list(map(self.pictures.names.__getitem__, numbers.tolist()))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.pictures.names)}

    def __getitem__(self, name: str) -> PictureAudit:
        number = self._numbers[name]
        record = (
            self.pictures.measures[number].tobytes() + self.pictures.thumbnails(np.array([number])).tobytes()
        )
        return PictureAudit(record, self.min_side, int(self.bits[number]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.pictures.names)

    def __repr__(self) -> str:
        return (
            f"AuditFindings(files={self.files}, flags={ {name: n for name, n in self.flags.items() if n} })"
        )
