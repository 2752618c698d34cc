"""Many short runs, several at a time, ended in every way at random moments."""

import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import tables
from benchmarks.bench import Bench
from benchmarks.checks import Verdict
from benchmarks.child import REPOSITORY, Child
from benchmarks.files import CORES, names_in
from benchmarks.store import Inputs
from benchmarks.tables import NOT_MEASURED, Row, Section

_FILES = {"tile": 3000, "photo": 1000}
_FRONTS = "command", "run", "load"
_ENDINGS = "SIGINT", "SIGTERM", "SIGKILL", "break", "abandon", "finish"
_FAULTS = "hangs", "crashes", "tracebacks", "survivors", "other faults"
_TOGETHER = max(2, CORES // 3)
_COLD_SHARE = 0.08
_SECONDS_TO_STOP, _SECONDS_OF_A_HANG = 2, 15
# Python prints a traceback of its own for a Ctrl-C that comes before it has called `console`.
_SECONDS_FOR_PYTHON_TO_START = 0.5
_CRASHES = {-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT, -signal.SIGILL, -signal.SIGFPE}
_INTERRUPTED = 130


@dataclass(frozen=True)
class Plan:
    """A signal comes `delay` seconds after the start, or with `at_work` after the first result."""

    front: str
    ending: str
    cold: bool = False
    at_work: bool = False
    delay: float = 0.0
    share_of_results: float = 1.0


@dataclass
class Outcome:
    seconds: float = 0.0
    first_result: float | None = None
    signalled_at: float | None = None
    seconds_to_stop: float | None = None
    faults: list[str] = field(default_factory=list)
    story: str = ""


def measure(bench: Bench, count: int) -> Iterator[Row]:
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    inputs = [bench.store.copies(bench.originals(kind), bench.scaled(n), 0) for kind, n in _FILES.items()]
    run, chance = partial(_run, bench, inputs), random.Random()
    with ThreadPoolExecutor(_TOGETHER) as pool:
        # Runs left to finish warm the caches, and then show how long one takes among others.
        plans = [Plan("command", "finish", cold=True), *(Plan(front, "finish") for front in _FRONTS)]
        outcomes = list(pool.map(run, plans))
        plans += [Plan("command", "finish")] * _TOGETHER
        outcomes += pool.map(run, plans[len(outcomes) :])
        yield _row("finish, at first", plans, outcomes)
        cold, warm = outcomes[0], outcomes[-1]
        for index, ending in enumerate(_ENDINGS):
            runs = len(range(index, count, len(_ENDINGS)))
            plans = [_plan(ending, turn, chance, cold, warm) for turn in range(runs)]
            # The long ones first, so that the others fill the time beside them.
            plans.sort(key=lambda plan: not plan.cold)
            yield _row(ending, plans, list(pool.map(run, plans)))


def _plan(ending: str, turn: int, chance: random.Random, cold: Outcome, warm: Outcome) -> Plan:
    fronts = _FRONTS[1:] if ending in ("break", "abandon") else ("command", *_FRONTS)
    front, is_cold = fronts[turn % len(fronts)], chance.random() < _COLD_SHARE
    # Start-up is most of a short run, so half of the signals are aimed at the work itself.
    at_work = not is_cold and chance.random() < 0.5
    span = cold.seconds if is_cold else warm.seconds - at_work * (warm.first_result or 0)
    return Plan(front, ending, is_cold, at_work, chance.uniform(0, span), chance.random())


def _run(bench: Bench, inputs: Sequence[Inputs], plan: Plan) -> Outcome:
    folder = Path(tempfile.mkdtemp(dir=bench.folder))
    output, folders, files = folder / "out", [each.folder for each in inputs], sum(map(len, inputs))
    output.mkdir()
    environment = {"PYTHONFAULTHANDLER": "1"} | ({"GPUPROC_CACHE_DIR": str(folder)} if plan.cold else {})
    if plan.front == "command":
        options = "-o", output, "--device", bench.device, "--memory", "1G"
        child = bench.start_gpuproc("pyrdown", *folders, *options, **environment)
    else:
        leaves = plan.ending in ("break", "abandon")
        how = (plan.ending, 1 + int(plan.share_of_results * files)) if leaves else ("finish", files)
        arguments = plan.front, bench.device, output, *how, *folders
        child = bench.start("-m", "stress.user_script", *arguments, **environment)
    outcome = watch(child, plan, output, bench.timeout)
    finished = child.status == 0 and plan.ending not in ("break", "abandon")
    if finished and plan.front != "load" and (written := len(names_in(output))) != files:
        outcome.faults.append("other faults")
        outcome.story += f"\n{written:,} outputs for {files:,} inputs"
    shutil.rmtree(folder, ignore_errors=True)
    if outcome.faults:
        print(f"endings: {', '.join(outcome.faults)} in {plan}", file=sys.stderr, flush=True)
    return outcome


def watch(
    child: Child, plan: Plan, output: Path, timeout: float, patience: float = _SECONDS_OF_A_HANG
) -> Outcome:
    """End the child as planned, and judge how it went. It has `patience` seconds to obey a signal."""
    outcome, number, sent = Outcome(), getattr(signal, plan.ending, None), None
    with child:
        for elapsed in child.polls(0.005, timeout):
            if outcome.first_result is None and names_in(output):
                outcome.first_result = elapsed
            origin = outcome.first_result if plan.at_work else 0.0
            if number and origin is not None and elapsed >= origin + plan.delay:
                sent = child.send(number)
                child.wait(patience)
                break
        hung = not child.wait(0)
        if sent:
            outcome.signalled_at = sent - child.started
            outcome.seconds_to_stop = (time.perf_counter() if hung else max(sent, child.ended)) - sent
        if hung:
            child.send(signal.SIGABRT)  # The fault handler prints where each thread is.
            child.wait(1)
            outcome.faults = ["hangs"]
        else:
            outcome.faults = _faults(child, plan, outcome.signalled_at)
        outcome.seconds = child.seconds
        last_words = child.stderr.splitlines()[-20:]
        outcome.story = "\n".join([f"{plan}, status {child.status}", *last_words])
    return outcome


def _faults(child: Child, plan: Plan, signalled_at: float | None) -> list[str]:
    stderr, statuses = child.stderr, {0}
    if signalled_at is not None:
        statuses |= {-getattr(signal, plan.ending), _INTERRUPTED}
    early = (
        plan.ending == "SIGINT" and signalled_at is not None and signalled_at < _SECONDS_FOR_PYTHON_TO_START
    )
    importing = child.status == -signal.SIGINT and ", in console\n" not in stderr
    not_started = importing or f"{REPOSITORY}/gpuproc/" not in stderr
    pythons_own = early and "KeyboardInterrupt" in stderr and not_started
    crashed = child.status in _CRASHES or ("Fatal Python error" in stderr and not pythons_own)
    found = {
        "crashes": crashed,
        "tracebacks": plan.front == "command" and "Traceback" in stderr and not pythons_own,
        "survivors": child.survivors() > 0,
        "other faults": child.status not in statuses and not crashed and not pythons_own,
    }
    return [fault for fault, happened in found.items() if happened]


def _row(label: str, plans: Sequence[Plan], outcomes: Sequence[Outcome]) -> Row:
    signalled = [outcome for outcome in outcomes if outcome.signalled_at is not None]
    faulty = [outcome for outcome in outcomes if outcome.faults]
    stories = [f"{', '.join(outcome.faults)}: {outcome.story}" for outcome in faulty]
    # One story of each kind is printed. The results file has them all.
    examples = {tuple(outcome.faults): story for outcome, story in zip(faulty, stories, strict=True)}
    return {
        "label": label,
        "runs": len(plans),
        "cold": sum(plan.cold for plan in plans),
        "signalled": len(signalled),
        "at_work": sum(outcome.first_result is not None for outcome in signalled),
        "slowest": max((outcome.seconds_to_stop or 0 for outcome in signalled), default=None),
        "faults": dict(Counter(fault for outcome in faulty for fault in outcome.faults)),
        "stories": stories,
        **Verdict(list(examples.values())).figures(),
    }


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        signals = [NOT_MEASURED] * 2
        if (slowest := row["slowest"]) is not None:
            late = f", **over {_SECONDS_TO_STOP} s**" * (slowest > _SECONDS_TO_STOP)
            signals = [f"{row['signalled']} ({row['at_work']})", f"{slowest:.2f} s{late}"]
        faults = [str(row["faults"].get(fault, 0)) for fault in _FAULTS]
        return [row["label"], f"{row['runs']} ({row['cold']})", *faults, *signals]

    header = ["ending", "runs (cold)", *_FAULTS, "signalled (at work)", "slowest from signal to exit"]
    note = (
        f"{_TOGETHER} at a time, through the command line, `run` and `load`."
        " Tracebacks count for the command line, once Python is up."
    )
    return f"{tables.markdown_table(header, map(cells, rows))}\n\n{note}"


def section(count: int) -> Section:
    return Section("endings", "Endings", partial(measure, count=count), table)
