"""Replies of the Jobs API, as records."""

import re
from dataclasses import replace
from typing import Any

from lakeflow_exporter._feeds import words
from lakeflow_exporter._feeds.fields import (
    Json,
    UnreadableError,
    child,
    children,
    instant,
    number,
    required,
    seconds,
    tags,
    text,
    word,
)
from lakeflow_exporter.records import Attempt, Job, Run, Subject, TaskAttempt

_TRIGGER_KINDS = (
    "continuous",
    "schedule",
    "periodic",
    "file_arrival",
    "table_update",
    "model",
    "job_completion",
)
_FINAL_LIFE_CYCLES = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")
_ERROR_TYPES = ("CLIENT_ERROR", "INTERNAL_ERROR", "CLOUD_FAILURE")
_PHASES = ("setup_duration", "execution_duration", "cleanup_duration")
_BUNDLE_DEVELOPMENT_NAME = re.compile(r"\[dev[ \]]")


def parse_job(raw: Json, url: str) -> Job:
    settings = child(raw, "settings")
    name = text(settings, "name") or "Untitled"  # as the Databricks UI calls it
    triggers = _triggers(settings)
    live = [trigger for trigger in triggers if text(trigger, "pause_status") != "PAUSED"]
    kinds = [kind for kind in _TRIGGER_KINDS if any(kind in trigger for trigger in live or triggers)]
    identity = child(settings, "run_as")
    deployed_by = word(child(settings, "deployment"), "kind")
    job_tags = tags(settings)
    return Job(
        subject=Subject("job", required(raw, "job_id")),
        name=name,
        url=url,
        creator=text(raw, "creator_user_name"),
        run_as=next(filter(None, (text(identity, key) for key in identity)), text(raw, "run_as_user_name")),
        # Jobs have no such setting. A bundle in development mode puts [dev NAME] first, and adds a tag.
        development=bool(_BUNDLE_DEVELOPMENT_NAME.match(name)) or (deployed_by == "bundle" and "dev" in job_tags),
        tags=job_tags,
        trigger=kinds[0] if kinds else words.UNKNOWN if triggers else "manual",
        paused=bool(triggers) and not live,
        deployed_by=deployed_by,
    )


def _triggers(settings: Json) -> list[Json]:
    """The job's triggers in the form of `triggers[]`, from either form."""
    if newer := children(settings, "triggers"):
        return newer
    older = [
        {"pause_status": child(settings, kind).get("pause_status"), kind: settings[kind]}
        for kind in ("schedule", "continuous")
        if settings.get(kind) is not None
    ]
    return [*older, child(settings, "trigger")] if settings.get("trigger") else older


def parse_run(raw: Json) -> Run:
    whole = Attempt(**_attempt_fields(raw, is_task=False))
    history = children(raw, "repair_history")
    attempts = [Attempt(**_attempt_fields(item, is_task=False)) for item in history] if len(history) > 1 else [whole]
    if whole.state and len(attempts) > 1:
        attempts[-1] = replace(attempts[-1], state=whole.state, result=None, end=None)
    original, queue = attempts[0], seconds(raw, "queue_duration")
    repair_of = {str(id_): n for n, item in enumerate(history) for id_ in _list(item, "task_run_ids")}
    tasks = [_task(task, repair_of) for task in children(raw, "tasks")]
    return Run(
        run_id=required(raw, "run_id"),
        url=text(raw, "run_page_url"),
        trigger=word(raw, "trigger"),
        state=whole.state,
        result=whole.result,
        original=original,
        repairs=tuple(attempts[1:]),
        # The run's own totals include its repairs.
        duration=_duration({} if len(attempts) > 1 else raw, original.start, original.end, queue),
        queue_duration=queue,
        tasks=tuple(task for _, task in sorted(tasks, key=lambda pair: pair[0])),
    )


def _task(raw: Json, repair_of: dict[str, int]) -> tuple[tuple[float, ...], TaskAttempt]:
    """An attempt at a task, behind its place in time. The reply's own order means nothing."""
    fields = _attempt_fields(raw, is_task=True)
    run_id = required(raw, "run_id")
    task = TaskAttempt(
        **fields,
        run_id=run_id,
        task_key=required(raw, "task_key"),
        repair=repair_of.get(run_id, 0),
        duration=_duration(raw, fields["start"], fields["end"], seconds(raw, "queue_duration")),
    )
    return (task.repair, task.start or float("inf"), number(raw, "attempt_number") or 0), task


def _attempt_fields(raw: Json, is_task: bool) -> dict[str, Any]:
    status, older = child(raw, "status"), child(raw, "state")
    details = child(status, "termination_details")
    state, life_cycle = text(status, "state"), text(older, "life_cycle_state")
    if not state and not life_cycle:
        raise UnreadableError("status.state and state.life_cycle_state are both missing")
    fields = {
        "start": instant(raw, "start_time"),
        "message": text(details, "message") or text(older, "state_message"),
    }
    if state != "TERMINATED" and (state in words.RUN_STATES or life_cycle not in _FINAL_LIFE_CYCLES):
        active = words.translate(words.RUN_STATES, state or life_cycle, "run state")
        return fields | dict.fromkeys(("end", "result", "termination_code", "termination_type")) | {"state": active}
    result = _result(text(older, "result_state"), life_cycle, details)
    return fields | {
        "end": instant(raw, "end_time"),
        "state": None,
        "result": "skipped" if result in words.ONLY_FOR_TASKS and not is_task else result,
        "termination_code": text(details, "code"),
        "termination_type": word(details, "type"),
    }


def _result(result_state: str | None, life_cycle: str | None, details: Json) -> str:
    # Only the older result_state tells a timeout from a cancellation, and an upstream failure from a skip.
    if result_state:
        return words.translate(words.TASK_RESULTS, result_state, "result_state")
    if life_cycle == "SKIPPED":
        return "skipped"
    code = text(details, "code")
    if life_cycle == "INTERNAL_ERROR" or (
        code not in words.TERMINATION_CODES and text(details, "type") in _ERROR_TYPES
    ):
        return "failed"
    return words.translate(words.TERMINATION_CODES, code, "termination code")


def _duration(raw: Json, start: float | None, end: float | None, queue: float | None) -> float | None:
    if end is None:
        return None
    total = seconds(raw, "run_duration")
    if not total:
        if phases := sum(seconds(raw, phase) or 0 for phase in _PHASES):
            return round(phases, 3)  # the queue is no phase, so it is left out already
        if start is None:
            return None
        total = end - start
    return round(max(0.0, total - (queue or 0)), 3)


def _list(raw: Json, key: str) -> list[object]:
    value = raw.get(key)
    return value if isinstance(value, list) else []
