"""The peer of compare: OpenCV with a process on every core. It prints a line of JSON a pair."""

import sys
from typing import Any

from benchmarks.score_peer import main  # First, because it limits NumPy's threads.

import cv2  # isort: skip
import numpy as np

_C1, _C2, _SAMPLE_VARIANCE = 6.5025, 58.5225, np.float32(49 / 48)


def compare(images: str, references: str, name: str) -> dict[str, Any]:
    pair: list[Any] = [cv2.imread(f"{folder}/{name}") for folder in (images, references)]
    x, y = (each.astype(np.float32) for each in pair)
    means: list[Any] = [cv2.blur(each, (7, 7)) for each in (x, y, x * x + y * y, x * y)]
    mean_x, mean_y, of_squares, of_products = means
    product, squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    above = (2 * product + _C1) * (2 * _SAMPLE_VARIANCE * (of_products - product) + _C2)
    ssim = above / ((squares + _C1) * (_SAMPLE_VARIANCE * (of_squares - squares) + _C2))
    return {"input": name, "psnr": cv2.PSNR(*pair), "ssim": sum(cv2.mean(ssim[3:-3, 3:-3])) / 3}


if __name__ == "__main__":
    main(compare, *sys.argv[1:])
