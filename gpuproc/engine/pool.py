"""The owner's side of the workers: starting, replacing and ending them."""

import contextlib
import os
import pickle
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gpuproc.core.errors import FatalError
from gpuproc.engine.board import Board, Desk
from gpuproc.engine.channel import Channel
from gpuproc.engine.messages import Read, Recipe, Write
from gpuproc.engine.slab import Slab
from gpuproc.engine.starting import SECONDS_TO_END, NurseryProcess, start_thread

# For a worker that is stopped in the middle of a message.
_MESSAGE_TIMEOUT = struct.pack("ll", 30, 0)


@dataclass(slots=True, eq=False)
class Hand:
    """A worker as the owner sees it. `nursery` is None for a thread."""

    number: int
    desk: Desk
    channel: Channel
    nursery: NurseryProcess | None
    segments: set[int] = field(default_factory=set)

    def give(self, order: Read | Write, slab: Slab) -> None:
        """A worker that has died is noticed when its reply is awaited."""
        descriptor = None
        if order.region is not None and order.region.segment not in self.segments:
            descriptor = slab[order.region].descriptor
            if order.region.lasts:
                self.segments.add(order.region.segment)
        self.desk.clear()
        with contextlib.suppress(OSError):
            self.channel.send(order, descriptor)


class Pool:
    """`form` is the one that the steps will probably need. `trouble` says why threads had to stand in."""

    def __init__(self, recipe: Recipe, count: int, form: str, in_processes: bool) -> None:
        self.count, self.hands = count, list[Hand]()
        self.board = Board.new(count)
        self.trouble: str | None = None
        self._recipe, self._form = recipe, form
        self._threads: list[threading.Thread] = []
        self._nursery = self._new_nursery() if in_processes else None

    def start(self, is_wanted: Callable[[], bool]) -> Iterator[Hand]:
        """Each worker as it is ready. Where the system allows fewer processes than asked for, those do."""
        if self.hands or (self._nursery and not self._await_nursery(is_wanted)):
            yield from self.hands
            return
        if self._nursery:
            for number in range(self.count):
                if (hand := self._fork(number)) is None:
                    break
                self.hands.append(hand)
                yield hand
            if not self.hands:
                self._do_without_processes()
        if not self.hands:
            for number in range(self.count):
                self.hands.append(self._thread(number))
            yield from self.hands

    def end(self, hand: Hand) -> str | None:
        """Make sure that a worker is dead. Says how it died, or None if that was not its own doing."""
        self.hands.remove(hand)
        hand.channel.close()
        if hand.nursery is None:
            raise FatalError("a worker's thread has ended")
        if (code := hand.nursery.ask(hand.number, None)) is None:
            return None
        return signal.strsignal(-code) if code < 0 else f"exit status {code}"

    def replace(self, hand: Hand, is_wanted: Callable[[], bool]) -> list[Hand]:
        """A worker for the desk of one that has ended, if one can be started."""
        if self._nursery and self._nursery.has_died:
            self._nursery.close()
            self._nursery = self._new_nursery()
            self._await_nursery(is_wanted)
        new = self._fork(hand.number) if self._nursery and self._nursery.is_ready else None
        self.hands += [new] if new else []
        if not self.hands and is_wanted():
            raise FatalError("no worker is left, and none can be started")
        return [new] if new else []

    def dismiss(self) -> None:
        """Have the workers end, without waiting for them."""
        self.board.limit = 0
        if self._nursery:
            self._nursery.control.close()
        while self.hands:
            self.hands.pop().channel.close()

    def close(self) -> None:
        self.dismiss()
        if self._nursery:
            self._nursery.close()
        # A thread that is stuck in a read cannot be ended. It will write nothing.
        deadline = time.monotonic() + SECONDS_TO_END
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        os.close(self.board.descriptor)

    def _new_nursery(self) -> NurseryProcess | None:
        if any(type(step).__module__ == "__main__" for step in self._recipe.steps):
            return None
        try:
            return NurseryProcess(self._recipe, self._form, self.board)
        except (pickle.PicklingError, AttributeError, TypeError):
            return None  # A step of the caller's own that cannot leave this process.

    def _await_nursery(self, is_wanted: Callable[[], bool]) -> bool:
        """False if the run was stopped meanwhile."""
        assert self._nursery is not None
        waiting = select.poll()
        waiting.register(self._nursery.control.socket, select.POLLIN)
        while not self._nursery.is_ready:
            if not is_wanted():
                return False
            if waiting.poll(50):
                try:
                    self._nursery.is_ready = bool(self._nursery.control.receive())
                except OSError:
                    self._do_without_processes()
                    break
        return True

    def _do_without_processes(self) -> None:
        assert self._nursery is not None
        self._nursery.close()
        self._nursery = None
        self.trouble = (
            f"using threads, which is slower: worker processes do not start with {sys.executable!r}"
        )

    def _fork(self, number: int) -> Hand | None:
        nursery = self._nursery
        assert nursery is not None
        ours, theirs = socket.socketpair()
        with theirs:
            started = nursery.ask(number, theirs)
        if not started:
            ours.close()
            return None
        for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
            ours.setsockopt(socket.SOL_SOCKET, option, _MESSAGE_TIMEOUT)
        return Hand(number, self.board.desk(number), Channel(ours), nursery)

    def _thread(self, number: int) -> Hand:
        from gpuproc.engine.worker import Worker

        ours, theirs = socket.socketpair()
        desk = self.board.desk(number)
        self._threads.append(start_thread("worker", Worker(Channel(theirs), desk, self._recipe).serve))
        return Hand(number, desk, Channel(ours), None)
