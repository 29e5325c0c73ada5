"""`serve`: polls, serves and pushes until a signal comes."""

import os
import signal
import threading
from contextlib import ExitStack

from lakeflow_exporter._config import Config
from lakeflow_exporter._exporter import Exporter
from lakeflow_exporter._health import VERSION
from lakeflow_exporter._log import Log
from lakeflow_exporter._outputs.web import WebServer


def run(config: Config, since: float | None = None, push_interval: float = 60) -> None:
    log, stop = Log(), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as running:
        exporter = Exporter(config, since=since)
        running.callback(exporter.close)
        server = WebServer(exporter, config.web_listen_address, config.web_config_file)
        running.callback(server.close)
        if _otlp_is_on():
            from lakeflow_exporter._outputs.otlp import Pusher

            pusher = Pusher(exporter, push_interval)
            pusher.start()
            running.callback(pusher.close)
        names = ",".join(workspace.health.name for workspace in exporter.workspaces)
        log.info("serving", url=f"{server.url}/metrics", workspaces=names, version=VERSION)
        exporter.start()
        while not stop.wait(1):  # a wait without a limit is deaf to Ctrl-C on Windows
            pass
        log.info("stopping")


def _otlp_is_on() -> bool:
    variable = os.environ.get
    return (
        bool(variable("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT") or variable("OTEL_EXPORTER_OTLP_ENDPOINT"))
        and variable("OTEL_SDK_DISABLED", "").lower() != "true"
        and variable("OTEL_METRICS_EXPORTER", "").lower() != "none"
    )
