"""An estimate of a run's size from the sizes of its files, made before NumPy is imported.

If the run looks large, the command line starts CUDA at once and uses it. If not, device_choice.py decides.
"""

import contextlib
import glob
import os
from collections.abc import Iterable, Iterator

from gpuproc.core.errors import UsageError
from gpuproc.core.machine import usable_cores

# The time that CUDA takes to start and to end. The CPU is faster if each core has less work than this.
CUDA_START_SECONDS = 0.2
SECONDS_PER_FILE = 150e-6
_SECONDS_PER_BYTE = 20e-9
# Only this many files have their size read, so that the estimate takes about a millisecond.
_MAX_SIZED = 64


def looks_large(inputs: Iterable[str], recursive: bool) -> bool:
    allowed, sizes = CUDA_START_SECONDS * usable_cores(), list[int]()
    seconds_per_file = 0.0
    for count, path in enumerate(input_files(inputs, recursive), 1):
        if count <= _MAX_SIZED:
            with contextlib.suppress(OSError, ValueError):
                sizes.append(os.path.getsize(path))
            seconds_per_file = SECONDS_PER_FILE + _SECONDS_PER_BYTE * sum(sizes) / count
        if count * seconds_per_file > allowed:
            return True
    return False


def _expanded(inputs: Iterable[str]) -> Iterator[str]:
    for each in inputs:
        if "{" in each:
            from gpuproc.io.find.braces import with_braces_expanded

            with contextlib.suppress(UsageError):  # The plan will report it.
                yield from with_braces_expanded([each])
        else:
            yield each


def input_files(inputs: Iterable[str], recursive: bool) -> Iterator[str]:
    """Yield the files of all types that the inputs name, without the planner's checks."""
    folders = []
    for path in _expanded(inputs):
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
