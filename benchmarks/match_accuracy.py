"""The errors of match and of OpenCV's best mode, on the public stereo sets in a folder."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import gpuproc
from benchmarks import match_peer, tables
from benchmarks.bench import Bench
from benchmarks.tables import Row, Section

TARGET = 0.8
KITTI = "KITTI 2015, D1"
# Quarter-size truths of 2003 and 2001 are stored times these, and else times 8.
_OLD_SCALES = {"cones": 4, "teddy": 4, "tsukuba": 16}


class Pair(NamedTuple):
    left: Path
    right: Path
    truth: Path
    scale: float | None
    ndisp: int


def sets_in(folder: Path) -> dict[str, list[Pair]]:
    """By the names that the sets' own downloads have."""

    def scenes(truth: str) -> list[Path]:
        return sorted(path.parent for path in folder.rglob(truth))

    def old(scene: Path) -> Pair:
        scale = _OLD_SCALES.get(scene.name.lower(), 8)
        return Pair(
            scene / "im2.png", scene / "im6.png", scene / "disp2.png", scale, 64 if scale == 4 else 32
        )

    def of_2014(scene: Path) -> Pair:
        ndisp = 16 * math.ceil((gpuproc.load_calibration(scene / "calib.txt").ndisp or 128) / 16)
        return Pair(scene / "im0.png", scene / "im1.png", scene / "disp0GT.pfm", None, ndisp)

    found = {
        "Middlebury 2001 and 2003": list(map(old, scenes("disp2.png"))),
        "Middlebury 2005 and 2006, third size": [
            Pair(scene / "view1.png", scene / "view5.png", scene / "disp1.png", 3, 80)
            for scene in scenes("disp1.png")
        ],
        "Middlebury 2014": list(map(of_2014, scenes("disp0GT.pfm"))),
        KITTI: [
            Pair(
                path.parents[1] / "image_2" / path.name,
                path.parents[1] / "image_3" / path.name,
                path,
                256,
                128,
            )
            for path in sorted(folder.rglob("disp_occ_0/*.png"))
        ],
    }
    return {name: pairs for name, pairs in found.items() if pairs}


def _by_opencv(pair: Pair) -> Any:
    """The views are padded on the left, since OpenCV leaves out the first `ndisp` columns."""
    views: list[Any] = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in (pair.left, pair.right)]
    padded = [cv2.copyMakeBorder(view, 0, 0, pair.ndisp, 0, cv2.BORDER_REPLICATE) for view in views]
    found = match_peer.sixteenths(*padded, ndisp=pair.ndisp, speckleWindowSize=100, speckleRange=2)
    return np.where(found < 0, np.inf, found / 16)[:, pair.ndisp :]


def errors_of(pair: Pair, is_kitti: bool) -> list[float]:
    """Ours and OpenCV's, in per cent. The CPU gives the same map as the GPU, and leaves it free."""
    truth = gpuproc.imread(pair.truth)
    stored = "raw" if pair.scale is None else gpuproc.Encoding(pair.scale, invalid=0)
    ours = gpuproc.match(gpuproc.imread(pair.left), gpuproc.imread(pair.right), pair.ndisp, device="cpu")
    scores = [
        gpuproc.score(found, truth, encoding="raw", truth_encoding=stored, fill=True)
        for found in (ours, _by_opencv(pair))
    ]
    return [score.d1 if is_kitti else score.bad[2] for score in scores]


def rows_of(folder: Path) -> Iterator[Row]:
    for name, pairs in sets_in(folder).items():
        ours, opencv = np.mean([errors_of(pair, name == KITTI) for pair in pairs], axis=0).tolist()
        yield {"label": name, "pairs": len(pairs), "ours": ours, "opencv": opencv}


def _measure(bench: Bench) -> Iterator[Row]:
    if bench.stereo is None:
        print("match-accuracy needs --stereo, a folder with Middlebury's or KITTI's pairs.", file=sys.stderr)
    elif not sets_in(bench.stereo):
        raise FileNotFoundError(f"{bench.stereo} has no disp2.png, disp1.png, disp0GT.pfm or disp_occ_0")
    else:
        yield from rows_of(bench.stereo)


def _table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        ratio = row["ours"] / row["opencv"]
        figures = f"{row['ours']:.2f}", f"{row['opencv']:.2f}", f"{ratio:.2f}"
        return [row["label"], str(row["pairs"]), *figures, tables.against(f"{TARGET}", ratio <= TARGET)]

    note = "Per cent of the pixels that are off by over 2, after holes are filled from the background."
    header = ["set", "pairs", "gpuproc", "OpenCV", "ratio", "target"]
    return f"{tables.markdown_table(header, map(cells, rows))}\n\n{note}"


SECTION = Section("match-accuracy", "Accuracy of match", _measure, _table)
