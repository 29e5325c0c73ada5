"""Reads raw JSON through the SDK, whose typed models drop fields that we need."""

import random
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import requests
from databricks.sdk import errors as sdk
from databricks.sdk.config import Config
from databricks.sdk.core import ApiClient
from databricks.sdk.credentials_provider import CredentialsProvider, CredentialsStrategy, DefaultCredentials

from lakeflow_exporter._clock import WorkspaceClock
from lakeflow_exporter._config import WorkspaceConfig
from lakeflow_exporter._databricks import credentials
from lakeflow_exporter._databricks.budget import Budget, Priority
from lakeflow_exporter._databricks.transport import READ_TIMEOUT, Transport, api_name, unreachable
from lakeflow_exporter._errors import (
    DatabricksError,
    ForbiddenError,
    NotFoundError,
    TransientError,
    UnauthorizedError,
    UnreachableError,
    UsageError,
    one_line,
)
from lakeflow_exporter._health import VERSION, Health

ATTEMPTS = 3
LONGEST_PAUSE = 60.0

# A bad token and a blocked address can come as 403 PERMISSION_DENIED, just as a missing grant does.
_REFUSED_CALLER = re.compile(r"invalid (access )?token|token (is |has )?expired|source ip address", re.IGNORECASE)
_AUTHORIZATION = re.compile(r"(Bearer|Basic|subject_token=) ?[\w.~+/=-]{12,}")
_SDK_DEBUG_TEXT = re.compile(r"(\. Config: |This is likely a bug in the Databricks SDK).*", re.DOTALL)


class Client:
    """One workspace's connection, shared by its feeds. It connects on first use, and again after a refusal."""

    def __init__(self, workspace: WorkspaceConfig, budget: Budget, health: Health, clock: WorkspaceClock) -> None:
        self.settings = workspace
        self._budget = budget
        self._health = health
        self._clock = clock
        self._credentials = credentials.resolve(workspace)
        self._transport = Transport(health.count_request, clock.hear)
        self._connecting = threading.Lock()
        self._api: ApiClient | None = None
        self.user_name: str | None = None
        self._connect_error: DatabricksError | None = None
        self._workspace_id: str | None = None
        self.overhear: Callable[[str, dict[str, Any]], None] = lambda path, reply: None
        self._authenticate: Callable[[], dict[str, str]] = dict

    def link(self, path: str) -> str:
        """The address of a page of the workspace's UI."""
        return self._credentials.host + path + (f"?o={self._workspace_id}" if self._workspace_id else "")

    @property
    def host(self) -> str:
        return self._credentials.host

    @property
    def identity(self) -> str:
        """As it stands in a GRANT. A token does not tell whose it is."""
        settings = self._credentials.settings
        name = self.user_name or settings.get("client_id") or settings.get("azure_client_id")
        return f"`{name or 'THE_EXPORTERS_IDENTITY'}`"

    def connect(self) -> None:
        """Log in, unless that is done. It also tells the workspace's id and time."""
        try:
            if not self._api:
                self._connect(Priority.RUNS)
        except DatabricksError:
            self._health.note_answer(answered=False)
            raise

    def workspace_id(self) -> str | None:
        self.connect()
        return self._workspace_id

    def authentication(self) -> dict[str, str]:
        """The headers that log in, for the SQL connector."""
        self.connect()
        try:
            return self._authenticate()
        except Exception as raised:
            raise self._explain(raised, "discovery") from None

    def without_secrets(self, text: str) -> str:
        for secret in self._credentials.secrets:
            text = text.replace(secret, "***")
        return _AUTHORIZATION.sub(r"\1 ***", text)  # a proxy's error page may quote the request

    def get(self, path: str, query: Mapping[str, Any] | None, priority: Priority) -> dict[str, Any]:
        return self._call("GET", path, priority, query=dict(query or {}))

    def download(self, path: str, priority: Priority) -> bytes:
        with self._call("GET", path, priority, raw=True)["contents"] as contents:
            return bytes(contents.read())

    def post(self, path: str, body: Mapping[str, Any], priority: Priority) -> dict[str, Any]:
        """For SQL statements, which only read."""
        return self._call("POST", path, priority, body=dict(body))

    def _call(self, method: str, path: str, priority: Priority, **options: Any) -> dict[str, Any]:
        attempt = 1
        while True:
            was_logged_in = self._api is not None
            try:
                reply = self._call_once(method, path, priority, options)
            except DatabricksError as error:
                pause = _pause_before_retry(error, attempt) if self._api else None
                if isinstance(error, UnauthorizedError) and was_logged_in and attempt < ATTEMPTS:
                    pause = 0  # the token may have ended early, or its file been rotated
                if pause is None:
                    self._health.note_answer(answered=_is_an_answer(error))
                    raise
                self._clock.sleep(pause)
                attempt += 1
            else:
                self._health.note_answer(answered=True)
                self.overhear(path, reply)
                return reply

    def close(self) -> None:
        self._transport.close()

    def _call_once(self, method: str, path: str, priority: Priority, options: dict[str, Any]) -> dict[str, Any]:
        api = self._api or self._connect(priority)
        headers = {"Accept": "application/octet-stream" if options.get("raw") else "application/json"}
        if self._workspace_id:  # typed SDK calls send this; raw ones do not
            headers["X-Databricks-Workspace-Id"] = self._workspace_id
        self._budget.wait_for_turn(priority)
        try:
            reply = api.do(method, path, headers=headers, **options)
        except Exception as raised:
            error = self._explain(raised, api_name(path))
            if isinstance(error, UnauthorizedError):
                self._api = None
            raise error from None
        if not isinstance(reply, dict):
            raise TransientError(f"the reply to {api_name(path)} is no JSON object: check the host")
        return reply

    def _connect(self, priority: Priority) -> ApiClient:
        earlier_error = self._connect_error
        with self._connecting:
            if api := self._api:
                return api
            if self._connect_error and self._connect_error is not earlier_error:
                raise self._connect_error  # another feed has just tried, while we waited
            self._budget.wait_for_turn(priority)
            try:
                self._credentials = credentials.resolve(self.settings)
                config = self._sdk_config()
            except Exception as raised:
                self._connect_error = self._explain(raised, "discovery")
                raise self._connect_error from None
            self._workspace_id = self._health.workspace_id = self.settings.workspace_id or config.workspace_id
            self._authenticate = config.authenticate
            api = ApiClient(config)
            _read_the_environment_once(api, self.host)
            self._api = api
            return api

    def _sdk_config(self) -> Config:
        probe = _Probe(self._health.count_request, self._clock.hear)
        settings: dict[str, Any] = {
            **self._credentials.settings,
            "http_timeout_seconds": READ_TIMEOUT,
            "retry_timeout_seconds": 1,
        }
        config = credentials.IsolatedConfig(
            **settings,
            product="lakeflow-exporter",
            product_version=VERSION,
            http_adapter=probe,
            credentials_strategy=_Login(probe),
        )
        probe.close()
        config.http_adapter = self._transport
        return config

    def _explain(self, error: BaseException, api: str) -> DatabricksError:
        """Sorts whatever the SDK raised into our kinds."""
        if isinstance(error, DatabricksError):
            return error
        if isinstance(error, TimeoutError) and error.__cause__:  # the SDK's retries ran out
            error = error.__cause__
        host = urlsplit(self._credentials.host).netloc
        said = one_line(self.without_secrets(_SDK_DEBUG_TEXT.sub("", str(error)))).rstrip(". ")

        if isinstance(error, requests.JSONDecodeError | TypeError):
            return TransientError(f"the reply to {api} is not JSON: check that {host} is a workspace's address")
        if isinstance(error, requests.RequestException):  # from the token endpoint, which bypasses our adapter
            return UnreachableError(unreachable(f"the token endpoint of {host}", error))
        # A missing job or run is a 400. A 404 without a code is some other server's page.
        if (isinstance(error, sdk.NotFound) and error.error_code and error.error_code != "ENDPOINT_NOT_FOUND") or (
            isinstance(error, sdk.BadRequest) and "does not exist" in said and "token" not in said
        ):
            return NotFoundError(f"{api}: {said}")
        if isinstance(error, sdk.PermissionDenied) and _lacks_a_grant(error, said):
            return ForbiddenError(f"{api} is forbidden ({said}): grant CAN_VIEW to {self.identity}")
        if isinstance(error, sdk.Unauthenticated | sdk.PermissionDenied | UsageError | ValueError):
            return UnauthorizedError(
                f"{host} refuses the {self._credentials.auth_type} credentials ({said}): "
                "check that the token or secret is current and belongs to this workspace"
            )
        if isinstance(error, sdk.BadRequest) and re.search(r"page.?token", said, re.IGNORECASE):
            return DatabricksError(f"{api} refuses its own page token ({said}): the next poll starts over")
        return DatabricksError(f"{api} failed ({said}): check that {host} is a workspace's address")


