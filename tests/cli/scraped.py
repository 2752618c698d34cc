"""A folder as a scraper leaves it."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image


def scrape():
    """Makes `scraped/`, and gives each file's name in it with its picture as 8-bit RGB over white."""
    random = np.random.default_rng(0)

    def picture(mode, size):
        return Image.frombytes(mode, (6, 6), random.bytes(36 * len(mode))).resize(
            size, Image.Resampling.BICUBIC
        )

    for folder in "cat", "dog":
        Path("scraped", folder).mkdir(parents=True)
    saved = {
        "cat/1.jpg": picture("L", (300, 270)),
        "cat/1.png": picture("RGBA", (90, 120)),
        "cat/2.jpg": picture("CMYK", (100, 70)),
        "cat/3.png": picture("LA", (64, 64)),
        "dog/1.gif": picture("RGB", (50, 40)).quantize(30),
    }
    pictures = {}
    for name, each in saved.items():
        each.save(f"scraped/{name}")
        with Image.open(f"scraped/{name}") as file:
            layer = file.convert("RGBA")
        pictures[name] = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    color, grey = (random.integers(0, 65536, shape, np.uint16) for shape in [(30, 45, 3), (40, 30)])
    tifffile.imwrite("scraped/dog/2.tif", color)
    Image.fromarray(grey).save("scraped/dog/3.png")
    for name, deep in ("dog/2.tif", color), ("dog/3.png", grey):
        pictures[name] = Image.fromarray(np.round(deep / 257).astype(np.uint8)).convert("RGB")
    return pictures
