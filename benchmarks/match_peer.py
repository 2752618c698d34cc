"""The peer of match: OpenCV's semi-global matcher with a process on every core. usage: MODE LEFT RIGHT OUT"""

import multiprocessing
import os
import sys
import time
from functools import partial
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np

NDISP = 128
MODES = {"3way": cv2.STEREO_SGBM_MODE_SGBM_3WAY, "8-path": cv2.STEREO_SGBM_MODE_HH}


def sixteenths(left: Any, right: Any, mode: str = "3way", ndisp: int = NDISP, **more: int) -> Any:
    matcher = cv2.StereoSGBM.create(
        0, ndisp, 5, P1=200, P2=800, disp12MaxDiff=1, uniquenessRatio=10, mode=MODES[mode], **more
    )
    return matcher.compute(left, right)


def match(mode: str, lefts: str, rights: str, output: str, name: str) -> None:
    left, right = (cv2.imread(f"{folder}/{name}", cv2.IMREAD_GRAYSCALE) for folder in (lefts, rights))
    cv2.imwrite(f"{output}/{name}", sixteenths(left, right, mode).clip(0).astype(np.uint16) * 16)


def main(mode: str, lefts: str, rights: str, output: str) -> None:
    cv2.setNumThreads(1)
    os.makedirs(output, exist_ok=True)
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        started = time.perf_counter()
        pool.map(partial(match, mode, lefts, rights, output), sorted(os.listdir(lefts)), 1)
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
