"""How often an archive is opened, and how often its compressed data is unpacked."""

import os
import shutil
from collections import Counter
from pathlib import Path
from threading import get_ident

import numpy as np
import pytest

import gpuproc
from gpuproc.engine import engine
from gpuproc.engine.plan.planning import Selection, plan
from gpuproc.engine.schedule import backlog, scheduler
from gpuproc.io.sources import cells as cell_reading, open_archives, streams
from gpuproc.io.sources.source import Source
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples import blocks
from gpuproc.samples.blocks import Blocks, run_ends
from tests.cli.archives import picture, pictures, write_tar, write_zip
from tests.cli.tables import cells, write_table

pytestmark = pytest.mark.usefixtures("here")

IMAGES = [picture(seed) for seed in range(120)]
STEPS = [gpuproc.PyrDown()]


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    """Workers are threads, whose calls can be counted. Orders are short, and little is kept."""
    monkeypatch.setattr(engine.Engine, "_suits_threads", lambda *_: True)
    monkeypatch.setattr(backlog, "MAX_FILES_PER_ORDER", 4)
    monkeypatch.setattr(cell_reading, "ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(streams, "WINDOW_BYTES", 1 << 14)
    monkeypatch.setattr(streams, "_PIECE_BYTES", 1 << 10)


def calls_of(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(given) or real(*given, **named))
    return calls


def samples_of(*inputs):
    return plan(inputs, Chain(STEPS, None), None, Selection()).samples


def run(*arguments, **options):
    results = list(gpuproc.run(arguments[0], STEPS, *arguments[1:], workers=2, **options))
    assert {result.status for result in results} == {"ok"}


def write_captioned(path, numbers):
    members = {f"{at}.{end}": data for at in numbers for end, data in (("png", IMAGES[at]), ("txt", b"a"))}
    write_tar(path, members, mode="w:gz")


def test_a_worker_opens_an_archive_once(monkeypatch, device):
    write_tar("a.tar", {f"a{at}.png": IMAGES[at] for at in range(30)})
    write_zip("b.zip", {f"b{at}.png": IMAGES[at] for at in range(30)})
    write_table("c.parquet", {"image": cells(IMAGES[:30]), "label": [0] * 30})
    opens = calls_of(monkeypatch, os, "open")
    run(["a.tar", "b.zip", "c.parquet"], "out.tar", device=device)
    counts = Counter(os.path.basename(path) for path, *_ in opens)
    # Two workers, the plan and its look at the first sample.
    assert all(2 <= counts[name] <= 4 for name in ("a.tar", "b.zip", "c.parquet")), counts


def test_descriptors_are_bounded_and_released():
    for at in range(50):
        write_tar(f"{at}.tar", pictures(f"{at}.png"))
    open_archives.close_archives()
    before = len(os.listdir("/proc/self/fd"))
    for (member,) in samples_of("{0..49}.tar"):
        assert Source(member.path, member.entry).read(1 << 20) == picture()
    assert len(os.listdir("/proc/self/fd")) <= before + open_archives.MAX_OPEN_ARCHIVES
    open_archives.close_archives()
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "plain.parquet", "snappy.parquet"])
@pytest.mark.parametrize("change", ["touched", "replaced", "removed"])
def test_an_open_archive_is_still_watched(name, change):
    if name.endswith("parquet"):
        write_table(name, {"image": cells(IMAGES[:2])}, compression="snappy" if "snappy" in name else "none")
    else:
        write_tar(name, pictures("a.png", "b.png"), mode="w:gz" if "gz" in name else "w")
    first, second = (Source(member.path, member.entry) for (member,) in samples_of(name))
    assert first.read(1 << 20) == IMAGES[0]
    if change == "replaced":
        os.replace(shutil.copy(name, "new"), name)
    if change == "removed":
        os.remove(name)
    else:
        os.utime(name, (1, 1))
    with pytest.raises(gpuproc.InputError, match=r"changed while|No such file"):
        second.read(1 << 20)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_row_group_is_unpacked_by_one_worker(monkeypatch, device, shuffle):
    write_table("a.parquet", {"image": cells(IMAGES)}, compression="snappy", row_group_size=12)
    reads = calls_of(monkeypatch, cell_reading, "_read")
    run("a.parquet", "out", pack=50, shuffle=shuffle, device=device)
    # The plan looks at the first group, and the workers share the last.
    assert 10 <= len(reads) <= 12


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_stream_is_inflated_by_one_worker(monkeypatch, device, shuffle):
    for shard in range(4):
        write_captioned(f"{shard}.tgz", range(30 * shard, 30 * shard + 30))
    starts = calls_of(monkeypatch, streams.Inflated, "_rewind")
    run("{0..3}.tgz", "out", pack=50, shuffle=shuffle, device=device)
    # Each is listed once and read once. The plan looks at the first, and the workers may share the last.
    assert 8 <= len(starts) <= 10


