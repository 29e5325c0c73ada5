"""Polls overlap, so most of what they bring has been handed over already."""

from collections.abc import Hashable, Iterable


class Recent:
    """Marks of the last `size` records at least. It only spares work: the writer is what counts each once."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._newer: set[Hashable] = set()
        self._older: set[Hashable] = set()

    def __contains__(self, mark: Hashable) -> bool:
        return mark in self._newer or mark in self._older

    def add(self, marks: Iterable[Hashable]) -> None:
        if len(self._newer) >= self._size:
            self._newer, self._older = set(), self._newer
        self._newer.update(marks)
