"""The CUDA JPEG decoder, against libjpeg-turbo run strictly."""

from functools import cache

import cv2
import numpy as np
import pytest
import skimage.data

from gpuproc.codecs.jpeg import decode_cuda
from tests.codecs.jpeg_mutants import check_mutants
from tests.support import decode_on_gpu

astronaut = cache(skimage.data.astronaut)
END = b"\xff\xd9"
SAMPLINGS = (0x111111, 0x211111, 0x121111, 0x221111, 0x411111)


def jpeg(image, quality=90, sampling=0x221111, restart=0, optimize=0, progressive=0):
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    options += [cv2.IMWRITE_JPEG_RST_INTERVAL, restart, cv2.IMWRITE_JPEG_OPTIMIZE, optimize]
    return cv2.imencode(".jpg", image, [*options, cv2.IMWRITE_JPEG_PROGRESSIVE, progressive])[1].tobytes()


def photo(height, width):
    return astronaut()[:height, :width].copy()


def decode(lane, files):
    return decode_on_gpu(lane, decode_cuda.JpegDecoder(), files)


def are_whole(lane, files):
    return [image is not None for image in decode(lane, files)]


def libjpeg(file):
    image = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)
    return image[..., ::-1] if image.ndim == 3 else image


def test_the_pixels_are_exactly_those_of_libjpeg(lane):
    rng = np.random.default_rng(0)
    files = []
    for size in [(1, 5), (2, 6), (8, 8), (15, 17), (16, 16), (33, 31), (7, 43), (90, 130), (201, 257)]:
        harsh = 255 * rng.integers(0, 2, (*size, 3), np.uint8)
        for image in (photo(*size), harsh):
            options = [
                (int(rng.choice([1, 30, 75, 95, 100])), each) for each in (0x111111, 0x211111, 0x221111)
            ]
            files += [
                jpeg(image, *each, int(rng.choice([0, 0, 1, 50])), int(rng.integers(2))) for each in options
            ]
            files += [jpeg(image, 75, each) for each in (0x121111, 0x411111)]
            files.append(jpeg(image[..., 1], restart=int(rng.integers(3))))
    files.append(jpeg(photo(512, 512), 98))
    for number, (found, file) in enumerate(zip(decode(lane, files), files, strict=True)):
        np.testing.assert_array_equal(found, libjpeg(file), f"file {number}", strict=True)


def test_a_large_file_whose_spans_are_entered_by_a_run_up(lane):
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    files = [jpeg(noise, 100, 0x111111, restart) for restart in (0, 3)]
    assert min(map(len, files)) > 512 * 1024
    for found, file in zip(decode(lane, files), files, strict=True):
        np.testing.assert_array_equal(found, libjpeg(file), strict=True)


def test_coefficients_that_would_overflow_are_left_to_the_host(lane):
    file = bytearray(jpeg(photo(32, 32), 100))
    table = file.index(b"\xff\xdb") + 5
    file[table : table + 64] = b"\xff" * 64
    assert decode(lane, [bytes(file)]) == [None]


