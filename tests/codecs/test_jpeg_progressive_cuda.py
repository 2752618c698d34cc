"""Progressive files in the CUDA JPEG decoder, against libjpeg-turbo."""

import re

import numpy as np
import pytest
import simplejpeg

from gpuproc.codecs.jpeg import progressive as scripts
from gpuproc.codecs.jpeg.decode_cuda import JpegDecoder
from gpuproc.core.errors import InputError
from tests.codecs.files import assert_same, decoded, header_of
from tests.codecs.jpeg_mutants import check_mutants
from tests.codecs.progressive_files import END, Pass, progressive, random_script, segment
from tests.codecs.test_jpeg_decode_cuda import SAMPLINGS, are_whole, decode, jpeg, libjpeg, photo

LUMA_SAMPLINGS = (None, 0x11, 0x21, 0x12, 0x22, 0x41)
GREY = [Pass((0,), 0, 0, 0, 1), Pass((0,), 1, 63, 0, 1), Pass((0,), 0, 0, 1, 0), Pass((0,), 1, 63, 1, 0)]


def grey(script, **options):
    return progressive(np.random.default_rng(0), 24, 40, None, script, **options)


def scripted(rng, height, width, sampling, **options):
    return progressive(rng, height, width, sampling, random_script(rng, 3 if sampling else 1, **options))


def scan_ends(file):
    return [found.end() for found in re.finditer(rb"(?s)\xff\xda.*?(?=\xff[^\0\xd0-\xd7])", file)]


def assert_exact(lane, files):
    for number, (found, file) in enumerate(zip(decode(lane, files), files, strict=True)):
        np.testing.assert_array_equal(found, libjpeg(file), f"file {number}", strict=True)


def test_libjpegs_own_files_among_baseline_ones(lane):
    rng = np.random.default_rng(0)
    files = [jpeg(photo(300, 400), 85, progressive=1), jpeg(0 * photo(99, 99), progressive=1)]
    for size in [(1, 5), (8, 8), (15, 17), (16, 16), (33, 31), (7, 43), (70, 105)]:
        for image in (photo(*size), 255 * rng.integers(0, 2, (*size, 3), np.uint8)):
            for sampling in SAMPLINGS:
                quality, restart = int(rng.choice([1, 30, 75, 95, 100])), int(rng.choice([0, 0, 1, 7]))
                files.append(jpeg(image, quality, sampling, restart, progressive=1))
            files += [jpeg(image[..., 1], restart=int(rng.integers(3)), progressive=1), jpeg(image)]
    assert_exact(lane, files)


def test_any_legal_script(lane):
    rng = np.random.default_rng(1)
    sizes = (3, 5), (17, 33), (41, 23), (56, 72)
    files = [scripted(rng, *size, sampling) for size in sizes for sampling in LUMA_SAMPLINGS]
    files.append(scripted(rng, 20, 20, 0x22, most_bits=13, most_bands=5))
    one_by_one = [Pass((0,), k, k, high, 1 - high) for high in (0, 1) for k in range(64)]
    files += [grey(one_by_one), grey([Pass((0,), 0, 0), Pass((0,), 1, 63)])]
    for file in files:
        simplejpeg.decode_jpeg(file, strict=True)  # Raises if our writer is wrong.
    assert_exact(lane, files)


def test_the_longest_runs_of_empty_blocks(lane):
    image = np.full((1456, 1456), 90, np.uint8)
    image[-8:, -200:] = photo(8, 200)[..., 0]
    assert_exact(lane, [jpeg(image, progressive=1)])


def test_what_may_stand_between_and_after_the_scans(lane):
    rng = np.random.default_rng(2)
    like_markers = segment(0xFE, b"\xff\0\xff\xd9\xff\xff\xd0\xff") + segment(0xE1, b"")
    # Each component keeps the quantizers that it first met.
    new_steps = segment(0xDB, b"".join(bytes([name] + [5] * 64) for name in range(3)))
    apart = [Pass((c,), *band) for c in (2, 0, 1) for band in ((0, 0), (1, 63))]
    files = [progressive(rng, 20, 30, 0x21, apart, between=each) for each in (like_markers, new_steps)]
    assert_exact(lane, [*files, grey(GREY) + b"\xff\xd8 another picture \xff\0" + END])


def test_a_cut_is_found_with_or_without_an_end_marker(lane):
    file = jpeg(photo(32, 40), restart=3, progressive=1)
    ends = scan_ends(file)
    cuts = [*range(ends[0] - 5, len(file) - 20, 23), *ends[:-1], *range(len(file) - 20, len(file) - 2)]
    assert not any(are_whole(lane, [file[:cut] + ending for cut in cuts for ending in (b"", END)]))


