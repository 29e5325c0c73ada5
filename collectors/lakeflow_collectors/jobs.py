"""Jobs: what runs now, how runs ended, and whether a job is failing."""

from lakeflow_collectors._outcomes import STEADY_AFTER, Outcome, Outcomes
from lakeflow_collectors._shared import set_active, set_flag
from lakeflow_exporter import Collector, Context, Counter, Gauge, Histogram
from lakeflow_exporter.records import (
    FAILURES,
    SUCCESSES,
    ActiveRuns,
    Job,
    RepairFinished,
    Run,
    RunFinished,
    RunOutcomes,
)

INFO = Gauge(
    "lakeflow_job_info",
    "1 for every job, and for every name of submitted runs.",
    per="job",
    labels=("url", "trigger", "paused", "development", "run_as", "deployed_by", "tag_*"),
    fades=True,
)
ACTIVE = Gauge("lakeflow_job_active_runs", "Runs now in this state.", per="job", labels=("state",), fades=True)
ACTIVE_START = Gauge(
    "lakeflow_job_active_run_start_timestamp_seconds",
    "Start of the oldest run in this state. Past the queue, time in the queue is left out. A repair has its own start.",
    per="job",
    labels=("state",),
)
RUNS = Counter("lakeflow_job_runs_total", "Each run once, by its original result.", per="job", labels=("result",))
REPAIRS = Counter("lakeflow_job_repairs_total", "Each repair once.", per="job", labels=("result",))
ERRORS = Counter(
    "lakeflow_job_run_errors_total",
    "Runs that failed or timed out.",
    per="job",
    labels=("termination_code", "termination_type"),
)
DURATION = Histogram(
    "lakeflow_job_run_duration_seconds",
    "Run time, less time in the queue. Skipped runs are left out.",
    per="job",
)
QUEUE = Counter("lakeflow_job_run_queue_seconds_total", "Time that finished runs spent in the queue.", per="job")
LAST_RESULT = Gauge(
    "lakeflow_job_last_run_result",
    "1 for the result of the run whose original attempt ended last. A repair changes its own run's result.",
    per="job",
    labels=("result",),
    fades=True,
)
LAST_DURATION = Gauge("lakeflow_job_last_run_duration_seconds", "Duration of that run's original attempt.", per="job")
LAST_END = Gauge("lakeflow_job_last_run_end_timestamp_seconds", "End of that run's original attempt.", per="job")
LAST_SUCCESS = Gauge(
    "lakeflow_job_last_success_timestamp_seconds", "End of the newest successful run or repair.", per="job"
)
FAILURES_IN_A_ROW = Gauge(
    "lakeflow_job_consecutive_failures",
    "Runs that failed or timed out since the last success, or since a continuous run stayed up for 10 minutes.",
    per="job",
    fades=True,
)
FAILING_SINCE = Gauge("lakeflow_job_failing_since_timestamp_seconds", "End of the first of those failures.", per="job")
LAST_FAILURE = Gauge(
    "lakeflow_job_last_failure_info",
    "1 while the job is failing, for its newest failure.",
    per="job",
    labels=("run_url", "trigger", "termination_code"),
    fades=True,
)

collector = Collector(
    *(INFO, ACTIVE, ACTIVE_START, RUNS, REPAIRS, ERRORS, DURATION, QUEUE),
    *(LAST_RESULT, LAST_DURATION, LAST_END, LAST_SUCCESS, FAILURES_IN_A_ROW, FAILING_SINCE, LAST_FAILURE),
)


@collector.on(Job)
def describe(job: Job, context: Context) -> None:
    labels = {name: getattr(job, name) for name in INFO.labels if name != "tag_*"}
    context.replace(INFO, [({**labels, **job.tag_labels}, 1)])


@collector.on(RunFinished)
def count_run(event: RunFinished, context: Context) -> None:
    run, original = event.run, event.run.original
    context.add(RUNS, result=original.result)
    context.add(QUEUE, run.queue_duration)
    context.observe(DURATION, _duration(run))
    if original.result in FAILURES:
        context.add(ERRORS, termination_code=original.termination_code, termination_type=original.termination_type)


@collector.on(RepairFinished)
def count_repair(event: RepairFinished, context: Context) -> None:
    context.add(REPAIRS, result=event.repair.result)


@collector.on(ActiveRuns)
def show_active(active: ActiveRuns, context: Context) -> None:
    set_active(context, ACTIVE, ACTIVE_START, [(run.state, _start(run)) for run in active.runs])
    for run in active.runs:
        start = _start(run)
        if _is_continuous(run) and run.state == "running" and start and context.now - start >= STEADY_AFTER:
            outcomes = Outcomes(context.memory)
            if outcomes.note_steady(start + STEADY_AFTER):
                _show_failures(outcomes, context)


@collector.on(RunOutcomes)
def show_outcomes(record: RunOutcomes, context: Context) -> None:
    outcomes = Outcomes(context.memory)
    outcomes.merge(map(_outcome, record.runs), record.complete)
    if last := outcomes.last:
        set_flag(context, LAST_RESULT, "result", last.result)
        context.set(LAST_DURATION, last.duration)
        context.set(LAST_END, last.end)
    context.set(LAST_SUCCESS, outcomes.last_success_time)
    _show_failures(outcomes, context)


def _show_failures(outcomes: Outcomes, context: Context) -> None:
    row = outcomes.row()
    context.set(FAILURES_IN_A_ROW, row.length)
    context.set(FAILING_SINCE, row.since)
    context.replace(LAST_FAILURE, [(row.last.failure or {}, 1)] if row.last else [])


def _start(run: Run) -> float | None:
    if run.repairs:
        return run.repairs[-1].start
    if run.original.start is None or run.state == "queued":
        return run.original.start
    return run.original.start + (run.queue_duration or 0)


def _duration(run: Run) -> float | None:
    return None if run.original.result == "skipped" else run.duration


def _is_continuous(run: Run) -> bool:
    return run.trigger in ("continuous", "continuous_restart")


def _outcome(run: Run) -> Outcome:
    ended = [attempt for attempt in (run.original, *run.repairs) if attempt.result]
    # The run's own result outranks its last repair's, which may have left other tasks failed.
    results = [*(attempt.result for attempt in ended), run.result]
    decisive = [result for result in results if result in SUCCESSES | FAILURES]
    result = run.result or str(ended[-1].result)
    verdict = decisive[-1] if decisive else result
    code = next((attempt.termination_code for attempt in reversed(ended) if attempt.result in FAILURES), None)
    return Outcome(
        id=run.run_id,
        order=run.original.end or run.original.start or 0,
        revision=2 * len(ended) + (run.result is not None),
        result=result,
        verdict=str(verdict),
        start=run.original.start,
        end=run.original.end,
        duration=_duration(run),
        success_time=max((a.end for a in ended if a.end and a.result in SUCCESSES), default=None),
        steady=_is_continuous(run) and (run.duration or 0) >= STEADY_AFTER,
        failure={"run_url": run.url, "trigger": run.trigger, "termination_code": code},
    )
