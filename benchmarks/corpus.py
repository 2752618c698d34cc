"""The timing corpus: mosaics of real photographs and of a real disparity map.

The sources are files inside scikit-image's wheel. Tiles are random crops, so no row repeats itself inside a
deflate window. A few originals are encoded, and the other files are copies: file i repeats original i % n.

    python -m benchmarks.corpus /dev/shm/corpus png=4000 disp=500
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import click
import cv2
import numpy as np
from PIL import Image

from benchmarks.files import in_parallel, listing
from gpuproc.core.spec import Array

DISTINCT = 32

_PHOTOS = "motorcycle_left", "astronaut", "coffee", "chelsea", "ihc", "motorcycle_right"
_TILE_HEIGHT, _TILE_WIDTH = 270, 320


def _source(name: str) -> str:
    return str(files("skimage") / "data" / name)


@cache
def photos() -> list[Array]:
    return [np.asarray(Image.open(_source(f"{name}.png")).convert("RGB")) for name in _PHOTOS]


@cache
def _disparity() -> Array:
    return np.load(_source("motorcycle_disp.npz"))["arr_0"]


def mosaic(sources: Sequence[Array], height: int, width: int, seed: int) -> Array:
    random = np.random.default_rng(seed)
    image = np.empty((height, width, *sources[0].shape[2:]), sources[0].dtype)
    for y in range(0, height, _TILE_HEIGHT):
        for x in range(0, width, _TILE_WIDTH):
            source = sources[int(random.integers(len(sources)))]
            top = random.integers(source.shape[0] - _TILE_HEIGHT + 1)
            left = random.integers(source.shape[1] - _TILE_WIDTH + 1)
            tile = image[y : y + _TILE_HEIGHT, x : x + _TILE_WIDTH]
            tile[...] = source[top : top + tile.shape[0], left : left + tile.shape[1]]
    return image


def _write_png(stem: Path, seed: int) -> None:
    Image.fromarray(mosaic(photos(), 1080, 1920, seed)).save(f"{stem}.png")


def _write_jpeg(stem: Path, seed: int) -> None:
    Image.fromarray(mosaic(photos(), 3000, 4000, seed)).save(f"{stem}.jpg", quality=92)


def _write_kitti(stem: Path, seed: int) -> None:
    disparity = np.nan_to_num(mosaic([_disparity()], 1024, 2048, seed), posinf=0)
    Image.fromarray(np.round(disparity * 256).astype(np.uint16)).save(f"{stem}.png")


def _write_pfm(stem: Path, seed: int) -> None:
    cv2.imwrite(f"{stem}.pfm", mosaic([_disparity()], 1024, 2048, seed))


def _write_thumbnail(stem: Path, seed: int) -> None:
    Image.fromarray(mosaic(photos(), 64, 64, seed)).save(f"{stem}.png")


KINDS: dict[str, Callable[[Path, int], None]] = {
    "png": _write_png,
    "jpg": _write_jpeg,
    "disp": _write_kitti,
    "pfm": _write_pfm,
    "thumbnail": _write_thumbnail,
}


def stem_of(index: int) -> str:
    return f"{index:06}"


def write_originals(folder: Path, write: Callable[[Path, int], None], count: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    in_parallel(lambda index: write(folder / stem_of(index), index), range(count))
    return listing(folder)[:count]


def repeat(originals: Sequence[Path], folder: Path, count: int) -> list[Path]:
    """Copies, not links, which would be read from the processor's cache. Files already there are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = (originals[index % len(originals)] for index in range(count))
    copies = [(source, folder / (stem_of(index) + source.suffix)) for index, source in enumerate(sources)]
    present = set(listing(folder))
    in_parallel(lambda copy: shutil.copyfile(*copy), (copy for copy in copies if copy[1] not in present))
    return [path for _, path in copies]


def build(root: Path | str, counts: Mapping[str, int], distinct: int = DISTINCT) -> None:
    """Fill `root/KIND` with so many files of each kind."""
    for kind, count in counts.items():
        folder = Path(root, kind)
        repeat(write_originals(folder, KINDS[kind], min(count, distinct)), folder, count)


@click.command(help=f"Write COUNT files into ROOT/KIND. The kinds are {', '.join(KINDS)}.")
@click.argument("root", type=click.Path(file_okay=False, path_type=Path))
@click.argument("requests", metavar="KIND=COUNT...", nargs=-1, required=True)
def main(root: Path, requests: tuple[str, ...]) -> None:
    counts = {}
    for request in requests:
        kind, _, count = request.partition("=")
        if kind not in KINDS or not count.isdecimal():
            raise click.UsageError(f"{request!r} is not KIND=COUNT, with a kind of {', '.join(KINDS)}")
        counts[kind] = int(count)
    build(root, counts)


if __name__ == "__main__":
    main()
