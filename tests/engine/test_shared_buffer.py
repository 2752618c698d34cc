"""Growing the shared buffer ahead of a run."""

import contextlib
import threading

import pytest

from gpuproc.engine.workers import shared_buffer
from gpuproc.engine.workers.shared_buffer import SharedBuffer

SEGMENT = 2 << 20


@pytest.fixture
def buffer(monkeypatch):
    monkeypatch.setattr(shared_buffer, "SEGMENT_BYTES", SEGMENT)
    with contextlib.closing(SharedBuffer(4 * SEGMENT)) as buffer:
        yield buffer


@pytest.mark.parametrize(("wanted", "segments"), [(0, 0), (1, 1), (2 * SEGMENT + 1, 3), (99 * SEGMENT, 4)])
def test_it_grows_to_what_is_wanted_within_its_limit(buffer, wanted, segments):
    for _ in range(2):
        buffer.grow(wanted)
        assert len(buffer._segments) == segments


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [(threading.Thread, "start", RuntimeError), (shared_buffer, "map_segment", MemoryError)],
)
def test_what_cannot_be_made_ahead_is_made_when_it_is_needed(buffer, monkeypatch, owner, name, error):
    def fail(*_, **__):
        raise error

    with monkeypatch.context() as failing:
        failing.setattr(owner, name, fail)
        buffer.grow(4 * SEGMENT)
    assert [buffer.take(SEGMENT) is not None for _ in range(5)] == [True] * 4 + [False]
