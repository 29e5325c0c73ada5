"""The listing of jobs."""

from collections.abc import Iterator

from lakeflow_exporter._clock import MINUTE
from lakeflow_exporter._core.catalog import is_submitted
from lakeflow_exporter._core.notices import Listed
from lakeflow_exporter._databricks.budget import Priority
from lakeflow_exporter._feeds.base import BundledFeed
from lakeflow_exporter._feeds.definitions import confirm_missing, fetch_definition, read_job
from lakeflow_exporter._feeds.lookup import submitted_job
from lakeflow_exporter._plugin import Batch
from lakeflow_exporter.records import WORKSPACE, Subject

REQUESTS_PER_MINUTE = 20


class JobsFeed(BundledFeed):
    name = "jobs"
    every = 4
    priority = Priority.LISTING

    def poll(self) -> Iterator[Batch]:
        began = self.source.now()
        # Until the first listing is in, a failure's page would lack the job's tags.
        self.source.priority = self.priority if "job" in self.source.catalog.listed_at else Priority.ACTIVE
        listed: set[Subject] = set()
        requests = 0
        for page in self.source.pages("/api/2.2/jobs/list", "jobs", {"limit": 100, "expand_tasks": True}):
            requests += 1
            listed.update(Subject("job", str(raw.get("job_id"))) for raw in page)
            jobs = [(job, raw.get("has_more")) for raw in page if (job := read_job(self.source, raw))]
            yield Batch([job for job, is_cut in jobs if not is_cut])
            for job in (job for job, is_cut in jobs if is_cut):  # a listing holds a job's first 100 tasks
                requests += 2
                whole = fetch_definition(self.source, job.subject)
                yield Batch([whole] if whole else [])
        self.stretch(requests, at_least=requests * MINUTE / REQUESTS_PER_MINUTE)
        yield from confirm_missing(self.source, "job", listed)
        # Submitted names are in no listing, and the config may have changed since they were saved.
        submitted = [submitted_job(subject) for subject in self.source.catalog.entries("job") if is_submitted(subject)]
        yield Batch([*submitted, Listed(subject=WORKSPACE, kind="job", time=began)], complete_until=began)
