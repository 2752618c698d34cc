"""Programs that call gpuproc, however they are started and whatever state they are in."""

import os
import stat
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

from tests.cli.corpus import contents, fill, read
from tests.cli.runner import ROOT, finish, start_python

# Enough files for a run to start its workers.
COUNT = 40
ON_BOTH = pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)])

# Every caller starts with this. It notes each time that its top level runs.
PRELUDE = f"""
import os, signal, sys

with open(os.environ["STARTS"], "a") as starts:
    starts.write("started\\n")

def convert(output="out"):
    import gpuproc

    results = list(gpuproc.run("in", gpuproc.Convert(), output, format="png"))
    assert [result.status for result in results] == ["ok"] * {COUNT}, results

def check(loaded, start=0):
    import numpy as np

    loaded = list(loaded)
    assert [path for path, _ in loaded] == [f"in/{{index:04}}.png" for index in range(start, {COUNT})]
    images = [image if isinstance(image, np.ndarray) else image.to_host() for _, image in loaded]
    assert np.array_equal(images, np.load("pixels.npy")[start:])

def work():
    import gpuproc

    convert()
    check(gpuproc.load("in"))
"""


@pytest.fixture(autouse=True)
def images(here):
    images = fill("in", COUNT, (4, 6, 3))
    np.save("pixels.npy", np.stack(list(images.values()))[..., ::-1])
    return images


def call(code, how="script", env=None, wrapper=()):
    """The stdout of a caller, which must start once, exit with 0 and leave stderr empty."""
    source, script, starts = PRELUDE + dedent(code), Path("bin/caller.py").resolve(), Path("starts").resolve()
    script.parent.mkdir()
    script.write_text(source)
    arguments = {"script": [script], "module": ["-m", "bin.caller"], "-c": ["-c", source], "stdin": ["-"]}
    with open(script if how == "stdin" else os.devnull) as stdin:
        process = start_python(
            *arguments[how], env={"STARTS": str(starts)} | (env or {}), wrapper=wrapper, stdin=stdin
        )
    # This also waits for any process that outlives the caller with its pipes open.
    status, stdout, stderr = finish(process)
    assert (status, stderr) == (0, "")
    assert starts.read_text() == "started\n"
    return stdout


def holds(folder, images):
    names = sorted(contents(folder))
    return names == list(images) and all(np.array_equal(read(Path(folder, n)), images[n]) for n in names)


@ON_BOTH
@pytest.mark.parametrize("how", ["script", "module", "-c", "stdin"])
def test_a_caller_with_no_main_guard_runs_once(how, where, images):
    # The first line waits in stdout's buffer, where a fork would copy it.
    stdout = call("print('before'); work(); print('after')", how, {"GPUPROC_DEVICE": where})
    assert stdout == "before\nafter\n"
    assert holds("out", images)


def test_a_caller_that_finds_gpuproc_through_sys_path(images):
    Path("other/gpuproc").mkdir(parents=True)
    Path("other/gpuproc/__init__.py").write_text("raise SystemExit('the wrong gpuproc')")
    code = f"""
        sys.path.insert(0, {str(ROOT)!r})
        import gpuproc
        del sys.path[0]
        work()
    """
    call(code, env={"PYTHONPATH": os.pathsep.join(filter(None, ["other", os.getenv("PYTHONPATH")]))})
    assert holds("out", images)


def test_modules_in_the_working_folder_are_not_imported(images):
    for name in "gpuproc", "numpy", "pickle", "random", "signal":
        Path(f"{name}.py").write_text(f"raise SystemExit('the wrong {name}')")
    call("work()")
    assert holds("out", images)


def test_each_run_takes_the_folder_and_the_umask_of_its_time(images):
    others = fill("second/in", COUNT, (3, 5))
    call("""
        import gpuproc
        os.umask(0o027)
        work()
        os.chdir("second")
        os.umask(0o002)
        convert()
    """)
    for folder, expected, umask in ("out", images, 0o027), ("second/out", others, 0o002):
        assert holds(folder, expected)
        assert os.stat(folder).st_mode & 0o777 == 0o777 & ~umask
        assert {stat.S_IMODE(path.stat().st_mode) for path in Path(folder).iterdir()} == {0o666 & ~umask}


