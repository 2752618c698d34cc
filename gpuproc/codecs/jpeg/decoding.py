"""Decode a JPEG, refusing a damaged one.

libjpeg-turbo only warns of damage and paints what is missing grey, so it is run strictly, stopping at the
first warning. But it also warns of harmless habits of real cameras. Such a file is tidied and tried again.
"""

import re

import numpy as np

from gpuproc.codecs.color import inverted_cmyk_to_rgb
from gpuproc.codecs.jpeg import markers
from gpuproc.codecs.jpeg.markers import Info
from gpuproc.codecs.reading import blame_file, from_memory
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_HEADER_SEGMENTS, MAX_JPEG_SCANS
from gpuproc.core.spec import Array, Bytes

_TRUNCATED = "the JPEG is truncated"
_END = b"\xff\xd9"
_JFIF = markers.segment(markers.APP0, b"JFIF\0\1\1\0\0\1\0\1\0\0")
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd([0-79])")
# Encoders that flush whole words leave a few bytes after a scan. More is a sign of a lost place.
_MAX_PADDING = 8
# Coded data for a decoder that still wants some, whichever restart marker it waits for.
_BAIT = b"".join(bytes(range(37, 251, 3)) + bytes((0xFF, 0xD0 + number % 8)) for number in range(9))


def decode_pixels(data: Bytes, info: Info) -> Array:
    # Every 8 x 8 block costs a Huffman coder at least a bit.
    if info.coding not in markers.ARITHMETIC and info.width * info.height > 64 * 8 * len(data):
        raise InputError(f"{_TRUNCATED}: {len(data):,} bytes cannot hold {info.width} x {info.height} pixels")
    one_scan = info.coding not in markers.PROGRESSIVE and info.first_scan_components == len(
        info.component_ids
    )
    image = _strictly(data, info) if one_scan else None
    if not isinstance(image, np.ndarray):
        tidy = _tidied(bytes(data), info)
        image = _strictly(tidy, info)
        if isinstance(image, str):
            _check_harmless(image, tidy, info)
            image = _leniently(tidy)
    if len(info.component_ids) == 4:
        return inverted_cmyk_to_rgb(image)
    return image.reshape(image.shape[:2]) if len(info.component_ids) == 1 else image


def _strictly(data: Bytes, info: Info) -> Array | str:
    """The pixels, or the decoder's first complaint."""
    from simplejpeg import decode_jpeg

    space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[len(info.component_ids)]
    try:
        return decode_jpeg(data, space, fastdct=False, fastupsample=False, strict=True)
    except (ValueError, KeyError) as error:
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
        raise InputError(f"{_TRUNCATED} or damaged: its data ends before the last row")
    raise InputError(f"damaged JPEG: {complaint.removeprefix('Corrupt JPEG data: ')}")


def _leniently(tidy: bytes) -> Array:
    """Decode with no warnings to go by. A whole image is one that more data does not change."""
    from imagecodecs import jpeg8_decode

    with blame_file("JPEG"):
        image = jpeg8_decode(tidy)
        if not np.array_equal(image, jpeg8_decode(tidy[: -len(_END)] + _BAIT + _END)):
            raise InputError(f"{_TRUNCATED} or damaged: its data ends before the last row")
    return image


def _tidied(data: bytes, info: Info) -> bytes:
    """The file with only what decoding needs, once its scans are seen to cover the whole image."""
    pieces = [data[:2], _JFIF if info.jfif else b""]
    for marker, offset, length in markers.header_segments(from_memory(data)):
        if marker != markers.SOS and (marker < markers.APP0 or marker == markers.APP14):
            pieces.append(data[offset - 4 : offset + length])
    offset -= 4
    scans: list[bytes] = []
    for _ in range(MAX_HEADER_SEGMENTS):
        marker = data[offset + 1]
        if marker == markers.EOI:
            _check_scans_complete(scans, info)
            return b"".join([*pieces, _END])
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        following = markers.MARKER.search(data, end)
        if following is None:
            raise InputError(f"{_TRUNCATED}: it has no end marker")
        if marker == markers.SOS:
            scan = data[offset + 4 : end]
            if len(scan) < 6 or len(scan) != 4 + 2 * scan[0]:
                raise InputError("damaged JPEG: a scan header is of the wrong length")
            if len(scans) == MAX_JPEG_SCANS:
                raise InputError(f"the JPEG has over {MAX_JPEG_SCANS} scans")
            if info.coding not in markers.PROGRESSIVE:
                # These three bytes have no meaning in a sequential scan, and some phones write zeros.
                scan = scan[:-3] + bytes((0, 63, 0))
            scans.append(scan)
            pieces += [markers.segment(marker, scan), data[end : following.start()]]
        else:
            pieces.append(data[offset:end])
        offset = following.start()
    raise InputError(f"the JPEG has over {MAX_HEADER_SEGMENTS:,} segments")


def _check_scans_complete(scans: list[bytes], info: Info) -> None:
    """A file cut between two scans draws no warning: it only comes out blurred, or without colour."""
    missing = {component: set(range(64)) for component in info.component_ids}
    for scan in scans:
        first, last, bits = scan[-3:]
        if bits & 15 == 0:
            for component in scan[1:-3:2]:
                missing.get(component, set()).difference_update(range(first, last + 1))
    if any(missing.values()):
        raise InputError(f"{_TRUNCATED}: its last scans are missing")
