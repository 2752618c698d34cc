"""The CUDA TIFF decoder, on files of tifffile, libtiff and our own making."""

import itertools
import os
import struct
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuproc
from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.registry import decode_unchanged, read_header_of
from gpuproc.codecs.tiff.decode_cuda import TiffDecoder
from gpuproc.core.errors import InputError
from gpuproc.cuda.lane import Lane
from gpuproc.samples.table import Member
from tests.codecs.files import assert_same, by_pillow, decoded, noise, photograph, written_by
from tests.support import decode_on_gpu, run_engine

TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
COMPRESSIONS = (None, "zlib", "lzw", "packbits")
LZW, DEFLATE, PACKBITS = 5, 8, 32773
CLEAR, END = 256, 257


def tiff(image, **options):
    channels = np.atleast_3d(image).shape[2]
    kind = {"photometric": "rgb" if channels >= 3 else "minisblack"}
    if channels > 1:
        kind["planarconfig"] = "contig"
    return written_by(tifffile.imwrite, image, **{**kind, "metadata": None, "software": False, **options})


def one_strip(stream, compression, width, height=1, skew=0, size=None):
    """A grey 8-bit file that ends with the stream."""
    size = len(stream) if size is None else size
    tags = {256: width, 257: height, 258: 8, 259: compression, 262: 1, 273: 98 + skew, 279: size}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4 + skew) + bytes(stream)


def lzw_of(codes):
    """The codes at the widths that a reader expects."""
    bits, entries = "", 257
    for code in codes:
        bits += format(code, f"0{min((entries + 1).bit_length(), 12)}b")
        entries = 257 if code == CLEAR else entries + 1
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def header_if_taken(file, max_pixels=1 << 28):
    try:
        header = read_header_of(file, ReadOptions(max_pixels))
    except InputError:
        return None
    return header if TiffDecoder().takes(header, len(file)) else None


def decode(lane, files):
    headers = [header_if_taken(file) for file in files]
    assert all(headers)
    return decode_on_gpu(lane, TiffDecoder(), files, headers)


def assert_decodes(lane, cases):
    found = decode(lane, [file for file, _ in cases])
    assert [number for number, pixels in enumerate(found) if pixels is None] == []
    for pixels, (_, expected) in zip(found, cases, strict=True):
        assert (pixels.dtype, pixels.shape) == (expected.dtype, expected.shape)
        assert pixels.tobytes() == expected.tobytes()


def any_bits(rng, dtype, height, width, channels):
    shape = (height, width, channels) if channels > 1 else (height, width)
    return np.frombuffer(rng.bytes(height * width * channels * np.dtype(dtype).itemsize), dtype).reshape(
        shape
    )


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_in_every_form(lane, dtype):
    rng, cases = np.random.default_rng(TYPES.index(dtype)), []
    forms = [(None, False), *itertools.product(COMPRESSIONS[1:], (False, True))]
    for channels, (compression, predictor) in itertools.product((1, 2, 3, 4), forms):
        image = any_bits(rng, dtype, 3, 19, channels)
        # tifffile must be told to use the predictor on 64-bit integers.
        options = {"predictor": 2 if predictor and dtype in ("u8", "i8") else predictor}
        options |= {"tile": (16, 16)} if rng.random() < 0.3 else {"rowsperstrip": 2}
        options |= {"byteorder": "<>"[rng.integers(2)], "bigtiff": rng.random() < 0.3}
        cases.append((tiff(image, compression=compression, **options), image))
    assert_decodes(lane, cases)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_shapes_of_images_and_segments(lane, compression):
    rng, cases = np.random.default_rng(1), []
    for (height, width, options), (dtype, channels) in itertools.product(
        [
            (1, 1, {}),
            (9, 1, {"rowsperstrip": 4}),
            (2, 128, {}),
            (3, 385, {"rowsperstrip": 1}),
            (35, 33, {"tile": (32, 16)}),
            (16, 32, {"tile": (16, 32)}),
            (2, 150, {"tile": (16, 144)}),
        ],
        [("u2", 1), ("f4", 3)],
    ):
        image = any_bits(rng, dtype, height, width, channels)
        cases.append((tiff(image, compression=compression, predictor=bool(compression), **options), image))
    assert_decodes(lane, cases)


def test_files_of_libtiff(lane):
    rgb = photograph()
    grey = rgb[..., 1].astype(np.uint16) * 9
    cases = [
        (by_pillow(Image.fromarray(rgb), "TIFF", compression=name), rgb)
        for name in (None, "tiff_lzw", "tiff_adobe_deflate", "packbits")
    ]
    for image, code in itertools.product((grey, grey / np.float32(7)), (1, LZW, DEFLATE, 32946, PACKBITS)):
        cases.append((cv2.imencode(".tif", image, [cv2.IMWRITE_TIFF_COMPRESSION, code])[1].tobytes(), image))
    assert_decodes(lane, cases)


