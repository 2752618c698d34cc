"""The peer of score: OpenCV and NumPy with a process on every core. It prints a line of JSON a pair."""

import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np

THRESHOLDS = (0.5, 1, 2, 3, 4)


def score(predictions: str, truths: str, name: str) -> dict[str, Any]:
    """In the stored whole numbers, which is several times as fast as converting them to floats."""
    maps: list[Any] = [cv2.imread(f"{each}/{name}", cv2.IMREAD_UNCHANGED) for each in (predictions, truths)]
    prediction, truth = maps
    both = cv2.min(prediction, truth) > 0
    count, predicted = int(np.count_nonzero(truth)), int(np.count_nonzero(both))
    errors = cv2.absdiff(prediction, truth) * both

    def share(is_bad: Any) -> float:
        return 100 * (int(np.count_nonzero(is_bad)) + count - predicted) / count

    return {
        "input": name,
        "count": count,
        "density": 100 * predicted / count,
        "epe": cv2.sumElems(errors)[0] / 256 / predicted,
        "rms": cv2.norm(errors, cv2.NORM_L2) / 256 / predicted**0.5,
        "d1": share((errors > 3 * 256) & (errors > truth // 20)),
        "bad": {str(limit): share(errors > int(256 * limit)) for limit in THRESHOLDS},
    }


def main(measure: Callable[[str, str, str], dict[str, Any]], predictions: str, truths: str) -> None:
    cv2.setNumThreads(1)
    names, cores = sorted(os.listdir(predictions)), len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        started = time.perf_counter()
        chunk = max(1, min(64, len(names) // cores // 64))
        for record in pool.imap(partial(measure, predictions, truths), names, chunk):
            print(json.dumps(record))
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main(score, *sys.argv[1:])
