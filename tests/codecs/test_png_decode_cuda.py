"""The CUDA PNG decoder, against zlib, libpng and pypng."""

import os
import zlib

import cv2
import imagecodecs
import numpy as np
import png
import pytest
import skimage.data

from gpuproc.codecs import read_header
from gpuproc.codecs.png import decode_cuda
from gpuproc.codecs.reading import from_memory
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.cuda.lane import Lane
from tests.codecs.deflate_streams import Deflater, filtered_rows, png_file
from tests.codecs.files import chunk
from tests.support import decode_on_gpu

STRATEGIES = (zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED)


def decode(lane, files):
    """Each file's pixels as (height, width, channels), or None where it is rejected."""
    decoded = decode_on_gpu(lane, decode_cuda.PngDecoder(), files)
    return [None if image is None else np.atleast_3d(image) for image in decoded]


def assert_decodes(lane, cases):
    for number, (found, (_, expected)) in enumerate(
        zip(decode(lane, [c[0] for c in cases]), cases, strict=True)
    ):
        assert found is not None, f"case {number} was rejected"
        np.testing.assert_array_equal(found, np.atleast_3d(expected), f"case {number}", strict=True)


def compress(data, level=6, strategy=zlib.Z_DEFAULT_STRATEGY, memory=8, window=15):
    deflater = zlib.compressobj(level, zlib.DEFLATED, window, memory, strategy)
    return deflater.compress(data) + deflater.flush()


def case(image, filters=None, piece=None, **how):
    filters = np.arange(len(image)) % 5 if filters is None else filters
    stream = compress(filtered_rows(image, filters), **how)
    return png_file(image.shape, stream, 8 * image.itemsize, piece), image


def one_row(deflater):
    """A stream that begins with a zero, as an unfiltered row of grey."""
    stream, data = deflater.stream()
    return png_file((1, len(data) - 1, 1), stream), np.frombuffer(data[1:], np.uint8)[None]


def photo(height, width):
    return skimage.data.astronaut()[100 : 100 + height, 100 : 100 + width]


def test_every_level_and_strategy(lane):
    image = photo(90, 130).copy()
    image[30:60] = image[0, 0]
    assert_decodes(lane, [case(image, level=level, strategy=s) for level in range(10) for s in STRATEGIES])


def test_small_windows_and_many_blocks(lane):
    assert_decodes(lane, [case(photo(60, 90), memory=m, window=w) for m in (1, 4, 9) for w in (9, 12, 15)])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_pixel_size_filter_and_shape(lane, dtype):
    rng = np.random.default_rng(1)
    shapes = [(1, 1), (1, 700), (700, 1), (2, 47), (3, 48), (5, 49), (127, 17), (129, 16), (260, 9)]
    cases = []
    for channels in (1, 2, 3, 4):
        for shape in shapes:
            image = rng.integers(0, np.iinfo(dtype).max, (*shape, channels), dtype, endpoint=True)
            # Few values make ties, where the order of Paeth's choices shows.
            cases += [case(each, rng.integers(0, 5, shape[0])) for each in (image, image & 0x83)]
    assert_decodes(lane, cases)


def test_rows_of_more_units_than_threads(lane):
    assert_decodes(lane, [case(np.tile(photo(131, 300), (1, 7, 1)), level=1)])


def test_files_of_libpng_and_opencv(lane):
    image, deep = photo(200, 300), photo(100, 200).astype(np.uint16) * 251
    files = [imagecodecs.png_encode(image), imagecodecs.png_encode(deep, level=9)]
    files.append(cv2.imencode(".png", image[..., ::-1])[1].tobytes())
    assert_decodes(lane, list(zip(files, (image, deep, image), strict=True)))


def test_flat_periodic_and_noisy_images(lane):
    rng = np.random.default_rng(2)
    flat = np.full((300, 1000, 3), 7, np.uint8)
    periodic = [np.resize(rng.integers(0, 256, n, np.uint8), (40, 999, 3)) for n in (2, 7, 255, 4097, 30000)]
    noise = rng.integers(0, 256, (150, 200, 3), np.uint8)
    cases = [case(image, [0] * len(image)) for image in (flat, *periodic, noise)]
    assert_decodes(lane, [*cases, case(noise[:30], strategy=zlib.Z_FIXED)])


