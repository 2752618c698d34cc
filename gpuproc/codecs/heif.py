"""HEIF, as phones save it, through the optional pillow-heif."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuproc.codecs import items
from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.color import cicp_of, fitting_profile, for_straight_alpha, full_range, within_depth
from gpuproc.codecs.metadata import EXIF_NAME
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import blame_file, chosen_frame, from_memory, unsupported
from gpuproc.codecs.resolution import turned
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import Tags

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_CHANNELS = {"L": 1, "I": 1, "LA": 2, "RGB": 3, "RGBA": 4}
_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_MAX_SIDE = 16384
_NARROW, _SRGB = bytes((1, 13, 0, 0)), bytes((1, 13, 0, 1))
_RGB_MATRIX, _BT601_MATRIX = 0, 6
_INVERSES = {6: 8, 8: 6}


class Heif(Format):
    name = "heif"
    extensions = (".heic", ".heif", ".hif")
    has_quality = has_subsampling = True
    carries = frozenset(("icc_profile", "cicp", "bits", "premultiplied", "exif", "xmp"))

    def matches(self, start: bytes) -> bool:
        return not items.brands(start).isdisjoint(_BRANDS)

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        library = _library()
        # This rejects a file that is not a HEIF before all of it is read.
        main = items.main_picture(read, file_size, "HEIF")
        with blame_file("HEIF"):
            picture, frames = _chosen(library, read(0, file_size), options)
            info, channels = picture.info, _CHANNELS[picture.mode.partition(";")[0].upper()]
        bits, codes = info["bit_depth"], info.get("nclx_profile")
        tags = Tags(
            fitting_profile(info.get("icc_profile"), channels),
            cicp_of(codes["color_primaries"], codes["transfer_characteristics"]) if codes else None,
            last_channel="premultiplied" if picture.premultiplied_alpha else "alpha",
            bits=bits if bits > 8 else None,
        )
        if info["primary"]:
            tags = turned(
                tags._replace(pixel_aspect=main.pixel_aspect), main.orientation if options.orient else 1
            )
        if options.metadata:
            tags = tags._replace(exif=info.get("exif"), xmp=info.get("xmp"))
        if not options.orient and not info["primary"]:
            raise unsupported("only a HEIF file's main picture can be read with --no-orient")
        width, height = picture.size
        spec = upright_spec(
            width, height, channels, _UINT16 if bits > 8 else _UINT8, _back(read, file_size, options)
        )
        return Header(self, spec, tags=tags, frames=frames)

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        with blame_file("HEIF"):
            picture = _chosen(_library(), bytes(data), options)[0]
            image = np.array(picture)
        # libheif stretches a narrow range only where it converts to RGB.
        if header.spec.channels < 3 and not picture.info.get("nclx_profile", {}).get("full_range_flag", 1):
            image = full_range(image, header.tags._replace(cicp=_NARROW))
        return upright(image, _back(from_memory(data), len(data), options))

    def holds(self, spec: Spec) -> bool:
        fits = max(spec.width, spec.height) <= _MAX_SIDE
        return fits and spec.dtype in (_UINT8, _UINT16) and spec.channels in _MODES

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        spec, tags, file = Spec.of(image), options.tags, io.BytesIO()
        mode = _MODES[spec.channels]
        if spec.dtype == _UINT16:
            if tags.bits not in (10, 12):
                raise unsupported(
                    f"HEIF cannot hold samples of {tags.bits or 16} bits; write .jxl or .jp2 instead"
                )
            mode += f";{tags.bits}"
        primaries, transfer = (tags.cicp or _SRGB)[:2]
        settings: dict[str, Any] = {
            "quality": -1 if options.lossless else options.quality,
            "color_primaries": primaries,
            "transfer_characteristics": transfer,
            "matrix_coefficients": _RGB_MATRIX if options.lossless and spec.channels > 1 else _BT601_MATRIX,
            "full_range_flag": 1,
            "bit_depth": tags.bits or 8,
            "icc_profile": fitting_profile(tags.icc_profile, spec.channels),
            "exif": tags.exif and EXIF_NAME + tags.exif,
            "xmp": tags.xmp,
        }
        if spec.channels > 1 or not options.lossless:
            settings["chroma"] = 444 if options.lossless else options.subsampling
        pixels = for_straight_alpha(full_range(within_depth(image, tags), tags), tags).tobytes()
        _library().encode(mode, (spec.width, spec.height), pixels, file, **settings)
        return [file.getbuffer()]


def _library() -> Any:
    try:
        import pillow_heif
    except ImportError:
        raise unsupported("HEIF photographs need the heif extra: pip install pillow-heif") from None
    return pillow_heif


def _chosen(library: Any, data: bytes, options: ReadOptions) -> tuple[Any, int]:
    """The picture, not yet decoded, and how many there are."""
    file = library.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    return file[chosen_frame(options, len(file), "pictures")], len(file)


def _back(read: ReadAt, file_size: int, options: ReadOptions) -> int:
    """Return the orientation that undoes libheif's rotation under `orient=False`, and otherwise 1."""
    orientation = 1 if options.orient else items.main_picture(read, file_size, "HEIF").orientation
    return _INVERSES.get(orientation, orientation)


FORMATS = (Heif(),)
