"""The host memory of several processes together, with what they share counted once."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

# Sandboxes such as gVisor have no rollup, and give each process the whole of a shared page as its PSS.
_HAS_PSS = os.path.exists("/proc/self/smaps_rollup")

METHOD = "sum of PSS" if _HAS_PSS else "an upper bound, as this kernel has no PSS"

_MAPPING = re.compile(r"^\w+-\w+ (\S{4}) (\w+) (\S+) (\d+).*?^Rss: +(\d+)", re.MULTILINE | re.DOTALL)


def total(pids: Iterable[int]) -> int:
    """In bytes. Reading it holds up a process's page faults, so it is not for runs that are timed."""
    if not _HAS_PSS:
        return upper_bound(pids)
    found = (re.search(r"^Pss: +(\d+)", _read(pid, "smaps_rollup"), re.MULTILINE) for pid in pids)
    return 1024 * sum(int(match[1]) for match in found if match)


def upper_bound(pids: Iterable[int]) -> int:
    """Libraries and shared memory count once, but what a fork has not yet copied counts in each process."""
    private = 0
    shared: dict[tuple[str, str, str], int] = {}
    for pid in pids:
        for mode, offset, device, inode, kib in _MAPPING.findall(_read(pid, "smaps")):
            if inode == "0" or (mode[1], mode[3]) == ("w", "p"):
                private += int(kib)
            else:
                shared[device, inode, offset] = max(shared.get((device, inode, offset), 0), int(kib))
    return 1024 * (private + sum(shared.values()))


def _read(pid: int, name: str) -> str:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):  # It has just ended.
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""
