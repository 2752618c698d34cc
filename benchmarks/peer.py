"""The peer: the script that a competent user would write today, OpenCV on a thread a core.

A pool of processes is no faster at these image sizes. It uses nothing of gpuproc.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np

Q = np.array([[1, 0, 0, -1024], [0, 1, 0, -512], [0, 0, 0, 995], [0, 0, 1 / 0.193, 0]], np.float32)


def read(path: Path) -> Any:
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def pyrdown(path: Path, output: Path) -> None:
    cv2.imwrite(str(output / path.name), cv2.pyrDown(read(path)))


def minmax(path: Path, output: Path) -> None:
    cv2.minMaxLoc(read(path))


def colordisp(path: Path, output: Path) -> None:
    level = cv2.convertScaleAbs(read(path), alpha=255 / 256 / 64)
    cv2.imwrite(str(output / path.name), cv2.applyColorMap(level, cv2.COLORMAP_JET))


def reproject(path: Path, output: Path) -> None:
    stored = read(path)
    dense = cv2.reprojectImageTo3D(stored.astype(np.float32) / 256, Q)
    points = np.compress((stored > 0).ravel(), dense.reshape(-1, 3), axis=0)
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
    with open(output / f"{path.stem}.ply", "wb") as file:
        file.write(header.encode())
        file.write(points.data)


def main() -> None:
    commands = {command.__name__: command for command in (pyrdown, minmax, colordisp, reproject)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--files", type=int, help="take only the first so many")
    arguments = parser.parse_args()

    cv2.setNumThreads(1)
    arguments.output.mkdir(parents=True, exist_ok=True)
    paths = sorted(arguments.inputs.iterdir())[: arguments.files]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda path: commands[arguments.command](path, arguments.output), paths))


if __name__ == "__main__":
    main()
