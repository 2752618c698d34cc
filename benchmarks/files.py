"""Making and deleting tens of gigabytes of files on every core."""

import multiprocessing
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

CORES = len(os.sched_getaffinity(0))

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_FEW_FILES = 128

# Inherited by the forked workers, so that neither the function nor the items need be pickled.
_task: tuple[Callable[[Any], Any], Sequence[Any]]


def in_parallel(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """In order, with a process on every core. It forks, so call it while no other thread is at work."""
    global _task
    if (shares := min(CORES, len(items))) <= 1:
        return [work(item) for item in items]
    _task = work, items
    outcomes: list[Any] = [None] * len(items)
    with ProcessPoolExecutor(shares, multiprocessing.get_context("fork")) as pool:
        parts = [slice(first, None, shares) for first in range(shares)]
        for part, done in zip(parts, pool.map(_do_part, parts), strict=True):
            outcomes[part] = done
    return outcomes


def _do_part(part: slice) -> list[Any]:
    work, items = _task
    return [work(item) for item in items[part]]


def names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []


def listing(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(names_in(folder))]


def jpegs_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def mean_bytes(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths) // max(1, len(paths))


def delete(folder: Path) -> None:
    paths = [f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names]
    if len(paths) > _FEW_FILES:
        in_parallel(os.unlink, paths)
    shutil.rmtree(folder, ignore_errors=True)


def touch_space(folder: Path, size: int) -> None:
    """Write and delete `size` bytes.

    A virtual machine's memory is slow on first use, which would count against the side that is timed first.
    """
    block = bytes(1 << 20)

    def fill(path: Path) -> None:
        with open(path, "wb") as file:
            for _ in range(size // len(block) // CORES):
                file.write(block)

    folder.mkdir()
    paths = [folder / str(index) for index in range(CORES)]
    in_parallel(fill, paths)
    in_parallel(os.unlink, paths)
    folder.rmdir()
