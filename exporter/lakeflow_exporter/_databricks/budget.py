"""One workspace's share of requests."""

import heapq
import itertools
import threading
import time
from enum import IntEnum

TURNS_PER_STEP = 5


class Priority(IntEnum):
    """Lower goes first."""

    RUNS = 0
    ACTIVE = 1
    LISTING = 2
    HISTORY = 3


class Budget:
    """Spaces requests evenly, and gives each turn to the most urgent one that waits.

    Waiting makes a request more urgent, so even feeds that could use every turn starve no other.
    """

    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second
        self._next_turn = 0.0
        self._waiting: list[tuple[float, int]] = []
        self._tickets = itertools.count()
        self._changed = threading.Condition()

    def wait_for_turn(self, priority: Priority) -> None:
        with self._changed:
            ticket = (time.monotonic() + priority * TURNS_PER_STEP * self._gap, next(self._tickets))
            heapq.heappush(self._waiting, ticket)
            while (delay := self._next_turn - time.monotonic()) > 0 or self._waiting[0] != ticket:
                self._changed.wait(delay if delay > 0 else None)
            heapq.heappop(self._waiting)
            self._next_turn = time.monotonic() + self._gap
            self._changed.notify_all()
