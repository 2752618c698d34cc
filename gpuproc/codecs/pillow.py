"""The everyday 8-bit formats, each through one named Pillow plugin. All are written losslessly."""

import importlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, WriteOptions
from gpuproc.codecs.reading import Stream, blame_file, several_images
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Array, Bytes, Spec

_DELIVERED_MODES = {"1": "L", "L": "L", "LA": "LA", "P": "RGB", "RGB": "RGB", "RGBX": "RGB", "RGBA": "RGBA"}
_UINT8 = np.dtype(np.uint8)


@dataclass(frozen=True, eq=False)
class PillowFormat(Format):
    """`channels` lists the counts that are written with nothing lost."""

    name: str
    extensions: tuple[str, ...]
    plugin: str
    magic: bytes
    channels: tuple[int, ...]
    max_side: int = MAX_SIDE
    save_options: dict[str, Any] = field(default_factory=dict)

    def matches(self, start: bytes) -> bool:
        return re.match(self.magic, start, re.DOTALL) is not None

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        with blame_file(self.name.upper()):
            picture = self._open(Stream(read, file_size))
            if getattr(picture, "is_animated", False):
                raise several_images("frames")
            channels = len(self._delivered_mode(picture))
            return Header(self, Spec(picture.width, picture.height, channels, _UINT8))

    def decode(self, data: Bytes, header: Header) -> Array:
        with blame_file(self.name.upper()):
            picture = self._open(io.BytesIO(data))
            return np.array(picture.convert(self._delivered_mode(picture)))

    def holds(self, spec: Spec) -> bool:
        fits = max(spec.width, spec.height) <= self.max_side
        return fits and spec.dtype == _UINT8 and spec.channels in self.channels

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        return save_with_pillow(image, self.plugin, **self.save_options)

    def _open(self, file: Any) -> Any:
        # Not Image.open, which guesses among all plugins and applies a pixel limit of its own.
        module = importlib.import_module(f"PIL.{self.plugin}ImagePlugin")
        return getattr(module, f"{self.plugin}ImageFile")(file)

    def _delivered_mode(self, picture: Any) -> str:
        mode = _DELIVERED_MODES.get(picture.mode)
        if mode is None:
            raise InputError(f"{self.name.upper()} files of mode {picture.mode} are not supported")
        return mode + "A" if picture.has_transparency_data and not mode.endswith("A") else mode


def save_with_pillow(image: Array, plugin: str, **options: Any) -> Sequence[Bytes]:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(image).reshape(Spec.of(image).shape)).save(file, plugin, **options)
    return [file.getbuffer()]


PILLOW_FORMATS = (
    PillowFormat("bmp", (".bmp",), "Bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", (1, 3)),
    PillowFormat("gif", (".gif",), "Gif", rb"GIF8[79]a", (1,), 65535, {"optimize": False}),
    PillowFormat("qoi", (".qoi",), "Qoi", rb"qoif", ()),
    PillowFormat("sun", (".ras",), "Sun", rb"\x59\xa6\x6a\x95", ()),
    # TGA has no signature, only fields with few valid values, so it is tried last.
    PillowFormat(
        "tga",
        (".tga",),
        "Tga",
        rb".(\0[\x02\x03\x0a\x0b].{5}|\x01[\x01\x09].{4}[\x10\x18\x20]).{8}[\x08\x10\x18\x20][\0-\x3f]",
        (1, 2, 3, 4),
        65535,
    ),
)
