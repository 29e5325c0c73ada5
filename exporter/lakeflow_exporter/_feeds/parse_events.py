"""Entries of a pipeline's event log, as records."""

import json
import re
from collections.abc import Sequence
from typing import Any

from lakeflow_exporter._errors import one_line
from lakeflow_exporter._feeds import words
from lakeflow_exporter._feeds.fields import (
    Json,
    UnreadableError,
    as_object,
    child,
    children,
    instant,
    number,
    required,
    seconds,
    text,
)
from lakeflow_exporter.records import (
    Backlog,
    Error,
    Expectation,
    FlowProgress,
    PipelineEvent,
    Subject,
    UpdateProgress,
    UpdateStarted,
)

_PLACEHOLDER_FLOWS = "pipelines.flowTimeMetrics."
_CLASS_IN_MESSAGE = re.compile(r"\[([A-Z][A-Z0-9]*(?:[_.][A-Z0-9]+)+)\]|^\[([A-Z]{4,})\]")
_SQL_STATE_IN_MESSAGE = re.compile(r"SQLSTATE: ([0-9A-Z]{5})\b")
# A source's name holds its path, and a path can hold a key or a signature.
_SECRET_IN_PATH = re.compile(r"(?<=://)[^/@\s:]+:[^@\s]+@|\?[^\]\s]*=[^\]\s]*")


def parse_event(raw: Json, subject: Subject) -> PipelineEvent:
    time, origin, kind = instant(raw, "timestamp"), child(raw, "origin"), text(raw, "event_type")
    if time is None:
        raise UnreadableError("timestamp is missing")
    level = words.translate(words.LEVELS, text(raw, "level"), "event level")
    common: dict[str, Any] = {
        "subject": subject,
        "key": required(raw, "id"),
        "time": time,
        "event_type": kind,
        "level": level,
        "update_id": text(origin, "update_id"),
        "request_id": text(origin, "request_id"),
        "error": _error(raw) if raw.get("error") or level == "error" else None,
    }
    if kind == "create_update":
        return UpdateStarted(**common)
    if kind == "update_progress" and (value := text(details(raw), "state")):
        state, result = words.update_state(value)
        return UpdateProgress(**common, state=state, result=result)
    if kind == "flow_progress" and (flow := text(origin, "flow_name")) and not flow.startswith(_PLACEHOLDER_FLOWS):
        return _flow_progress(common, flow, details(raw))
    return PipelineEvent(**common)


def details(raw: Json) -> Json:
    """An object over REST, but a JSON string in the event log's table."""
    value = raw.get("details") or {}
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            raise UnreadableError("details is no JSON") from None
    return child(as_object(value, "details"), required(raw, "event_type"))


def _flow_progress(common: dict[str, Any], flow: str, progress: Json) -> FlowProgress:
    metrics, quality, status = (
        child(progress, "metrics"),
        child(progress, "data_quality"),
        text(progress, "status"),
    )
    by_source: dict[str, list[Backlog]] = {}
    for source in children(metrics, "source_metrics"):
        name = _SECRET_IN_PATH.sub("", text(source, "source_name") or words.UNKNOWN)
        by_source.setdefault(name, []).append(_backlog(source))
    sources = {name: _total(readings) for name, readings in by_source.items()}
    own, of_sources = _backlog(metrics), _total(list(sources.values()))
    backlog = Backlog(*(summed if given is None else given for given, summed in zip(own, of_sources, strict=True)))
    return FlowProgress(
        **common,
        flow=flow,
        status=words.translate(words.FLOW_STATUSES, status, "flow status") if status else None,
        output_rows=number(metrics, "num_output_rows"),
        upserted_rows=number(metrics, "num_upserted_rows"),
        deleted_rows=number(metrics, "num_deleted_rows"),
        dropped_records=number(quality, "dropped_records"),
        expectations=tuple(
            Expectation(
                dataset=text(item, "dataset") or flow,
                name=required(item, "name"),
                passed=number(item, "passed_records"),
                failed=number(item, "failed_records"),
            )
            for item in children(quality, "expectations")
        ),
        backlog=backlog if any(figure is not None for figure in backlog) else None,
        sources=tuple(sources.items()),
        latency=seconds(child(progress, "streaming_metrics"), "stream_latency_ms"),
    )


def _backlog(raw: Json) -> Backlog:
    return Backlog(*(number(raw, f"backlog_{unit}") for unit in Backlog._fields))


def _total(readings: Sequence[Backlog]) -> Backlog:
    """Amounts add up, but sources wait side by side, so the time is the longest."""
    totals = []
    for unit in Backlog._fields:
        reported = [figure for reading in readings if (figure := getattr(reading, unit)) is not None]
        totals.append((max(reported) if unit == "seconds" else sum(reported)) if reported else None)
    return Backlog(*totals)


def _error(raw: Json) -> Error:
    exceptions = children(child(raw, "error"), "exceptions")[::-1]  # the root cause is last in the reply
    messages = [message for item in (*exceptions, raw) if (message := text(item, "message"))]

    def first(key: str) -> str | None:
        return next(filter(None, (text(item, key) for item in exceptions)), None)

    def found(pattern: re.Pattern[str]) -> str | None:
        return next((match[match.lastindex or 0] for m in messages if (match := pattern.search(m))), None)

    return Error(
        error_class=first("error_class") or found(_CLASS_IN_MESSAGE) or first("class_name"),
        sql_state=first("sql_state") or found(_SQL_STATE_IN_MESSAGE),
        message=one_line(messages[0][:2000], 500) if messages else None,
    )