def test_sizes_around_a_chunk_and_the_ring(lane):
    rng = np.random.default_rng(3)
    sizes = [size + offset for size in (4096, 16384 - 264, 16384) for offset in (-2, -1, 0)]
    rows = [rng.integers(0, 3, (1, size, 1), np.uint8) for size in sizes]
    assert_decodes(lane, [case(row, level=level) for row in rows for level in (0, 6)])


def test_idat_chunks_of_any_size(lane):
    pieces = [1, 2, 3, 5, 127, 1024, [0, 0, 1, 0, 7, 0]]
    assert_decodes(lane, [case(photo(20, 30), piece=piece) for piece in pieces])


def test_fifteen_bit_codes(lane):
    rng = np.random.default_rng(4)
    literals = [*range(1, 14), *[0] * 242, 15, 15, 15, *[0] * 27, 15]
    distances = [*range(1, 16), 15]
    tokens = [0] * 300
    for _ in range(3000):
        match = (int(rng.choice([3, 258])), int(rng.integers(1, 257)))
        tokens.append(match if rng.random() < 0.1 else int(rng.choice([*range(13), 255])))
    assert_decodes(lane, [one_row(Deflater().block(tokens, literals, distances, last=True))])


def test_one_distance_code_or_none_and_empty_blocks(lane):
    literals = [2, 2, *[0] * 254, 2, 2]
    only_end = [0] * 256 + [1]
    streams = [
        Deflater().block([0, 1, (3, 1), 0, (3, 1)], literals, [1], last=True),
        Deflater().block([0, 1, 1, 0], literals, [0], last=True),
        Deflater().block([]).block([], only_end, [0]).block([0, 5, 6]).block([], last=True),
    ]
    assert_decodes(lane, [one_row(stream) for stream in streams])


def test_every_length_and_the_greatest_distances(lane):
    rng = np.random.default_rng(5)
    tokens = [0, *rng.integers(0, 256, 32767).tolist(), (258, 32768)]
    tokens += [(length, int(rng.integers(1, 32769))) for length in range(3, 259)]
    tokens += [(5, 2**power + offset) for power in range(1, 15) for offset in (0, 1)] + [(258, 32768)] * 200
    assert_decodes(lane, [one_row(Deflater().block(tokens, last=True))])


def test_the_conformance_suite(lane, public_data):
    cases = []
    for path in sorted((public_data / "pngsuite").glob("*.png")):
        file = path.read_bytes()
        try:
            header = read_header(from_memory(file), len(file))
        except InputError:
            assert path.name.startswith("x")
            continue
        if path.name.startswith("x"):
            assert not header.plain or decode(lane, [file]) == [None]
        elif header.plain:
            width, height, rows, _ = png.Reader(bytes=file).read()
            cases.append((file, np.array(list(rows), header.spec.dtype).reshape(height, width, -1)))
    assert len(cases) > 40
    assert_decodes(lane, cases)