def test_long_segments_at_every_alignment(lane):
    rng = np.random.default_rng(2)
    rows = [
        rng.poisson(20, 30000).astype("u1"),
        np.zeros(70000, "u1"),
        np.resize(rng.integers(0, 256, 5000, "u1"), 20480),
        np.repeat(rng.integers(0, 4, 300, "u1"), rng.integers(1, 300, 300)),
    ]
    encoders = {LZW: imagecodecs.lzw_encode, DEFLATE: zlib.compress, PACKBITS: imagecodecs.packbits_encode}
    cases = [
        (one_strip(encode(row.tobytes()), code, len(row), skew=skew), row[None])
        for skew, row in enumerate(rows)
        for code, encode in encoders.items()
    ]
    assert_decodes(lane, cases)


def test_lzw_that_ends_or_clears_where_codes_widen(lane):
    cases = []
    for count in (1, 253, 254, 255, 765, 766, 767, 1789, 1790, 1791, 3836, 3838, 3839):
        literals = [i * 7 % 256 for i in range(count)]
        for codes, row in (
            ([CLEAR, *literals, END], literals),
            ([CLEAR, *literals, CLEAR, 5, 258, END], [*literals, 5, 5, 5]),
        ):
            file, image = one_strip(lzw_of(codes), LZW, len(row)), np.array([row], "u1")
            assert_same(decoded(file), image)
            cases.append((file, image))
    assert_decodes(lane, cases)


def test_the_longest_lzw_strings(lane):
    # Each code is the entry that it completes, so the strings grow by a byte each. The image ends within one.
    file = one_strip(lzw_of([CLEAR, 9, *range(258, 4096), END]), LZW, 2048, 100)
    assert_decodes(lane, [(file, np.full((100, 2048), 9, "u1"))])


def test_a_damaged_file_is_rejected_and_its_neighbours_are_not(lane):
    deflated = zlib.compress(b"abcd")
    damaged = {
        "no Clear": one_strip(lzw_of([1, 2, 3, 4, END]), LZW, 4),
        "entry first": one_strip(lzw_of([CLEAR, 258, 1, 2, END]), LZW, 4),
        "entry not yet made": one_strip(lzw_of([CLEAR, 1, 259, 1, 2, END]), LZW, 4),
        "early end": one_strip(lzw_of([CLEAR, 1, 2, 3, END, 4, END]), LZW, 4),
        "LZW cut short": one_strip(lzw_of([CLEAR, 1, 2, 3, 4, END])[:4], LZW, 4),
        "table overfull": one_strip(lzw_of([CLEAR, *[1] * 3900, END]), LZW, 3900),
        "crumbs": one_strip(lzw_of([CLEAR, 1] * 99 + [END]), LZW, 99),
        "Adler-32": one_strip(deflated[:-1] + b"\0", DEFLATE, 4),
        "inflates to less": one_strip(deflated, DEFLATE, 5),
        "inflates to more": one_strip(deflated, DEFLATE, 3),
        "packet cut short": one_strip(b"\x03abc", PACKBITS, 4),
        "unpacks to less": one_strip(b"\xfea", PACKBITS, 4),
        "unpacks to more": one_strip(b"\x81a", PACKBITS, 4),
        "stored too few": one_strip(b"abc", 1, 4),
        "past the end": one_strip(deflated, DEFLATE, 4, size=len(deflated) + 1),
        "empty": one_strip(deflated, DEFLATE, 4, size=0),
    }
    image = noise(1, "u1", 3, 5)
    good = itertools.cycle([tiff(image, compression=each) for each in COMPRESSIONS])
    found = decode(lane, [each for file in damaged.values() for each in (file, next(good))])
    assert [name for name, pixels in zip(damaged, found[::2], strict=True) if pixels is not None] == []
    assert all(np.array_equal(pixels, image) for pixels in found[1::2])


def test_other_forms_and_huge_segments_are_left_to_the_host():
    grey, rgb = noise(1), noise(3)
    others = {
        "white is zero": tiff(grey, photometric="miniswhite"),
        "palette": by_pillow(Image.fromarray(rgb).convert("P"), "TIFF"),
        "CMYK": by_pillow(Image.fromarray(rgb).convert("CMYK"), "TIFF"),
        "planar": tiff(np.moveaxis(rgb, 2, 0), photometric="rgb", planarconfig="separate"),
        "one bit": tiff(grey > 9),
        "12 bits": tiff(grey.astype("u2"), bitspersample=12),
        "zstd": tiff(grey, compression="zstd"),
        "JPEG": tiff(rgb, compression="jpeg"),
        "turned": tiff(grey, extratags=[(274, "H", 1, 3)]),
        "strips with tile lengths": tiff(grey, extratags=[(65000, "H", 2, (1, 1))]).replace(
            struct.pack("<HH", 65000, 3), struct.pack("<HH", 323, 3)
        ),
        "huge LZW": one_strip(b"a", LZW, 4096, 2049),
        "huge deflate": one_strip(b"a", DEFLATE, 4096, 2049),
        "huge PackBits": one_strip(b"a", PACKBITS, 1024, 1025),
    }
    headers = {name: read_header_of(file) for name, file in others.items()}
    assert [name for name, header in headers.items() if TiffDecoder().takes(header, len(others[name]))] == []
    assert header_if_taken(one_strip(bytes(4096 * 2049), 1, 4096, 2049))


