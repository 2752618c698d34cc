"""Making and deleting tens of gigabytes of files on every core."""

import os
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

CORES = len(os.sched_getaffinity(0))

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """In order. Each thread takes one share, because a task per small file costs more than the file."""
    listed = list(items)
    with ThreadPoolExecutor(CORES) as pool:
        shares = list(pool.map(lambda first: [work(item) for item in listed[first::CORES]], range(CORES)))
    return [shares[index % CORES][index // CORES] for index in range(len(listed))]


def listing(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder))] if folder.is_dir() else []


def total_bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def delete(folder: Path) -> None:
    in_parallel(os.unlink, [Path(parent, name) for parent, _, names in os.walk(folder) for name in names])
    shutil.rmtree(folder, ignore_errors=True)


def touch_space(folder: Path, size: int) -> None:
    """Write and delete `size` bytes.

    A virtual machine's memory is slow on first use, which would count against the side that is timed first.
    """
    block = bytes(1 << 20)

    def fill(index: int) -> None:
        with open(folder / str(index), "wb") as file:
            for _ in range(size // len(block) // CORES):
                file.write(block)

    folder.mkdir()
    in_parallel(fill, range(CORES))
    delete(folder)
