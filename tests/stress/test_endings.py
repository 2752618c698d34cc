"""The stress test tells each bad ending from a good one."""

from textwrap import indent

import pytest

from benchmarks.child import REPOSITORY, Child
from stress import endings

# In short sleeps: Python runs the handler of a signal that came just before one only when it is over.
AT_WORK = (
    "import os, signal, sys, time\n{}\nopen(sys.argv[1] + '/result', 'w')\n"
    "for _ in range(6000): time.sleep(0.01)"
)


@pytest.mark.parametrize(
    ("ending", "setup", "faults"),
    [
        ("SIGTERM", "", []),
        ("SIGKILL", "", []),
        ("SIGTERM", "signal.signal(15, signal.SIG_IGN)", ["hangs"]),
        ("SIGTERM", "signal.signal(15, lambda *_: os.kill(os.getpid(), signal.SIGSEGV))", ["crashes"]),
        ("SIGTERM", "signal.signal(15, lambda *_: sys.exit(3))", ["other faults"]),
        ("SIGKILL", "os.fork() or (os.setpgid(0, 0), time.sleep(60))", ["survivors"]),
        (
            "SIGINT",
            f"signal.signal(2, eval(compile('lambda *_: 1 / 0', '{REPOSITORY}/gpuproc/x.py', 'eval')))",
            ["tracebacks", "other faults"],
        ),
    ],
)
def test_each_fault_of_an_ending_is_counted(tmp_path, ending, setup, faults):
    child = Child(["-c", AT_WORK.format(setup), tmp_path])
    outcome = endings.watch(child, endings.Plan("command", ending, at_work=True), tmp_path, 60, patience=2)
    assert outcome.faults == faults
    assert (outcome.seconds_to_stop >= 2) == (faults == ["hangs"])


@pytest.mark.parametrize(
    ("script", "faults"),
    [
        ("work()", []),
        ("def console(): work()\nconsole()", ["tracebacks"]),
        ("class Handle:\n def __del__(self): work()\nHandle()", ["tracebacks"]),
    ],
)
def test_an_early_ctrl_c_may_print_a_traceback_only_during_the_imports(tmp_path, monkeypatch, script, faults):
    monkeypatch.setattr(endings, "_SECONDS_FOR_PYTHON_TO_START", 60)
    source = f"def work():\n{indent(AT_WORK.format(''), ' ')}\n{script}"
    child = Child(["-c", f"exec(compile({source!r}, '{REPOSITORY}/gpuproc/x.py', 'exec'))", tmp_path])
    outcome = endings.watch(child, endings.Plan("command", "SIGINT", at_work=True), tmp_path, 60)
    assert "KeyboardInterrupt" in outcome.story and outcome.faults == faults
