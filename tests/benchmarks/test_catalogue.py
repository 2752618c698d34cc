from benchmarks import store
from benchmarks.bench import Bench
from benchmarks.catalogue import JOBS


def test_each_row_can_be_chosen_alone(tmp_path):
    for job in JOBS:
        assert Bench(store.Store(tmp_path), only=[job.name]).jobs == [job]
