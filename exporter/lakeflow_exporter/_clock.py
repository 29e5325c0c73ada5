"""Time, behind a seam so that tests can drive it."""

import time

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0


class Clock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def monotonic(self) -> float:
        return time.monotonic()


class WorkspaceClock(Clock):
    """Databricks' time, which its replies tell. Windows and cursors are in that time, however wrong our clock is.

    It runs on the monotonic clock, so that a jump of ours cannot carry a cursor into the future.
    """

    TOLERANCE = 5.0

    def __init__(self, own: Clock) -> None:
        self._own = own
        self._origin = own.now() - own.monotonic()

    @property
    def skew(self) -> float:
        """How far Databricks is ahead of us; 0 within the tolerance."""
        skew = self.now() - self._own.now()
        return skew if abs(skew) > self.TOLERANCE else 0.0

    def now(self) -> float:
        return self._origin + self._own.monotonic()

    def sleep(self, seconds: float) -> None:
        self._own.sleep(seconds)

    def monotonic(self) -> float:
        return self._own.monotonic()

    def hear(self, told: float) -> None:
        """`told` is in whole seconds. Our own clock is finer, and is taken where it agrees."""
        own, monotonic = self._own.now(), self._own.monotonic()
        if abs(told - own) <= self.TOLERANCE or abs(told - own) > DAY:  # so far off, it is some proxy's mistake
            self._origin = own - monotonic
        elif abs(told - self.now()) > self.TOLERANCE:
            self._origin = told - monotonic
