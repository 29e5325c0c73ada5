"""The docs stay true."""

import re

import yaml

from lakeflow_exporter import _reference
from lakeflow_exporter._config import Config, Deadline, Match, MetricsConfig, Override, WorkspaceConfig
from programs import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_reference_of_metrics_is_current():
    assert (ROOT / "docs/metrics.md").read_text() == _reference.page(), "run `make docs`"


def test_every_config_key_is_documented_and_every_example_is_valid():
    page = (ROOT / "docs/configuration.md").read_text()
    assert not [
        key
        for model in (Config, MetricsConfig, WorkspaceConfig, Match, Override, Deadline)
        for key in model.model_fields
        if key not in page
    ]
    examples = [example for page in PAGES for example in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    assert [
        Config.model_validate(yaml.safe_load(text))
        for text in examples
        if "_configs" not in text and "rule_files" not in text
    ]


def test_links_and_metric_names_exist():
    declared = set(re.findall(r"`(lakeflow_\w+)`", _reference.page()))
    for page in PAGES:
        text = page.read_text()
        assert not [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()]
        assert set(re.findall(r"\blakeflow_(?:job|task|pipeline|flow|query|exporter)_\w+\b(?!\.\*)", text)) <= declared
