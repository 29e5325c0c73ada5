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