@pytest.mark.real_gpu
@pytest.mark.parametrize(
    ("library", "ones", "share"),
    [
        ("cupy", "cupy.ones(8)", "cupy.asarray"),
        ("torch", "torch.ones(8, device='cuda')", "torch.from_dlpack"),
    ],
    ids=["cupy", "torch"],
)
def test_a_caller_that_has_started_cuda(library, ones, share, images):
    if find_spec(library) is None:
        pytest.skip(f"needs {library}")
    code = f"""
        import {library}
        mine = {ones}
        print(int(mine.sum()))
        work()
        import gpuproc
        print(sum(int({share}(image).sum()) for _, image in gpuproc.load("in")))
        print(int((mine + mine).sum()))
    """
    total = sum(int(image.sum()) for image in images.values())
    assert call(code, env={"GPUPROC_DEVICE": "cuda"}).split() == ["8", str(total), "16"]
    assert holds("out", images)


def test_a_caller_in_a_daemonic_process(images):
    call("""
        import multiprocessing
        process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        process.start()
        process.join()
        sys.exit(process.exitcode)
    """)
    assert holds("out", images)


@ON_BOTH
def test_runs_at_once_on_other_threads(where, images):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from threading import Barrier
        import gpuproc

        both_open = Barrier(2, timeout=100)

        def job(output):
            loaded = gpuproc.load("in")
            first = next(loaded)
            both_open.wait()
            convert(output)
            check([first, *loaded])

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(job, ["one", "two"]))
    """
    call(code, env={"GPUPROC_DEVICE": where})
    assert holds("one", images) and holds("two", images)


def test_a_load_outlives_the_thread_that_began_it():
    code = """
        from threading import Thread
        import gpuproc

        loaded = gpuproc.load("in", workers=2)
        thread = Thread(target=next, args=[loaded])
        thread.start()
        thread.join()
        check(loaded, 1)
        print("done")
    """
    assert call(code) == "done\n"


def test_a_caller_that_ignores_sigchld(images):
    code = """
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        work()
        print(signal.getsignal(signal.SIGCHLD).name)
    """
    assert call(code) == "SIG_IGN\n"
    assert holds("out", images)


def test_a_callers_own_child_is_left_for_it_to_wait_for():
    code = """
        if not (child := os.fork()):
            os._exit(7)
        work()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert call(code) == "7\n"


@pytest.mark.parametrize("closing", ["<&- >&-", "<&- >&- 2>&-"])
def test_a_caller_with_closed_standard_streams(closing, images):
    call("assert sys.stdin is sys.stdout is None; work()", wrapper=["sh", "-c", f'exec "$@" {closing}', "sh"])
    assert holds("out", images)


@ON_BOTH
def test_generators_left_unfinished_let_the_interpreter_exit(where, images):
    code = """
        import gpuproc
        unstarted = gpuproc.load("in")
        loaded = gpuproc.load("in")
        results = gpuproc.run("in", gpuproc.Convert(), "out", format="png")
        print(next(loaded)[0], next(results).status)
    """
    assert call(code, env={"GPUPROC_DEVICE": where}) == "in/0000.png ok\n"
    written = sorted(contents("out"))
    assert "0000.png" in written
    assert holds("out", {name: images[name] for name in written})


@pytest.mark.parametrize(("leave", "taken"), [("os._exit", 1), ("sys.exit", 1), ("sys.exit", COUNT)])
def test_a_child_forked_during_a_load_exits_and_the_load_goes_on(leave, taken):
    code = f"""
        import gpuproc, warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        loaded = gpuproc.load("in", workers=2)
        early = [next(loaded) for _ in range({taken})]
        if not (child := os.fork()):
            signal.alarm(100)
            {leave}(7)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        check([*early, *loaded])
        work()
    """
    assert call(code) == "7\n"


def test_the_callers_process_is_left_as_it_was():
    code = """
        import gc, multiprocessing, resource
        import gpuproc

        def state():
            umask = os.umask(0)
            os.umask(umask)
            return {
                "environment": dict(os.environ),
                "handlers": {number: signal.getsignal(number) for number in signal.valid_signals()},
                "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, []),
                "descriptors": sorted(os.listdir("/proc/self/fd")),
                "file limit": resource.getrlimit(resource.RLIMIT_NOFILE),
                "cores": os.sched_getaffinity(0),
                "folder": os.getcwd(),
                "umask": umask,
                "path": list(sys.path),
                "collector": gc.isenabled(),
                "start method": multiprocessing.get_start_method(allow_none=True),
            }

        def changes():
            return [name for name, value in state().items() if value != before[name]]

        signal.signal(signal.SIGTERM, lambda *_: None)
        before = state()
        work()
        print(changes())
        for _ in gpuproc.load("in"):
            print([name for name in changes() if name != "descriptors"])
            break
        print(changes())
    """
    assert call(code) == "[]\n" * 3
