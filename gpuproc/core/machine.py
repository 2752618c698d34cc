"""The cores and the memory that this process may really use, in a container too."""

import contextlib
import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")

_threads_at_rest: set[str] = set()


def allow_forking() -> None:
    """Declare that this process is the command line's, and that its present threads hold no lock."""
    _threads_at_rest.update(_threads())


def is_command() -> bool:
    """True if this process is the command line's, so that no caller shares its GPU."""
    return bool(_threads_at_rest)


def may_fork() -> bool:
    """True if forking was allowed, and no thread has been started since. CUDA starts some."""
    return bool(_threads_at_rest) and _threads() == _threads_at_rest


def _threads() -> set[str]:
    return {path.name for path in Path("/proc/self/task").glob("*")}


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    for folder in _groups("cpu"):
        words = _words(folder / "cpu.max") or [
            *_words(folder / "cpu.cfs_quota_us"),
            *_words(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():
            cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


def usable_memory() -> int:
    """In bytes: the machine's memory and swap, or the lowest limit on them."""
    words = _words(Path("/proc/meminfo"))
    limits = [
        sum(int(words[words.index(name) + 1]) << 10 for name in ("MemTotal:", "SwapTotal:") if name in words)
    ]
    limits.append(memory_ulimit() or 0)
    for folder in _groups("memory"):
        for name in "memory.max", "memory.limit_in_bytes":
            limits += [int(word) for word in _words(folder / name) if word.isdigit()]
    return min((limit for limit in limits if limit > 0), default=1 << 62)


def memory_ulimit() -> int | None:
    """The lower of `ulimit -v` and `ulimit -d`, in bytes. These limits apply to each process separately."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def spare_descriptors() -> int:
    taken = 0
    with contextlib.suppress(OSError):
        taken = len(os.listdir("/proc/self/fd"))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] - taken


def _groups(controller: str) -> Iterator[Path]:
    """The process's control group and those above it, in either version's layout."""
    for line in _words(_OWN_GROUPS):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / (controllers and controller) / each for each in (own, *own.parents))


def _words(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []
