"""What the exporter is measured against. Each function runs in a process of its own."""

import json
import re
import threading
import time

import requests

SAMPLE = re.compile(r"^(lakeflow_\w+?)(_bucket|_sum|_count)?\{(.*)\} (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="(.*?)"')


def series_of(file):
    """The type, name, labels and value of each series in a scrape. A histogram is one, with its sum as the value."""
    kind = None
    with file.open() as lines:
        for line in lines:
            if line.startswith("# TYPE"):
                kind = line.split()[-1]
            elif (match := SAMPLE.match(line)) and (kind != "histogram" or match[2] == "_sum"):
                name = match[1] + ("" if kind == "histogram" else match[2] or "")
                yield kind, name, dict(LABEL.findall(match[3])), float(match[4])


def plain_prometheus_client(file, answer):
    """A: the same series in prometheus_client's own metrics, rendered at each scrape."""
    import prometheus_client as client

    from lakeflow_exporter import DURATION_BUCKETS

    client.disable_created_metrics()
    names, metrics = {}, {}
    for _, name, labels, _ in series_of(file):
        names.setdefault(name, set()).update(labels)
    for kind, name, labels, value in series_of(file):
        if name not in metrics:
            options = {"buckets": DURATION_BUCKETS} if kind == "histogram" else {}
            metrics[name] = getattr(client, kind.title())(name, "Help.", sorted(names[name]), **options)
        child = metrics[name].labels(**dict.fromkeys(names[name], "") | labels)
        getattr(child, {"counter": "inc", "gauge": "set", "histogram": "observe"}[kind])(value)
    server, _ = client.start_http_server(0, "127.0.0.1")
    answer.send(f"http://127.0.0.1:{server.server_port}")
    threading.Event().wait()


def day_long_poller(url, token):
    """B: the requests that it takes to list the last 24 hours of runs, which it does each minute."""
    query, count = {"limit": 25, "start_time_from": round((time.time() - 86400) * 1000)}, 0
    with requests.Session() as session:
        while query.get("page_token", "") is not None:
            reply = session.get(
                f"{url}/api/2.2/jobs/runs/list", params=query, headers={"Authorization": f"Bearer {token}"}
            )
            query["page_token"], count = reply.json().get("next_page_token"), count + 1
    return count


def otel_instruments(file, answer):
    """The CPU of one export of the same series, held in the OpenTelemetry SDK's own instruments."""
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk import metrics as sdk
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    from lakeflow_exporter import DURATION_BUCKETS

    reader = InMemoryMetricReader(cardinality_limits=dict.fromkeys((sdk.Counter, sdk._Gauge, sdk.Histogram), 10**7))
    instruments, held = {}, 0
    meter = sdk.MeterProvider([reader]).get_meter("a")
    for kind, name, labels, value in series_of(file):
        if name not in instruments:
            options = {"explicit_bucket_boundaries_advisory": DURATION_BUCKETS} if kind == "histogram" else {}
            instruments[name] = getattr(meter, f"create_{kind}")(name, **options)
        getattr(instruments[name], {"counter": "add", "gauge": "set", "histogram": "record"}[kind])(value, labels)
        held += 1
    began = time.process_time()
    data = reader.get_metrics_data()
    result = OTLPMetricExporter(max_export_batch_size=2000, timeout=600).export(data)
    seconds = time.process_time() - began
    sent = sum(len(metric.data.data_points) for metric in data.resource_metrics[0].scope_metrics[0].metrics)
    assert (result.name, sent) == ("SUCCESS", held)
    answer.send(seconds)


def json_alone(pages):
    """Seconds that `json.loads` takes for these pages: the best of three."""

    def once():
        began = time.thread_time()
        for page in pages:
            json.loads(page)
        return time.thread_time() - began

    return min(once() for _ in range(3))
