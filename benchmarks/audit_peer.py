"""The peer of audit: OpenCV with a process on every core. It only hashes and measures."""

import multiprocessing
import os
import sys
import time

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np


def measure(path: str) -> tuple[bytes, float, float]:
    grey = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    assert grey is not None
    low = cv2.dct(cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32))[:8, :8]
    sharpness = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
    return np.packbits(low > np.median(low)).tobytes(), sharpness, cv2.mean(grey)[0]


def main(folder: str) -> None:
    cv2.setNumThreads(1)
    paths, cores = [f"{folder}/{name}" for name in sorted(os.listdir(folder))], len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        started = time.perf_counter()
        pool.map(measure, paths, max(1, min(64, len(paths) // cores // 4)))
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
