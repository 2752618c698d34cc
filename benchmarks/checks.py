"""Whether a run's outputs are the expected ones. Files are decoded by other libraries than gpuproc.

Integers must be equal, and floats within 1e-6 of the image's magnitude, or of the point's length in a cloud.
JPEG has a tolerance, because two encoders round differently.
"""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import tifffile
from numpy import ndarray as Array

from benchmarks.files import in_parallel, names_in

FLOAT_TOLERANCE = 1e-6

_MOST_PROBLEMS_LISTED = 8

# The checks fork, which OpenCV's pool of threads does not survive.
cv2.setNumThreads(1)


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


def check_folder(
    folder: Path, expected: Mapping[str, Path], sample: int | None = None, texts: Mapping[str, str] = {}
) -> Verdict:
    """`folder` holds just the names of `expected`, each with the content of the file that it maps to.

    With a `sample`, every name is checked, and the content of the first, the last and so many others.
    `texts` are further files that must be there, with their text.
    """
    present = set(names_in(folder))
    verdict = Verdict([f"{name}: missing" for name in (*expected, *texts) if name not in present])
    verdict.problems += [f"{name}: should not exist" for name in sorted(present - {*expected, *texts})]
    for name in list(texts)[:: -max(1, len(texts) // (sample or len(texts) or 1))]:
        if name in present and (folder / name).read_text().strip() != texts[name]:
            verdict.problems.append(f"{name}: has the wrong text")
    names = [name for name in expected if name in present]
    if sample is not None and sample + 2 < len(names):
        names = [names[0], *random.sample(names[1:-1], sample), names[-1]]
    repeats = defaultdict(list)
    for name in names:
        repeats[expected[name]].append(name)
    return verdict.include(*in_parallel(lambda group: _check_repeats(folder, *group), list(repeats.items())))


def check_size(ours: int, peers: int, allowance: float) -> Verdict:
    """The bytes of our outputs are no more than `allowance` times those of the peer's."""
    larger = f"the outputs are {ours / peers:.3f} times the size of the peer's, and may be {allowance:g}"
    return Verdict([larger] * (ours > allowance * peers))


def check_extremes(records: Sequence[Mapping[str, Any]], expected: Mapping[str, Any]) -> Verdict:
    """`minmax --json` has a line for each name in `expected`, in order, with the findings that it maps to."""
    if [Path(record["input"]).name for record in records] != list(expected):
        return Verdict(
            [f"the {len(records):,} results are not those of the {len(expected):,} inputs in order"]
        )
    verdict = Verdict()
    for record, (name, wanted) in zip(records, expected.items(), strict=True):
        if not record["channels"] or record["channels"] != wanted:
            verdict.problems.append(f"{name}: {record['channels']}, not {wanted}")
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


def digest(path: Path | str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return hashlib.sha256(file.read()).digest()


def _check_repeats(folder: Path, reference: Path, names: list[str]) -> Verdict:
    """A file with the bytes of one already found right need not be decoded."""
    verdict = Verdict()
    wanted = _decode(reference)
    right: set[bytes] = set()
    for name in names:
        if (content := digest(f"{folder}/{name}")) in right:
            continue
        try:
            compare(_decode(folder / name), wanted, reference.suffix, verdict)
            right.add(content)
        except (ValueError, EOFError, RuntimeError, cv2.error) as error:
            verdict.problems.append(f"{name}: {error}")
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


def compare(found: Array, wanted: Array, suffix: str, verdict: Verdict) -> None:
    """Raises ValueError unless they agree."""
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(f"{found.dtype} {found.shape}, not {wanted.dtype} {wanted.shape}")
    if wanted.dtype.kind == "f":
        if not np.isfinite(found).all():
            raise ValueError("holds values that are not finite")
        magnitude = np.linalg.norm(wanted, axis=1, keepdims=True) if suffix == ".ply" else abs(wanted).max()
        relative = (abs(found - wanted) / np.maximum(magnitude, np.finfo(wanted.dtype).tiny)).max()
        verdict.note("float", relative)
        if relative > FLOAT_TOLERANCE:
            raise ValueError(f"differs by {relative:.1e} of its magnitude")
    elif unequal := np.count_nonzero(found != wanted):
        raise ValueError(f"{unequal:,} of {wanted.size:,} samples differ")
