"""A resumed loader gives exactly the batches that would have come."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from gpuproc.engine.engine import Engine
from tests.loader.support import flat, host, indices, pictures

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNT = 16
CROP = [gpuproc.RandomResizedCrop(6), gpuproc.RandomFlip()]
MIX = gpuproc.RandomChoice([gpuproc.MixUp(num_classes=COUNT), gpuproc.CutMix()])
BUCKETS = {"steps": [gpuproc.RandomRotation(30), MIX], "buckets": [(8, 6), (6, 8), (6, 6)]}
CASES = {
    "plain": {},
    "mixed repeats": {"steps": [*CROP, MIX], "repeats": 3, "world_size": 2, "rank": 1},
    "weights": {"weights": range(COUNT), "drop_last": True},
    "ranks": {"world_size": 2},
    "buckets": BUCKETS,
    "full buckets on ranks": BUCKETS | {"world_size": 2, "drop_last": True, "batch_size": 2},
}


@pytest.fixture
def paths(tmp_path):
    paths = pictures(tmp_path / "in", COUNT, lambda index: ((12, 16, 3), (16, 12, 3), (9, 9, 3))[index % 3])
    for index in 1, 6, 7, 12:
        Path(paths[index]).write_text("no image")
    return paths


def loader_of(paths, **options):
    usual = {"steps": CROP, "batch_size": 3, "shuffle": True, "on_error": "skip", "labels": range(len(paths))}
    return gpuproc.batches(paths, **{"device": "cpu", "workers": 2} | usual | options)


def content(batch):
    return batch.epoch, batch.indices.tolist(), host(batch.images).tobytes(), batch.labels.tobytes()


@pytest.mark.parametrize("case", CASES)
def test_a_state_after_any_batch_gives_the_rest(paths, case):
    loader, batches = loader_of(paths, **CASES[case]), []
    states = [(0, loader.state_dict())]
    for _ in range(2):
        for batch in loader:
            batches.append(content(batch))
            states.append((len(batches), loader.state_dict()))
        states.append((len(batches), loader.state_dict()))
    assert "buckets" not in case or any(state["waiting"] for _, state in states)
    for done, state in states:
        resumed, rest = loader_of(paths, **CASES[case]), []
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert resumed.state_dict() == state
        for epoch in range(resumed.epoch, 2):
            resumed.set_epoch(epoch)
            rest += map(content, resumed)
        assert rest == batches[done:]


def test_worker_processes_resume_and_read_nothing_that_is_over(paths, device, monkeypatch):
    paths, options = paths[2:6] * 6, BUCKETS | {"labels": [1, 2] * 12, "device": device}
    loader = loader_of(paths, **options)
    given = flat(next(loader) for _ in range(2))
    state, rest = loader.state_dict(), list(map(content, loader))
    counts, run = [], Engine.run
    monkeypatch.setattr(
        Engine, "run", lambda self, samples, *a: counts.append(len(samples)) or run(self, samples, *a)
    )
    loader.load_state_dict(state)
    assert state["waiting"] and list(map(content, loader)) == rest
    assert sum(counts) == len(paths) - len(given)
    assert len(flat(loader)) == len(paths)


def test_another_epoch_starts_from_its_beginning(paths):
    loader = loader_of(paths)
    next(loader)
    loader.load_state_dict(loader.state_dict())
    loader.set_epoch(4)
    assert indices(loader) == indices(loader_of(paths, epoch=4))


def test_a_state_is_small_and_safe_to_load(paths, tmp_path):
    torch = pytest.importorskip("torch")
    loader = loader_of(paths * 500, seed=np.uint64(2**63), weights=np.ones(8000))
    next(loader)
    torch.save(state := loader.state_dict(), tmp_path / "state.pt")
    assert torch.load(tmp_path / "state.pt", weights_only=True) == state
    assert len(json.dumps(state)) < 1000


def test_the_data_may_move_and_the_resources_may_change(paths, tmp_path):
    loader = loader_of(paths)
    next(loader)
    moved = sorted(Path(shutil.copytree(tmp_path / "in", tmp_path / "else/where")).iterdir())
    resumed = loader_of(moved, workers=1, dtype="float16", layout="nhwc")
    resumed.load_state_dict(loader.state_dict())
    assert indices(resumed) == indices(loader)


def test_one_ranks_state_serves_all(paths):
    good, options = paths[2:6] * 3, {"world_size": 2, "batch_size": 2}
    first, second, resumed = (loader_of(good, rank=rank, on_error="raise", **options) for rank in (0, 1, 1))
    next(first), next(second)
    resumed.load_state_dict(first.state_dict())
    assert list(map(content, resumed)) == list(map(content, second))


@pytest.mark.parametrize("case", ["mixed repeats", "buckets", "full buckets on ranks"])
def test_a_rank_that_skips_or_has_buckets_finds_its_place_from_the_state_of_rank_0(paths, case):
    options = CASES[case] | {"world_size": 2}
    first, second, resumed = (loader_of(paths, **options | {"rank": rank}) for rank in (0, 1, 1))
    states, expected = [first.state_dict() for _ in first], list(map(content, second))
    for done, state in enumerate(states, 1):
        resumed.load_state_dict(state)
        # A checkpoint may be saved again before the loop has begun.
        resumed.load_state_dict(json.loads(json.dumps(resumed.state_dict())))
        assert list(map(content, resumed)) == expected[done:]
    assert list(map(content, resumed)) == list(map(content, second))


def nested(p=0.5, size=6):
    return gpuproc.RandomApply(gpuproc.RandomResizedCrop(size), p)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"paths": slice(1, None)}, "inputs were 16 samples from '000.png' on .* these are 15 samples"),
        ({"paths": slice(None, None, -1)}, "these are 16 samples from '015.png'"),
        ({"steps": nested(size=7)}, r"had RandomResizedCrop\(size=\[6, 6\]\) where .*size=\[7, 7\]"),
        ({"steps": nested(p=0.3)}, r"this one has RandomApply\(p=0.3"),
        ({"steps": [nested(), MIX]}, "had no more steps where this one has RandomChoice"),
        ({"seed": 1}, "had seed=0, and this one has seed=1"),
        ({"batch_size": 4}, "batch_size=3"),
        ({"world_size": 2}, "world_size=1"),
        ({"repeats": 2}, "repeats=1"),
        ({"weights": range(COUNT)}, "weights=None"),
        ({"labels": [0] * COUNT}, "labels="),
        ({"buckets": [(6, 6)]}, "buckets=None"),
    ],
)
def test_the_state_of_another_loader_is_refused(paths, change, message):
    state, options = loader_of(paths, steps=nested()).state_dict(), {"steps": nested()} | change
    with pytest.raises(gpuproc.UsageError, match=message):
        loader_of(paths[options.pop("paths", slice(None))], **options).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2"),
        ({"epoch": -1}, "damaged"),
        ({"place": "3"}, "damaged"),
        ({"samples": 99, "place": 99}, "damaged"),
        ({"waiting": [5]}, "damaged"),
        ({"options": None}, "damaged"),
    ],
)
def test_a_damaged_state_is_refused(paths, change, message):
    loader = loader_of(paths)
    with pytest.raises(gpuproc.UsageError, match=message):
        loader.load_state_dict(loader.state_dict() | change)
    with pytest.raises(gpuproc.UsageError, match="not the state of a loader"):
        loader.load_state_dict({"weight": 1})
