"""Decode a JPEG, refusing a damaged one.

libjpeg-turbo only warns of damage and paints what is missing grey, so it is run strictly, stopping at the
first warning. But it also warns of harmless quirks of real cameras. Such a file is tidied and tried again.
Two more faults are accepted with a warning: extra bytes after the coded data, and no end marker.
"""

import re
from bisect import bisect_left

import numpy as np

from gpuproc.codecs.base import Warn
from gpuproc.codecs.color import cmyk_to_rgb
from gpuproc.codecs.jpeg import markers
from gpuproc.codecs.jpeg.markers import Info
from gpuproc.codecs.reading import blame_file, damaged, from_memory, over_limit, says_out_of_memory
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_HEADER_SEGMENTS, MAX_JPEG_SCANS
from gpuproc.core.spec import Array, Bytes

_TRUNCATED = "the JPEG is truncated"
_TO_SPARE = "the JPEG has bytes to spare after its coded rows, which are harmless if the picture looks right"
_END = b"\xff\xd9"
_JFIF = markers.segment(markers.APP0, b"JFIF\0\1\1\0\0\1\0\1\0\0")
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd([0-79])")
_LEFT_OVER_ANYWHERE = re.compile(r"extraneous bytes before marker")
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
# Encoders that flush whole words leave a few bytes after a scan. More suggests the decoder lost sync.
_MAX_PADDING = 8
# Filler for a decoder that still needs coded data, whichever restart marker it waits for. It begins with a
# one, since a decoder that has run out of data reads zeros.
_BITS = bytes((*range(165, 251, 3), *range(37, 165, 3)))
_FILLER = b"".join(_BITS + bytes((0xFF, 0xD0 + number % 8)) for number in range(9))


def decode_pixels(data: Bytes, info: Info, warn: Warn) -> Array:
    # Every 8 x 8 block costs a Huffman coder at least a bit.
    if info.coding not in markers.ARITHMETIC and info.width * info.height > 64 * 8 * len(data):
        raise damaged(f"{_TRUNCATED}: {len(data):,} bytes cannot hold {info.width} x {info.height} pixels")
    one_scan = info.coding not in markers.PROGRESSIVE and info.first_scan_components == len(
        info.component_ids
    )
    image = _strictly(data, info) if one_scan else None
    if not isinstance(image, np.ndarray):
        try:
            image = _allowing_quirks(bytes(data), info)
        except InputError as error:
            # An arithmetic decoder keeps going without data, so we could not tell that the file was complete.
            if error.kind != "damaged" or info.coding in markers.ARITHMETIC:
                raise
            image = _with_warning(bytes(data), info, one_scan, warn)
    if len(info.component_ids) == 4:
        # In JPEG's CMYK, 255 means no ink.
        return cmyk_to_rgb(~image, info.icc_profile)
    return image.reshape(image.shape[:2]) if len(info.component_ids) == 1 else image


def _allowing_quirks(data: bytes, info: Info) -> Array:
    tidy = b"".join(_tidied(data, info)[0])
    image = _strictly(tidy, info)
    if isinstance(image, str):
        _check_harmless(image, tidy, info)
        return _leniently(tidy, tidy[: -len(_END)] + _FILLER + _END)
    return image


def _with_warning(data: bytes, info: Info, one_scan: bool, warn: Warn) -> Array:
    pieces, coded, ended = _tidied(data, info, stop_when_whole=True)
    tidy = b"".join(pieces)
    image = _strictly(tidy, info)
    if isinstance(image, str):
        if not _LEFT_OVER_ANYWHERE.search(complaint := image):
            _check_harmless(complaint, tidy, info)
        # The decoder stopped at its first complaint, so every later run of coded data is still to be checked.
        for index in coded:
            numbers = b"".join(_RESTART.findall(pieces[index]))
            if any(marker != 0xD0 + number % 8 for number, marker in enumerate(numbers)):
                raise damaged("damaged JPEG: part of its data is missing or out of order")
            pieces[index] = _RESTART.sub(lambda found: _BITS + found[0], pieces[index]) + _FILLER
        image = _leniently(tidy, b"".join(pieces))
        left_over = _LEFT_OVER.search(complaint)
        if one_scan and left_over and left_over[2] == "9" and _lost_sync(tidy, int(left_over[1]), info):
            raise damaged("damaged JPEG: its coded data does not match the size of the picture")
    warn(_TO_SPARE if ended else "the JPEG has no end marker after its last row")
    return image


