"""Each generated file, by its path in the repository."""

from typing import Any

import yaml

from generators import (
    config_reference,
    cost,
    exporter_alerts,
    job_alerts,
    job_dashboards,
    other_dashboards,
    pipeline_alerts,
    pipeline_dashboards,
    streams,
)
from generators.alerting import Alert, Rule, shared_rules

_RULES_HEAD = """\
# Prometheus rules for lakeflow-exporter. Load thresholds.yml beside this file; docs/alerts.md explains both.
# Written by `make docs` from generators/.
#
# The Databricks tags that alerts carry, for routing, are listed once: in the rule lakeflow:object below.
"""
_RUNBOOK_HEAD = """\
# Runbook

<!-- Written by `make docs` from generators/. -->

A `critical` alert is a page and a `warning` a ticket. [Alerts](alerts.md) says how to change a threshold.
"""


def files() -> dict[str, str]:
    rules: list[Rule | Alert] = [
        *shared_rules(),
        *job_alerts.RECORDED,
        *pipeline_alerts.ALERTS,
        *job_alerts.ALERTS,
        *streams.ALERTS,
        *exporter_alerts.ALERTS,
    ]
    trends = [*job_alerts.TRENDS, *cost.ALERTS]
    # One group, because each rule builds on the results of those above it.
    groups = [
        {"name": "lakeflow", "interval": "15s", "rules": [rule.as_dict() for rule in rules]},
        {"name": "lakeflow-trends", "interval": "2m", "rules": [rule.as_dict() for rule in trends]},
    ]
    dashboards = [
        d for part in (job_dashboards, pipeline_dashboards, streams, other_dashboards, cost) for d in part.DASHBOARDS
    ]
    return {
        "alerts/rules.yml": _RULES_HEAD + yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=10_000),
        **config_reference.files(),
        "docs/runbook.md": _runbook([*rules, *trends]),
        **{f"dashboards/{dashboard.name}.json": dashboard.to_json() for dashboard in dashboards},
    }


def _runbook(rules: list[Rule | Alert]) -> str:
    sections = [_RUNBOOK_HEAD]
    for alert in sorted((rule for rule in rules if isinstance(rule, Alert)), key=lambda alert: alert.name):
        thresholds = ", ".join(f"`{name}`" for name in alert.thresholds)
        facts = f"`{alert.severity}`" + (f"; thresholds: {thresholds}" if thresholds else "")
        sections.append(f"## {alert.name}\n\n{alert.summary} ({facts})\n\n{alert.action}\n")
    return "\n".join(sections)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_str)
