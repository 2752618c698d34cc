"""Copy a JPEG with its coded data unchanged, and only the metadata that an encoded output would have."""

from bisect import bisect_left

import numpy as np

from gpuproc.codecs.base import Header, ReadOptions
from gpuproc.codecs.jpeg import markers
from gpuproc.codecs.jpeg.writing import tag_segments
from gpuproc.core.limits import MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Bytes

_START, _END = bytes((0xFF, markers.SOI)), bytes((0xFF, markers.EOI))
# Frame headers, coding tables, the restart interval and scans.
_NEEDED = frozenset((*range(0xC0, 0xC8), *range(0xC9, 0xD0), markers.SOS, 0xDB, 0xDD))
_METADATA = frozenset((*range(markers.APP0, 0xF0), markers.COM))
_IS_MARKER = np.array([markers.MARKER.match(bytes((0xFF, code))) is not None for code in range(256)])


def without_metadata(data: bytes, header: Header, options: ReadOptions) -> list[Bytes] | None:
    """The file in pieces, or None if a copy would not show the pixels that `header` describes.

    `header` was read from `data` with `options`. The coded data is not checked here: decode it for that.
    A file with no end marker gives None too, since its coded data cannot be told from what follows it.
    """
    if header.format.name != "jpeg" or header.whole or header.orientation != 1:
        return None
    start, info = header.parsed
    if start or len(info.component_ids) == 4:
        return None
    pieces: list[Bytes] = [
        _START,
        tag_segments(header.tags, header.spec.channels, info.jfif or info.is_grey_or_ycbcr),
    ]
    if info.adobe_transform is not None:
        pieces.append(markers.segment(markers.APP14, b"Adobe\0\x64\0\0\0\0" + bytes((info.adobe_transform,))))
    view, places, end = memoryview(data), _marker_places(data), 2
    # Segments that follow one another are one piece.
    run_start = run_end = 0
    for _ in range(MAX_HEADER_SEGMENTS):
        index = bisect_left(places, end)
        if index == len(places):
            break
        place = places[index]
        marker = data[place + 1]
        if marker == markers.EOI:
            return [*pieces, view[run_start:run_end], _END]
        end = place + 2 + int.from_bytes(data[place + 2 : place + 4])
        if marker == markers.SOS and (index := bisect_left(places, end)) < len(places):
            end = places[index]
        if marker in _NEEDED:
            if place != run_end:
                if run_end:
                    pieces.append(view[run_start:run_end])
                run_start = place
            run_end = end
        elif marker not in _METADATA:
            break
    return None


def _marker_places(data: bytes) -> list[int]:
    """Find where a marker could begin. NumPy takes under half the time of a regular expression."""
    values = np.frombuffer(data, np.uint8)
    places = (values[:-1] == 0xFF).nonzero()[0]
    return places[_IS_MARKER[values[places + 1]]].tolist()
