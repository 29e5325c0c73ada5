"""The source of alerts/rules.yml, docs/runbook.md and dashboards/. Run `make docs` after a change."""
