"""What feeds hand to collectors.

Times are Unix seconds and durations are seconds. None means that Databricks did not report the value.
Words (`result`, `state`, `status`) are those of docs/metrics.md, whatever the source spells.
Later releases add fields, so build the bundled types only in your own tests.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

SUCCESSES = frozenset({"succeeded", "succeeded_with_failures"})
FAILURES = frozenset({"failed", "timed_out"})


class Subject(NamedTuple):
    """The object that a record is about."""

    kind: Literal["workspace", "job", "pipeline"]
    id: str


WORKSPACE = Subject("workspace", "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """`feed` names the feed that must run for this type of record to come."""

    feed: ClassVar[str]
    subject: Subject


@dataclass(frozen=True, slots=True, kw_only=True)
class Event(Record):
    """Something that happened once. Collectors get each `key` once, in any order."""

    key: str
    time: float


@dataclass(frozen=True, slots=True, kw_only=True)
class State(Record):
    """How something stands. Collectors may get the same picture again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition(State):
    """What jobs and pipelines share. `tag_labels` are the tags that the config makes labels of."""

    name: str
    url: str | None = None
    creator: str | None = None
    run_as: str | None = None
    development: bool | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    tag_labels: Mapping[str, str] = field(default_factory=dict)


# Jobs


@dataclass(frozen=True, slots=True, kw_only=True)
class Job(Definition):
    """A job's settings, or the stand-in for all submitted runs of one name."""

    feed = "jobs"
    trigger: str
    paused: bool = False
    deployed_by: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One try at something. It has a `state` while it lasts and a `result` once it has ended."""

    start: float | None
    end: float | None
    state: str | None
    result: str | None
    termination_code: str | None
    termination_type: str | None
    message: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskAttempt(Attempt):
    """`repair` is 0 for an attempt within the original run, 1 within its first repair, and so on."""

    run_id: str
    task_key: str
    repair: int
    duration: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """A job run. `state` and `result` are the whole run's, as it stands after any repairs.

    `duration` is the original attempt's, less its time in the queue. `tasks` holds every attempt at every
    task, oldest first.
    """

    run_id: str
    url: str | None
    trigger: str | None
    state: str | None
    result: str | None
    original: Attempt
    repairs: tuple[Attempt, ...]
    duration: float | None
    queue_duration: float | None
    tasks: tuple[TaskAttempt, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFinished(Event):
    """A run's original attempt has ended."""

    feed = "runs"
    run: Run


@dataclass(frozen=True, slots=True, kw_only=True)
class RepairFinished(Event):
    feed = "runs"
    run: Run
    repair: Attempt


@dataclass(frozen=True, slots=True, kw_only=True)
class ActiveRuns(State):
    """All of a job's runs that are under way. Comes at each poll, and empty once after the last has ended."""

    feed = "runs"
    runs: tuple[Run, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOutcomes(State):
    """Some runs whose original attempt has ended. With `complete`, they are the job's recent history."""

    feed = "runs"
    runs: tuple[Run, ...]
    complete: bool = False


# Pipelines


@dataclass(frozen=True, slots=True, kw_only=True)
class Pipeline(Definition):
    feed = "pipelines"
    pipeline_type: str | None = None
    continuous: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Error:
    error_class: str | None
    sql_state: str | None
    message: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Update:
    """A pipeline update. Only its last event tells `end`, `request_id` and `error`."""

    update_id: str
    url: str
    cause: str | None
    start: float | None
    state: str | None
    result: str | None
    end: float | None = None
    request_id: str | None = None
    error: Error | None = None

    @property
    def duration(self) -> float | None:
        if self.start is None or self.end is None:
            return None
        return round(max(0.0, self.end - self.start), 3)


@dataclass(frozen=True, slots=True, kw_only=True)
class UpdateFinished(Event):
    feed = "events"
    update: Update


@dataclass(frozen=True, slots=True, kw_only=True)
class ActiveUpdates(State):
    """A pipeline's updates that are under way. Comes at each poll, and empty once after they have ended."""

    feed = "pipelines"
    updates: tuple[Update, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class UpdateOutcomes(State):
    """Some updates that have ended. With `complete`, they are the pipeline's recent history."""

    feed = "events"
    updates: tuple[Update, ...]
    complete: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class PipelineEvent(Event):
    """Any entry of the event log. The subtypes below add the details of their kind."""

    feed = "events"
    event_type: str | None
    level: str
    update_id: str | None
    request_id: str | None
    error: Error | None


@dataclass(frozen=True, slots=True, kw_only=True)
class UpdateStarted(PipelineEvent):
    """The first event of an update."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UpdateProgress(PipelineEvent):
    state: str | None
    result: str | None


class Backlog(NamedTuple):
    bytes: float | None
    records: float | None
    files: float | None
    seconds: float | None


class Expectation(NamedTuple):
    dataset: str
    name: str
    passed: float | None
    failed: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowProgress(PipelineEvent):
    """Counts are for one batch. A backlog is a reading; `sources` has one per source name."""

    flow: str
    status: str | None
    output_rows: float | None
    upserted_rows: float | None
    deleted_rows: float | None
    dropped_records: float | None
    expectations: tuple[Expectation, ...]
    backlog: Backlog | None
    sources: tuple[tuple[str, Backlog], ...]
    latency: float | None


# Queries


class QueryTask(NamedTuple):
    """The task run that made a query. `whole` is false if its first queries came before the exporter read."""

    run_id: str
    task_key: str
    start: float
    whole: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class QueryFinished(Event):
    """Its subject is its job, else its pipeline, else the workspace.

    `pipeline_id` and `pipeline_name` are set only where a job's query ran in a pipeline.
    """

    feed = "queries"
    result: str
    task: QueryTask | None
    pipeline_id: str | None
    pipeline_name: str | None
    warehouse_id: str | None
    duration: float | None
    rows_read: float | None
    rows_written: float | None
    read_bytes: float | None
    written_bytes: float | None
    spilled_bytes: float | None
