"""The SDK's HTTP adapter. It raises our own errors, which the SDK does not retry for five minutes."""

import http.client
import io
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from lakeflow_exporter._errors import DatabricksError, TransientError, UnreachableError

CONNECT_TIMEOUT = 5
READ_TIMEOUT = 30
DISCOVERY_TIMEOUT = 10
WHOLE_REPLY_TIMEOUT = 60.0
LARGEST_REPLY = 128 * 2**20

_API = re.compile(r"/api/[\d.]+/(.*)")
_WITH_FREE_PATH = re.compile(r"/api/2\.0/(sql/statements|fs/files|fs/directories)")
_PATH_WORD = re.compile(r"[a-z_-]+")
_PIPELINE_IDS = re.compile(r"^pipelines/[^/]+(/updates/[^/]+)?")


class Transport(HTTPAdapter):
    """Calls `count(api, code)` for each request sent, and `hear(time)` with the time that each reply tells."""

    def __init__(self, count: Callable[[str, str], None], hear: Callable[[float], None]) -> None:
        super().__init__(pool_maxsize=16)
        self._count = count
        self._hear = hear

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        pool.ConnectionCls = _hurried(type(pool).ConnectionCls)
        return pool

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        url = urlsplit(str(request.url))
        api = api_name(url.path)
        options["timeout"] = (CONNECT_TIMEOUT, DISCOVERY_TIMEOUT if api == "discovery" else READ_TIMEOUT)
        try:
            response = super().send(request, *args, **options)
            with suppress(KeyError, ValueError):
                self._hear(parsedate_to_datetime(response.headers["Date"]).timestamp())
            body = _read(response)
        except requests.RequestException as error:
            self._count(api, "error")
            raise UnreachableError(unreachable(url.netloc, error)) from None
        status = response.status_code
        self._count(api, str(status))
        if body is None:
            raise DatabricksError(f"the reply to {api} is over 128 MiB: check any proxy on the way to {url.netloc}")
        if status == 429:
            raise TransientError(
                f"Databricks throttles {api} (429): lower max_requests_per_second, or raise --poll.interval",
                retry_after=_retry_after(response),
            )
        if status >= 500:
            raise TransientError(f"Databricks answers {api} with {status}: check its status page")
        may_be_empty = api == "fs/files" or url.path.endswith("/cancel")
        if (
            status == 200 and body[:64].strip() in (b"", b"null") and not may_be_empty
        ):  # the SDK would pass this on as an empty list
            raise TransientError(f"the reply to {api} is empty: check any proxy on the way to {url.netloc}")
        return response


def _read(response: requests.Response) -> bytes | None:
    """None if it is too large, once unpacked."""
    chunks, size = [], 0
    for chunk in response.iter_content(2**20):
        chunks.append(chunk)
        if (size := size + len(chunk)) > LARGEST_REPLY:
            response.close()
            return None
    response._content = body = b"".join(chunks)
    return body


class _Deadline(io.RawIOBase):
    """A socket's timeout is for each read, so a reply that drips would never meet it."""

    def __init__(self, socket_file: Any) -> None:
        self._file = socket_file
        self._deadline = time.monotonic() + WHOLE_REPLY_TIMEOUT

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _HurriedResponse(http.client.HTTPResponse):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fp = io.BufferedReader(_Deadline(self.fp.detach()))


@cache
def _hurried(connection: type) -> type:
    return type(connection.__name__, (connection,), {"response_class": _HurriedResponse})


def api_name(path: str) -> str:
    """A bounded label for a path: `jobs/runs/list`, `pipelines/events`."""
    if fixed := _WITH_FREE_PATH.match(path):
        return fixed[1]
    if not (match := _API.match(path)):
        return "discovery" if "/.well-known/" in path else "other"
    name = _PIPELINE_IDS.sub(lambda ids: "pipelines/updates/get" if ids[1] else "pipelines/*", match[1])
    name = {"pipelines": "pipelines/list", "pipelines/*": "pipelines/get"}.get(name, name)
    return "/".join([word for word in name.split("/") if _PATH_WORD.fullmatch(word)][:3])


def unreachable(host: str, error: BaseException) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return f"TLS with {host} failed: check the host, or name your CA's file in REQUESTS_CA_BUNDLE"
    while cause := error.__cause__ or error.__context__:
        error = cause
    reason = getattr(error, "strerror", None) or ("timed out" if isinstance(error, TimeoutError) else None)
    return f"cannot reach {host} ({reason or type(error).__name__}): check the host, the network and HTTPS_PROXY"


def _retry_after(response: requests.Response) -> float:
    header = response.headers.get("Retry-After", "")
    return float(header) if header.isdecimal() else 1.0