def damaged_files():
    image = photo(12, 14)
    rows = filtered_rows(image, [4] * 12)
    good = compress(rows)
    whole = png_file(image.shape, good)
    streams = {
        "Adler-32": good[:-1] + bytes([good[-1] ^ 1]),
        "no Adler-32": good[:-4],
        "bytes after the stream": good + b"\0",
        "too few rows": compress(rows[:-1]),
        "too many rows": compress(rows + b"\0"),
        "filter 5": compress(b"\5" + rows[1:]),
        "zlib check bits": b"\x78\x02" + good[2:],
        "zlib method": b"\x79\x18" + good[2:],
        "preset dictionary": b"\x78\x20" + good[2:],
        "block type 3": good[:2] + bytes([good[2] | 6]) + good[3:],
        "stored length": (stored := compress(rows, 0))[:5] + b"\0\0" + stored[7:],
        "empty": b"",
    }
    files = {name: png_file(image.shape, stream) for name, stream in streams.items()}
    literals = [2, 2, *[0] * 254, 2, 2]
    blocks = {
        "distance before the start": Deflater().block([0, (3, 2)], last=True),
        "symbol 286": Deflater().block([0, 286, 0, 0], last=True),
        "incomplete code": Deflater().block([0] * 4, [2, *[0] * 255, 2], [0], last=True),
        "incomplete distances": Deflater().block([0, (3, 1)], literals, [2], last=True),
        "oversubscribed code": Deflater().block([0] * 4, [1, *literals[1:]], [1], last=True),
        "no last block": Deflater().block([0] * 4),
    }
    for name, block in blocks.items():
        files[name] = png_file((1, 3, 1), b"\x78\x01" + block.raw() + zlib.adler32(bytes(4)).to_bytes(4))
    return files | {
        "IDAT CRC": whole[:-13] + bytes([whole[-13] ^ 1]) + whole[-12:],
        "IEND CRC": whole[:-1] + b"\0",
        "no IEND": whole[:-12],
        "cut in half": whole[: len(whole) // 2],
        "split IDAT": png_file(image.shape, good, late=chunk(b"tEXt", b"a\0b") + chunk(b"IDAT", b"")),
        "late tRNS": png_file(image.shape, good, late=chunk(b"tRNS", bytes(6))),
        "unknown critical chunk": png_file(image.shape, good, late=chunk(b"ABCD", b"")),
        "no chunk name": png_file(image.shape, good, late=chunk(b"a1cd", b"")),
    }


def test_a_damaged_file_is_rejected_and_its_neighbours_are_not(lane):
    damaged = damaged_files()
    image = photo(9, 9)
    good = png_file(image.shape, compress(filtered_rows(image, [1] * 9)), late=chunk(b"tEXt", b"a\0b"))
    found = decode(lane, [each for file in damaged.values() for each in (file, good)])
    assert [name for name, pixels in zip(damaged, found[::2], strict=True) if pixels is not None] == []
    assert all(np.array_equal(pixels, image) for pixels in found[1::2])


def mutated_case(rng, seeds):
    """A file whose checksums are right wherever they can be, and its pixels if zlib and libpng give any."""
    shape, stream = seeds[rng.integers(len(seeds))]
    body = bytearray(stream[2:-4])
    for _ in range(rng.integers(1, 4)):
        # Most of what can go wrong is in a block's header.
        at = int(rng.integers(min(len(body), 80) if rng.random() < 0.4 else len(body)))
        kind = rng.integers(8)
        if kind < 6:
            body[at] ^= 1 << int(rng.integers(8))
        else:
            body[at : at + int(rng.integers(4))] = rng.bytes(int(rng.integers(1, 4)))
    inflater = zlib.decompressobj(-15)
    try:
        data = inflater.decompress(body)
    except zlib.error:
        data = b""
    if inflater.eof and len(data) > 1:
        del body[len(body) - len(inflater.unused_data) :]
        if len(data) != shape[0] * (shape[1] * shape[2] + 1):
            shape = (1, len(data) - 1, 1)
    file = png_file(
        shape, stream[:2] + body + zlib.adler32(data).to_bytes(4), piece=int(rng.integers(200, 9000))
    )
    valid = inflater.eof and len(data) > 1 and max(data[:: shape[1] * shape[2] + 1]) <= 4
    return file, np.atleast_3d(imagecodecs.png_decode(file)) if valid else None


def test_mutated_streams_get_the_verdict_of_zlib(lane):
    rng = np.random.default_rng(int(os.environ.get("GPUPROC_FUZZ_SEED", 6)))
    images = [photo(6, 40), photo(3, 200) // 32, np.resize(photo(1, 5), (8, 300, 1))]
    images = images * 6 + [photo(16, 300), np.resize(photo(1, 50), (20, 900, 2))]
    seeds = [
        (image.shape, compress(filtered_rows(image, np.arange(len(image)) % 5), level, strategy, memory))
        for image in images
        for level, strategy, memory in [(0, 0, 8), (9, 0, 1), *((6, each, 8) for each in STRATEGIES)]
    ]
    verdicts = set()
    for _ in range(0, int(os.environ.get("GPUPROC_FUZZ_CASES", 400)), 100):
        cases = [mutated_case(rng, seeds) for _ in range(100)]
        lane = Lane(lane.gpu, lane.stream)  # Frees the last round's memory.
        for found, (file, expected) in zip(decode(lane, [c[0] for c in cases]), cases, strict=True):
            assert (found is None) == (expected is None), file.hex()
            assert found is None or np.array_equal(found, expected), file.hex()
            verdicts.add(found is None)
    assert verdicts == {True, False}


def test_images_past_32_bit_positions_are_left_to_the_host():
    assert decode_cuda.accepts(Spec(8000, 8000, 4, np.dtype("u1")), 1000)
    assert not decode_cuda.accepts(Spec(8192, 8192, 4, np.dtype("u1")), 1000)
    assert not decode_cuda.accepts(Spec(1, 1, 1, np.dtype("u1")), 1 << 28)
