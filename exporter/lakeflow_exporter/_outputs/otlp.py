"""Pushes the view over OTLP, from a thread of its own, as the OTEL_* variables say."""

import os
import socket
import threading
import time
import uuid
from urllib.parse import urlsplit

from opentelemetry.sdk.metrics import export as otel
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from lakeflow_exporter._errors import UsageError
from lakeflow_exporter._exporter import Exporter
from lakeflow_exporter._health import VERSION
from lakeflow_exporter._log import Log
from lakeflow_exporter._outputs.otlp_deltas import Deltas
from lakeflow_exporter._outputs.otlp_points import batches

FLUSH_TIMEOUT = 2.0
FAILURES_PER_PUSH = 3
_SCOPE = InstrumentationScope("lakeflow_exporter", VERSION)


def _setting(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_METRICS_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") or None


class Pusher:
    def __init__(self, exporter: Exporter, default_interval: float) -> None:
        endpoint = _setting("ENDPOINT") or ""
        # A user name and password may stand before the host.
        self._log = Log(otlp=urlsplit(endpoint if "//" in endpoint else "//" + endpoint).netloc.rpartition("@")[2])
        self._exporter = exporter
        self._interval = (_positive("OTEL_METRIC_EXPORT_INTERVAL") or default_interval * 1000) / 1000
        self._resource = _resource(exporter)
        self._client = _client(endpoint)
        self._failing = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_pushing, name="otlp", daemon=True)
        self._deltas = _deltas(exporter)

    def start(self) -> None:
        self._thread.start()
        self._log.info("pushing over OTLP", interval=f"{self._interval:g}s")

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(FLUSH_TIMEOUT)

    def push(self) -> bool:
        """A failed push needs no queue: the next one makes it good. One refused batch holds up no other."""
        failures = 0
        for metrics in batches(self._exporter.view(), self._exporter.started, time.time(), self._deltas):
            scope = otel.ScopeMetrics(_SCOPE, metrics, "")
            data = otel.MetricsData([otel.ResourceMetrics(self._resource, [scope], "")])
            taken = False
            try:
                taken = self._client.export(data) is otel.MetricExportResult.SUCCESS
            finally:
                if self._deltas:
                    self._deltas.end_batch(taken)
            if (failures := failures + (not taken)) == FAILURES_PER_PUSH:
                break
        if self._deltas:
            self._deltas.end_push(is_whole=failures < FAILURES_PER_PUSH)
        return not failures

    def _keep_pushing(self) -> None:
        due = time.monotonic() + self._interval
        while not self._exporter.is_ready and time.monotonic() < due and not self._stopping.wait(0.1):
            pass
        while True:
            is_last, due = self._stopping.is_set(), time.monotonic() + self._interval
            self._push_and_report()
            if is_last:
                return
            self._stopping.wait(due - time.monotonic())

    def _push_and_report(self) -> None:
        try:
            pushed, why = self.push(), None
        except Exception as error:
            pushed, why = False, type(error).__name__
        if not pushed and not self._failing:
            self._log.error(
                "the OTLP push failed: check OTEL_EXPORTER_OTLP_ENDPOINT, _HEADERS and _PROTOCOL "
                "(http/protobuf is usually on port 4318, grpc on 4317)",
                why=why,
            )
        if pushed and self._failing:
            self._log.info("the OTLP push works again")
        self._failing = not pushed


def _deltas(exporter: Exporter) -> Deltas | None:
    preference = (_setting("TEMPORALITY_PREFERENCE") or "cumulative").strip().lower()
    if preference == "cumulative":
        return None
    if preference not in ("delta", "lowmemory"):
        raise UsageError(f"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE is {preference}: set cumulative or delta")
    # What the state file brought was sent before the last stop.
    deltas = Deltas()
    for _ in batches(exporter.view()._replace(own=[]), exporter.started, time.time(), deltas):
        deltas.end_batch(taken=True)
    return deltas


def _client(endpoint: str) -> otel.MetricExporter:
    protocol = _setting("PROTOCOL") or "http/protobuf"
    timeout = _positive("OTEL_EXPORTER_OTLP_METRICS_TIMEOUT") or _positive("OTEL_EXPORTER_OTLP_TIMEOUT") or 10
    # The specification says milliseconds, the Python SDK seconds. Nobody means less than 100 ms.
    timeout = timeout / 1000 if timeout >= 100 else timeout
    try:
        if protocol == "grpc":
            from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc

            return grpc.OTLPMetricExporter(timeout=timeout)
        if protocol != "http/protobuf":
            raise UsageError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}: set it to http/protobuf or grpc")
        if not endpoint.startswith(("http://", "https://")):
            raise UsageError("the OTLP endpoint has no scheme: write it like http://HOST:4318")
        from opentelemetry.exporter.otlp.proto.http import metric_exporter as http

        return http.OTLPMetricExporter(timeout=timeout)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"OTLP cannot be set up ({type(error).__name__}): check the OTEL_* variables") from None


def _resource(exporter: Exporter) -> Resource:
    """`service.instance.id` becomes the `instance` label, so it must outlive a restart."""
    names = [socket.gethostname(), *sorted(workspace.health.name for workspace in exporter.workspaces)]
    ours = {
        "service.name": "lakeflow-exporter",
        "service.version": VERSION,
        "service.instance.id": str(uuid.uuid5(uuid.NAMESPACE_URL, "\n".join(names))),
    }
    return Resource.create(ours).merge(OTELResourceDetector().detect())


def _positive(variable: str) -> float | None:
    if not (value := os.environ.get(variable)):
        return None
    if not value.replace(".", "", 1).isdecimal() or not float(value):
        raise UsageError(f"{variable} is {value}: set it to a number of milliseconds above 0")
    return float(value)
