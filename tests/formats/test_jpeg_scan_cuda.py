"""The GPU's check that a JPEG scan is whole, against libjpeg-turbo run strictly."""

import os

import cv2
import numpy as np
import pytest
import simplejpeg
import skimage.data

from gpuproc.errors import InputError
from gpuproc.formats.jpeg import scan_cuda

END = b"\xff\xd9"
SAMPLINGS = (0x111111, 0x211111, 0x121111, 0x221111, 0x411111)


def jpeg(image, quality=90, sampling=0x221111, restart=0, optimize=0, progressive=0):
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    options += [cv2.IMWRITE_JPEG_RST_INTERVAL, restart, cv2.IMWRITE_JPEG_OPTIMIZE, optimize]
    return cv2.imencode(".jpg", image, [*options, cv2.IMWRITE_JPEG_PROGRESSIVE, progressive])[1].tobytes()


def photo(height, width):
    return skimage.data.astronaut()[:height, :width]


def are_whole(lane, files):
    buffers = [lane.upload(np.frombuffer(file, np.uint8)) for file in files]
    return scan_cuda.are_whole(lane, buffers, [scan_cuda.describe(file) for file in files])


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
    cuts = [*range(scan_cuda.describe(file).start, len(file) - 40, 37), *range(len(file) - 40, len(file) - 2)]
    assert not any(are_whole(lane, [file[:cut] + ending for cut in cuts for ending in (b"", END)]))


def test_restart_markers_out_of_order_or_missing(lane):
    file = jpeg(photo(64, 80), restart=3)
    files = [file.replace(b"\xff\xd2", marker) for marker in (b"\xff\xd3", b"", b"\xff\xd2\xff\xd3")]
    assert not any(are_whole(lane, files))


def test_unusual_files_are_left_to_the_host():
    file = jpeg(photo(16, 16))
    without_tables = file.replace(b"\xff\xc4", b"\xff\xfe")
    for unusual in (
        jpeg(photo(16, 16), progressive=1),
        without_tables,
        file.replace(b"\x01\x22\x00", b"\x01\x31\x00"),
    ):
        with pytest.raises(InputError):
            scan_cuda.describe(unusual)


def test_no_mutant_passes_that_libjpeg_refuses(lane):
    rng = np.random.default_rng(int(os.environ.get("GPUPROC_FUZZ_SEED", 2)))
    seeds = [jpeg(photo(40, 72), 80, each, restart, 1) for each in SAMPLINGS[:4] for restart in (0, 2)]
    verdicts = set()
    for _ in range(int(os.environ.get("GPUPROC_FUZZ_CASES", 400))):
        file = bytearray(seeds[rng.integers(len(seeds))])
        for at in rng.integers(file.index(b"\xff\xc4") + 4, len(file), rng.integers(1, 3)):
            file[at] = 0xFF if rng.random() < 0.1 else file[at] ^ 1 << int(rng.integers(8))
        try:
            (whole,) = are_whole(lane, [bytes(file)])
        except InputError:
            continue
        if whole:
            assert simplejpeg.decode_jpeg(bytes(file), strict=True).shape == (40, 72, 3)
        verdicts.add(whole)
    assert verdicts == {True, False}
