"""Which kernels are compiled for which cards in a test run.

Every kernel is compiled for the oldest card. The newer cards take four times as long, so a file is compiled
for them only if it differs from its line in `compiled.txt`, or if GPUPROC_TEST_ALL_ARCHITECTURES is set.
A line that is out of date only costs time. `python -m tests.cuda.architectures` compiles those files for
every card, and then rewrites the lines.
"""

import hashlib
import importlib
import os
import pkgutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpuproc
from gpuproc.core.machine import usable_cores
from gpuproc.cuda import compiler, kernel
from tests.emulator import limits

OLDEST, NEWER = 75, (86, 89, 90, 120)
RECORD = Path(__file__).with_name("compiled.txt")


def all_instances():
    found = set()
    for module in pkgutil.walk_packages(gpuproc.__path__, "gpuproc."):
        if not module.name.endswith(("__main__", "cpu", ".cluster")):
            for value in vars(importlib.import_module(module.name)).values():
                if isinstance(value, kernel.Kernel):
                    found.update(value.instances.values())
    return sorted(found, key=lambda instance: instance.expression)


def digests(instances):
    """A line for each file. It covers the file's text, its includes, its instantiations and the options."""
    lines = {}
    for file in sorted({instance.file for instance in instances}):
        expressions = sorted(instance.expression for instance in instances if instance.file == file)
        identity = kernel.sources(file), expressions, compiler.OPTIONS, NEWER
        lines[file] = f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]} {file}\n"
    return lines


def to_compile(instances):
    """Pairs of an instantiation and an architecture."""
    recorded = [] if os.environ.get("GPUPROC_TEST_ALL_ARCHITECTURES") else RECORD.read_text().splitlines(True)
    changed = {file for file, line in digests(instances).items() if line not in recorded}
    return [
        (instance, architecture)
        for instance in instances
        for architecture in ((OLDEST, *NEWER) if instance.file in changed else (OLDEST,))
    ]


def update_record():
    instances = all_instances()
    cases = [case for case in to_compile(instances) if case[1] != OLDEST]
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(lambda case: limits.machine_code(*case), cases))
    RECORD.write_text("".join(digests(instances).values()))


if __name__ == "__main__":
    update_record()
