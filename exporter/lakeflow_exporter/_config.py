"""The config: its keys, their defaults, and errors that name the key and the cure."""

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from lakeflow_exporter._errors import UsageError, one_line
from lakeflow_exporter.records import Schedule

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|[smhdw])")


def parse_duration(value: object) -> float:
    text = str(value).strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not text or _DURATION_PART.sub("", text):
        raise ValueError(f"{text!r} is no duration: write it like 30s, 5m or 1d12h")
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in _DURATION_PART.findall(text))


def parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]*)):(\d{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{text!r} is no address: write it like :19976, 127.0.0.1:19976 or [::1]:19976")
    return match[1] or match[2] or "", int(match[3])


def parse_deadline(text: str) -> Schedule:
    """`06:00 Europe/Berlin`, `06:00 MON-FRI` or `0 0 6 L * ? UTC`. Clouds refuse tags that hold * or ?."""
    words = text.split()
    if not (words and (clock := re.fullmatch(r"(\d\d?):(\d\d)", words[0]))):
        has_zone = len(words) > 6 and re.match(r"[A-Za-z+-]", words[-1])
        return Schedule(" ".join(words[:-1] if has_zone else words), words[-1] if has_zone else "UTC").checked()
    has_days = len(words) > 1 and re.fullmatch(r"(MON|TUE|WED|THU|FRI|SAT|SUN)\b.*", words[1], re.IGNORECASE)
    cron = f"0 {int(clock[2])} {int(clock[1])} ? * {words.pop(1) if has_days else '*'}"
    return Schedule(cron, " ".join(words[1:]) or "UTC").checked()


def _checked_address(text: str) -> str:
    parse_address(text)
    return text


def _ordinal(value: object) -> object:
    """A StatefulSet's pod knows its number only by its name, such as exporter-2."""
    return match[1] if (match := re.fullmatch(r".+-(\d+)", str(value))) else value


def _warehouse_id(text: str) -> str:
    """The UI shows the id as the end of an HTTP path."""
    if not (match := re.fullmatch(r"(?:/?sql/[\d.]+/(?:warehouses|endpoints)/)?([\w-]+)", text.strip(), re.ASCII)):
        raise ValueError("it is no warehouse's id: copy the last part of its HTTP path, like 4b9b953939869799")
    return match[1]


def _volume(text: str) -> str:
    path = text.strip().removeprefix("dbfs:").rstrip("/")
    if not re.fullmatch(r"/Volumes(/[^/`]+){3,}", path) or "/.." in path:
        raise ValueError(f"{text!r} is no folder in a volume: write it like /Volumes/CATALOG/SCHEMA/VOLUME")
    return path


def _table(text: str) -> str:
    """The name as it can stand in a statement. Unity Catalog allows no space, dot or slash in any part."""
    if re.fullmatch(r"system(\.lakeflow(_pipeline_events_preview)?\.pipeline_events)?", text):
        return "system"
    parts = [re.fullmatch(r"(`?)([\w-]{1,255})\1", part) for part in text.split(".")]
    if len(parts) != 3 or not all(parts):
        raise ValueError(f"{text!r} is no table: write it as catalog.schema.table, with letters, digits, _ and -")
    return ".".join(f"`{part[2]}`" for part in parts if part)


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _as_text(value: object) -> str:
    """YAML makes a boolean of `true` and None of nothing, where a tag has only text."""
    if isinstance(value, list | dict):
        raise ValueError("it should be one piece of text: for alternatives in a pattern write a|b")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _any_matches(patterns: Sequence[re.Pattern[str]], name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in patterns)


def _pattern(value: object) -> re.Pattern[str]:
    try:
        return re.compile(_as_text(value), re.DOTALL)
    except re.error as error:
        raise ValueError(f"{value!r} is no regular expression ({error}): for any text write .*") from None


Duration = Annotated[float, BeforeValidator(parse_duration)]
SqlInterval = Annotated[Duration, Field(ge=60)]
SqlFeedName = Literal["event_table", "query_table", "cost", "table_lineage", "fleet"]
WorkspaceId = Annotated[str, Field(pattern=r"^\d+$")]
Pattern = Annotated[re.Pattern[str], BeforeValidator(_pattern)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_take_their_default(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}


class WorkspaceConfig(_Section):
    name: str | None = None
    host: str | None = None
    profile: str | None = None
    token_file: Path | None = None
    client_id: str | None = None
    client_secret_file: Path | None = None
    oidc_token_file: Path | None = None
    azure_client_id: str | None = None
    azure_client_secret_file: Path | None = None
    azure_tenant_id: str | None = None
    workspace_id: WorkspaceId | None = None
    warehouse_id: Annotated[str, AfterValidator(_warehouse_id)] | None = None
    sql_transport: Literal["connector", "rest"] = "connector"
    sql_feeds: list[SqlFeedName] = list(get_args(SqlFeedName))
    event_log_tables: Annotated[
        list[Annotated[str, AfterValidator(_table)]], BeforeValidator(_listed), Field(min_length=1)
    ] = ["system"]
    fleet_workspace_ids: Annotated[list[WorkspaceId], BeforeValidator(_listed)] | None = None
    stream_volume: Annotated[str, AfterValidator(_volume)] | None = None


class Match(_Section):
    """Selects the jobs and pipelines for which all that is given holds."""

    kind: Literal["job", "pipeline"] | None = None
    workspace: Pattern | None = None
    name: Pattern | None = None
    id: Annotated[list[str], BeforeValidator(_listed)] | None = None
    tags: dict[str, Pattern] = {}
    creator: Pattern | None = None
    run_as: Pattern | None = None

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_take_their_default(cls, given: Any) -> Any:
        """Not here, where the default is to match everything."""
        if isinstance(given, dict) and (empty := [key for key, value in given.items() if value is None]):
            raise ValueError(f"it has an empty {empty[0]}: give it a value, or remove it")
        return given


class Deadline(_Section):
    cron: str
    timezone: str = "UTC"

    @model_validator(mode="before")
    @classmethod
    def _may_be_written_as_in_a_tag(cls, given: Any) -> Any:
        if isinstance(given, int):  # YAML reads a bare 18:30 as a number in base 60
            raise ValueError('put the time in quotes, like "18:30"')
        return parse_deadline(given)._asdict() if isinstance(given, str) else given

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        self.schedule.checked()
        return self

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.cron, self.timezone)


class Override(_Section):
    match: Match
    tags: dict[str, Annotated[str, BeforeValidator(_as_text)]] = {}
    deadline: Deadline | None = None
    thresholds: dict[Annotated[str, Field(pattern=r"^[a-z0-9_]+$")], float] = {}

    @model_validator(mode="after")
    def _sets_no_deadline_by_tag(self) -> Self:
        if any(re.match(r"lakeflow[\W_]+(deadline|threshold)", key, re.IGNORECASE) for key in self.tags):
            raise ValueError("such tags are for Databricks: here use the keys deadline and thresholds")
        return self


class MetricsConfig(_Section):
    include: list[Pattern] = []
    exclude: list[Pattern] = []
    enable: list[Pattern] = []
    buckets: dict[str, tuple[float, ...]] = {}
    run_as: bool = True

    def excludes(self, name: str) -> bool:
        return _any_matches(self.exclude, name)

    def wants(self, name: str, optional: bool) -> bool:
        """Of a collector's metrics. The exporter's own can only be excluded."""
        is_included = not optional and (not self.include or _any_matches(self.include, name))
        return (is_included or _any_matches(self.enable, name)) and not self.excludes(name)


class SqlConfig(_Section):
    interval: SqlInterval = 3600.0
    cost_interval: SqlInterval = 21600.0
    events_interval: SqlInterval | None = None
    timeout: Annotated[Duration, Field(gt=0)] = 600.0


class Config(_Section):
    workspaces: list[WorkspaceConfig] = []
    collectors: dict[str, bool] = {}
    include: list[Match] = []
    exclude: list[Match] = []
    tags: list[str] = ["team", "env"]
    overrides: list[Override] = []
    metrics: MetricsConfig = MetricsConfig()
    sql: SqlConfig = SqlConfig()
    poll_interval: Annotated[Duration, Field(gt=0)] = 15.0
    warm_up: Duration = 120.0
    max_series: Annotated[int, Field(gt=0)] = 1_000_000
    max_submitted_names: Annotated[int, Field(ge=0)] = 2000
    max_requests_per_second: Annotated[float, Field(gt=0)] = 10.0
    web_listen_address: Annotated[str, AfterValidator(_checked_address)] = ":19976"
    web_config_file: Path | None = None
    state_dir: Path | None = None
    shard_count: Annotated[int, Field(gt=0)] = 1
    shard_index: Annotated[int, BeforeValidator(_ordinal), Field(ge=0)] = 0
    log_level: Literal["debug", "info", "warn", "error"] = "info"
    log_format: Literal["logfmt", "json"] = "logfmt"

    def with_defaults(self, **defaults: object) -> Self:
        """A copy with other values for the keys that the user did not set."""
        return self.model_copy(update={k: v for k, v in defaults.items() if k not in self.model_fields_set})


def load(path: Path | None, flags: Mapping[str, Any]) -> Config:
    """`flags` holds the flags and environment variables that were given, by config key. They beat the file."""
    in_file = _validate(_read(path), f"{path}: ", as_flags=False) if path else Config()
    in_flags = _validate(flags, "", as_flags=True)
    update = {key: getattr(in_flags, key) for key in flags}
    return in_file.model_copy(update=update | {"collectors": in_file.collectors | in_flags.collectors})


def _read(path: Path) -> Any:
    try:
        content = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path} ({error.strerror}): check --config.file") from None
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line} is no valid YAML ({error.problem}): check indents and quotes") from None
    except (yaml.YAMLError, ValueError):
        raise UsageError(f"{path} is no valid YAML text: save it as UTF-8, and quote odd values") from None
    return {} if content is None else content


def _validate(given: Any, prefix: str, as_flags: bool) -> Config:
    try:
        return Config.model_validate(given)
    except ValidationError as errors:
        error = errors.errors()[0]
    place = error["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    if as_flags:
        key = "--" + key.replace("_", ".", 1).replace("_", "-")
    if error["type"] == "extra_forbidden":
        raise UsageError(f"{prefix}unknown key {key}: {suggest(str(place[-1]), _keys_at(place[:-1]))}")
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if error["type"] == "model_type":
        problem = "it should hold `key: value` lines"
    raise UsageError(one_line(f"{prefix}{key or 'the top level'}: {problem}", 500))


def _keys_at(place: Sequence[str | int]) -> list[str]:
    section: type[BaseModel] = Config
    for key in place:
        if isinstance(key, str):
            annotation = section.model_fields[key].annotation
            section = next(iter(get_args(annotation)), annotation)  # type: ignore[assignment]
    return list(section.model_fields)


def suggest(word: str, choices: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(choices))}"
