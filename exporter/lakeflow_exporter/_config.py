"""The config: its keys, their defaults, and errors that name the key and the cure."""

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from lakeflow_exporter._errors import UsageError, one_line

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


def _checked_address(text: str) -> str:
    parse_address(text)
    return text


def _pattern(value: object) -> re.Pattern[str]:
    try:
        return re.compile(str(value), re.DOTALL)
    except re.error as error:
        raise ValueError(f"{value!r} is no regular expression ({error}): for any text write .*") from None


Duration = Annotated[float, BeforeValidator(parse_duration)]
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


class MetricsConfig(_Section):
    exclude: list[Pattern] = []
    buckets: dict[str, tuple[float, ...]] = {}
    run_as: bool = True

    def wants(self, name: str) -> bool:
        return not any(pattern.fullmatch(name) for pattern in self.exclude)


class Config(_Section):
    workspaces: list[WorkspaceConfig] = []
    collectors: dict[str, bool] = {}
    tags: list[str] = ["team", "env"]
    metrics: MetricsConfig = MetricsConfig()
    poll_interval: Annotated[Duration, Field(gt=0)] = 15.0
    warm_up: Duration = 120.0
    max_series: Annotated[int, Field(gt=0)] = 1_000_000
    max_submitted_names: Annotated[int, Field(ge=0)] = 2000
    max_requests_per_second: Annotated[float, Field(gt=0)] = 10.0
    web_listen_address: Annotated[str, AfterValidator(_checked_address)] = ":19976"
    state_dir: Path | None = None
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
