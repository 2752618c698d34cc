"""A guess at a run's size from its files' bytes, made before NumPy is imported.

It decides only whether CUDA or the workers start early. engine/device_choice.py chooses the device.
"""

import contextlib
import glob
import itertools
import os
from collections.abc import Iterable, Iterator

from gpuproc.core.machine import usable_cores

# So few files are done by threads, which start at once.
HANDFUL = 16
# The work for each core that the CPU finishes in the time that CUDA takes to start and to end.
CUDA_START_SECONDS = 0.2
SECONDS_A_FILE = 150e-6
_SECONDS_A_BYTE = 20e-9
# More files are not looked at one by one, so that a glance takes about a millisecond.
_MOST_SIZED = 64


def looks_large(inputs: Iterable[str], recursive: bool) -> bool:
    allowed, sizes = CUDA_START_SECONDS * usable_cores(), list[int]()
    seconds_a_file = 0.0
    for count, path in enumerate(_files(inputs, recursive), 1):
        if count <= _MOST_SIZED:
            with contextlib.suppress(OSError, ValueError):
                sizes.append(os.path.getsize(path))
            seconds_a_file = SECONDS_A_FILE + _SECONDS_A_BYTE * sum(sizes) / count
        if count * seconds_a_file > allowed:
            return True
    return False


def exceeds_a_handful(inputs: Iterable[str], recursive: bool) -> bool:
    return any(itertools.islice(_files(inputs, recursive), HANDFUL, None))


def _files(inputs: Iterable[str], recursive: bool) -> Iterator[str]:
    folders = []
    for path in inputs:
        if os.path.isdir(path):
            folders.append(path)
        else:
            yield from [path] if os.path.exists(path) else glob.iglob(path, recursive=True)
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif recursive:
                    folders.append(entry.path)
