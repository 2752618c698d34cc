"""The part `training` compares the right figures, and notices a loader whose batches are wrong."""

import json
from argparse import Namespace
from types import SimpleNamespace

import pytest

from benchmarks import corpus, store, training
from benchmarks.bench import Bench
from benchmarks.timing import Run


@pytest.fixture
def loaders():
    pytest.importorskip("torch")
    from benchmarks import training_loaders

    return training_loaders


def test_an_epoch_is_checked_against_the_cpu_path(tmp_path, loaders, monkeypatch):
    store.write_originals(tmp_path / "in", corpus.KINDS["photo"].write, 4)
    options = Namespace(
        loader="gpuproc", folder=tmp_path / "in", device="cpu", batch_size=2, randaugment=False, model=False
    )
    figures = loaders.measure(options)
    assert (figures["files"], figures["problems"]) == (4, [])

    real, seeds = loaders._ours, iter(range(2))
    monkeypatch.setattr(loaders, "_ours", lambda *given, **named: real(*given, **named, seed=next(seeds)))
    assert loaders.measure(options)["problems"] == ["its first images differ from the CPU path's"]


def test_batches_that_are_not_normalised_pictures_are_noticed(loaders):
    import torch

    mean, std = (
        torch.tensor(values)[:, None, None] for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    )
    levels = torch.randint(256, (2, 3, 224, 224)) / 255
    assert loaders.picture_problems((levels - mean) / std) == []
    for wrong in levels, (levels * 0 - mean) / std, ((levels - mean) / std)[..., :200]:
        assert loaders.picture_problems(wrong)


def test_dali_counts_at_its_better_share(tmp_path, monkeypatch):
    def finish(arguments, timeout, cards):
        loader, share = arguments[2], arguments[-1]
        if "--model" in arguments:
            seconds = {"none": 9.7, "gpuproc": 10, "dali": 12.125 if share == 0.9 else 99}[loader]
        else:
            seconds = 1 if loader == "gpuproc" else {0.65: 4, 0.9: 2.5}[share]
        printed = json.dumps({"files": 100, "seconds": seconds, "problems": []})
        return Run(60, None, (4 if loader == "gpuproc" else 1) << 30, f"a notice\n{printed}\n", "")

    monkeypatch.setattr(training, "finish", finish)
    monkeypatch.setattr(training, "find_spec", bool)
    monkeypatch.setattr(training, "_lay_out", lambda *_: SimpleNamespace(folder=tmp_path))
    monkeypatch.setattr(Bench, "start", lambda _, *arguments, side: arguments)
    table = training.table(list(training.measure(Bench(store.Store(tmp_path), "cuda"))))
    assert "| 100 | 40.0 | 2.50x | 2x, met | 4,096 MiB | 3 GiB, **missed** | 1,024 MiB |" in table
    assert "| 2.50x | 3x, **missed** |" in table
    assert "| 97.0% | 96%, met | 80.0% |" in table
    rows = list(training.measure(Bench(store.Store(tmp_path), "cuda", only=["train-plain"], peer_scale=None)))
    assert [(row["label"], row["peer"]) for row in rows] == [("train-plain", None)]
