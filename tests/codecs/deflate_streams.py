"""PNG files and deflate streams built bit by bit, for the cases that no ordinary encoder writes."""

import zlib
from itertools import pairwise

import numpy as np

from tests.codecs.files import IEND, chunk, ihdr, png_of

LENGTH_BASES = [3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 15, 17, 19, 23, 27, 31, 35, 43, 51, 59, 67, 83, 99, 115]
LENGTH_BASES += [131, 163, 195, 227, 258]
LENGTH_EXTRA = [0] * 8 + [bits for bits in range(1, 6) for _ in range(4)] + [0]
DISTANCE_EXTRA = [0, 0] + [bits for bits in range(14) for _ in range(2)]
DISTANCE_BASES = [1 + sum(1 << bits for bits in DISTANCE_EXTRA[:index]) for index in range(30)]
LENGTH_ORDER = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15]
FIXED_LITERALS = [8] * 144 + [9] * 112 + [7] * 24 + [8] * 8


def png_file(shape, stream, depth=8, piece=None, late=b""):
    """`shape` is (height, width, channels); `piece` is the size of an IDAT chunk, or a list of sizes."""
    height, width, channels = shape
    header = ihdr(width, height, depth, (0, 4, 2, 6)[channels - 1])
    sizes = piece if isinstance(piece, list) else [piece] * (len(stream) // piece) if piece else []
    cuts = [0, *np.cumsum(sizes, dtype=int), len(stream)]
    data = [(b"IDAT", stream[start:end]) for start, end in pairwise(cuts)]
    return png_of(header, *data) + late + chunk(*IEND)


def filtered_rows(image, filters):
    """The PNG standard's five filters, one for each row of a (height, width, channels) image."""
    rows = image.astype(image.dtype.newbyteorder(">")).reshape(len(image), -1).view(np.uint8).astype(int)
    step = image.shape[2] * image.itemsize
    padded = np.pad(rows, ((1, 0), (step, 0)))
    left, above, corner = padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]
    neighbours = np.stack([left, above, corner])
    paeth = np.choose(np.abs(left + above - corner - neighbours).argmin(axis=0), neighbours)
    kinds = np.asarray(filters)[:, None]
    guess = np.choose(kinds, [0 * left, left, above, (left + above) // 2, paeth])
    return np.hstack([kinds, rows - guess]).astype(np.uint8).tobytes()


def canonical_codes(lengths):
    codes, code = {}, 0
    for length in range(1, 16):
        for symbol in (symbol for symbol, own in enumerate(lengths) if own == length):
            codes[symbol] = format(code, f"0{length}b")
            code += 1
        code *= 2
    return codes


class Deflater:
    """Tokens are literal bytes and (length, distance) pairs."""

    def __init__(self):
        self.bits = []

    def number(self, value, width):
        if width:
            self.bits.append(format(value, f"0{width}b")[::-1])

    def block(self, tokens, literals=None, distances=None, last=False):
        """A fixed block, or a dynamic one with these code lengths."""
        self.number(last, 1)
        self.number(1 if literals is None else 2, 2)
        if literals is None:
            literals, distances = FIXED_LITERALS, [5] * 32
        else:
            self.number(len(literals) - 257, 5)
            self.number(len(distances) - 1, 5)
            self.number(15, 4)
            for symbol in LENGTH_ORDER:
                self.number(4 * (symbol < 16), 3)
            self.bits += [format(length, "04b") for length in literals + distances]
        literal_codes, distance_codes = canonical_codes(literals), canonical_codes(distances)
        for token in [*tokens, 256]:
            if isinstance(token, tuple):
                self._value(token[0], LENGTH_BASES, LENGTH_EXTRA, literal_codes, 257)
                self._value(token[1], DISTANCE_BASES, DISTANCE_EXTRA, distance_codes, 0)
            else:
                self.bits.append(literal_codes[token])
        return self

    def _value(self, value, bases, extra, codes, first_symbol):
        index = max(index for index, base in enumerate(bases) if base <= value)
        self.bits.append(codes[first_symbol + index])
        self.number(value - bases[index], extra[index])

    def raw(self):
        bits = "".join(self.bits)
        return int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")

    def stream(self):
        """The zlib stream, and what zlib makes of it."""
        data = zlib.decompress(self.raw(), -15)
        return b"\x78\x01" + self.raw() + zlib.adler32(data).to_bytes(4), data
