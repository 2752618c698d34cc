"""Whether a run's outputs are the expected ones. Files are decoded by other libraries than gpuproc.

Integers must be equal, and floats within 1e-6 of the image's magnitude, or of the point's length in a cloud.
JPEG has a tolerance, because two encoders round differently.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import tifffile

from benchmarks.files import in_parallel
from gpuproc.core.spec import Array

FLOAT_TOLERANCE = 1e-6
JPEG_MEAN_TOLERANCE = 3.0
JPEG_MAX_TOLERANCE = 48

_MOST_PROBLEMS_LISTED = 8
_BLOCK = 1 << 20


@dataclass
class Verdict:
    """What is wrong, and the worst differences found in any one file, whether tolerated or not."""

    problems: list[str] = field(default_factory=list)
    differences: dict[str, float] = field(default_factory=dict)

    def note(self, name: str, difference: float) -> None:
        self.differences[name] = max(self.differences.get(name, 0.0), float(difference))

    def include(self, *others: "Verdict") -> Self:
        for other in others:
            self.problems += other.problems
            for name, difference in other.differences.items():
                self.note(name, difference)
        return self

    def figures(self) -> dict[str, Any]:
        listed, unlisted = self.problems[:_MOST_PROBLEMS_LISTED], len(self.problems) - _MOST_PROBLEMS_LISTED
        return {
            "problems": listed + [f"and {unlisted:,} more"] * (unlisted > 0),
            "differences": self.differences,
        }


def check_folder(folder: Path, expected: Mapping[str, Path]) -> Verdict:
    """`folder` holds just the names of `expected`, each with the content of the file that it maps to."""
    present = set(os.listdir(folder)) if folder.is_dir() else set()
    verdict = Verdict([f"{name}: missing" for name in expected if name not in present])
    verdict.problems += [f"{name}: should not exist" for name in sorted(present - expected.keys())]
    repeats = defaultdict(list)
    for name, reference in expected.items():
        if name in present:
            repeats[reference].append(folder / name)
    return verdict.include(*in_parallel(lambda group: _check_repeats(*group), repeats.items()))


def check_extremes(
    records: Sequence[Mapping[str, Any]], inputs: Sequence[Path], references: Sequence[Mapping[str, Any]]
) -> Verdict:
    """`minmax --json` has a line for each input, in order, with its original's findings."""
    if [record["input"] for record in records] != [str(path) for path in inputs]:
        return Verdict([f"the {len(records):,} results are not those of the {len(inputs):,} inputs in order"])
    verdict = Verdict()
    for index, record in enumerate(records):
        wanted = references[index % len(references)]["channels"]
        if not record["channels"] or record["channels"] != wanted:
            verdict.problems.append(f"{inputs[index].name}: {record['channels']}, not {wanted}")
    return verdict


def check_failures(records: Iterable[Mapping[str, Any]], damaged: Mapping[str, str]) -> Verdict:
    """Exactly the names in `damaged`, which says what was done to each, have failed."""
    failed = errors_of(records)
    return Verdict(
        [f"{name}: sound, but failed: {error}" for name, error in failed.items() if name not in damaged]
        + [f"{name}: {how}, but did not fail" for name, how in damaged.items() if name not in failed]
    )


def errors_of(records: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    return {Path(record["input"]).name: record["error"] for record in records if record["status"] != "ok"}


def same_bytes(first: Path, second: Path) -> bool:
    with open(first, "rb", buffering=0) as one, open(second, "rb", buffering=0) as other:
        while (block := one.read(_BLOCK)) == other.read(_BLOCK):
            if not block:
                return True
    return False


def _check_repeats(reference: Path, outputs: list[Path]) -> Verdict:
    """A file with the bytes of one already found right need not be decoded."""
    verdict = Verdict()
    wanted = _decode(reference)
    right: list[Path] = []
    for path in outputs:
        if any(same_bytes(path, known) for known in right):
            continue
        try:
            _compare(_decode(path), wanted, path.suffix, verdict)
            right.append(path)
        except (ValueError, EOFError, cv2.error) as error:
            verdict.problems.append(f"{path.name}: {error}")
    return verdict


def _decode(path: Path) -> Array:
    if path.suffix == ".ply":
        return _read_cloud(path)
    if path.suffix == ".npy":
        return np.load(path)
    if path.suffix == ".tif":
        return tifffile.imread(path)
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise ValueError("OpenCV cannot read it")
    return image


def _read_cloud(path: Path) -> Array:
    header, _, body = path.read_bytes().partition(b"end_header\n")
    points = np.frombuffer(body, "<f4").reshape(-1, 3)
    if b"element vertex %d\n" % len(points) not in header:
        raise ValueError(f"the header does not announce the {len(points):,} points that follow")
    return points


def _compare(found: Array, wanted: Array, suffix: str, verdict: Verdict) -> None:
    """Raises ValueError unless they agree."""
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(f"{found.dtype} {found.shape}, not {wanted.dtype} {wanted.shape}")
    if suffix == ".jpg":
        difference = cv2.absdiff(found, wanted)
        mean, greatest = difference.mean(), difference.max()
        verdict.note("jpeg_mean", mean)
        verdict.note("jpeg_max", greatest)
        if mean > JPEG_MEAN_TOLERANCE or greatest > JPEG_MAX_TOLERANCE:
            raise ValueError(f"differs by {mean:.2f} on average and by up to {greatest}")
    elif wanted.dtype.kind == "f":
        if not np.isfinite(found).all():
            raise ValueError("holds values that are not finite")
        magnitude = np.linalg.norm(wanted, axis=1, keepdims=True) if suffix == ".ply" else abs(wanted).max()
        relative = (abs(found - wanted) / np.maximum(magnitude, np.finfo(wanted.dtype).tiny)).max()
        verdict.note("float", relative)
        if relative > FLOAT_TOLERANCE:
            raise ValueError(f"differs by {relative:.1e} of its magnitude")
    elif unequal := np.count_nonzero(found != wanted):
        raise ValueError(f"{unequal:,} of {wanted.size:,} samples differ")
