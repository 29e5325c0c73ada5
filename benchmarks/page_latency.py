"""Seconds from a run's end to its page, through real Prometheus and Alertmanager with the shipped intervals."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from lakeflow_simulator.workspace import Workspace
from paging import stack
from programs import until

FAILURES = 15  # a second apart, so that they fall all over one poll interval

workspace = Workspace()
jobs = [workspace.add_job(f"job {n}") for n in range(FAILURES)]
with tempfile.TemporaryDirectory() as folder, stack(Path(folder), workspace) as programs:
    with workspace.lock:
        now = time.time()
        ends = {str(job.job_id): workspace.add_run(job, now, 1 + n, "FAILED").last_end for n, job in enumerate(jobs)}
    until(lambda: len(programs.alerts("firing")) == FAILURES, timeout=180)
delays = [alert.at - ends[alert.labels["job_id"]] for alert in programs.alerts("firing")]
print(f"shortest {min(delays):.0f} s, median {statistics.median(delays):.0f} s, longest {max(delays):.0f} s")
