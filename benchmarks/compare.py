"""Comparing two folders of 1080p PNGs, beside an OpenCV script."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import contest, pairs
from benchmarks.bench import Bench
from benchmarks.files import in_parallel
from benchmarks.tables import Row, Section

_PAIRS, _TARGET, _TOLERANCE = 4000, 30, 1e-5


def write_changed(references: Sequence[Path], stem: Path, seed: int) -> None:
    """As after a change of code: every value is a little off, so that no side can skip any work."""
    image = np.asarray(Image.open(references[seed]))
    Image.fromarray(np.rint(image * (0.98 - seed / 1000) + 1).astype(np.uint8)).save(f"{stem}.png")


def figures_of(paths: tuple[Path, Path]) -> Row:
    from skimage import metrics

    image, reference = (np.asarray(Image.open(path)) for path in paths)
    return {
        "psnr": metrics.peak_signal_noise_ratio(reference, image),
        "ssim": metrics.structural_similarity(image, reference, channel_axis=2),
    }


def _agree(found: Row, expected: Row) -> bool:
    return all(math.isclose(found[name], expected[name], abs_tol=_TOLERANCE) for name in expected)


JOB = pairs.PairJob(
    "compare, pairs of 1080p RGB PNG",
    _TARGET,
    "benchmarks.compare_peer",
    ("compare", "--min-psnr", 10, "--to"),
    _agree,
)


def _measure(bench: Bench) -> Iterator[Row]:
    images, references = pairs.lay_out(bench, "png", "changed", write_changed, bench.scaled(_PAIRS))
    known = in_parallel(figures_of, list(zip(images.originals, references.originals, strict=True)))
    yield from JOB.measure(bench, images, references, known)


_NOTE = f"Both sides' PSNR and SSIM must equal scikit-image's to {_TOLERANCE:g}."
SECTION = Section("compare", "Comparing", _measure, partial(contest.rate_table, "pairs", _NOTE))