def test_whole_files_of_every_kind(lane):
    noise = np.random.default_rng(1).integers(0, 256, (300, 333, 3), np.uint8)
    files = [
        jpeg(photo(101, 203), sampling=sampling, restart=restart, optimize=restart // 7)
        for sampling in SAMPLINGS
        for restart in (0, 1, 7)
    ]
    files += [jpeg(photo(*size)[..., 0], restart=n) for size in ((1, 1), (9, 17), (200, 300)) for n in (0, 2)]
    files += [jpeg(noise, 100, 0x111111), jpeg(0 * noise), jpeg(0 * noise[..., 0], optimize=1, restart=3)]
    files += [jpeg(photo(512, 512), 5), jpeg(photo(50, 50)) + b"a second picture\xff\xd8" + END]
    assert are_whole(lane, files) == [True] * len(files)


@pytest.mark.parametrize("restart", [0, 3])
def test_a_cut_is_found_with_or_without_an_end_marker(lane, restart):
    file = jpeg(photo(64, 80), restart=restart)
    cuts = [*range(file.index(b"\xff\xda") + 14, len(file) - 40, 37), *range(len(file) - 40, len(file) - 2)]
    assert not any(are_whole(lane, [file[:cut] + ending for cut in cuts for ending in (b"", END)]))


def test_restart_markers_out_of_order_or_missing(lane):
    file = jpeg(photo(64, 80), restart=3)
    files = [file.replace(b"\xff\xd2", marker) for marker in (b"\xff\xd3", b"", b"\xff\xd2\xff\xd3")]
    assert not any(are_whole(lane, files))


def split_segments(file):
    """The segments before the scan as (marker, body), and the rest from the scan's marker on."""
    at, segments = 2, []
    while file[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(file[at + 2 : at + 4])
        segments.append((file[at + 1], file[at + 4 : end]))
        at = end
    return segments, file[at:]


def joined(segments, rest, between=b""):
    pieces = [bytes((0xFF, marker)) + (len(body) + 2).to_bytes(2) + body for marker, body in segments]
    return b"\xff\xd8" + between.join([*pieces, rest])


def test_tables_in_any_arrangement(lane):
    file = jpeg(photo(40, 56), restart=2, optimize=1)
    segments, rest = split_segments(file)
    others = [each for each in segments if each[0] not in (0xC4, 0xDB)]
    huffman, steps = ([body for marker, body in segments if marker == own] for own in (0xC4, 0xDB))
    wide = [bytes([16 | body[0]]) + np.array(list(body[1:]), ">u2").tobytes() for body in steps]
    replaced = [(0xDB, bytes(range(65))), (0xC4, b"\0\1" + bytes(16))]
    files = [
        joined([*others, (0xC4, b"".join(huffman[::-1])), (0xDB, b"".join(steps))], rest),
        joined([(0xDB, b"".join(wide)), *others, (0xC4, b"".join(huffman))], rest),
        joined([*replaced, (0xFE, b"\xff\xda\xff\xc4"), *segments], rest),
        joined(segments, rest, b"\xff\xff"),
        joined(segments, rest, b"\0\0\0"),
    ]
    for number, found in enumerate(decode(lane, files)):
        np.testing.assert_array_equal(found, libjpeg(file), f"file {number}", strict=True)


def test_unusual_tables_are_left_to_the_host(lane):
    segments, rest = split_segments(jpeg(photo(16, 16)))
    extras = [
        (0xC4, b"\0\2" + bytes(15) + b"\0\1"),  # A code of all ones.
        (0xC4, b"\0\1" + bytes(15) + b"\x10"),  # A DC symbol past 15.
        (0xC4, b"\3" + b"\x20" * 16 + bytes(512)),
        (0xC4, b"\4" + bytes(16)),
        (0xC4, b"\3\1" + bytes(15)),
        (0xC4, (b"\3" + bytes(16)) * 2000),
        (0xDB, b"\x13" + bytes(64)),
        (0xDD, b"\0"),
    ]
    files = [joined([*segments, extra], rest) for extra in extras]
    files += [joined([each for each in segments if each[0] != marker], rest) for marker in (0xC4, 0xDB)]
    assert are_whole(lane, [*files, joined(segments, rest)]) == [False] * len(files) + [True]


def test_a_mutant_is_rejected_or_gets_the_hosts_pixels(gpu):
    # The larger ones have several spans, and so several threads.
    seeds = [
        jpeg(photo(*size), 80, each, restart, 1)
        for size in ((9, 20), (40, 72))
        for each in (0x111111, 0x211111, 0x221111)
        for restart in (0, 2)
    ]
    check_mutants(gpu, [*seeds, jpeg(photo(24, 24)[..., 1], optimize=1)], 400)