def test_a_run_gives_the_host_what_is_rejected(gpu, tmp_path):
    image = noise(1, "u2", 40, 50)
    files = [tiff(image, compression=each, rowsperstrip=3) for each in COMPRESSIONS]
    files += [one_strip(lzw_of([CLEAR, 1] * 99 + [END]), LZW, 99), one_strip(b"\x78\x01damaged", DEFLATE, 4)]
    jobs = [Member(f"{tmp_path}/{i}.tif", f"{i}.tif", f"{tmp_path}/half{i}.tif") for i in range(len(files))]
    for job, file in zip(jobs, files, strict=True):
        Path(job.path).write_bytes(file)
    _, counts = run_engine([gpuproc.PyrDown()], jobs, device="cuda")
    assert (counts["decode tiff gpu"], counts["decode tiff cpu"], counts["encode tiff gpu"]) == (4, 1, 5)
    for job, source in zip(jobs, [image] * 4 + [np.ones((1, 99), "u1")], strict=False):
        assert_same(tifffile.imread(job.output), cv2.pyrDown(source))
    assert not Path(jobs[-1].output).exists()


def fuzz_seeds(rng):
    """Files and their headers. Most are tiny; a few fill an LZW table or a deflate window."""
    seeds = []
    for number in range(300):
        compression = (None, "packbits", "zlib", "zlib", "zlib", "lzw", "lzw", "lzw")[number % 8]
        dtype, channels, height, width = TYPES[number % 11], *rng.integers(1, (5, 4, 24)).tolist()
        options = {"tile": (16, 16)} if number % 7 == 0 else {"rowsperstrip": int(rng.integers(2, 6))}
        if number % 25 == 0:
            dtype, channels, height, width, options = "u8", 4, 1, 200, {}
        image = any_bits(rng, dtype, height, width, channels)
        image = (image.view("u1") & rng.choice([1, 7, 63, 255]).astype("u1")).view(dtype)
        predictor = bool(compression) and dtype not in ("u8", "i8") and rng.random() < 0.5
        options |= {"byteorder": "<>"[rng.integers(2)], "bigtiff": rng.random() < 0.2}
        file = tiff(image, compression=compression, predictor=predictor, **options)
        seeds.append((file, header_if_taken(file)))
    return seeds


def mutated(rng, file, start):
    file, in_directory = bytearray(file), rng.random() < 0.2
    low, high = (4, start) if in_directory else (start, len(file))
    for at in rng.integers(low, high, rng.integers(1, 4)).tolist():
        kind = rng.integers(8)
        if kind < 5:
            file[at] ^= 1 << int(rng.integers(8))
        elif kind < 7 or in_directory:
            file[at] = rng.choice([0, 1, 2, 3, 128, 255])
        else:
            file[at:] = (rng.bytes(int(rng.integers(3))) + file[at + int(rng.integers(3)) :] + b"ab")[
                : high - at
            ]
    if not in_directory and file[start] == 0x78:
        mend_checksum(file, start)
    return bytes(file)


def mend_checksum(file, start):
    inflater = zlib.decompressobj(-15)
    try:
        data = inflater.decompress(file[start + 2 :])
    except zlib.error:
        return
    if len(inflater.unused_data) >= 4:
        end = len(file) - len(inflater.unused_data)
        file[end : end + 4] = zlib.adler32(data).to_bytes(4)


def mutated_case(rng, seeds):
    """A file that the decoder takes, and its header. Parsing is slow, so it is done only after a change."""
    while True:
        seed, header = seeds[rng.integers(len(seeds))]
        start = header.segments.offsets[0]
        file = mutated(rng, seed, start)
        if file[:start] == seed[:start] or (header := header_if_taken(file, max_pixels=4096)):
            return file, header


def test_mutated_files_are_rejected_or_get_the_hosts_pixels(gpu):
    rng = np.random.default_rng(int(os.environ.get("GPUPROC_FUZZ_SEED", 6)))
    seeds, verdicts, stream = fuzz_seeds(rng), set(), gpu.new_stream()
    # The emulator looks through all its allocations at each copy, so larger batches would be slower.
    for _ in range(0, int(os.environ.get("GPUPROC_FUZZ_CASES", 400)), 25):
        files, headers = zip(*(mutated_case(rng, seeds) for _ in range(25)), strict=True)
        found = decode_on_gpu(Lane(gpu, stream), TiffDecoder(), files, headers)
        gpu.release_pooled(stream)
        for file, header, pixels in zip(files, headers, found, strict=True):
            verdicts.add(pixels is None)
            if pixels is not None:
                try:
                    assert pixels.tobytes() == decode_unchanged(file, header).image.tobytes(), file.hex()
                except InputError as error:
                    pytest.fail(f"only the host refuses {file.hex()}: {error}")
    assert verdicts == {True, False}
