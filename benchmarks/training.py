"""Augmented batches beside DALI's: their rates, their GPU memory, and what they cost a model in training."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

from benchmarks import contest, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import REAL
from benchmarks.contest import Contender
from benchmarks.sides import Side
from benchmarks.store import Inputs
from benchmarks.tables import NOT_MEASURED, Row, Section
from benchmarks.timing import Run, finish

_BATCH = 256
_EPOCH = 196 * _BATCH
_MEMORY_TARGET = 3 << 30
# The shares of the files that DALI gives to the hardware decoder. The first is its default.
_HARDWARE_SHARES = 0.65, 0.9
_MODEL = "--model"


class Case(NamedTuple):
    """`target` is a multiple of DALI's rate, or with a model a share of its rate with no loader."""

    title: str
    options: tuple[str, ...]
    target: float


CASES = {
    "train-plain": Case("random resized crop and flip", (), 2),
    "train-randaugment": Case("the same, with RandAugment", ("--randaugment",), 3),
    "train-resnet": Case("ResNet-50 on the plain batches", (_MODEL,), 0.96),
}


def measure(bench: Bench) -> Iterator[Row]:
    files = max(2, bench.scaled(_EPOCH))
    batch_size = min(_BATCH, files // 2)
    inputs = _lay_out(bench, files // batch_size * batch_size)
    skipped = [] if bench.peer_scale is None else _reasons_to_skip_dali(bench)
    has_dali, best_share = bench.peer_scale is not None and not skipped, _HARDWARE_SHARES[0]
    # Flags are the command line's, so only the variants' environments differ here.
    sides = {side.environment: side for side in reversed(bench.sides)}.values()

    for name in [name for name in CASES if name in bench.only] or CASES:
        title, options, target = CASES[name]
        has_model = _MODEL in options
        arguments = inputs.folder, "--device", bench.device, "--batch-size", batch_size, *options
        ours = {side: _contender(bench, side, "gpuproc", *arguments) for side in sides}
        alone = _contender(bench, Side(), "none", *arguments) if has_model else None
        dalis = {
            share: _contender(bench, Side(), "dali", *arguments, "--hardware-share", share)
            for share in ((best_share,) if has_model else _HARDWARE_SHARES)
            if has_dali
        }
        contest.hold([*ours.values(), alone, *dalis.values()], bench.repeats)
        rates = {
            share: tables.rate(found) for share in dalis if "seconds" in (found := dalis[share].figures())
        }
        share = max(rates, key=rates.__getitem__, default=best_share)
        best_share = best_share if options else share
        for side, contender in ours.items():
            label, heading = (side.naming(text) if side.environment else text for text in (name, title))
            row = {"label": label, "title": heading, "target": target, "has_model": has_model}
            row |= {"dali_rates": rates, "skipped": skipped, "photos": str(bench.photos or "mosaics")}
            yield row | contest.beside(contender, peer=dalis.get(share), model=alone)


def _lay_out(bench: Bench, files: int) -> Inputs:
    """An epoch of hard links, which take no time to make."""
    originals = bench.originals(REAL if bench.photos else "photo")
    inputs = Inputs(bench.folder / "epoch", originals, files)
    inputs.fill(copy=os.link)
    return inputs


def _reasons_to_skip_dali(bench: Bench) -> list[str]:
    if not bench.on_gpu:
        return ["DALI is left out, because it needs a GPU."]
    if not (find_spec("nvidia") and find_spec("nvidia.dali")):
        return ["DALI is left out, because it is not installed."]
    return []


def _contender(bench: Bench, side: Side, *arguments: object) -> Contender:
    def printed(done: Run) -> Row:
        return json.loads(done.stdout.splitlines()[-1])

    def run() -> Run:
        child = bench.start("-m", "benchmarks.training_loaders", *arguments, side=side)
        done = finish(child, 2 * bench.timeout, cards=bench.cards)
        return replace(done, seconds=printed(done)["seconds"])

    return Contender(run, lambda first: {key: printed(first)[key] for key in ("files", "problems")})


def _loader_cells(row: Row) -> list[str]:
    peak, dali = row["gpu_bytes"], row["peer"] or {}
    met = NOT_MEASURED if peak is None else tables.against("3 GiB", peak <= _MEMORY_TARGET)
    return [*tables.peer_cells(row), tables.memory_cell(peak), met, tables.memory_cell(dali.get("gpu_bytes"))]


def _model_cells(row: Row) -> list[str]:
    if (alone := row["model"]) is None:
        return [NOT_MEASURED] * 4
    ours, dali = (side and tables.rate(side) / tables.rate(alone) for side in (row, row["peer"]))
    met = tables.against(f"{row['target']:.0%}", ours >= row["target"])
    return [tables.rate_cell(alone), f"{ours:.1%}", met, f"{dali:.1%}" if dali else NOT_MEASURED]


def table(rows: list[Row]) -> str:
    loader_header = ["DALI", "ratio", "target", "GPU memory", "its target", "DALI's memory"]
    model_header = ["with no loader", "share", "target", "DALI's share"]
    blocks = []
    for has_model, header, cells in (False, loader_header, _loader_cells), (True, model_header, _model_cells):
        lines = [
            [row["title"], f"{row['files']:,}", tables.rate_cell(row), *cells(row), tables.check_cell(row)]
            for row in rows
            if row["has_model"] == has_model
        ]
        if lines:
            blocks.append(tables.markdown_table(["job", "images", "images/s", *header, "checks"], lines))
    note = f"The images are from {rows[0]['photos']}. GPU memory is the peak, with the CUDA context."
    return "\n\n".join([*blocks, " ".join([note, *tables.skipped(rows)])])


SECTION = Section("training", "Augmented batches for training", measure, table)
