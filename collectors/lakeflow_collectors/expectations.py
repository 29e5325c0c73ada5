"""Data quality: the records that passed, failed or were dropped."""

import json
from typing import Any

from lakeflow_collectors._shared import forget_idle
from lakeflow_exporter import Collector, Context, Counter, Gauge
from lakeflow_exporter.records import FlowProgress, UpdateStarted

REMEMBERED_STARTS = 50

RECORDS = Counter(
    "lakeflow_expectation_records_total",
    "Records checked, by outcome: passed or failed. One record can fail several expectations, and need not be dropped.",
    per="pipeline",
    labels=("dataset", "expectation", "outcome"),
    expires=True,
)
LAST_UPDATE = Gauge(
    "lakeflow_expectation_last_update_records",
    "The same within the newest update that reported the expectation. Absent if that update's start was not read.",
    per="pipeline",
    labels=("dataset", "expectation", "outcome"),
    expires=True,
    fades=True,
)
DROPPED = Counter(
    "lakeflow_flow_dropped_records_total",
    "Records that the flow's expectations dropped.",
    per="pipeline",
    labels=("flow",),
    expires=True,
)

collector = Collector(RECORDS, LAST_UPDATE, DROPPED)


@collector.on(FlowProgress)
def count(event: FlowProgress, context: Context) -> None:
    context.add(DROPPED, event.dropped_records, flow=event.flow)
    for dataset, name, passed, failed in event.expectations:
        counts = {"passed": passed, "failed": failed}
        for outcome, amount in counts.items():
            context.add(RECORDS, amount, dataset=dataset, expectation=name, outcome=outcome)

        notes, key = context.memory.setdefault("sums", {}), json.dumps([dataset, name])
        note = notes.get(key)
        if note is None or (note["update"] != event.update_id and event.time > note["time"]):
            note = notes[key] = {"update": event.update_id, "time": event.time, "counts": {}}
        if note["update"] == event.update_id:
            note["time"] = max(note["time"], event.time)
            note["counts"] |= {o: note["counts"].get(o, 0) + n for o, n in counts.items() if n is not None}
            _show(key, note, context)


@collector.on(UpdateStarted)
def note_start(event: UpdateStarted, context: Context) -> None:
    """Only a sum that goes back to here is whole. History may bring this after the newer batches."""
    starts = context.memory.get("starts", {}) | {event.update_id or "": event.time}
    context.memory["starts"] = dict(sorted(starts.items(), key=lambda start: start[1])[-REMEMBERED_STARTS:])
    notes = context.memory.get("sums", {})
    forget_idle(notes, event.time)
    for key, note in notes.items():
        if note["update"] == event.update_id:
            _show(key, note, context)


def _show(key: str, note: dict[str, Any], context: Context) -> None:
    dataset, name = json.loads(key)
    is_whole = note["update"] in context.memory.get("starts", {})
    for outcome in ("passed", "failed"):
        amount = note["counts"].get(outcome) if is_whole else None
        context.set(LAST_UPDATE, amount, dataset=dataset, expectation=name, outcome=outcome)
