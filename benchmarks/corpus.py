"""The timing corpus: mosaics of real photographs and of a real disparity map.

The sources are files inside scikit-image's wheel. Tiles are random crops, so no row repeats itself inside a
deflate window.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy import ndarray as Array
from PIL import Image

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


def _write_png(stem: Path, seed: int, height: int = 1080, width: int = 1920) -> None:
    Image.fromarray(mosaic(photos(), height, width, seed)).save(f"{stem}.png")


def _write_jpeg(stem: Path, seed: int) -> None:
    Image.fromarray(mosaic(photos(), 3000, 4000, seed)).save(f"{stem}.jpg", quality=92)


def _filled_disparity(height: int, width: int, seed: int) -> Array:
    return np.nan_to_num(mosaic([_disparity()], height, width, seed), posinf=0)


def _write_disparity(stem: Path, seed: int, height: int = 1024, width: int = 2048) -> None:
    stored = np.round(_filled_disparity(height, width, seed) * 256).astype(np.uint16)
    Image.fromarray(stored).save(f"{stem}.png")


def _write_pfm(stem: Path, seed: int) -> None:
    cv2.imwrite(f"{stem}.pfm", mosaic([_disparity()], 1024, 2048, seed))


def _snapshot(seed: int) -> Image.Image:
    """Mostly 500 on the long side, as in ImageNet; one in 32 is three times that."""
    random = np.random.default_rng(seed)
    long = 1500 if seed % 32 == 31 else 500
    short = int(long * random.uniform(0.6, 0.95))
    height, width = (short, long) if random.random() < 0.75 else (long, short)
    return Image.fromarray(mosaic(photos(), height, width, seed))


def _write_photo(stem: Path, seed: int) -> None:
    _snapshot(seed).save(f"{stem}.jpg", quality=92, subsampling=2 * (seed % 2))


def _write_web(stem: Path, seed: int) -> None:
    _snapshot(seed).save(f"{stem}.jpg", quality=85, progressive=seed % 3 == 0, optimize=True)


def _write_mask(stem: Path, seed: int) -> None:
    """For the photo of this seed: a few objects of 20 classes, outlined with 255, as in Pascal VOC.

    It is grey, because OpenCV turns a palette's ids into colours.
    """
    random, (width, height) = np.random.default_rng([seed, 1]), _snapshot(seed).size
    mask, angles = np.zeros((height, width), np.uint8), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    for _ in range(random.integers(1, 6)):
        radii = random.uniform(0.1, 0.35) * random.uniform(0.6, 1, len(angles))
        corners = random.uniform(0.2, 0.8, 2) + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
        outline = [(corners * (width, height)).astype(np.int32)]
        cv2.fillPoly(mask, outline, int(random.integers(1, 21)))
        cv2.polylines(mask, outline, True, 255, 5)
    Image.fromarray(mask).save(f"{stem}.png")


def _write_label(stem: Path, seed: int) -> None:
    image = Image.fromarray((_filled_disparity(1024, 2048, seed) // 4).astype(np.uint8))
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    image.save(f"{stem}.png")


def _write_micro(stem: Path, seed: int) -> None:
    signal = mosaic(photos(), 2048, 2048, seed)[..., 1].astype(np.float32) * 8
    pixels = np.random.default_rng(seed).poisson(signal).astype(np.uint16)
    compression = "lzw" if seed % 2 else "zlib"
    tifffile.imwrite(f"{stem}.tif", pixels, compression=compression, predictor=True, rowsperstrip=16)


def _write_numbered(stem: Path, seed: int) -> None:
    """A tile whose corner has its number as a colour, because two random crops can be the same."""
    tile = mosaic(photos(), 64, 64, seed)
    tile[:8, :8] = list(seed.to_bytes(3))
    Image.fromarray(tile).save(f"{stem}.png")


@dataclass(frozen=True)
class Kind:
    """`write` takes a path with no suffix, and a seed. So many `distinct` files are encoded, then copied."""

    write: Callable[[Path, int], None]
    distinct: int = 32


@cache
def motorcycle(side: str) -> Array:
    return np.asarray(Image.open(_source(f"motorcycle_{side}.png")).convert("RGB"))


def stereo_view(side: str, seed: int) -> Array:
    """Two windows of a real rectified pair, side by side, at KITTI's size."""
    corners = np.random.default_rng(seed).integers(120, size=(2, 2))
    return np.hstack([motorcycle(side)[top : top + 375, left : left + 621] for top, left in corners])


def _write_view(side: str, stem: Path, seed: int) -> None:
    Image.fromarray(stereo_view(side, seed)).save(f"{stem}.png")


KINDS = {
    "left": Kind(partial(_write_view, "left")),
    "right": Kind(partial(_write_view, "right")),
    "png": Kind(_write_png),
    "jpg": Kind(_write_jpeg),
    "disp": Kind(_write_disparity),
    "pfm": Kind(_write_pfm),
    "photo": Kind(_write_photo, 1024),
    "mask": Kind(_write_mask, 1024),
    "web": Kind(_write_web, 1024),
    "tile": Kind(partial(_write_png, height=64, width=64), 1024),
    "patch": Kind(partial(_write_png, height=224, width=224), 1024),
    "label": Kind(_write_label),
    "micro": Kind(_write_micro),
    "kitti": Kind(partial(_write_disparity, height=375, width=1242)),
    "numbered": Kind(_write_numbered, 8192),
}
