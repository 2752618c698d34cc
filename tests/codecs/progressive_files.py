"""A progressive JPEG writer that follows any script, which the libraries' Python bindings cannot."""

import struct
from itertools import product
from typing import NamedTuple

import numpy as np

END = b"\xff\xd9"


class Pass(NamedTuple):
    """One scan. `high` and `low` are the point transforms before and after it."""

    components: tuple[int, ...]
    first: int
    last: int
    high: int = 0
    low: int = 0
    restart: int = 0


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + bytes(body)


def random_script(rng, components, most_bits=3, most_bands=3, restarts=(0, 0, 1, 3, 40)):
    """A legal one: bands are split afresh at each bit, and scans come in any order that is allowed."""
    lowest = np.full((components, 64), -1)
    script = []
    while lowest.any():
        component = int(rng.choice(np.flatnonzero(lowest.any(1))))
        own = lowest[component]
        first = 0 if own[0] < 0 else int(rng.choice(np.flatnonzero(own)))
        while first > 1 and own[first - 1] == own[first]:
            first -= 1
        if first:
            chosen, last = [component], first
            while last < 63 and own[last + 1] == own[first]:
                last += 1
            if np.count_nonzero(np.diff(own[1:])) + 1 < most_bands and rng.random() < 0.6:
                last = int(rng.integers(first, last + 1))
        else:
            alike = np.flatnonzero(lowest[:, 0] == own[0]).tolist()
            chosen, last = [each for each in alike if each == component or rng.random() < 0.6], 0
        high = max(int(own[first]), 0)
        low = high - 1 if high else int(rng.integers(most_bits + 1))
        lowest[chosen, first : last + 1] = low
        script.append(Pass(tuple(chosen), first, last, high, low, int(rng.choice(restarts))))
    return script


def progressive(rng, height, width, sampling, script, busy=0.7, between=b""):
    """Random coefficients, and random codes for each scan. `sampling` is the luma's, or None for grey."""
    factors = [(1, 1)] if sampling is None else [divmod(sampling, 16), (1, 1), (1, 1)]
    across, down = factors[0]
    units = -(-height // (8 * down)), -(-width // (8 * across))
    planes = [_coefficients(rng, (units[0] * v, units[1] * h), busy) for h, v in factors]
    frame = struct.pack(">BHHB", 8, height, width, len(factors))
    frame += b"".join(bytes((number + 1, h << 4 | v, number)) for number, (h, v) in enumerate(factors))
    steps = b"".join(bytes((number, *rng.integers(1, 4, 64).tolist())) for number in range(len(factors)))
    pieces, restart = [b"\xff\xd8", segment(0xDB, steps), segment(0xC2, frame)], 0
    for scan in script:
        if len(scan.components) > 1:
            order = [
                [
                    (c, planes[c][y * factors[c][1] + v][x * factors[c][0] + h])
                    for c in scan.components
                    for v, h in product(range(factors[c][1]), range(factors[c][0]))
                ]
                for y, x in product(*map(range, units))
            ]
        else:
            (c,) = scan.components
            rows, columns = units if c else (-(-height // 8), -(-width // 8))
            order = [[(c, planes[c][y][x])] for y, x in product(range(rows), range(columns))]
        if scan.restart != restart:
            restart = scan.restart
            pieces.append(segment(0xDD, restart.to_bytes(2)))
        pieces += [_scan(rng, scan, order), between]
    return b"".join([*pieces, END])


def _coefficients(rng, shape, busy):
    density = rng.choice([0.03, 0.2, 1], (*shape, 1)) * (rng.random((*shape, 1)) < busy)
    values = rng.laplace(0, rng.choice([1.5, 6], (*shape, 1)), (*shape, 64)) * (
        rng.random((*shape, 64)) < density
    )
    values[..., 0] = rng.integers(-300, 300, shape)
    return values.round().astype(int).tolist()


def _scan(rng, scan, units):
    """Its tables, header and bits. A token is a string of bits, or a component and a symbol."""
    size = scan.restart or len(units)
    tokens_of = _ac_tokens if scan.first else _dc_tokens
    intervals = [
        list(tokens_of(scan, [block for unit in units[at : at + size] for block in unit]))
        for at in range(0, len(units), size)
    ]
    used = sorted({token for tokens in intervals for token in tokens if isinstance(token, tuple)})
    names = dict(zip(scan.components, rng.permutation(4).tolist(), strict=False))
    codes, tables = {}, b""
    for component, name in names.items():
        if symbols := [token for token in used if token[0] == component]:
            tables += bytes([bool(scan.first) << 4 | name]) + _table(rng, symbols, codes)
    header = [len(names), *(byte for c, name in names.items() for byte in (c + 1, 17 * name))]
    pieces = [segment(0xC4, tables) if tables else b""]
    pieces.append(segment(0xDA, [*header, scan.first, scan.last, scan.high << 4 | scan.low]))
    for number, tokens in enumerate(intervals):
        bits = "".join(codes.get(token, token) for token in tokens)
        bits += "1" * (-len(bits) % 8)
        pieces.append(bytes((0xFF, 0xD0 + (number - 1) % 8)) if number else b"")
        pieces.append(int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0"))
    return b"".join(pieces)


def _table(rng, symbols, codes):
    """Adds codes of up to 16 bits to `codes`."""
    shortest = len(symbols).bit_length()
    lengths = np.sort(np.minimum(shortest + rng.choice([0, 0, 0, 0, 1, 3, 5, 16], len(symbols)), 16))
    symbols, code = [symbols[index] for index in rng.permutation(len(symbols))], 0
    for symbol, length in zip(symbols, lengths.tolist(), strict=True):
        codes[symbol] = f"{code:016b}"[:length]
        code += 1 << 16 - length
    return bytes(np.bincount(lengths, minlength=17)[1:].tolist() + [symbol for _, symbol in symbols])


def _low_bits(value, count):
    return f"{value % (1 << count) | 1 << count:b}"[1:]


def _coded(component, zeros, value):
    size = abs(value).bit_length()
    return [(component, zeros << 4 | size), _low_bits(value - (value < 0), size)]


def _dc_tokens(scan, blocks):
    predictions = [0, 0, 0]
    for component, block in blocks:
        value = block[0] >> scan.low
        yield from [str(value & 1)] if scan.high else _coded(component, 0, value - predictions[component])
        predictions[component] = value


def _ac_tokens(scan, blocks):
    (component,) = scan.components
    run, run_bits = 0, []

    def end_run():
        nonlocal run, run_bits
        size = run.bit_length() - 1
        tokens = [(component, size << 4), _low_bits(run, size), *run_bits] if run else []
        run, run_bits = 0, []
        return tokens

    for _, block in blocks:
        # Since the last new coefficient: runs of 16 zeros that an end of band would replace, and bits.
        zeros, waiting, corrections = 0, [], []
        for value in block[scan.first : scan.last + 1]:
            magnitude = abs(value) >> scan.low
            if scan.high and magnitude > 1:
                corrections.append(str(magnitude & 1))
            elif magnitude:
                yield from [*end_run(), *waiting]
                yield from [*_coded(component, zeros, magnitude if value > 0 else -magnitude), *corrections]
                zeros, waiting, corrections = 0, [], []
            elif (zeros := zeros + 1) == 16:
                zeros, waiting, corrections = 0, [*waiting, (component, 0xF0), *corrections], []
        if zeros or waiting or corrections:
            run += 1
            run_bits += [token for token in waiting if isinstance(token, str)] + corrections
            if run == 0x7FFF:
                yield from end_run()
    yield from end_run()
