"""Unattended work: damaged files among sound ones, very many files, and one huge image among small ones."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from benchmarks import checks, corpus, mixed, tables
from benchmarks.bench import Bench, expectations
from benchmarks.catalogue import PYRDOWN_THUMBNAILS
from benchmarks.files import delete, in_parallel, listing
from benchmarks.tables import NOT_MEASURED, Row, Section

_MIXED_FILES, _MIXED_ORIGINALS, _DAMAGED_SHARE = 20_000, 1000, 0.01
_TIME_TARGET_FOR_TEN_TIMES_THE_FILES = 11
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
    root, files = bench.folder / "inputs" / "mixed", max(2 * mixed.VARIETIES, bench.scaled(_MIXED_FILES))
    originals = corpus.write_originals(root / "originals", mixed.write_original, min(files, _MIXED_ORIGINALS))
    bench.untimed("pyrdown", root / "originals", "-o", root / "references", "--device", "cpu")
    inputs = corpus.repeat(originals, root / "files", files)
    damaged = mixed.damage(inputs, math.ceil(files * _DAMAGED_SHARE))
    expected = expectations(inputs, listing(root / "references"))
    sound = {name: reference for name, reference in expected.items() if name not in damaged}
    made = _MixedCorpus(root / "files", files, damaged, sound, root / "first")

    for number in 1, 2, 3:
        yield tables.attempt(f"run {number}", _run_mixed, bench, made)
    for options in ["--codec gpu"] * bench.on_gpu + ["--cluster local"]:
        yield tables.attempt(f"`{options}`", _run_mixed, bench, made, *options.split())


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
        pairs = ((path, made.first_output / path.name) for path in listing(bench.output))
        other_bytes = in_parallel(lambda pair: pair[1].exists() and checks.same_bytes(*pair), pairs).count(
            False
        )
    counts = {
        "files": made.files,
        "damaged": len(made.damaged),
        "failed": len(errors),
        "other_bytes": other_bytes,
    }
    return counts | run.figures() | verdict.figures()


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


def measure_counts(bench: Bench) -> Iterator[Row]:
    tenth = bench.scaled(PYRDOWN_THUMBNAILS.files // 10)
    for files, with_peer in (tenth, bench.peer_scale is not None), (10 * tenth, False):
        yield tables.attempt(f"{files:,} thumbnails", _run_thumbnails, bench, files, with_peer)


def _run_thumbnails(bench: Bench, files: int, with_peer: bool) -> Row:
    inputs = bench.lay_out(PYRDOWN_THUMBNAILS, files)
    run, verdict = bench.time_ours(PYRDOWN_THUMBNAILS, inputs)
    peer = None
    if with_peer:
        peer = {"files": len(inputs), "seconds": bench.time_peer(PYRDOWN_THUMBNAILS, inputs).seconds}
    return {"files": len(inputs), **run.figures(), **verdict.figures(), "peer": peer}


def count_table(rows: list[Row]) -> str:
    table = tables.markdown_table(
        [
            f"files ({PYRDOWN_THUMBNAILS.title})",
            "seconds",
            "files/s",
            "peer, files/s",
            "peak host memory",
            "against the CPU path",
        ],
        (
            [
                f"{row['files']:,}",
                f"{row['seconds']:.2f}",
                tables.rate_cell(row),
                tables.rate_cell(row["peer"]),
                tables.memory_cell(row["host_bytes"]),
                tables.check_cell(row),
            ]
            for row in rows
        ),
    )
    few, many = rows[0], rows[-1]
    if many["files"] != 10 * few["files"]:
        return table
    ratio, most = many["seconds"] / few["seconds"], _TIME_TARGET_FOR_TEN_TIMES_THE_FILES
    growth = (many["host_bytes"] - few["host_bytes"]) / (many["files"] - few["files"])
    return (
        f"{table}\n\nTen times the files take {ratio:.1f} times as long (target"
        f" {tables.against(f'{most}', ratio <= most)}), and peak memory changes by"
        f" {growth:+,.0f} bytes a file."
    )


def measure_giant(bench: Bench) -> Iterator[Row]:
    root, shrink = bench.folder / "inputs" / "giant", math.sqrt(min(1, bench.scale))
    originals = corpus.write_originals(root / "originals", corpus.KINDS["thumbnail"], corpus.DISTINCT)
    inputs = corpus.repeat(originals, root / "files", max(2, bench.scaled(_THUMBNAILS_BESIDE_IT)))
    grey = [photo[..., 1].copy() for photo in corpus.photos()]
    giant = corpus.mosaic(grey, math.ceil(_GIANT_HEIGHT * shrink), math.ceil(_GIANT_WIDTH * shrink), 0)
    # The name puts it in the middle of the run.
    name = f"{inputs[len(inputs) // 2].stem}_giant.png"
    cv2.imwrite(str(root / "files" / name), giant)
    shutil.copy(root / "files" / name, root / "originals" / "giant.png")
    bench.untimed("pyrdown", root / "originals", "-o", root / "references", "--device", "cpu")
    delete(root / "originals")
    *small, large = listing(root / "references")

    arguments = "pyrdown", root / "files", "-o", bench.output, "--device", bench.device, "--stats"
    run = bench.gpuproc(*arguments, "--memory", f"{_GIANT_BUDGET_GIB}G")
    verdict = checks.check_folder(bench.output, expectations(inputs, small) | {name: large})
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
                tables.memory_cell(row["host_bytes"]),
                tables.check_cell(row),
            ]
            for row in rows
        ),
    )


MIXED = [Section("mixed", "Mixed small files, some damaged", measure_mixed, mixed_table)]
SCALE = [
    Section("counts", "Ten times the files", measure_counts, count_table),
    Section("giant", "One huge image among thumbnails", measure_giant, giant_table),
]