@pytest.mark.parametrize("restart", [0, 2])
def test_a_scan_with_a_byte_too_few_or_too_many_spoils_only_its_file(lane, restart):
    file = jpeg(photo(32, 40), restart=restart, progressive=1)
    ends = scan_ends(file) + [found.start() for found in re.finditer(b"\xff\xd1", file)]
    damaged = [
        file[: end - 1] + rest + file[end:] for end in ends for rest in (b"", file[end - 1 : end] + b"U")
    ]
    first, *rest, last = decode(lane, [file, *damaged, file])
    assert len(ends) >= 10 and all(image is None for image in rest)
    assert_same(first, libjpeg(file))
    assert_same(last, first)


@pytest.mark.parametrize("filling", [b"\0", b"\xff\0", b"\xfe", b"U"])
def test_a_scan_of_nonsense(lane, filling):
    file = jpeg(photo(48, 48), 98, progressive=1)
    starts = [found.end() + file[found.end() + 1] for found in re.finditer(b"\xff\xda", file)]
    places = zip(starts, scan_ends(file), strict=True)
    files = [file[:start] + filling * size + file[end:] for start, end in places for size in (0, 2, 3000)]
    assert not any(are_whole(lane, files))


def test_restart_markers_out_of_order_or_missing(lane):
    file = jpeg(photo(64, 80), restart=3, progressive=1)
    files = [file.replace(b"\xff\xd2", marker, 1) for marker in (b"\xff\xd3", b"", b"\xff\xd2\xff\xd3")]
    assert not any(are_whole(lane, files))


@pytest.mark.parametrize("place", [0, 1])
def test_a_coefficient_past_16_bits_is_left_to_the_host(lane, place):
    def by_hand(first, last, bits, symbol, data):
        table = segment(0xC4, [16 * bool(first), 1, *[0] * 15, symbol])
        return table + segment(0xDA, [1, 1, 0, first, last, bits]) + data

    def with_value(size, data):
        own = by_hand(place, place, 6, size, data)
        own += b"".join(by_hand(place, place, 17 * low + 16, 0, b"\x3f") for low in range(5, -1, -1))
        scans = by_hand(0, 0, 0, 0, b"\x7f") + own if place else own
        return head + scans + by_hand(place + 1, 63, 0, 0, b"\x7f") + END

    head = progressive(np.random.default_rng(0), 8, 8, None, [])[: -len(END)]
    # 2 << 6, and 1024 << 6, which would be cut to zero.
    small, large = with_value(2, b"\x5f"), with_value(11, b"\x40\x0f")
    assert are_whole(lane, [small, large]) == [True, False]


@pytest.mark.parametrize(
    "script",
    [
        GREY[:3],
        [*GREY[:2], GREY[3]],
        [*GREY[:3], Pass((0,), 1, 62, 1, 0)],
        [GREY[1], GREY[0], *GREY[2:]],
        [GREY[0], GREY[2], GREY[3], GREY[1]],
        [*GREY, GREY[3]],
        [Pass((0,), 0, 0), Pass((0,), 1, 63, 0, 2), Pass((0,), 1, 63, 2, 0)],
        [Pass((0,), 0, 63)],
        [Pass((0,), k, k, (5 - step) % 5, 4 - step) for step in range(5) for k in range(64)],
    ],
)
def test_a_script_that_the_host_refuses_does_not_reach_the_gpu(script):
    file = grey(script)
    for read in decoded, scripts.describe:
        with pytest.raises(InputError):
            read(file)


def test_files_that_would_hold_up_their_batch_stay_on_the_host():
    small, baseline = jpeg(photo(16, 16), progressive=1), jpeg(photo(16, 16))
    assert [JpegDecoder().takes(header_of(file), 2 << 20) for file in (small, baseline)] == [False, True]
    size = small.index(b"\xff\xc2") + 5
    many_blocks = small[:size] + (5000).to_bytes(2) * 2 + small[size + 4 :]
    for file in many_blocks, small[:-2] + bytes(600_000) + END:
        assert JpegDecoder().takes(header_of(file), len(file))
        with pytest.raises(InputError, match="too long"):
            scripts.describe(file)


def test_a_mutant_is_rejected_or_gets_the_hosts_pixels(gpu):
    rng = np.random.default_rng(3)
    seeds = [jpeg(photo(17, 24), 90, each, n, progressive=1) for each in (0x111111, 0x221111) for n in (0, 2)]
    seeds += [scripted(rng, 9, 17, each, most_bits=1, most_bands=2) for each in LUMA_SAMPLINGS]
    seeds += [scripted(rng, 8, 24, None, most_bits=2, restarts=[n]) for n in (0, 0, 0, 2)]
    seeds.append(jpeg(photo(40, 56)[..., 1], 60, progressive=1))
    check_mutants(gpu, seeds, 400)
