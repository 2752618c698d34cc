"""The rows of audit pass right results and refuse wrong ones."""

import copy

from benchmarks import audit, audit_recall, audit_search
from benchmarks.store import Inputs
from tests.cli.runner import records, succeed
from tests.ops.photos import texture


def test_the_job_needs_every_measure_and_group(here):
    (here / "originals").mkdir()
    originals = [here / f"originals/{number}.jpg" for number in range(2)]
    for number, path in enumerate(originals):
        texture(number).save(path)
    files = Inputs(here / "copies", originals, 5)
    files.fill()
    reference, right = (records(succeed("audit", folder, "--json")) for folder in ("originals", "copies"))
    assert audit.problems(right, files, reference) == []
    for spoil in (
        lambda lines: lines[3].update(phash="0" * 16),
        lambda lines: lines.pop(0),
        lambda lines: lines[-1]["summary"]["groups"].pop(),
        lambda lines: lines[-1]["summary"].update(groups=[[line["input"] for line in lines[:-1]]]),
    ):
        spoil(wrong := copy.deepcopy(right))
        assert audit.problems(wrong, files, reference)


def test_the_search_needs_its_copies(monkeypatch):
    row = audit_search.search(300, "cpu")
    assert row["problems"] == [] and "| 300 |" in audit_search.table(
        [row | {"label": "", "host_bytes": 1, "gpu_bytes": None}]
    )
    monkeypatch.setattr("gpuproc.ops.audit.duplicates.cpu.LEAST_SIMILARITY", 99999)
    assert audit_search.search(300, "cpu")["problems"]


def test_recall_counts_copies_and_false_pairs():
    leaks = [["0_0.jpg", "0_original.jpg"], ["1_0.jpg", "1_original.jpg"], ["1_1.jpg", "0_original.jpg"]]
    groups = [["0_0.jpg", "0_original.jpg", "1_1.jpg"], ["1_0.jpg", "1_2.jpg"]]
    first, second, *_ = audit_recall.rows_of({"leaks": leaks}, groups, 2)
    assert (first["alone"], first["together"], first["problems"]) == (1, 0.5, ["2 false pairs"])
    assert (second["alone"], second["together"]) == (0, 0)
