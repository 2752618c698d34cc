"""The corpus on disk: a few originals of each kind and many copies, kept from one command to the next."""

import os
import shutil
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from benchmarks import corpus
from benchmarks.files import delete, in_parallel, listing, mean_bytes, names_in, touch_space

Finding = TypeVar("Finding")

_USABLE_SHARE_OF_SPACE = 0.95
# What the timed processes need themselves.
_USABLE_SHARE_OF_MEMORY = 0.85


def stem_of(index: int) -> str:
    return f"{index:07}"


@dataclass(frozen=True)
class Inputs:
    """A folder of `count` files, each of which repeats one of the originals."""

    folder: Path
    originals: Sequence[Path]
    count: int

    def __len__(self) -> int:
        return self.count

    def original_of(self, index: int) -> int:
        """Each round of the originals starts somewhere else, so that outputs swapped at any distance show."""
        turn = index // len(self.originals)
        return (index + (turn and zlib.crc32(turn.to_bytes(4)))) % len(self.originals)

    def name(self, index: int) -> str:
        return stem_of(index) + self.originals[self.original_of(index)].suffix

    def expectations(self, references: Sequence[Path]) -> dict[str, Path]:
        """Each output's name, with the result for the original that its input repeats.

        `references` are in the order of the originals. Several results of one are named STEM_SOMETHING.
        """
        results = [
            [(path.name.removeprefix(stem), path) for path in paths]
            for stem, paths in groupby(references, lambda path: path.stem.partition("_")[0])
        ]
        return {
            stem_of(index) + ending: path
            for index in range(self.count)
            for ending, path in results[self.original_of(index)]
        }

    def by_name(self, findings: Sequence[Finding], suffixes: Sequence[str]) -> dict[str, Finding]:
        """Both arguments have an entry for each original."""
        originals = enumerate(map(self.original_of, range(self.count)))
        return {stem_of(index) + suffixes[original]: findings[original] for index, original in originals}

    def fill(self, first: int = 0, copy: Callable[[str, str], object] = shutil.copyfile) -> None:
        """Copies by default, because links would be read from the processor's cache."""
        self.folder.mkdir(parents=True, exist_ok=True)
        sources = [str(original) for original in self.originals]

        def place(index: int) -> None:
            copy(sources[self.original_of(index)], f"{self.folder}/{self.name(index)}")

        in_parallel(place, range(first, self.count))


def write_originals(folder: Path, write: Callable[[Path, int], None], count: int) -> list[Path]:
    """The folder appears only when it is complete, so one that exists is used as it is."""
    if not folder.exists():
        unfinished = folder.with_name(f"{folder.name}.unfinished")
        unfinished.mkdir(parents=True, exist_ok=True)
        in_parallel(lambda index: write(unfinished / stem_of(index), index), range(count))
        unfinished.rename(folder)
    return listing(folder)


class Store:
    """`scratch` is for what one command makes. All else under `root` is used again."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = root / "scratch"
        self._most_used = 0

    def originals(self, kind: str, distinct: int) -> list[Path]:
        folder = self.root / "originals" / f"{kind}-{distinct}"
        return write_originals(folder, corpus.KINDS[kind].write, distinct)

    def copies(self, originals: Sequence[Path], count: int, output_size: int) -> Inputs:
        """A folder of `count` copies, or of as many as fit beside outputs of `output_size` bytes each."""
        home = self.root / "copies" / originals[0].parent.name
        # Written last, so that files which an interruption left half copied are copied again.
        tally = home / "count"
        held = int(tally.read_text() or 0) if tally.exists() else 0
        size = mean_bytes(originals)

        def needed(files: int) -> int:
            return max(0, files - held) * size + files * output_size

        others = sorted(set(listing(home.parent)) - {home}, key=os.path.getmtime)
        while others and needed(count) > self._room():
            delete(self.scratch / "parts")
            (others[0] / "count").unlink(missing_ok=True)
            delete(others.pop(0))
        if needed(count) > (room := self._room()):
            fitting = next((files for files in range(count, 0, -1) if needed(files) <= room), 1)
            print(f"{self.root} has room for {fitting:,} of {count:,} files", file=sys.stderr, flush=True)
            count = fitting
        inputs = Inputs(home / "files", originals, count)
        if held < count:
            inputs.fill(held)
            tally.write_text(str(count))
        if (used := shutil.disk_usage(self.root).used + count * output_size) > self._most_used:
            touch_space(self.scratch / "space", count * output_size)
            self._most_used = used
        return self.first(inputs, count)

    def first(self, inputs: Inputs, count: int) -> Inputs:
        """A folder of just the first `count` files: links, each to a copy of its own."""
        if len(names_in(inputs.folder)) == count:
            return inputs
        folder = self.scratch / "parts" / f"{inputs.originals[0].parent.name}-{count}"
        if not folder.exists():
            folder.mkdir(parents=True)
            names = [inputs.name(index) for index in range(count)]
            in_parallel(lambda name: os.link(f"{inputs.folder}/{name}", f"{folder}/{name}"), names)
        return replace(inputs, folder=folder, count=count)

    def _room(self) -> float:
        """A file system in memory may claim more room than there is memory."""
        kib = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
        free = shutil.disk_usage(self.root).free
        return min(_USABLE_SHARE_OF_SPACE * free, _USABLE_SHARE_OF_MEMORY * int(kib) * 1024)
