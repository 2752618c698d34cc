"""The peer: the script that a competent user would write today, OpenCV or Pillow on every core.

It uses nothing of gpuproc, and prints the seconds that its pool worked.
"""

import argparse
import multiprocessing
import os
import time
from functools import cache, partial
from multiprocessing.pool import ThreadPool
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np

Q = np.array([[1, 0, 0, -1024], [0, 1, 0, -512], [0, 0, 0, 995], [0, 0, 1 / 0.193, 0]], np.float32)


def read(folder: str, name: str) -> Any:
    return cv2.imread(f"{folder}/{name}", cv2.IMREAD_UNCHANGED)


def pyrdown(folder: str, output: str, name: str) -> None:
    cv2.imwrite(f"{output}/{name}", cv2.pyrDown(read(folder, name)))


def middle(width: int, height: int) -> tuple[tuple[int, int], int, int]:
    """The size with a short side of 256, and the corner of its middle 224 x 224."""
    across, down = (256 * side // min(width, height) for side in (width, height))
    return (across, down), round((across - 224) / 2), round((down - 224) / 2)


def resize_opencv(folder: str, output: str, name: str) -> None:
    image = read(folder, name)
    size, x, y = middle(*image.shape[1::-1])
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    cv2.imwrite(f"{output}/{name}", small[y : y + 224, x : x + 224])


def resize_pillow(folder: str, output: str, name: str) -> None:
    from PIL import Image  # Here, so that the other peers do not pay for it.

    with Image.open(f"{folder}/{name}") as image:
        size, x, y = middle(*image.size)
        # Across first, as gpuproc does it and not every version of Pillow. The work is the same.
        small = image.resize((size[0], image.height), Image.Resampling.BILINEAR)
    small = small.resize(size, Image.Resampling.BILINEAR)
    small.crop((x, y, x + 224, y + 224)).save(f"{output}/{name}", quality=95)


def small(image: Any) -> Any:
    size = [round(256 * side / max(image.shape[:2])) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def thumbnail_opencv(folder: str, output: str, name: str) -> None:
    cv2.imwrite(f"{output}/{name}", small(cv2.imread(f"{folder}/{name}", cv2.IMREAD_REDUCED_COLOR_8)))


def thumbnail_pillow(folder: str, output: str, name: str) -> None:
    from PIL import Image

    with Image.open(f"{folder}/{name}") as image:
        image.thumbnail((256, 256))
        image.save(f"{output}/{name}", quality=95)


def thumbnail_webp(folder: str, output: str, name: str) -> None:
    path = f"{output}/{os.path.splitext(name)[0]}.webp"
    cv2.imwrite(path, small(read(folder, name)), [cv2.IMWRITE_WEBP_QUALITY, 80])


def fit_and_pad(image: Any, interpolation: int) -> Any:
    height, width = image.shape[:2]
    across, down = (round(512 * side / max(width, height)) for side in (width, height))
    small = cv2.resize(image, (across, down), interpolation=interpolation)
    left, top = (512 - across) // 2, (512 - down) // 2
    return cv2.copyMakeBorder(small, top, 512 - down - top, left, 512 - across - left, cv2.BORDER_CONSTANT)


def resize_with_mask(folder: str, output: str, name: str, masks: str) -> None:
    photo, mask_name = read(folder, name), f"{os.path.splitext(name)[0]}.png"
    smooth = cv2.INTER_AREA if max(photo.shape) > 512 else cv2.INTER_LINEAR
    cv2.imwrite(f"{output}/images/{name}", fit_and_pad(photo, smooth))
    cv2.imwrite(f"{output}/masks/{mask_name}", fit_and_pad(read(masks, mask_name), cv2.INTER_NEAREST_EXACT))


def tile(folder: str, output: str, name: str) -> None:
    """512 x 512 tiles that overlap by 64. The last of each row and column is moved inward."""
    image, (stem, suffix) = read(folder, name), os.path.splitext(name)
    rows, columns = ({min(at, side - 512) for at in range(0, side - 64, 448)} for side in image.shape[:2])
    for y in rows:
        for x in columns:
            cv2.imwrite(f"{output}/{stem}_{x}_{y}{suffix}", image[y : y + 512, x : x + 512])


@cache
def lens_maps() -> Any:
    """In fixed point, which `remap` takes fastest."""
    file = cv2.FileStorage(os.path.join(os.path.dirname(__file__), "lens.yml"), cv2.FILE_STORAGE_READ)
    names = "camera_matrix", "distortion_coefficients", "R1", "P1"
    matrix, distortion, rotation, view = (file.getNode(name).mat() for name in names)
    return cv2.initUndistortRectifyMap(matrix, distortion, rotation, view, (1920, 1080), cv2.CV_16SC2)


def rectify(folder: str, output: str, name: str) -> None:
    places, fractions = lens_maps()
    cv2.imwrite(f"{output}/{name}", cv2.remap(read(folder, name), places, fractions, cv2.INTER_LINEAR))


def minmax(folder: str, output: str, name: str) -> None:
    cv2.minMaxLoc(read(folder, name))


def colordisp(folder: str, output: str, name: str) -> None:
    level = cv2.convertScaleAbs(read(folder, name), alpha=255 / 256 / 64)
    cv2.imwrite(f"{output}/{name}", cv2.applyColorMap(level, cv2.COLORMAP_JET))


def reproject(folder: str, output: str, name: str) -> None:
    stored = read(folder, name)
    dense = cv2.reprojectImageTo3D(stored.astype(np.float32) / 256, Q)
    points = np.compress((stored > 0).ravel(), dense.reshape(-1, 3), axis=0)
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
    with open(f"{output}/{os.path.splitext(name)[0]}.ply", "wb") as file:
        file.write(header.encode())
        file.write(points.data)


def main() -> None:
    works = pyrdown, resize_opencv, resize_pillow, resize_with_mask, tile, minmax, colordisp, reproject
    works += thumbnail_opencv, thumbnail_pillow, thumbnail_webp
    commands = {command.__name__: command for command in (*works, rectify)}
    pools = {"processes": multiprocessing.get_context("fork").Pool, "threads": ThreadPool}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("inputs")
    parser.add_argument("output")
    parser.add_argument("pool", choices=pools)
    parser.add_argument("--masks", help="The folder of masks, for resize_with_mask.")
    arguments = parser.parse_args()

    cv2.setNumThreads(1)
    os.makedirs(arguments.output, exist_ok=True)
    names, cores = sorted(os.listdir(arguments.inputs)), len(os.sched_getaffinity(0))
    work = partial(commands[arguments.command], arguments.inputs, arguments.output)
    if arguments.masks:
        work = partial(work, masks=arguments.masks)
        for member in "images", "masks":
            os.makedirs(f"{arguments.output}/{member}", exist_ok=True)
    with pools[arguments.pool](cores) as pool:
        started = time.perf_counter()
        # Chunks large enough to hide their cost, and small enough for the cores to finish together.
        pool.map(work, names, chunksize=max(1, min(64, len(names) // cores // 64)))
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
