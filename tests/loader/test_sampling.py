"""Repeats, weights, buckets, and the order in which archives are read."""

import os
from collections import Counter
from itertools import count, product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import gpuproc
from gpuproc.loader import locality
from gpuproc.loader.grouping import Grouper, Grouping, Progress
from gpuproc.loader.image_buffer import row_type
from tests.cli.archives import picture, write_tar
from tests.loader.support import RAW, flat, host, pictures

CPU = {"device": "cpu", "shuffle": True, "workers": 2}


def test_the_order_and_the_draws_of_a_folder_are_those_of_earlier_releases(tmp_path):
    pictures(tmp_path, 9, lambda _: (20, 20))
    steps = gpuproc.RandomResizedCrop(1), gpuproc.RandomFlip()
    options = {"seed": 7, "epoch": 3, "rank": 1, "world_size": 2, "dtype": "uint8"}
    (batch,) = gpuproc.batches(tmp_path, steps, **options, **CPU)
    assert (batch.indices.tolist(), batch.images.ravel().tolist()) == (
        [4, 6, 2, 1, 7],
        [128, 127, 132, 116, 122],
    )


def test_repeats_go_to_different_ranks_with_their_own_draws(tmp_path):
    paths, step = pictures(tmp_path, 12, lambda _: (30, 30, 3)), gpuproc.RandomResizedCrop(4)
    (plain,) = gpuproc.batches(paths, step, **CPU)
    ranks = [
        next(gpuproc.batches(paths, step, repeats=3, rank=rank, world_size=3, **CPU)) for rank in range(3)
    ]
    assert [flat([batch]) for batch in ranks] == [flat([plain])[:4]] * 3
    assert np.array_equal(ranks[0].images, plain.images[:4])
    assert len({image.tobytes() for batch in ranks for image in batch.images}) == 12
    (alone,) = gpuproc.batches(paths, step, repeats=3, **CPU)
    assert sorted(map(bytes, alone.images)) == sorted(bytes(each) for batch in ranks for each in batch.images)


def test_weights_draw_with_replacement_and_each_draw_is_augmented_anew(tmp_path):
    paths, step = pictures(tmp_path, 4, lambda _: (60, 60, 3)) * 75, gpuproc.RandomResizedCrop(4)
    weights = np.zeros(300)
    weights[:3] = 1, 3, 6
    (batch,) = gpuproc.batches(paths, step, 300, weights=weights, device="cpu")
    np.testing.assert_allclose(np.bincount(batch.indices) / 300, [0.1, 0.3, 0.6], atol=0.07)
    assert len({image.tobytes() for image in batch.images}) > 295
    labels = [0] * 290 + [5] * 10
    (batch,) = gpuproc.batches(paths, step, 300, labels=labels, weights="balanced", device="cpu")
    assert np.mean(batch.labels == 5) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 2}, "give shuffle=True"),
        ({"repeats": 0}, "repeats is a whole number from 1"),
        ({"weights": [1, -1]}, r"the weight of .*001\.png is -1"),
        ({"weights": [1, np.inf]}, r"the weight of .*001\.png is inf"),
        ({"weights": [0, 0]}, "all the weights are 0"),
        ({"weights": [1]}, "there are 1 weights and 2 paths"),
        ({"weights": "balanced"}, "needs a class for each image"),
        ({"weights": "equal"}, 'weights is "balanced", or'),
        ({"buckets": (64, 64)}, "buckets is a list of sizes"),
        ({"buckets": [(64, 0)]}, "size"),
        ({"buckets": [(8, 8)], "bucket_fit": "inside"}, "bucket_fit is one of"),
        ({"buckets": [(8, 8)], "steps": gpuproc.Views([[], []])}, "cannot go with Views"),
    ],
)
def test_sampling_that_cannot_work_is_refused(tmp_path, options, message):
    with pytest.raises(gpuproc.UsageError, match=message):
        gpuproc.batches(pictures(tmp_path, 2), **options)


def test_each_image_goes_to_the_bucket_nearest_its_shape(tmp_path, device):
    shapes = [(24, 48), (48, 24), (32, 32), (24, 60), (64, 64), (60, 24), (24, 48)]
    paths = pictures(tmp_path, 7, lambda index: (*shapes[index], 3))
    buckets = [(48, 24), (24, 48), (32, 32), (64, 64)]
    loader = gpuproc.batches(paths, batch_size=2, buckets=buckets, device=device, **RAW)
    batches = list(loader)
    assert (len(batches), sorted(flat(batches))) == (len(loader), list(range(7)))
    for batch in batches:
        for index, image in zip(batch.indices, host(batch.images), strict=True):
            expected = ImageOps.fit(Image.open(paths[index]), buckets[[0, 1, 2, 0, 3, 1, 0][index]])
            assert np.array_equal(image, expected)


