"""The rows `tiling` and `resize-parquet` pass right outputs, and notice wrong ones."""

import os
import shutil

import cv2
import pytest

from benchmarks import checks, containers, corpus, peer, store
from benchmarks.catalogue import JOBS
from benchmarks.files import listing
from tests.cli.runner import succeed


def blamed(verdict):
    return {problem.partition(":")[0] for problem in verdict.problems}


def test_tiles_are_those_of_the_peer(tmp_path):
    def write(stem, seed):
        cv2.imwrite(f"{stem}.jpg", corpus.mosaic(corpus.photos(), 600, 1000, seed))

    originals, out = store.write_originals(tmp_path / "originals", write, 2), tmp_path / "out"
    (references := tmp_path / "references").mkdir()
    for original in originals:
        peer.tile(str(original.parent), str(references), original.name)
    (inputs := store.Inputs(tmp_path / "in", originals, 3)).fill()
    (job,) = (job for job in JOBS if job.name == "tiling")
    succeed(job.command, inputs.folder, *job.options.split(), "-o", out, "--device", "cpu")
    expected = inputs.expectations(listing(references))
    assert set(expected) == {
        f"000000{n}_{x}_{y}.jpg" for n in range(3) for x in (0, 448, 488) for y in (0, 88)
    }
    assert checks.check_folder(out, expected).problems == []

    shutil.copyfile(out / "0000002_448_0.jpg", out / "0000002_488_0.jpg")
    os.unlink(out / "0000001_0_88.jpg")
    assert blamed(checks.check_folder(out, expected)) == {"0000002_488_0.jpg", "0000001_0_88.jpg"}


@pytest.fixture
def parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "_ROW_GROUP_BYTES", 300_000)
    originals = store.write_originals(tmp_path / "originals", corpus.KINDS["photo"].write, 3)
    path = tmp_path / "a.labelled.parquet"
    with containers.packed(store.Inputs(tmp_path / "in", originals, 8), path) as inputs:
        yield inputs


def test_the_parquet_file_has_every_input_uncompressed(parquet):
    import pyarrow.parquet as pq

    file = pq.ParquetFile(parquet.folder)
    contents = [parquet.originals[parquet.original_of(row)].read_bytes() for row in range(8)]
    assert file.read().to_pylist() == [
        {"image": {"bytes": data, "path": f"000000{row}.jpg"}, "label": row}
        for row, data in enumerate(contents)
    ]
    assert file.num_row_groups > 1
    assert parquet.folder.stat().st_size > sum(map(len, contents))


def test_the_labels_of_the_parquet_file_are_checked(tmp_path, parquet):
    references, out = tmp_path / "references", tmp_path / "out"
    succeed("pyrdown", tmp_path / "originals", "-o", references, "--device", "cpu")
    succeed("pyrdown", parquet.folder, "-o", out, "--device", "cpu")
    expected, labels = parquet.expectations(listing(references)), containers.label_files(parquet)
    assert checks.check_folder(out, expected, texts=labels).problems == []

    (out / "0000003.cls").write_text("4")
    os.unlink(out / "0000005.cls")
    assert blamed(checks.check_folder(out, expected, texts=labels)) == {"0000003.cls", "0000005.cls"}
