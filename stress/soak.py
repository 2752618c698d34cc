"""Unattended work: damaged files among sound ones, and one huge image among small ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from benchmarks import checks, corpus, store, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import TILE
from benchmarks.files import in_parallel, listing
from benchmarks.tables import NOT_MEASURED, Row, Section
from stress import mixed

_MIXED_FILES, _MIXED_ORIGINALS, _DAMAGED_SHARE = 20_000, 1000, 0.01
_GIANT_HEIGHT, _GIANT_WIDTH, _THUMBNAILS_BESIDE_IT, _GIANT_BUDGET_GIB = 12_288, 16_384, 2000, 1


@dataclass
class _MixedCorpus:
    """`first_errors` and the folder `first_output` are the first run's, which the others must match."""

    folder: Path
    files: int
    damaged: dict[str, str]
    expected: dict[str, Path]
    first_output: Path
    first_errors: dict[str, str] | None = None


def measure_mixed(bench: Bench) -> Iterator[Row]:
    root, files = bench.folder / "mixed", max(2 * mixed.VARIETIES, bench.scaled(_MIXED_FILES))
    originals = store.write_originals(root / "originals", mixed.write_original, min(files, _MIXED_ORIGINALS))
    bench.untimed("pyrdown", root / "originals", "-o", root / "references", "--device", "cpu")
    inputs = store.Inputs(root / "files", originals, files)
    inputs.fill()
    paths = [inputs.folder / inputs.name(index) for index in range(files)]
    damaged = mixed.damage(paths, math.ceil(files * _DAMAGED_SHARE))
    expected = inputs.expectations(listing(root / "references"))
    sound = {name: reference for name, reference in expected.items() if name not in damaged}
    made = _MixedCorpus(root / "files", files, damaged, sound, root / "first")

    for number in 1, 2, 3:
        yield tables.attempt(f"run {number}", _run_mixed, bench, made)
    yield tables.attempt("`--cluster local`", _run_mixed, bench, made, "--cluster", "local")


def _run_mixed(bench: Bench, made: _MixedCorpus, *options: str) -> Row:
    arguments = "pyrdown", made.folder, "-o", bench.output, "--device", bench.device, "--json", "--stats"
    run = bench.gpuproc(*arguments, *options, status=1)
    records = run.records()
    errors = checks.errors_of(records)
    verdict = checks.check_failures(records, made.damaged)
    verdict.include(checks.check_folder(bench.output, made.expected))
    if len(records) != made.files:
        verdict.problems.append(f"{len(records):,} results for {made.files:,} files")
    other_bytes = None
    if made.first_errors is None:
        made.first_errors = errors
        bench.output.rename(made.first_output)
    else:
        verdict.problems += [
            f"{name}: failed with {errors[name]!r}, but at first with {error!r}"
            for name, error in made.first_errors.items()
            if errors.get(name, error) != error
        ]
        firsts = made.first_output
        other_bytes = in_parallel(lambda path: _same(path, firsts / path.name), listing(bench.output)).count(
            False
        )
    counts = {
        "files": made.files,
        "damaged": len(made.damaged),
        "failed": len(errors),
        "other_bytes": other_bytes,
    }
    return counts | run.figures() | verdict.figures()


def _same(path: Path, other: Path) -> bool:
    return other.exists() and checks.digest(path) == checks.digest(other)


def mixed_table(rows: list[Row]) -> str:
    return tables.markdown_table(
        [
            "run",
            "files",
            "damaged",
            "failed",
            "seconds",
            "against the CPU path",
            "files not byte for byte as in run 1",
        ],
        (
            [
                row["label"],
                *(f"{row[count]:,}" for count in ("files", "damaged", "failed")),
                f"{row['seconds']:.2f}",
                tables.check_cell(row),
                NOT_MEASURED if row["other_bytes"] is None else f"{row['other_bytes']:,}",
            ]
            for row in rows
        ),
    )


def measure_giant(bench: Bench) -> Iterator[Row]:
    root, shrink = bench.folder / "giant", math.sqrt(bench.scale)
    inputs = store.Inputs(
        root / "files", bench.originals(TILE.kind), max(2, bench.scaled(_THUMBNAILS_BESIDE_IT))
    )
    inputs.fill()
    grey = [photo[..., 1].copy() for photo in corpus.photos()]
    giant = corpus.mosaic(grey, math.ceil(_GIANT_HEIGHT * shrink), math.ceil(_GIANT_WIDTH * shrink), 0)
    # The name puts it in the middle of the run.
    name = f"{store.stem_of(len(inputs) // 2)}_giant.png"
    cv2.imwrite(str(root / "files" / name), giant)
    sources = inputs.originals[0].parent, root / "files" / name
    bench.untimed("pyrdown", *sources, "-o", root / "references", "--device", "cpu")
    large = root / "references" / name
    small = [path for path in listing(root / "references") if path != large]

    arguments = "pyrdown", root / "files", "-o", bench.output, "--device", bench.device, "--stats"
    run = bench.gpuproc(*arguments, "--memory", f"{_GIANT_BUDGET_GIB}G", watch_host=True)
    verdict = checks.check_folder(bench.output, inputs.expectations(small) | {name: large})
    label = f"{len(inputs):,} thumbnails and a grey PNG of {giant.size / 1e6:.0f} MP"
    budget = {"budget_gib": _GIANT_BUDGET_GIB, "context_bytes": bench.context_bytes}
    yield {"label": label, **budget, **run.figures(), **verdict.figures()}


def giant_table(rows: list[Row]) -> str:
    return tables.markdown_table(
        [
            "files",
            "`--memory`",
            "seconds",
            "peak GPU memory beyond the context",
            "peak host memory",
            "against the CPU path",
        ],
        (
            [
                row["label"],
                f"{row['budget_gib']}G",
                f"{row['seconds']:.2f}",
                tables.budget_cell(row),
                tables.host_memory_cell(row["host_bytes"]),
                tables.check_cell(row),
            ]
            for row in rows
        ),
    )


MIXED = Section("mixed", "Mixed small files, some damaged", measure_mixed, mixed_table)
GIANT = Section("giant", "One huge image among thumbnails", measure_giant, giant_table)
