"""What the config says about each job and pipeline."""

import re
from dataclasses import replace
from typing import TypeVar

from lakeflow_exporter._config import Config
from lakeflow_exporter.records import Definition

D = TypeVar("D", bound=Definition)


def tag_label(key: str) -> str:
    """`Cost Center`, `cost-center` and `COST_CENTER` are all `tag_cost_center`."""
    words = re.findall(r"[^\W_]+", key.lower())
    # Label names are ASCII, so other letters are spelled by code point.
    return "tag_" + "_".join("".join(c if c.isascii() else f"u{ord(c):04x}" for c in word) for word in words)


class Policy:
    def __init__(self, config: Config) -> None:
        self._tag_labels = {tag_label(key) for key in config.tags}
        self._run_as = config.metrics.run_as

    def complete(self, definition: D) -> D:
        """The definition as collectors get it."""
        tags = {tag_label(key): value for key, value in sorted(definition.tags.items()) if value}
        return replace(
            definition,
            run_as=definition.run_as if self._run_as else None,
            tag_labels={label: value for label, value in tags.items() if label in self._tag_labels},
        )
