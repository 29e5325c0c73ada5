"""The core's side of a collector's `Context`."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar, cast

from lakeflow_exporter._core.catalog import OTHER_SUBMITTED, Catalog
from lakeflow_exporter._core.snapshot import Labels
from lakeflow_exporter._core.state import State, to_json
from lakeflow_exporter._core.store import Owner, Store
from lakeflow_exporter._errors import one_line
from lakeflow_exporter._labels import cut
from lakeflow_exporter._metrics import ANY_TAG, Counter, Gauge, Histogram, Metric
from lakeflow_exporter._plugin import LabelValue, Rows
from lakeflow_exporter.records import WORKSPACE

M = TypeVar("M", bound=Metric)


class WriterContext:
    """One collector and one object, for the length of one batch. The writer sets `counts` for each record."""

    def __init__(
        self,
        collector: str,
        owner: Owner,
        now: float,
        metrics: Mapping[Metric, Metric | None],
        store: Store,
        state: State,
        catalog: Catalog,
    ) -> None:
        self.now = now
        self.owner = owner
        self.counts = True
        self.log_lines: list[tuple[str, dict[str, object]]] = []
        self._catalog = catalog
        self._collector = collector
        self._metrics = metrics
        self._store = store
        self._state = state
        self._saved_memory = "{}"
        self._memory: dict[str, Any] | None = None

    @property
    def memory(self) -> dict[str, Any]:
        if self._memory is None:
            self._saved_memory = self._state.memory(self.owner.subject, self._collector)
            self._memory = json.loads(self._saved_memory)
        return self._memory

    def changed_memory(self) -> str | None:
        text = self._saved_memory if self._memory is None else to_json(self._memory)
        return None if text == self._saved_memory else text

    def add(self, counter: Counter, amount: float | None = 1, /, **labels: LabelValue) -> None:
        if amount is not None and self.counts and (metric := self._in_use(counter, Counter)):
            self._store.add(self._owner_of(metric), metric, _labels(metric, labels), _rise(amount), self.now)

    def observe(self, histogram: Histogram, value: float | None, /, **labels: LabelValue) -> None:
        if value is not None and self.counts and (metric := self._in_use(histogram, Histogram)):
            self._store.observe(self._owner_of(metric), metric, _labels(metric, labels), _rise(value), self.now)

    def set(self, gauge: Gauge, value: float | None, /, **labels: LabelValue) -> None:
        if metric := self._in_use(gauge, Gauge):
            if value is None:
                self._store.retire((self._owner_of(metric), metric, _labels(metric, labels)), self.now)
            else:
                self._store.set(self._owner_of(metric), metric, _labels(metric, labels), float(value), self.now)

    def replace(self, gauge: Gauge, rows: Rows, /, **within: LabelValue) -> None:
        if not (metric := self._in_use(gauge, Gauge)):
            return
        owner, scope = self._owner_of(metric), set(_labels(metric, within))
        values = {_labels(metric, {**own, **within}): value for own, value in rows if value is not None}
        for labels in self._store.labels_in_use(owner, metric):
            if labels not in values and scope.issubset(labels):
                self._store.retire((owner, metric, labels), self.now)
        for labels, value in values.items():
            self._store.set(owner, metric, labels, float(value), self.now)

    def log(self, message: str, /, **fields: object) -> None:
        if self.counts:
            (kind, id_), name = self.owner
            about = {f"{kind}_id": id_, f"{kind}_name": name} if id_ else {}
            self.log_lines.append((message, {**about, **fields}))

    def explain(self, message: str | None, /) -> None:
        if self.owner.subject != WORKSPACE:
            self._catalog.change(self.owner.subject, explanation=message and one_line(message, 1000))

    def recheck_at(self, time: float | None, /) -> None:
        if self.owner.subject.kind == "job":
            self._catalog.change(self.owner.subject, recheck_at=time and float(time))

    def _in_use(self, metric: M, expected: type[M]) -> M | None:
        if not isinstance(metric, expected):
            raise TypeError(f"{metric.name} is no {expected.type}")
        if metric not in self._metrics:
            raise ValueError(f"{metric.name} is not declared: pass it to Collector()")
        if self.owner.subject == OTHER_SUBMITTED and metric.per != "workspace" and expected is not Counter:
            return None  # a mix of unrelated runs has no last result and no usual duration
        return cast(M | None, self._metrics[metric])

    def _owner_of(self, metric: Metric) -> Owner:
        if metric.per == "workspace":
            return Owner(WORKSPACE, "")
        if metric.per not in ("any", self.owner.subject.kind):
            raise ValueError(f"{metric.name} is per {metric.per}, but the record is about a {self.owner.subject.kind}")
        return self.owner


def _rise(amount: float) -> float:
    if not 0 <= amount < math.inf:
        raise ValueError(f"counters and histograms take no {amount}")
    return float(amount)


def _labels(metric: Metric, labels: Mapping[str, LabelValue]) -> Labels:
    return _checked_labels(metric, tuple(labels.items()))


@lru_cache(maxsize=4096)  # also lets the many series with the same labels share one tuple
def _checked_labels(metric: Metric, given: tuple[tuple[str, LabelValue], ...]) -> Labels:
    labels = []
    for name, value in given:
        if name not in metric.labels and not (ANY_TAG in metric.labels and name.startswith("tag_")):
            raise ValueError(f"{metric.name} declares no label {name}")
        if isinstance(value, bool):
            labels.append((name, str(value).lower()))
        elif value is not None and value != "":
            labels.append((name, cut(str(value)).encode(errors="replace").decode()))
    return tuple(sorted(labels))
