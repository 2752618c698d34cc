"""The benchmark sees all of a run's processes."""

import os

import pytest

from benchmarks import pss
from benchmarks.child import Child
from benchmarks.sides import Side
from benchmarks.timing import RunError, finish

MIB = 1 << 20
# Three processes, two of them in sessions of their own, with 96 MiB between them and 32 MiB each.
SHARING = """
import mmap, os, time
shared = mmap.mmap(-1, 96 << 20)
first = os.getpid()
if not (os.fork() and os.fork()):
    os.setsid()
for at in range(0, len(shared), 4096):
    shared[at] = 1
own = b"x" * (32 << 20)
os.write(1, b".")
time.sleep(60)
"""


@pytest.mark.parametrize("measure", [pss.total, pss.upper_bound])
def test_memory_is_of_all_processes_with_what_they_share_counted_once(measure):
    with Child(["-c", SHARING]) as child:
        assert any(child.stdout == "..." for _ in child.polls(0.02, 60))
        assert 192 * MIB < measure(child.family()) < 250 * MIB
    assert child.survivors() == 0


@pytest.mark.parametrize(
    ("code", "timeout", "message"),
    [
        ("exit('why')", 60, "exited with 1, not 0\nwhy"),
        ("while True: pass", 0.2, "did not end in time"),
        ("import os, time; os.fork() or (os.setpgid(0, 0), time.sleep(60))", 60, "left 1 processes behind"),
    ],
)
def test_a_run_that_ends_badly_is_not_timed(code, timeout, message):
    with pytest.raises(RunError, match=message):
        finish(Child(["-c", code]), timeout)


def test_a_limit_on_cores_holds_for_the_child_alone():
    before = os.sched_getaffinity(0)
    assert (
        finish(Child(["-c", "import os; print(len(os.sched_getaffinity(0)))"], cores=1), 60).stdout == "1\n"
    )
    assert os.sched_getaffinity(0) == before


def test_a_variant_has_variables_and_then_flags():
    side = Side.parse("A=1 B='x y' --name a=b")
    assert (side.environment, side.flags) == ((("A", "1"), ("B", "x y")), ("--name", "a=b"))
