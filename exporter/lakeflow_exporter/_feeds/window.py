"""Which stretch of time a poll asks for."""

from collections.abc import Iterator, Mapping

from lakeflow_exporter._clock import DAY, HOUR, MINUTE

OVERLAP = MINUTE
SHORTEST_SLICE = HOUR
LONGEST_SLICE = 29 * DAY  # Query History refuses a span over 30 days
QUIET_SLICE = 200


class Window:
    """From a little before the last poll, or, in a sweep, from far enough back to find what came late.

    Its cursor says up to where it has read (`until`), and up to where it last swept (`swept`).
    """

    def __init__(
        self, cursor: Mapping[str, float] | None, first: float, now: float, depth: float, sweep_every: float
    ) -> None:
        self._until = cursor["until"] if cursor else first
        self._swept = cursor["swept"] if cursor else first
        self._now = now
        self.sweeps = not cursor or now - self._swept >= sweep_every
        self.start = self._swept - depth if self.sweeps else self._until - OVERLAP
        self.found = 0

    def cursor(self, reached: float) -> dict[str, float]:
        return {"until": max(self._until, reached), "swept": max(self._swept, reached if self.sweeps else 0)}

    def slices(self) -> Iterator[tuple[float, float | None]]:
        """Oldest first; the last has no end. Add to `found`, and slices grow while they hold little."""
        start, length = self.start, SHORTEST_SLICE
        while start + length < self._now:
            self.found = 0
            yield start, start + length
            start += length
            length = min(length * 4, LONGEST_SLICE) if self.found < QUIET_SLICE else max(length / 4, SHORTEST_SLICE)
        yield start, None
