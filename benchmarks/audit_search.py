"""Finding the duplicates among many fingerprints, which are made up. It runs in a process of its own."""

import json
import sys
import time
from array import array
from collections.abc import Iterator

import numpy as np

from benchmarks import tables
from benchmarks.bench import Bench
from benchmarks.tables import Row, Section
from benchmarks.timing import finish

FINGERPRINTS = 1_300_000
TARGET_SECONDS = 15
# One in so many is a copy of the one before it.
_COPY_EVERY, _AT_ONCE = 10, 10_000
_LEAST_RECALL = 0.9


def _thumbnails(count: int, random: np.random.Generator) -> np.ndarray:
    """Noise with a photograph's spectrum. A copy is mirrored, with up to 10% cut from each side."""
    frequencies, centres = np.arange(28), (np.arange(32) + 0.5) / 32
    spectrum = 0.4 / np.hypot(*np.meshgrid(frequencies, frequencies)).clip(1)
    terms = random.integers(-127, 128, (count, 28, 28), np.int8) * spectrum.astype(np.float32)

    def waves(start: float = 0, end: float = 0) -> np.ndarray:
        return np.cos(np.pi * np.outer(start + centres * (1 - start - end), frequencies), dtype=np.float32)

    levels = waves() @ terms @ waves().T
    down, across = (waves(*random.uniform(0, 0.1, 2)) for _ in range(2))
    levels[1::_COPY_EVERY] = down @ terms[: count - 1 : _COPY_EVERY] @ across[::-1].T
    return (levels + 128).clip(0, 255).astype(np.uint8)


def search(count: int, device: str) -> Row:
    from gpuproc.engine.concluding import hardware_for
    from gpuproc.engine.settings import Settings
    from gpuproc.ops.audit.records import RECORD
    from gpuproc.ops.audit.step import Audit

    step, random = Audit(), np.random.default_rng(0)
    summary = step.summary()
    for start in range(0, count, _AT_ONCE):
        part = np.zeros(min(_AT_ONCE, count - start), RECORD)
        part["thumbnail"] = _thumbnails(len(part), random)
        part["digest"], part["detail"] = random.integers(1 << 63, size=(2, len(part)))
        part["width"], part["height"] = random.integers(200, 500, (2, len(part)))
        part["high"] = part["greatest"] = 255
        summary.records += part.tobytes()
    summary.names, summary.inputs = list(map(str, range(count))), array("q", range(count))
    started = time.perf_counter()
    groups = step.concluded(summary, [], hardware_for(Settings(device), count)).groups
    seconds = time.perf_counter() - started
    numbers = [sorted(map(int, group)) for group in groups]
    right = sum(group == [group[0], group[0] + 1] and group[0] % _COPY_EVERY == 0 for group in numbers)
    recall, wrong = right / len(range(1, count, _COPY_EVERY)), len(groups) - right
    problems = [f"{wrong:,} groups are false"] * bool(wrong) + [
        f"only {recall:.1%} of the copies were found"
    ] * (recall < _LEAST_RECALL)
    return {"files": count, "seconds": seconds, "recall": recall, "problems": problems}


def _measure(bench: Bench) -> Iterator[Row]:
    # The first is small, and compiles the code.
    for count in 100, max(bench.scaled(FINGERPRINTS), 100):
        child = bench.start("-m", "benchmarks.audit_search", count, bench.device)
        run = finish(child, 2 * bench.timeout, cards=bench.cards, watch_host=True)
    yield {"label": "duplicates among fingerprints"} | run.figures() | run.records()[0]


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        target = tables.against(f"{TARGET_SECONDS} s", row["seconds"] <= TARGET_SECONDS)
        memory = tables.host_memory_cell(row["host_bytes"]), tables.memory_cell(row["gpu_bytes"])
        found = f"{row['recall']:.1%}", "; ".join(row["problems"]) or "no false group"
        return [row["label"], f"{row['files']:,}", f"{row['seconds']:.2f}", target, *memory, *found]

    header = [
        "job",
        "fingerprints",
        "seconds",
        "target",
        "host memory",
        "GPU memory",
        "copies found",
        "checks",
    ]
    note = (
        "The time runs from fingerprints in memory to the groups, and includes starting CUDA. They are noise"
        f" with a photograph's spectrum. One in {_COPY_EVERY} is a cropped and mirrored copy of another."
    )
    return f"{tables.markdown_table(header, map(cells, rows))}\n\n{note}"


SECTION = Section("audit-search", "Finding duplicates", _measure, table)

if __name__ == "__main__":
    print(json.dumps(search(int(sys.argv[1]), sys.argv[2])))