def test_a_shuffle_by_blocks_is_mixed_and_cheap(monkeypatch):
    write_table("a.parquet", {"image": cells(IMAGES)}, compression="snappy", row_group_size=12)
    write_captioned("b.tgz", range(120))
    write_tar("c.tar", pictures(*(f"c{at}.png" for at in range(20))))
    samples = samples_of("a.parquet", "b.tgz", "c.tar")
    found = Blocks.of(samples)
    assert np.bincount(found.numbers).tolist() == [12] * 10 + [120, 20]
    assert found.needs_order.tolist() == [True] * 11 + [False]
    order, other = (found.shuffled(np.random.RandomState(seed)) for seed in (0, 1))
    assert sorted(order) == list(range(260)) and (order != other).mean() > 0.9
    rows = order[order < 120]
    assert np.count_nonzero(np.diff(rows // 12)) > 30 and (np.diff(order) == 1).mean() < 0.3
    open_archives.close_archives()
    reads, starts = (
        calls_of(monkeypatch, cell_reading, "_read"),
        calls_of(monkeypatch, streams.Inflated, "_rewind"),
    )
    for (member,) in samples.take(order):
        Source(member.path, member.entry).read(1 << 20)
    assert (len(reads), len(starts)) == (10, 1)
    assert set(np.diff([0, *run_ends(samples.take(rows))])) <= {12, 24}


def test_uncompressed_cells_are_shuffled_fully():
    write_table("a.parquet", {"image": cells(IMAGES)})
    order = Blocks.of(samples_of("a.parquet")).shuffled(np.random.RandomState(3))
    assert np.array_equal(order, np.random.RandomState(3).permutation(120))


def test_members_in_another_order_are_refused_with_advice_that_works(monkeypatch):
    monkeypatch.setattr(blocks, "_TOLERATED_BYTES", 0)
    monkeypatch.setattr(blocks, "_MAX_PASSES", 3)
    write_tar("images.tar", {f"{at}.png": IMAGES[at] for at in range(120)})
    write_tar("depths.tgz", {f"depths/{at}.png": IMAGES[at] for at in reversed(range(120))}, mode="w:gz")
    with pytest.raises(gpuproc.UsageError, match="unpacked many times") as refusal:
        run("images.tar", "out", members={"picture": "depths.tgz"})
    assert os.system(str(refusal.value).partition("as by ")[2]) == 0
    run("images.tar", "out", members={"picture": "depths"}, device="cpu")
    assert len(list(Path("out/depths").iterdir())) == 120


def test_a_shuffled_loader_does_not_unpack_a_row_group_for_each_image(monkeypatch):
    write_table("a.parquet", {"image": cells(IMAGES)}, compression="snappy", row_group_size=12)
    reads = calls_of(monkeypatch, cell_reading, "_read")
    loader = gpuproc.batches("a.parquet", STEPS, batch_size=8, shuffle=True, device="cpu", workers=2)
    order = [int(at) for batch in loader for at in batch.indices]
    loader.close()
    assert sorted(order) == list(range(120)) != order
    assert len(reads) <= 25  # With what is read ahead for the next epoch.


@pytest.mark.parametrize("limit", [("_SHARE_FOR_UNPACKING", 1 << 50), ("_MOST_UNPACKING_BYTES", 1000)])
def test_fewer_workers_unpack_row_groups_that_are_large_for_the_memory(monkeypatch, limit):
    write_table("a.parquet", {"image": cells(IMAGES)}, compression="snappy", row_group_size=12)
    monkeypatch.setattr(scheduler, *limit)
    threads, read = set(), cell_reading._read
    monkeypatch.setattr(cell_reading, "_read", lambda *given: threads.add(get_ident()) or read(*given))
    run("a.parquet", "out", device="cpu")
    assert len(threads - {get_ident()}) == 1


def test_shuffled_pictures_read_their_members_streams_forwards(monkeypatch):
    write_tar("images.tar", {f"{at}.png": IMAGES[at] + bytes(99) for at in range(120)})
    write_tar("others.tgz", {f"{at}.png": IMAGES[at] for at in range(120)}, mode="w:gz")
    starts = calls_of(monkeypatch, streams.Inflated, "_rewind")
    run("images.tar", "out.tar", members={"picture": "others.tgz"}, shuffle=True, device="cpu")
    assert len(starts) <= 4  # The listing, the first sample, and each worker.


def test_blocks_are_numbered_in_the_order_of_the_samples():
    for shard in range(3):
        write_captioned(f"{shard}.tgz", [shard])
    assert Blocks.of(samples_of("{0..2}.tgz").take(np.array([2, 0, 1]))).numbers.tolist() == [0, 1, 2]
