"""PNG on the host. Chunks are checked here and inflated by libdeflate, since libpng ignores some damage."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.color import for_straight_alpha
from gpuproc.codecs.everyday import read_frame
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.png import chunks, decoding, encoding
from gpuproc.codecs.reading import chosen_frame, from_memory, part_of, unsupported
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Array, Bytes, Spec

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)


class _Animation:
    """The warnings from checking an animated file. It is checked once, and every frame reports them."""

    warnings: tuple[str, ...] = ()


class Png(Format):
    name = "png"
    extensions = (".png",)
    carries = frozenset(("icc_profile", "cicp", "gamma", "chromaticities", "palette", "premultiplied")) | {
        "resolution",
        "pixel_aspect",
        "exif",
        "xmp",
        "text",
    }

    def matches(self, start: bytes) -> bool:
        return start.startswith(b"\x89PNG")

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        info = chunks.read_info(read, options)
        if options.metadata:
            chunks.read_metadata(read, info)
        dtype = _UINT16 if info.depth == 16 else _UINT8
        spec = upright_spec(info.width, info.height, info.channels, dtype, info.orientation)
        plain = info.depth >= 8 and not (info.palette or info.transparency or info.interlaced)
        if info.frames > 1 and chosen_frame(options, info.frames) and (info.depth == 16 or info.tags.palette):
            raise unsupported("only frame 0 of an animated PNG can be read at 16 bits, or as a palette's ids")
        is_animated, end = info.frames > 1, info.data_offset
        return Header(
            self,
            spec,
            info.orientation,
            info.tags,
            plain=plain,
            frames=info.frames,
            warnings=info.warnings,
            frame_index=(options.frame_index or _Animation()) if is_animated else None,
            # Metadata may follow the pixels. The first IDAT's name counts, and its length does not.
            read_from=() if is_animated or options.metadata else (slice(end), slice(end + 4, end + 8)),
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        info = chunks.read_info(from_memory(data), options)

        def checked(file: Bytes) -> Bytes:
            found: list[str] = []
            chunks.image_data(file, info, options, found.append)
            header.frame_index.warnings = tuple(found)
            return file

        if options.frame:
            image = read_frame(data, "PNG", header, options, checked)
            for warning in header.frame_index.warnings:
                warn(warning)
        else:
            stream = chunks.image_data(part_of(data, 0, len(data)), info, options, warn)
            image = decoding.decode_pixels(stream, info, warn)
        return upright(image, info.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in (_UINT8, _UINT16) and max(spec.width, spec.height) <= MAX_SIDE

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        spec = Spec.of(image)
        ids = chunks.holds_ids(spec, options.tags)
        stream = encoding.compress_pixels(for_straight_alpha(image, options.tags), ids)
        return [chunks.preamble(spec, options.tags), *chunks.data_chunks(stream), chunks.END]


FORMATS = (Png(),)
