"""Damaged calibrations give a finite Q or our own one-line error. GPUPROC_FUZZ_CASES sets how many."""

import os
import random
import re

import numpy as np
import pytest

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_CALIBRATION_BYTES
from tests.stereo.rigs import FILES

CASES = int(os.environ.get("GPUPROC_FUZZ_CASES", 3000))
SEEDS = list(FILES.values())
NUMBERS = b"0 -0 -1 1e308 -1e308 1e999 5e-324 1e-310 nan .inf 0x10 1_0 1,5 1,000 (3) True null".split()
SYNTAX = [
    *b"""[ ] { } < > </ <!-- <![CDATA[ &a *a &#0; !! !<%ff> ? | : = , ; " ' \\ # % // /* --- ...""".split(),
    *(b"\n", b"\r", b"\t", b" ", b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\xe2\x80\xa8"),
    *(b"\n- ", b"\n---\n", b"\nQ: ", b"\n%YAML 9.9\n", b'"\\ud800"', b'"\\Uffffffff"', b"9" * 5000),
]


def damage(data, rng):
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice([0, 1, 1, 4, 30, len(data)])
    other = rng.choice(SEEDS)
    numbers = list(re.finditer(rb"-?[0-9][0-9.e+-]*", data))
    match rng.randrange(6):
        case 0:
            piece = rng.randbytes(rng.randrange(3))
        case 1:
            piece = other[rng.randrange(len(other)) :][: rng.randrange(200)]
        case 2:
            piece = data[start:end] * rng.randrange(4)
        case 3 | 4 if numbers:
            (start, end), piece = rng.choice(numbers).span(), rng.choice(NUMBERS)
        case _:
            piece = rng.choice(SYNTAX)
    return data[:start] + piece + data[end:]


@pytest.mark.filterwarnings("error")
def test_damaged_files(load):
    rng, read = random.Random(1), 0
    for case in range(CASES):
        data = rng.choice(SEEDS)
        for _ in range(rng.choice([1, 1, 2, 4])):
            data = damage(data, rng)
        try:
            calibration = load(data)
        except InputError as error:
            assert str(error).isprintable(), (case, data)
        except Exception as error:
            error.add_note(f"case {case}: {data!r}")
            raise
        else:
            assert np.isfinite(calibration.matrix).all(), (case, data)
            read += 1
    assert 0.05 * CASES < read < 0.95 * CASES, "the damage must be neither always fatal nor always harmless"


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        *((b"", unit) for unit in (b" ", b"1", b"a", b"\n ", b"a" * 99 + b":\n")),
        *((b"Q: ", unit) for unit in (b"(1", b"( ", b"1" * 99 + b",")),
        *((b'{"Q": ', unit) for unit in (b'"\\/', b"/* ")),
    ],
    ids=lambda piece: repr(piece[:6]),
)
def test_long_repeats_end(load, start, unit):
    """A pattern that backtracked would take hours on these."""
    with pytest.raises(InputError, match=r"not a known kind|not a finite number|not valid JSON"):
        load(start + unit * ((MAX_CALIBRATION_BYTES - 10) // len(unit)) + b"!")
