"""SQLite, taught the few functions of Databricks SQL that the exporter uses. It needs no Java, so the demo runs on it.

The tests run the same statements on real Spark too.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from lakeflow_simulator.tables import Table
from lakeflow_simulator.warehouse import Answer, Parameter, SqlError

_NESTED = ("STRUCT", "VARIANT")


class _Percentile:
    def __init__(self) -> None:
        self._values: list[float] = []
        self._share = 0.0

    def step(self, value: float | None, share: float) -> None:
        self._values += [] if value is None else [value]
        self._share = share

    def finalize(self) -> float | None:
        if not (values := sorted(self._values)):
            return None
        below, rest = divmod(self._share * (len(values) - 1), 1)
        low, high = values[int(below)], values[min(int(below) + 1, len(values) - 1)]
        return low + (high - low) * rest


class _MaxBy:
    def __init__(self) -> None:
        self._pairs: list[tuple[Any, Any]] = []

    def step(self, value: Any, order: Any) -> None:
        self._pairs += [] if order is None else [(order, value)]

    def finalize(self) -> Any:
        return max(self._pairs, key=lambda pair: pair[0])[1] if self._pairs else None


# Timestamps are held as milliseconds and structs as JSON, so three of these have nothing to do.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("unix_millis", "timestamp_millis", "to_json"), lambda value: value),
    "concat": lambda *parts: None if None in parts else "".join(map(str, parts)),
    "concat_ws": lambda glue, *parts: glue.join(str(part) for part in parts if part is not None),
}
_AGGREGATES: dict[str, Any] = {"percentile": _Percentile, "max_by": _MaxBy}


def run(statement: str, parameters: Mapping[str, Parameter], tables: Mapping[str, Table]) -> Answer:
    with closing(sqlite3.connect(":memory:")) as db:
        for name, function in _FUNCTIONS.items():
            db.create_function(name, -1, function, deterministic=True)
        for name, aggregate in _AGGREGATES.items():
            db.create_aggregate(name, 2, aggregate)
        for name, table in tables.items():
            _load(db, name, table)
            for column in (column for column, kind in table.columns.items() if kind.startswith(_NESTED)):
                field = rf"\b((?:\w+\.)?{column})((?:\.\w+)+)"
                statement = re.sub(field, r"json_extract(\1, '$\2')", statement)
        values = {
            name: int(value) if kind in ("INT", "BIGINT") else value for name, (value, kind) in parameters.items()
        }
        try:
            cursor = db.execute(statement, values)
            return Answer([column[0] for column in cursor.description], cursor.fetchall())
        except sqlite3.Error as error:
            raise SqlError(f"[PARSE_SYNTAX_ERROR] {error}") from None


def _load(db: sqlite3.Connection, name: str, table: Table) -> None:
    def cell(value: Any, kind: str) -> Any:
        return json.dumps(value) if kind.startswith(_NESTED) and value is not None else value

    db.execute(f"CREATE TABLE {name} ({', '.join(table.columns)})")
    rows = ([cell(row.get(column), kind) for column, kind in table.columns.items()] for row in table.rows)
    db.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(table.columns))})", rows)
