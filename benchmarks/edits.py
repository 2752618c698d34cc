"""The ways in which people change a photograph when they copy it."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Picture = Image.Image
_WORDS = "summer", "Copyright 2024", "look at this", "DAY ONE", "my best shot", "for sale", "No. 7"


class Edit(NamedTuple):
    """`target` is the share of such copies that must be found, if one is set."""

    apply: Callable[[Picture, Generator], Picture]
    target: float | None = None


def _recompressed(picture: Picture, random: Generator) -> Picture:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=int(random.integers(15, 50)))
    return Image.open(file)


def _halved(picture: Picture, _: Generator) -> Picture:
    return picture.resize((picture.width // 2, picture.height // 2))


def _brightened(picture: Picture, random: Generator) -> Picture:
    return ImageEnhance.Brightness(picture).enhance(random.uniform(1.15, 1.5))


def _turned(picture: Picture, random: Generator) -> Picture:
    return picture.rotate(90 * int(random.integers(1, 4)), expand=True)


def _captioned(picture: Picture, random: Generator, on_a_bar: bool = False) -> Picture:
    picture, (width, height) = picture.copy(), picture.size
    draw, size = ImageDraw.Draw(picture), max(height * random.uniform(0.06, 0.12), 6)
    ink, ground = ("white", "black") if random.random() < 0.7 else ("black", "white")
    top = random.choice([0, height - 1.4 * size] if on_a_bar else [0, height / 2, height - 1.4 * size])
    if on_a_bar:
        draw.rectangle((0, top, width, top + 1.4 * size), ground)
    text, font = " ".join(random.choice(_WORDS, 2)), ImageFont.load_default(size)
    draw.text((width * 0.04, top), text, ink, font, stroke_width=int(size / 16), stroke_fill=ground)
    return picture


def _cut(picture: Picture, shares: np.ndarray) -> Picture:
    left, top, right, bottom = (shares * (picture.size * 2)).round().astype(int).tolist()
    return picture.crop((left, top, picture.width - right, picture.height - bottom))


def _cut_some_sides(picture: Picture, random: Generator) -> Picture:
    sides = int(random.integers(1, 16)) >> np.arange(4) & 1
    return _cut(picture, 0.1 * sides)


def _several(picture: Picture, random: Generator) -> Picture:
    cut = ImageOps.mirror(_cut(picture, random.uniform(0, 0.1, 4)))
    return _recompressed(_halved(_captioned(cut, random), random), random)


EDITS = {
    "recompressed": Edit(_recompressed, 0.99),
    "halved": Edit(_halved, 0.99),
    "brightened": Edit(_brightened, 0.99),
    "grey": Edit(lambda picture, _: picture.convert("L"), 0.99),
    "mirrored": Edit(lambda picture, _: ImageOps.mirror(picture), 0.99),
    "turned": Edit(_turned, 0.99),
    "captioned": Edit(_captioned, 0.99),
    "captioned on a bar": Edit(lambda picture, random: _captioned(picture, random, True), 0.99),
    "0 to 10% cut from each side": Edit(
        lambda picture, random: _cut(picture, random.uniform(0, 0.1, 4)), 0.9
    ),
    "10% cut from some sides": Edit(_cut_some_sides, 0.9),
    "10% cut from all sides": Edit(lambda picture, _: _cut(picture, np.full(4, 0.1)), 0.9),
    "squeezed to 224 x 224": Edit(lambda picture, _: picture.resize((224, 224))),
    "gamma 2": Edit(lambda picture, _: picture.point(lambda value: value * value // 255)),
    "blurred": Edit(lambda picture, _: picture.filter(ImageFilter.GaussianBlur(picture.width / 150))),
    "tilted by 3 degrees": Edit(lambda picture, _: picture.rotate(3, Image.Resampling.BILINEAR)),
    "framed": Edit(lambda picture, _: ImageOps.expand(picture, min(picture.size) // 16, "white")),
    "cut, mirrored, captioned, halved and recompressed": Edit(_several),
}
