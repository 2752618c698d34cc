"""Scoring stereo: a whole job beside its peer, and the function on resident maps."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

import gpuproc
from benchmarks import contest, pairs, resident, tables
from benchmarks.bench import Bench
from benchmarks.tables import Row, Section

PAIRS = 4000
JOB_TARGET = 10
SIDE = 16384
KERNEL_TARGET = 0.7

_TITLE = "score, pairs of 2 MP 16-bit PNG"
_FIGURES = "count", "density", "epe", "rms", "d1"
_TOLERANCE = 1e-9


def _write_prediction(truths: Sequence[Path], stem: Path, seed: int) -> None:
    """As a matcher's: dense but for a margin, with soft edges and an error that drifts."""
    truth = np.asarray(Image.open(truths[seed])).astype(np.float32)
    closed = np.where(truth > 0, truth, cv2.dilate(truth, np.ones((9, 9), np.uint8)))
    drift = np.random.default_rng(seed).normal(0, 200, (32, 64)).astype(np.float32)
    prediction = cv2.GaussianBlur(closed, (7, 7), 0) + cv2.resize(drift, truth.shape[::-1])
    prediction[:, :32] = 0
    Image.fromarray(prediction.clip(0, 65535).astype(np.uint16)).save(f"{stem}.png")


def _agree(found: Row, expected: Row) -> bool:
    def numbers(record: Row) -> list[float]:
        return [*(record[name] for name in _FIGURES), *record["bad"].values()]

    return all(map(partial(math.isclose, rel_tol=_TOLERANCE), numbers(found), numbers(expected)))


_COMMAND = "score", "--encoding", "kitti", "--truth-encoding", "kitti", "--truth"
JOB = pairs.PairJob(_TITLE, JOB_TARGET, "benchmarks.score_peer", _COMMAND, _agree)


def _measure_job(bench: Bench) -> Iterator[Row]:
    predictions, truths = pairs.lay_out(bench, "disp", "predicted", _write_prediction, bench.scaled(PAIRS))
    # The peer's scores of the originals, which also warms it.
    known = bench.run_script(JOB.peer, predictions.originals[0].parent, truths.originals[0].parent).records()
    yield from JOB.measure(bench, predictions, truths, known)


_NOTE = f"Every score must equal the peer's to {_TOLERANCE:g}."
SECTION = Section("score", "Scoring", _measure_job, partial(contest.rate_table, "pairs", _NOTE))


class Stored(NamedTuple):
    dtype: str
    encoding: str
    scale: int
    hole: float

    def decoded(self, rows: Any) -> Any:
        return np.where(rows == self.hole, np.nan, rows.astype(np.float64) / self.scale)


_FLOATS, _KITTI = Stored("f4", "raw", 1, np.inf), Stored("u2", "kitti", 256, 0)
CASES = {"score-u16": (_KITTI, _KITTI), "score-f32": (_FLOATS, _FLOATS), "score-f32-u16": (_FLOATS, _KITTI)}
_PERIOD = 101


def measure(name: str, scale: float, peers: bool) -> Row:
    """A kernel row. The maps repeat a band of rows, so NumPy can check the whole score from the band."""
    import cupy

    side, random = resident.scaled_side(SIDE, scale), np.random.default_rng(0)
    bands, truth = [], random.uniform(8, 200, (_PERIOD, side))
    for stored, disparities in zip(
        CASES[name], (truth + random.uniform(-7, 7, truth.shape), truth), strict=True
    ):
        bands.append((disparities * stored.scale).astype(stored.dtype))
        bands[-1][random.random(truth.shape) < 0.1] = stored.hole
    rows = np.arange(side) % _PERIOD
    maps = [cupy.asarray(band)[cupy.asarray(rows)] for band in bands]
    ours, theirs = CASES[name]

    def call() -> Any:
        return gpuproc.score(*maps, encoding=ours.encoding, truth_encoding=theirs.encoding)

    seconds = resident.seconds_a_call(call)
    _check(call(), ours.decoded(bands[0]), theirs.decoded(bands[1]), np.bincount(rows))
    rate = sum(each.nbytes for each in maps) / 1e9 / seconds
    return {"side": side, "rate": rate, "copy_rate": resident.copy_rate()}


def _check(found: Any, prediction: Any, truth: Any, repeats: Any) -> None:
    def total(values: Any) -> float:
        return float(np.nansum(values, axis=1) @ repeats)

    errors = np.abs(prediction - truth)
    count, predicted = total(~np.isnan(truth)), total(~np.isnan(errors))
    bad = [errors > limit for limit in found.bad] + [(errors > 3) & (20 * errors > truth)]
    shares = [100 * (total(each) + count - predicted) / count for each in bad]
    expected = count, total(errors) / predicted, math.sqrt(total(errors**2) / predicted), *shares
    actual = found.count, found.epe, found.rms, *found.bad.values(), found.d1
    np.testing.assert_allclose(actual, expected, rtol=_TOLERANCE)


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        share = row["rate"] / row["copy_rate"]
        target = tables.against(f"{KERNEL_TARGET:.0%}", share >= KERNEL_TARGET)
        return [row["label"], f"{row['rate']:,.0f}", f"{share:.0%}", target]

    note = (
        f"GB/s read, over {resident.CALLS_IN_A_ROW} calls in a row of `gpuproc.score` on two resident"
        f" {rows[0]['side']} x {rows[0]['side']} maps. A device copy reaches {rows[0]['copy_rate']:,.0f}."
    )
    return (
        f"{tables.markdown_table(['kernel', 'gpuproc', 'of the copy', 'target'], map(cells, rows))}\n\n{note}"
    )
