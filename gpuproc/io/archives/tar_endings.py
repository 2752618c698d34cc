"""Tell the zeros that end a tar from zeros that have replaced its members.

A tar ends in two blank blocks, and is then padded to a whole record. The size of a record is not stored.
So zeros count as an ending only if they fill up a record of a size that people choose.
"""

from collections.abc import Callable
from tarfile import BLOCKSIZE, RECORDSIZE

_MARK = 2 * BLOCKSIZE
# At the end of the file, a record of any size up to this is accepted.
_ANY_RECORD = 1 << 20
_ROUND_NUMBERS = {digit * base**power for digit in range(1, 11) for base in (2, 10) for power in range(20)}
# Small records are left out, because damage fits them by chance too often.
_LARGE_RECORDS = [
    blocks * BLOCKSIZE
    for blocks in (64, 126, 128, 256, 512, *(each for each in _ROUND_NUMBERS if 1000 <= each <= 1 << 19))
]


def ends_file(length: int, zeros: int) -> bool:
    """True if a tar of `length` bytes, the last in its file, can end in so many zeros."""
    return zeros <= _ANY_RECORD + _MARK or any(_pads(record, length, zeros) for record in _LARGE_RECORDS)


def ends_joined_tar(read: Callable[[int, int], bytes], size: int, end: int, length: int, zeros: int) -> bool:
    """True if a tar of `length` bytes can end in so many zeros at `end`, where `cat` has added another."""
    if _pads(RECORDSIZE, length, zeros):
        return True
    rest = size - end
    if zeros == _MARK:
        # Some programs do not pad. But if the whole file is padded as one tar, a small member is missing.
        is_one_tar = size % RECORDSIZE == 0 and rest % RECORDSIZE != 0
        return not is_one_tar or any(read(BLOCKSIZE, size - _MARK - BLOCKSIZE))
    return any(
        _pads(record, length, zeros) and (rest % record == 0 or rest % RECORDSIZE == 0)
        for record in _LARGE_RECORDS
    )


def _pads(record: int, length: int, zeros: int) -> bool:
    return length % record == 0 and _MARK <= zeros < _MARK + record
