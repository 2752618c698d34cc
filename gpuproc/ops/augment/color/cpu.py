"""Operations on the CPU. Pillow changes the colours."""

from itertools import groupby

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from gpuproc.core.spec import Array
from gpuproc.ops.augment.color.operations import Code, Operation
from gpuproc.ops.geometry.affine import Sampler

_ENHANCERS = {
    Code.BRIGHTNESS: ImageEnhance.Brightness,
    Code.SATURATION: ImageEnhance.Color,
    Code.SHARPNESS: ImageEnhance.Sharpness,
    Code.CONTRAST: ImageEnhance.Contrast,
}
_LEVELS = np.arange(256)


def run(operations: list[Operation], image: Array, sampler: Sampler | None = None) -> Array:
    """`sampler` is needed for operations that move pixels."""
    needed = (each for each in operations if each.code != Code.IDENTITY)
    for placement, alike in groupby(needed, lambda each: each.placement):
        if placement is None:
            image = _recolored(list(alike), image)
            continue
        assert sampler is not None
        for _ in alike:
            image = sampler.cpu(image, placement)
    return image


def _recolored(operations: list[Operation], image: Array) -> Array:
    has_alpha = image.ndim == 3 and image.shape[2] % 2 == 0
    picture = Image.fromarray(
        (image[..., 0] if image.shape[2] == 2 else image[..., :3]) if has_alpha else image
    )
    for code, amount, _ in operations:
        picture = _changed(picture, code, amount)
    return np.dstack([np.asarray(picture), image[..., -1]]) if has_alpha else np.array(picture)


def _changed(picture: Image.Image, code: Code, amount: float) -> Image.Image:
    if code in _ENHANCERS:
        return _ENHANCERS[code](picture).enhance(amount)
    if code == Code.AUTOCONTRAST:
        return ImageOps.autocontrast(picture)
    if code == Code.EQUALIZE:
        return ImageOps.equalize(picture)
    if code == Code.HUE:
        if picture.mode == "L":
            return picture
        table = [*((_LEVELS + int(amount)) % 256).tolist(), *range(256), *range(256)]
        return picture.convert("HSV").point(table).convert("RGB")
    if code == Code.POSTERIZE:
        levels = _LEVELS & -(256 >> int(amount))
    elif code == Code.SOLARIZE:
        levels = np.where(amount > _LEVELS, _LEVELS, 255 - _LEVELS)
    else:
        levels = np.where(_LEVELS < 128, _LEVELS + int(amount), _LEVELS)
    return picture.point(levels.tolist() * len(picture.getbands()))
