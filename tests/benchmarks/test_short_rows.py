"""The rows for a first run, for the choice of the device, and for a peer's start-up."""

import shutil

import pytest

from benchmarks import first_run, rates, store
from benchmarks.bench import Bench
from benchmarks.timing import Run, for_share


def test_a_first_run_is_timed_with_an_empty_cache_and_checked(tmp_path, monkeypatch):
    bench = Bench(store.Store(tmp_path))
    bench.folder.mkdir(parents=True)
    monkeypatch.setattr(first_run, "_LEAST_REPEATS", 1)
    (row,) = first_run.measure(bench)
    assert row["problems"] == [] and row["peer"]["seconds"] > 0 and "1.5 s" in first_run.table([row])

    shutil.copyfile(bench.folder / "expected/ramp_16bit.png", bench.folder / "expected/rings.png")
    bench.peer_scale = None
    (problem,) = first_run._measure_on(bench, "cpu")["problems"]
    assert problem.startswith("rings.png")


@pytest.mark.parametrize(("auto", "cell"), [(0.54, "1.08"), (0.56, "1.12, **slower**")])
def test_auto_is_marked_if_it_is_a_tenth_behind_the_better_device(auto, cell):
    rivals = {"cuda": {"seconds": 0.7}, "cpu": {"seconds": 0.5}, "peer": {"seconds": 0.1}}
    row = {"title": "job", "files": 9, "seconds": auto, "stats": "9 files, on cuda:0 (a GPU)", **rivals}
    assert rates.count_table([row]).endswith(f"| `cuda` | {cell} |")


def test_a_peer_on_a_share_of_the_files_has_the_rate_of_a_whole_run():
    start_up, whole = 0.3, 20
    tenth = Run(start_up + whole / 10, None, None, f"{whole / 10}\n", "")
    assert 10 * for_share(tenth, 0.1).seconds == pytest.approx(start_up + whole)
