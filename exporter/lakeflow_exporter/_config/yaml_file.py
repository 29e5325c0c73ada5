"""A YAML file as plain data, with the line of each key.

Every value stays text until its key says what it is. YAML's own guesses would make a number of the id 0123e4,
a boolean of the tag NO, and 1110 of the time 18:30. It would also take the last of two equal keys without a word.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from lakeflow_exporter._errors import UsageError

LARGEST_FILE = 4 * 2**20
DEEPEST = 20
MOST_VALUES = 500_000  # with aliases written out

Place = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$\$|\$\{(\w+)(?::-([^}]*))?\}")
_NOTHING = ("", "~", "null", "Null", "NULL")
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Place, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self.content: Any = None
        try:
            with path.open("rb") as file:
                text = file.read(LARGEST_FILE + 1)
            if len(text) > LARGEST_FILE:
                raise UsageError(f"{path} is over 4 MiB: match many jobs by a pattern or a tag, not one by one")
            self._read(yaml.parse(text, _PARSER))
        except OSError as error:
            raise UsageError(f"cannot read {path} ({error.strerror}): check --config.file") from None
        except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
            line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
            cure = "indent with spaces, and quote what holds : # * or ${"
            raise UsageError(f"{path}{line} is no valid YAML ({error.problem}): {cure}") from None
        except yaml.YAMLError:
            raise UsageError(f"{path} is no UTF-8 or UTF-16 text: save it as UTF-8") from None

    def where(self, place: Place) -> str:
        """The line of that key, or of the nearest one above it."""
        line = next(filter(None, (self._lines.get(place[:length]) for length in range(len(place), 0, -1))), None)
        return f"{self._path} line {line}" if line else str(self._path)

    def _read(self, events: Iterator[Any]) -> None:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                if (content := self._value(next(events), events, ())) is not None and self.content is not None:
                    raise self._error(event, "a second document begins: remove the ---")
                self.content = self.content if content is None else content

    def _value(self, event: Any, events: Iterator[Any], place: Place) -> Any:
        values_before = self._values
        self._values += 1
        if len(place) > DEEPEST or self._values > MOST_VALUES:
            raise self._error(event, f"it nests over {DEEPEST} deep, or has over {MOST_VALUES:,} values: simplify it")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, "it names no anchor above it: quote a value that begins with *")
            value, size = self._anchors[event.anchor]
            self._values += size
            return value
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NOTHING else self._expanded(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                self._lines[*place, len(value)] = _line(item)
                value.append(self._value(item, events, (*place, len(value))))
        else:
            value = self._mapping(events, place)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values_before)
        return value

    def _mapping(self, events: Iterator[Any], place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key is no text: quote a value that begins with {")
            key = event.value
            if key in own:
                raise self._error(event, f"the key {key} is on line {self._lines[*place, key]} too: keep one")
            self._lines[*place, key] = _line(event)
            own[key] = self._value(next(events), events, (*place, key))
        merged = own.get("<<")
        bases = merged if isinstance(merged, list) else [merged]
        if all(isinstance(base, dict) for base in bases):
            own.pop("<<")
            own = {key: value for source in (*reversed(bases), own) for key, value in source.items()}
        return own

    def _expanded(self, event: Any) -> str | None:
        def value_of(match: re.Match[str]) -> str:
            if not match[1]:
                return "$"
            if (value := os.environ.get(match[1]) or match[2]) is None and match[1] not in os.environ:
                raise self._error(
                    event, f"the variable {match[1]} is not set: set it, or write ${{{match[1]}:-DEFAULT}}"
                )
            return value or ""

        return _VARIABLE.sub(value_of, event.value) or None

    def _error(self, event: Any, problem: str) -> UsageError:
        return UsageError(f"{self._path} line {_line(event)}: {problem}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
