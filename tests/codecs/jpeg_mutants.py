"""The mutation test of the CUDA JPEG decoder: what it accepts, the host accepts, with the same pixels."""

import os
import random
from collections import Counter

import numpy as np

from gpuproc import codecs
from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.jpeg.decode_cuda import JpegDecoder
from gpuproc.core.errors import InputError
from gpuproc.cuda.lane import Lane
from tests.codecs.files import header_of
from tests.support import decode_on_gpu

FILES_A_LAUNCH = 32  # More is slower: the emulator searches its allocations at each copy.
MOST_PIXELS = 1 << 14


def check_mutants(gpu, seeds, usual_cases):
    """A case is a mutant that reaches the kernels. Those that a worker turns down come on top."""
    rng = random.Random(int(os.environ.get("GPUPROC_FUZZ_SEED", 2)))
    cases, decoder = int(os.environ.get("GPUPROC_FUZZ_CASES", usual_cases)), JpegDecoder()
    stream, verdicts = gpu.new_stream(), Counter()
    for done in range(0, cases, FILES_A_LAUNCH):
        files = [_case(rng, seeds, decoder) for _ in range(min(FILES_A_LAUNCH, cases - done))]
        found = decode_on_gpu(Lane(gpu, stream), decoder, [file for file, _ in files])
        gpu.release_pooled(stream)
        for (file, header), image in zip(files, found, strict=True):
            verdicts["rejected" if image is None else "accepted"] += 1
            if image is not None:
                try:
                    expected = codecs.decode(file, header, ReadOptions(strict=True)).image
                except InputError as error:
                    raise AssertionError(f"only the host refuses {file.hex()}") from error
                assert np.array_equal(image, expected), file.hex()
    print(dict(verdicts))
    assert len(verdicts) == 2


def _case(rng, seeds, decoder):
    while True:
        file = _mutant(rng, rng.choice(seeds))
        try:
            header = header_of(file, max_pixels=MOST_PIXELS)
            if decoder.takes(header, len(file)):
                decoder.describe(header, memoryview(file))
                return file, header
        except InputError:
            pass


def _mutant(rng, seed):
    file = bytearray(seed)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        at, kind, size = rng.randrange(3, len(file)), rng.random(), rng.choice((1, 1, 2, 9))
        if rng.random() < 0.2:
            # Just after a marker, where few bytes decide much.
            at = min(max(file.rfind(0xFF, 0, at), 3) + rng.randrange(1, 14), len(file) - 1)
        if kind < 0.6:
            file[at] ^= 1 << rng.randrange(8)
        elif kind < 0.75:
            file[at] = rng.choice((0, 0xFF, rng.randrange(256)))
        elif kind < 0.85:
            file[at : at + size] = rng.choice((rng.randbytes(size), bytes(size), b"\xff\0" * size))
        elif kind < 0.9:
            file[at:at] = rng.randbytes(size)
        elif kind < 0.95:
            del file[at : at + size]
        else:
            # All up to the next marker, or a whole segment, is lost or comes twice.
            start, end = rng.choice((at, max(file.rfind(0xFF, 0, at), 3))), max(file.find(0xFF, at), at)
            file[start:end] = file[start:end] * rng.choice((0, 2))
    return bytes(file)
