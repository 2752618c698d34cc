"""Matching folders of pairs of KITTI's size beside OpenCV, and the kernels' time for one pair."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import gpuproc
from benchmarks import checks, contest, corpus, jobs, match_peer, resident, tables
from benchmarks.bench import Bench
from benchmarks.contest import Contender
from benchmarks.files import delete, listing, mean_bytes
from benchmarks.store import Inputs
from benchmarks.tables import Row, Section
from benchmarks.timing import Run, for_share

OPTIONS = "--ndisp", match_peer.NDISP, "--format", "png"
_CHECKED_FILES = 64
_KITTI, _MIDDLEBURY = (1242, 375), (2964, 2000)


class _Job(NamedTuple):
    title: str
    pairs: int
    target: float
    peer: str
    device: str | None = None


JOBS = {
    "match": _Job("match, 1242 x 375 RGB PNG to PNG, beside OpenCV's 3WAY", 4000, 8, "3way"),
    "match-cpu": _Job("match with `--device cpu`, beside OpenCV's 8 paths", 320, 1, "8-path", "cpu"),
}


def _measure(bench: Bench) -> Iterator[Row]:
    originals = [bench.originals(side) for side in ("left", "right")]
    references, folders = bench.folder / "references", [each[0].parent for each in originals]
    bench.untimed("match", folders[0], "--right", folders[1], *OPTIONS, "-o", references, "--device", "cpu")
    for name in [name for name in JOBS if name in bench.only] or JOBS:
        lefts = bench.store.copies(originals[0], bench.scaled(JOBS[name].pairs), 2 * mean_bytes(originals[1]))
        rights = bench.store.copies(originals[1], len(lefts), mean_bytes(listing(references)))
        yield from _rows(bench, name, bench.store.first(lefts, len(rights)), rights, references)


def _rows(bench: Bench, name: str, lefts: Inputs, rights: Inputs, references: Path) -> Iterator[Row]:
    job = JOBS[name]
    part = bench.store.first(lefts, max(1, round(len(lefts) * (bench.peer_scale or 1))))

    def time_peer() -> Run:
        delete(bench.output)
        run = bench.run_script("benchmarks.match_peer", job.peer, part.folder, rights.folder, bench.output)
        return for_share(run, len(part) / len(lefts))

    def inspect(_: Run) -> Row:
        verdict = checks.check_folder(bench.output, lefts.expectations(listing(references)), _CHECKED_FILES)
        return {"files": len(lefts), **verdict.figures()}

    command = "match", lefts.folder, "--right", rights.folder, *OPTIONS, "-o", bench.output, "--stats"
    command += "--device", job.device or bench.device
    ours = [Contender(partial(bench.gpuproc, *command, side=side), inspect) for side in bench.sides]
    peer = None
    if bench.peer_scale is not None:
        peer = Contender(
            time_peer, lambda _: {"files": len(listing(bench.output))}, contest.SECONDS_OF_A_STEADY_PEER
        )
    contest.hold([*ours, peer], bench.repeats)
    for side, contender in zip(bench.sides, ours, strict=True):
        names = {"label": side.naming(name), "title": side.naming(job.title)}
        yield (
            names
            | {"target": job.target, "peer_pool": "processes"}
            | contest.beside(contender, baseline=None, peer=peer)
        )


SECTION = Section("match", "Matching", _measure, jobs.table)

# The size, the disparities and the paths of one pair on the GPU.
CASES = {
    "match-kitti": (_KITTI, 128, 8),
    "match-kitti-4": (_KITTI, 128, 4),
    "match-middlebury": (_MIDDLEBURY, 512, 8),
}


def views_of(size: tuple[int, int]) -> list[Any]:
    if size == _KITTI:
        return [corpus.stereo_view(side, 0) for side in ("left", "right")]
    return [np.asarray(Image.fromarray(corpus.motorcycle(side)).resize(size)) for side in ("left", "right")]


def measure(name: str, scale: float, peers: bool) -> Row:
    import cupy

    size, ndisp, paths = CASES[name]
    views = views_of(size)
    match = partial(gpuproc.match, ndisp=ndisp, paths=paths, unchecked=True)
    call = partial(match, *map(cupy.asarray, views))
    seconds = resident.seconds_a_call(call)
    np.testing.assert_array_equal(cupy.asnumpy(call()), match(*views, device="cpu"))
    return {"seconds": seconds}


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        (width, height), ndisp, paths = CASES[row["label"]]
        return [f"{width} x {height}", str(ndisp), str(paths), f"{1e3 * row['seconds']:.2f}"]

    note = (
        "`gpuproc.match` on one resident RGB pair, from the census to the map, without the check of the"
        " views. The map must equal the CPU's."
    )
    return f"{tables.markdown_table(['pair', 'disparities', 'paths', 'ms'], map(cells, rows))}\n\n{note}"