def _lost_sync(tidy: bytes, left_over: int, info: Info) -> bool:
    """True if the last row ends inside coded data, and not at the 1 bits that pad the last byte."""

    def ending(data: bytes) -> Array | str:
        return _strictly(data + _END, info)

    # The decoder reads some bytes ahead, which it does not count as left over.
    longest = len(tidy) - len(_END) - left_over
    sizes = range(longest - 2 * _MAX_PADDING, longest + 1)
    size = sizes.start + bisect_left(sizes, True, key=lambda size: _has_enough(ending(tidy[:size])))
    last = tidy[size - 1]
    if 0xFF in tidy[size - 2 : size]:
        return False
    # Flip the byte's lowest 0 bit. If no pixel changes, that bit lies past the end of the last row.
    changed = bytes((flipped := last | last + 1,)) + b"\0" * (flipped == 0xFF)
    before, after = ending(tidy[:size]), ending(tidy[: size - 1] + changed)
    return isinstance(after, np.ndarray) and np.array_equal(before, after)


def _has_enough(outcome: Array | str) -> bool:
    return not isinstance(outcome, str) or "extraneous" in outcome


def _strictly(data: Bytes, info: Info) -> Array | str:
    """Return the pixels, or the decoder's first warning or error."""
    from simplejpeg import decode_jpeg

    space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[len(info.component_ids)]
    try:
        return decode_jpeg(data, space, fastdct=False, fastupsample=False, strict=True)
    except (ValueError, KeyError) as error:
        if says_out_of_memory(str(error)):
            raise MemoryError from error
        return str(error)


def _check_harmless(complaint: str, tidy: bytes, info: Info) -> None:
    # The strict decoder takes only 8 bits and the usual chroma layouts.
    if info.precision != 8 or "subsampling" in complaint:
        return
    if left_over := _LEFT_OVER.search(complaint):
        count = int(left_over[1])
        zeros = len(tidy) - len(_END) - len(tidy[: -len(_END)].rstrip(b"\0"))
        if count <= _MAX_PADDING or (left_over[2] == "9" and count <= zeros <= count + 2 * _MAX_PADDING):
            return
    if "premature end" in complaint.lower() or "0xd9 instead of RST" in complaint:
        raise damaged(f"{_TRUNCATED} or damaged: its data ends before the last row")
    raise damaged(f"damaged JPEG: {complaint.removeprefix('Corrupt JPEG data: ')}")


def _leniently(tidy: bytes, with_filler: bytes) -> Array:
    """Decode with a library that reports no warnings. The image is whole if filler does not change it."""
    from imagecodecs import jpeg8_decode

    with blame_file("JPEG"):
        image = jpeg8_decode(tidy)
        if not np.array_equal(image, jpeg8_decode(with_filler)):
            raise damaged(f"{_TRUNCATED} or damaged: its data ends before the last row")
    return image


def _tidied(data: bytes, info: Info, stop_when_whole: bool = False) -> tuple[list[bytes], list[int], bool]:
    """Keep only the segments that decoding needs, and check that the scans cover the whole image.

    Returns the pieces, the indices of those that are coded data, and whether an end marker follows.
    """
    pieces = [data[:2], _JFIF if info.jfif else b""]
    for marker, offset, length in markers.header_segments(from_memory(data)):
        if marker != markers.SOS and (marker < markers.APP0 or marker == markers.APP14):
            pieces.append(data[offset - 4 : offset + length])
    offset -= 4
    missing = {component: set(range(64)) for component in info.component_ids}
    coded: list[int] = []
    for _ in range(MAX_HEADER_SEGMENTS):
        marker = data[offset + 1]
        if marker == markers.EOI:
            # A file cut between two scans causes no warning: it only comes out blurred, or without colour.
            if any(missing.values()):
                raise damaged(f"{_TRUNCATED}: its last scans are missing")
            return [*pieces, _END], coded, True
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        following = markers.MARKER.search(data, end)
        stop = following.start() if following else len(data.rstrip(b"\xff"))
        if marker == markers.SOS:
            scan = data[offset + 4 : end]
            if end > len(data):
                raise damaged(f"{_TRUNCATED}: its last scans are missing")
            if len(scan) < 6 or len(scan) != 4 + 2 * scan[0]:
                raise damaged("damaged JPEG: a scan header is of the wrong length")
            if len(coded) == MAX_JPEG_SCANS:
                raise over_limit(f"the JPEG has over {MAX_JPEG_SCANS} scans")
            if info.coding not in markers.PROGRESSIVE:
                # These three bytes have no meaning in a sequential scan, and some phones write zeros.
                scan = scan[:-3] + bytes((0, 63, 0))
            pieces += [markers.segment(marker, scan), data[end:stop]]
            coded.append(len(pieces) - 1)
            if scan[-1] & 15 == 0:
                for component in scan[1:-3:2]:
                    missing.get(component, set()).difference_update(range(scan[-3], scan[-2] + 1))
            if stop_when_whole and not any(missing.values()):
                return [*pieces, _END], coded, data.find(_END, stop) >= 0
        else:
            pieces.append(data[offset:end])
        if following is None:
            raise damaged(f"{_TRUNCATED}: it has no end marker")
        offset = stop
    raise over_limit(f"the JPEG has over {MAX_HEADER_SEGMENTS:,} segments")
