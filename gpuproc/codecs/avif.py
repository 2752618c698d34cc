"""AVIF of 8, 10 and 12 bits. The header is parsed here, since libavif must decode to report it."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs import avif_metadata, everyday, items
from gpuproc.codecs.animation import kept_open
from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.boxes import boxes, find
from gpuproc.codecs.color import fitting_profile, for_straight_alpha, full_range, stored_bits, within_depth
from gpuproc.codecs.orientation import upright, upright_spec
from gpuproc.codecs.reading import blame_file, chosen_frame, damaged, over_limit, part_of
from gpuproc.codecs.resolution import turned
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import Tags

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_HIGH_DEPTH, _TWELVE_BITS, _GREY = 0x40, 0x20, 0x10
# The limit of libavif's decoder.
_MAX_SIDE = 32768
# The library's own default is its slowest, which takes minutes for a photograph.
_SPEED = 8


class Avif(Format):
    name = "avif"
    extensions = (".avif",)
    has_quality = has_subsampling = True
    # Only the pixel aspect ratio of a resolution is kept. The loss of the rest is never reported.
    carries = frozenset(
        ("icc_profile", "cicp", "bits", "premultiplied", "exif", "xmp", "resolution", "pixel_aspect")
    )

    def matches(self, start: bytes) -> bool:
        return not items.brands(start).isdisjoint((b"avif", b"avis"))

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        picture = items.main_picture(read, file_size, "AVIF")
        size, coding = picture.properties.get(b"ispe", b""), picture.properties.get(b"av1C", b"")
        if len(size) < 12 or len(coding) < 3:
            raise damaged("damaged AVIF: it does not give its size and its depth")
        bits = (12 if coding[2] & _TWELVE_BITS else 10) if coding[2] & _HIGH_DEPTH else 8
        channels = (1 if coding[2] & _GREY else 3) + picture.has_alpha
        orientation = picture.orientation if options.orient else 1
        width, height = int.from_bytes(size[4:8]), int.from_bytes(size[8:12])
        crop = picture.crop(width, height)
        warnings = () if crop else ("the AVIF's crop box is not inside its picture, and is ignored",)
        left, top, kept_width, kept_height = crop or (0, 0, width, height)
        spec = upright_spec(kept_width, kept_height, channels, _UINT8 if bits == 8 else _UINT16, orientation)
        frames = _frames(read, file_size)
        chosen_frame(options, frames)
        limit = f"the limit of {options.max_pixels:,} pixels (--max-pixels)"
        if bits > 8 and frames > 1 and frames * width * height > options.max_pixels:
            raise over_limit(f"the AVIF's frames are decoded together, and are over {limit}")
        if spec.pixels <= options.max_pixels < width * height:
            raise over_limit(f"the AVIF is cropped from {width} x {height} pixels, which is over {limit}")
        tags = turned(picture.tags(channels, bits), orientation)
        if options.metadata:
            tags = avif_metadata.with_metadata(tags, read, file_size, picture)
        return Header(
            self,
            spec,
            orientation,
            tags,
            frames=frames,
            warnings=warnings,
            parsed=((height, width), np.s_[top : top + kept_height, left : left + kept_width]),
            frame_index=(options.frame_index or object()) if frames > 1 else None,
        )

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        from imagecodecs import avif_decode

        def all_frames() -> Array:
            # Asked for one frame of several, imagecodecs writes past the end of its array.
            return avif_decode(part_of(data, 0, len(data)), numthreads=1)

        if header.frames > 1 and header.spec.dtype == _UINT8:
            image = everyday.read_frame(data, "AVIF", header, options)
        else:
            with blame_file("AVIF"), kept_open(header, options, all_frames) as frames:
                image = frames[options.frame or 0].copy() if header.frames > 1 else frames
        sides, crop = header.parsed
        if image.shape[:2] != sides:
            raise damaged("damaged AVIF: its picture is not of the size that its header gives")
        return upright(image[crop], header.orientation)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in (_UINT8, _UINT16) and max(spec.width, spec.height) <= _MAX_SIDE

    def keeps_depth(self, tags: Tags, spec: Spec) -> bool:
        return tags.bits in (10, 12) and super().keeps_depth(tags, spec)

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from imagecodecs import avif_encode

        tags, quality = options.tags, 100 if options.lossless else options.lossy_quality
        # libavif marks what it is given as full range.
        image = for_straight_alpha(full_range(within_depth(image, tags), tags), tags)
        bits = max(stored_bits(image, tags, 12, "AVIF"), 8 if image.dtype == _UINT8 else 10)
        profile = fitting_profile(tags.icc_profile, channels := Spec.of(image).channels)
        # imagecodecs writes grey losslessly whatever it is told.
        if channels == 1 and bits == 8 and quality < 100 and not tags.cicp:
            settings = {"subsampling": "4:0:0", "speed": _SPEED, "max_threads": 1}
            (file,) = everyday.write(image, ".avif", quality=quality, **settings)
            return avif_metadata.with_tags(file, profile, tags)
        primaries, transfer = tags.cicp[:2] if tags.cicp else (None, None)
        file = avif_encode(
            image,
            quality,
            speed=_SPEED,
            bitspersample=bits + bits % 2,
            pixelformat=f"yuv{options.subsampling}" if quality < 100 else None,
            primaries=primaries,
            transfer=transfer,
            numthreads=1,
        )
        return avif_metadata.with_tags(file, profile, tags)


def _frames(read: ReadAt, file_size: int) -> int:
    """Count the frames of the longest track."""
    movie = find(read, 0, file_size, b"moov")
    tracks = (each for each in boxes(read, movie.start, movie.end) if each.kind == b"trak") if movie else ()
    tables = (find(read, track.start, track.end, b"mdia", b"minf", b"stbl", b"stsz") for track in tracks)
    return max([1, *(int.from_bytes(read(table.start + 8, 4)) for table in tables if table)])


FORMATS = (Avif(),)