class _Probe(Transport):
    """The adapter for the SDK's first request, whose failure the SDK would swallow."""

    error: DatabricksError | None = None

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        try:
            return super().send(request, *args, **options)
        except DatabricksError as error:
            self.error = error
            raise


class _Login(CredentialsStrategy):
    """The SDK's login, but only once the host is known to answer: its OAuth discovery has no short timeout."""

    def __init__(self, probe: _Probe) -> None:
        self._probe = probe
        self._sdk_login = DefaultCredentials()

    def auth_type(self) -> str:
        return self._sdk_login.auth_type()

    def __call__(self, cfg: Config) -> CredentialsProvider:
        if isinstance(self._probe.error, UnreachableError):
            raise self._probe.error
        if cfg.auth_type in ("oauth-m2m", "file-oidc", "env-oidc"):
            cfg.discovery_url = cfg.discovery_url or f"{cfg.host}/oidc/.well-known/oauth-authorization-server"
            session = requests.Session()
            session.mount(cfg.discovery_url, self._probe)
            session.get(cfg.discovery_url)
        return self._sdk_login(cfg)


def _read_the_environment_once(api: ApiClient, host: str) -> None:
    """`requests` searches all of it for proxies at each request, which is a fifth of a request's CPU."""
    with suppress(AttributeError):  # the session is private to the SDK, and all works without this
        session = api._api_client._session
        found = session.merge_environment_settings(host, {}, None, None, None)
        session.proxies, session.verify, session.trust_env = found["proxies"], found["verify"], False


def _lacks_a_grant(error: sdk.PermissionDenied, said: str) -> bool:
    return error.error_code == "PERMISSION_DENIED" and not _REFUSED_CALLER.search(said)


def _is_an_answer(error: DatabricksError) -> bool:
    throttled = isinstance(error, TransientError) and error.retry_after is not None
    return throttled or isinstance(error, ForbiddenError | NotFoundError)


def _pause_before_retry(error: DatabricksError, attempt: int) -> float | None:
    jitter = random.uniform(0.1, 0.4) * attempt
    if isinstance(error, TransientError) and attempt < ATTEMPTS:
        return min(error.retry_after or 0, LONGEST_PAUSE) + jitter
    if isinstance(error, UnreachableError) and attempt == 1:  # a kept connection may just have been closed
        return jitter
    return None
