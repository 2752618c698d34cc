"""Photographs with their masks, resized to fit 512 x 512 and padded, beside an OpenCV script."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy import ndarray as Array
from PIL import Image

from benchmarks import checks, contest, jobs
from benchmarks.bench import Bench
from benchmarks.checks import Verdict
from benchmarks.contest import Contender
from benchmarks.files import delete, in_parallel, listing, names_in
from benchmarks.store import Inputs
from benchmarks.tables import Row, Section
from benchmarks.timing import Run, for_share

_TITLE, _FILES, _TARGET = "photographs with masks to 512 x 512", 100_000, 8
_MEMBERS = "images", "masks"
_OUTPUT_BYTES, _SIZE_TARGET = 120_000, 1.1
_MOST_FILES_READ = 1024
# The two sides' filters differ a little, and so does their choice between two equally near pixels.
_MOST_MEAN_DIFFERENCE, _MOST_OTHER_IDS = 3.0, 0.002


def measure(bench: Bench) -> Iterator[Row]:
    photos = bench.store.copies(bench.originals("photo"), bench.scaled(_FILES), _OUTPUT_BYTES)
    masks = Inputs(bench.folder / "masks", bench.originals("mask"), len(photos))
    masks.fill()

    def run_peer(photo_folder: Path, mask_folder: Path) -> Run:
        delete(bench.output)
        arguments = "resize_with_mask", photo_folder, bench.output, "processes", "--masks", mask_folder
        return bench.run_script("benchmarks.peer", *arguments)

    def time_peer() -> Run:
        return for_share(run_peer(part.folder, masks.folder), len(part) / len(photos))

    def inspect(files: Inputs, _: Run) -> Row:
        verdict = check(bench.output, files, references)
        size = None if verdict.problems else _bytes(bench.output, min(len(part), _MOST_FILES_READ))
        return {"files": len(files), "bytes": size, **verdict.figures()}

    run_peer(photos.originals[0].parent, masks.originals[0].parent)
    references = bench.output.rename(bench.folder / "references")
    part = bench.store.first(photos, max(1, round(len(photos) * (bench.peer_scale or 1))))
    command = "resize", photos.folder, "--with", f"mask={masks.folder}", "--size", "512x512", "--fit", "pad"
    options = "-o", bench.output, "--device", bench.device, "--stats"
    ours = [
        Contender(partial(bench.gpuproc, *command, *options, side=side), partial(inspect, photos))
        for side in bench.sides
    ]
    peer = None
    if bench.peer_scale is not None:
        peer = Contender(time_peer, partial(inspect, part), contest.SECONDS_OF_A_STEADY_PEER)
    contest.hold([*ours, peer], bench.repeats)
    for side, contender in zip(bench.sides, ours, strict=True):
        row = contest.beside(contender, baseline=None, peer=peer)
        if row.get("bytes") and row["peer"] and (peers_bytes := row["peer"]["bytes"]):
            row["size_ratio"] = row["bytes"] / peers_bytes
            row["problems"] += checks.check_size(row["bytes"], peers_bytes, _SIZE_TARGET).problems
        names = {"label": side.naming("masks"), "title": side.naming(_TITLE)}
        yield names | {"target": _TARGET, "peer_pool": "processes"} | row


def check(output: Path, photos: Inputs, references: Path) -> Verdict:
    """Every name is checked, and the content of a sample against the peer's results for the originals."""
    verdict = Verdict()
    for member in _MEMBERS:
        expected, present = photos.expectations(listing(references / member)), set(names_in(output / member))
        verdict.problems += [f"{member}/{name}: missing" for name in expected if name not in present]
        verdict.problems += [f"{member}/{name}: should not exist" for name in present - expected.keys()]
        pairs = [(output / member / name, wanted) for name, wanted in expected.items() if name in present]
        sample = pairs[:: max(1, len(pairs) // _MOST_FILES_READ)] + pairs[-1:]
        verdict.include(*in_parallel(lambda pair: _check_file(*pair), sample))
    return verdict


def _check_file(path: Path, reference: Path) -> Verdict:
    try:
        with Image.open(path) as found, Image.open(reference) as wanted:
            problem = _difference(np.asarray(found), np.asarray(wanted))
    except OSError as error:
        problem = str(error)
    return Verdict([f"{path.parent.name}/{path.name}: {problem}"] if problem else [])


def _difference(found: Array, wanted: Array) -> str | None:
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return f"{found.dtype} {found.shape}, not {wanted.dtype} {wanted.shape}"
    if wanted.ndim == 3:
        mean = cv2.absdiff(found, wanted).mean()
        return f"differs from OpenCV's by {mean:.1f} on average" if mean > _MOST_MEAN_DIFFERENCE else None
    if len(new := np.setdiff1d(found, wanted)):
        return f"has {len(new)} ids that OpenCV's has not"
    share = np.mean(found != wanted)
    return f"{share:.1%} of its ids differ from OpenCV's" if share > _MOST_OTHER_IDS else None


def _bytes(output: Path, samples: int) -> int:
    return sum(os.path.getsize(path) for member in _MEMBERS for path in listing(output / member)[:samples])


def _table(rows: list[Row]) -> str:
    note = "A file is a photograph with its mask. Outputs are checked against OpenCV's."
    return f"{jobs.speed_table(rows)}\n\n{note}"


SECTION = Section("masks", "Photographs with masks", measure, _table)