def grouped(grouping, rows, start, chunk):
    """Each batch's places, with the progress after it."""
    grouper, made = Grouper(grouping, len(rows), start, rows.dtype), []
    rows = np.concatenate([rows[list(start.waiting)], rows[start.place :]])
    for at in range(0, len(rows), chunk):
        grouper.add(rows[at : at + chunk])
        made += [(batch["place"].tolist(), grouper.progress) for batch in grouper.full()]
    return made + [(batch["place"].tolist(), grouper.progress) for batch in grouper.rest()]


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_number_of_batches_does_not_depend_on_the_shapes_or_on_timing(drop_last):
    random = np.random.default_rng(0)
    for samples, size, buckets, used in product((1, 5, 12, 23), (1, 4, 6), (1, 3, 6), (1, 2, 6)):
        rows, grouping = np.zeros(samples, row_type(1)), Grouping(size, drop_last, buckets)
        widths = rows["spec"][:, 0, 0] = random.integers(0, min(used, buckets), samples)
        rows["place"] = np.arange(samples)
        made = grouped(grouping, rows, Progress(0), 1)
        batches = [places for places, _ in made]
        assert len(batches) == grouping.count(samples)
        assert all(0 < len(places) <= size and len(set(widths[places])) == 1 for places in batches)
        if drop_last:
            assert list(map(len, batches)) == [size] * (samples // size)
        else:
            assert sorted(place for places in batches for place in places) == list(range(samples))
        for done, progress in enumerate([Progress(0), *(progress for _, progress in made)]):
            assert grouped(grouping, rows, progress, 7) == made[done:]


@pytest.fixture
def small_stretches(monkeypatch):
    """A stretch has 4 of the samples below, and 3 stretches are mixed at a time."""
    monkeypatch.setattr(locality, "STRETCH_BYTES", 4096)
    monkeypatch.setattr(locality, "MIXED_STRETCHES", 3)


def write_shards(folder, samples, mode="w", extension="tar"):
    paths = [folder / f"{shard}.{extension}" for shard in range(4)]
    for path in paths:
        write_tar(
            path, {f"{n:02}.png": picture(n, shape=(10, 10, 3)) for n in range(samples // 4)}, mode=mode
        )
    return paths


def test_large_shards_are_read_a_few_stretches_at_a_time(tmp_path, small_stretches):
    shards = write_shards(tmp_path, 96)
    loaders = [gpuproc.batches(shards, rank=rank, world_size=2, **CPU) for rank in range(2)]
    epochs = [[flat(loader) for loader in loaders] for _ in range(2)]
    assert set(epochs[0][0]) != set(epochs[1][0])
    for shares in epochs:
        assert sorted(shares[0] + shares[1]) == list(range(96))
        for stretches in np.reshape(shares, (-1, 12)) // 4:
            assert list(Counter(stretches).values()) == [4, 4, 4]
        assert np.count_nonzero(np.diff(np.ravel(shares) // 4)) > 48


def test_a_worker_asks_for_the_whole_stretch_of_its_sample(tmp_path, small_stretches, monkeypatch):
    asked = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _, start, *more: asked.append(start))
    write_tar(tmp_path / "a.tar", {f"{n:02}.png": picture(n, shape=(16, 16, 3)) for n in range(16)})
    list(gpuproc.batches(tmp_path / "a.tar", device="cpu"))
    assert not asked
    list(gpuproc.batches(tmp_path / "a.tar", **CPU))
    assert set(asked) == set(range(0, 16 * 1536, 4096)) and len(asked) >= 16


def test_small_shards_are_shuffled_like_a_folder(tmp_path):
    assert flat(gpuproc.batches(write_shards(tmp_path, 16), **CPU)) == flat(
        gpuproc.batches(pictures(tmp_path / "a", 16), **CPU)
    )


@pytest.mark.parametrize(("mode", "extension"), [("w", "tar"), ("w:gz", "tar.gz")])
def test_the_order_does_not_depend_on_which_shard_is_listed_first(
    tmp_path, small_stretches, monkeypatch, mode, extension
):
    monkeypatch.setattr("gpuproc.io.sources.streams.MAX_OPEN_STREAMS", 1)
    monkeypatch.setattr(locality, "STRETCH_BYTES", 1024)
    shards = write_shards(tmp_path, 16, mode, extension)
    expected = flat(gpuproc.batches(shards, **CPU))
    monkeypatch.setattr("gpuproc.io.archives.contents._origin_numbers", count(1000, -1))
    assert flat(gpuproc.batches(shards, **CPU)) == expected


def test_a_rank_unpacks_only_its_own_compressed_shards(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuproc.io.sources.streams.MAX_OPEN_STREAMS", 2)
    shards = write_shards(tmp_path, 16, "w:gz", "tar.gz")
    loaders = [gpuproc.batches(shards, rank=rank, world_size=2, **CPU) for rank in range(2)]
    shares = list(map(flat, loaders))
    assert sorted(shares[0] + shares[1]) == list(range(16)) and shares[0] != sorted(shares[0])
    assert [len({Path(loaders[0].paths[index]).parent for index in share}) for share in shares] == [2, 2]


def test_uncompressed_parquet_is_read_by_stretches_of_rows(tmp_path, small_stretches):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = pa.table({"image": [picture(n, shape=(18, 18, 3)) for n in range(48)], "label": range(48)})
    parquet.write_table(
        table, tmp_path / "a.parquet", compression="none", row_group_size=24, use_dictionary=False
    )
    (batch,) = gpuproc.batches(tmp_path / "a.parquet", labels=".cls", **CPU)
    rows = batch.labels.tolist()
    assert rows == flat([batch]) and sorted(rows) == list(range(48))
    # The next row mostly comes soon. In a full shuffle it would be about 14 places away.
    assert 1 < np.median(abs(np.diff(np.argsort(rows)))) < 7


@pytest.mark.parametrize(("repeats", "world_size"), [(2, 1), (3, 1), (4, 1), (3, 2), (4, 2), (4, 3)])
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_repeat_does_not_follow_its_own_image(tmp_path, small_stretches, is_packed, repeats, world_size):
    """MixUp and CutMix would mix it with itself."""
    write_tar(tmp_path / "a.tar", {f"{number:03}.png": picture(0) for number in range(144)})
    paths = tmp_path / "a.tar" if is_packed else pictures(tmp_path, 1) * 144
    loader = gpuproc.batches(paths, repeats=repeats, world_size=world_size, **CPU)
    order = loader._epochs.sampler.share(0).numbers
    assert np.diff(order).all() and len(set(order)) < len(order) == 144 // world_size
