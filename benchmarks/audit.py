"""Auditing photographs: a whole job, duplicates included, beside a peer that only hashes and measures."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks import contest
from benchmarks.bench import Bench
from benchmarks.contest import Contender
from benchmarks.store import Inputs
from benchmarks.tables import Row, Section
from benchmarks.timing import Run, for_share

FILES = 100_000
TARGET = 5


def by_pillow(path: Path) -> Row:
    """The fields that Pillow and OpenCV can give. The hash is ImageHash's."""
    grey = Image.open(path).convert("L")
    terms = cv2.dct(np.asarray(grey.resize((32, 32), Image.Resampling.LANCZOS), np.float64))[:8, :8]
    terms[0] *= 2**0.5  # OpenCV's transform is orthonormal.
    terms[:, 0] *= 2**0.5
    phash = np.packbits(terms > np.median(terms)).tobytes().hex()
    return {"width": grey.width, "height": grey.height, "brightness": np.mean(grey).round(2), "phash": phash}


def problems(records: Sequence[Row], files: Inputs, reference: Sequence[Row]) -> list[str]:
    """`reference` is the CPU path's JSON for the originals. Its groups must come back, with the copies."""
    *lines, last = records
    if [os.path.basename(line["input"]) for line in lines] != list(map(files.name, range(len(files)))):
        return [f"{len(lines):,} lines for {len(files):,} files, or not for the same ones"]
    originals = list(map(files.original_of, range(len(files))))
    expected = [
        by_pillow(path) | {"sharpness": own["sharpness"]}
        for path, own in zip(files.originals, reference, strict=False)
    ]
    wrong = [line["input"] for line, at in zip(lines, originals, strict=True) if line | expected[at] != line]
    found = [f"{len(wrong):,} files have wrong measures, such as {wrong[0]}"] if wrong else []
    theirs = _leaders(reference[:-1], reference[-1])
    pairs = set(zip(_leaders(lines, last), (theirs[at] for at in originals), strict=True))
    if not len(pairs) == len({ours for ours, _ in pairs}) == len({leader for _, leader in pairs}):
        found.append("the groups are not those of the originals")
    return found


def _leaders(lines: Sequence[Row], last: Row) -> list[str]:
    firsts = {name: group[0] for group in last["summary"]["groups"] for name in group}
    return [firsts.get(line["input"], line["input"]) for line in lines]


def _measure(bench: Bench) -> Iterator[Row]:
    originals = bench.originals("photo")
    files = bench.store.copies(originals, max(bench.scaled(FILES), len(originals)), 0)
    reference = bench.untimed("audit", originals[0].parent, "--json", "--device", "cpu").records()

    def inspect(run: Run) -> Row:
        return {"files": len(files), "problems": problems(run.records(), files, reference)}

    def run_peer(part: Inputs) -> Run:
        return for_share(bench.run_script("benchmarks.audit_peer", part.folder), len(part) / len(files))

    peer = None
    if bench.peer_scale is not None:
        part = bench.store.first(files, max(1, round(len(files) * bench.peer_scale)))
        peer = Contender(
            partial(run_peer, part), lambda _: {"files": len(part)}, contest.SECONDS_OF_A_STEADY_PEER
        )
    arguments = "audit", files.folder, "--json", "--stats", "--device", bench.device
    ours = [Contender(partial(bench.gpuproc, *arguments, side=side), inspect) for side in bench.sides]
    contest.hold([*ours, peer], bench.repeats)
    for side, contender in zip(bench.sides, ours, strict=True):
        yield {"label": side.naming("audit --json, photographs"), "target": TARGET} | contest.beside(
            contender, peer=peer
        )


_NOTE = (
    "Every file is decoded and measured. The corpus repeats its files, and equal pictures are searched for"
    " only once. `audit-search` has many different ones."
)
SECTION = Section("audit", "Auditing", _measure, partial(contest.rate_table, "files", _NOTE))
