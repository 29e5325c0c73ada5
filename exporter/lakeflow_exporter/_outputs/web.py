"""The HTTP routes, on cheroot."""

import errno
import socket
import threading
from collections.abc import Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from cheroot import wsgi
from prometheus_client.exposition import gzip_accepted

from lakeflow_exporter._config import parse_address
from lakeflow_exporter._errors import UsageError
from lakeflow_exporter._exporter import Exporter
from lakeflow_exporter._log import Log
from lakeflow_exporter._outputs import exposition, status

Headers = dict[str, str]
Reply = tuple[str, Headers, Iterable[bytes]]

_log = Log()


class Routes:
    def __init__(self, exporter: Exporter) -> None:
        self._exporter = exporter

    def __call__(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        code, headers, body = self._reply(request)
        start_response(code, list(headers.items()))
        return [] if request["REQUEST_METHOD"] == "HEAD" else body

    def _reply(self, request: WSGIEnvironment) -> Reply:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return _page("405 Method Not Allowed", "Use GET or HEAD.\n", Allow="GET, HEAD")
        match request["PATH_INFO"]:
            case "/metrics":
                return self._metrics(request)
            case "/":
                return _page("200 OK", status.page(self._exporter), "text/html", **status.HEADERS)
            case "/-/healthy" if self._exporter.is_healthy:
                return _page("200 OK", "Healthy.\n")
            case "/-/healthy":
                return _page("503 Service Unavailable", "A thread has died: see the log, and restart.\n")
            case "/-/ready" if self._exporter.is_ready:
                return _page("200 OK", "Ready.\n")
            case "/-/ready":
                return _page("503 Service Unavailable", "Jobs, runs and pipelines are being listed.\n")
        return _page("404 Not Found", "Not found. The metrics are at /metrics.\n")

    def _metrics(self, request: WSGIEnvironment) -> Reply:
        content_type = exposition.negotiate(request.get("HTTP_ACCEPT", ""))
        text = exposition.render(self._exporter.view(), content_type)
        headers = {"Content-Type": content_type, "Vary": "Accept, Accept-Encoding"}
        if gzip_accepted(request.get("HTTP_ACCEPT_ENCODING", "")):
            body = text.gzip()
            return "200 OK", headers | {"Content-Encoding": "gzip", "Content-Length": str(len(body))}, [body]
        return "200 OK", headers | {"Content-Length": str(text.size)}, text.plain()


def _page(code: str, text: str, media_type: str = "text/plain", **headers: str) -> Reply:
    body = text.encode()
    return (code, {"Content-Type": f"{media_type}; charset=utf-8", "Content-Length": str(len(body)), **headers}, [body])


class _Server(wsgi.Server):
    max_request_header_size = 64 * 1024
    max_request_body_size = 1024
    keep_alive_conn_limit = 100

    def error_log(self, msg: str = "", level: int = 20, traceback: bool = False) -> None:
        (_log.error if traceback else _log.debug)("web server: " + msg)


class WebServer:
    """Binds at once, so that a port in use stops the start."""

    def __init__(self, exporter: Exporter, address: str, config_file: Path | None = None) -> None:
        host, port = parse_address(address)
        host = host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
        self._server = _Server(
            (host, port), Routes(exporter), numthreads=16, request_queue_size=128, timeout=30, shutdown_timeout=1
        )
        try:
            self._server.prepare()
        except OSError as error:
            in_use = f"[Errno {errno.EADDRINUSE}]" in str(error)  # cheroot keeps only the text
            cause = "the port is in use" if in_use else "this machine has no such address, or does not allow it"
            raise UsageError(
                f"cannot listen on {address} ({cause}): choose another with --web.listen-address"
            ) from None
        shown_host = "localhost" if host in ("::", "0.0.0.0") else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown_host}:{self._server.bind_addr[1]}"
        threading.Thread(target=self._server.serve, name="web", daemon=True).start()

    def close(self) -> None:
        self._server.stop()
