"""The rows of score pass right results and refuse wrong ones."""

import pytest

import gpuproc
from benchmarks import score
from tests.benchmarks.test_kernel_rows import TINY, stand_in  # noqa: F401

RECORD = {"input": "in/a.png", "count": 9, "density": 50, "epe": 1.5, "rms": 2, "d1": 7, "bad": {"1": 30}}


@pytest.mark.parametrize("name", score.CASES)
def test_a_kernel_row_needs_the_right_score(name, monkeypatch):
    assert f"| {name} |" in score.table([{"label": name, **score.measure(name, TINY, peers=False)}])
    right = gpuproc.score
    monkeypatch.setattr(gpuproc, "score", lambda ours, truth, **more: right(ours[1:], truth[1:], **more))
    with pytest.raises(AssertionError):
        score.measure(name, TINY, peers=False)


def test_a_job_needs_the_peers_score_for_every_pair():
    assert score.JOB.disagreements([RECORD, {"summary": {}}], {"a.png": RECORD}) == []
    assert score.JOB.disagreements([RECORD], {"a.png": RECORD | {"bad": {"1": 30.001}}})
    assert score.JOB.disagreements([RECORD], {"a.png": RECORD, "b.png": RECORD})
