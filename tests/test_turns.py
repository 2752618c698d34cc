"""Threads that take turns."""

import threading

import pytest

from gpuproc.core import turns


def beside(shared):
    """An event that another thread sets in its turn."""
    event = threading.Event()

    def work():
        with shared:
            event.set()

    threading.Thread(target=work, daemon=True).start()
    return event


def test_another_thread_runs_only_while_this_one_waits(monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE_SECONDS", 60)
    with (shared := turns.Turns()):
        first = beside(shared)
        assert not first.wait(0.1)
        assert turns.waiting(first.wait, 30)
        with pytest.raises(ZeroDivisionError):
            turns.waiting(divmod, 1, 0)
        second = beside(shared)
        assert not second.wait(0.1)
    assert second.wait(30)


def test_a_thread_that_blocks_in_its_turn_holds_up_no_other():
    with (shared := turns.Turns()):
        assert beside(shared).wait(30)
