# An OpenTelemetry Collector that takes the exporter's push and writes it to Prometheus, Mimir or Thanos.
# Start the exporter with OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 and OTEL_METRIC_EXPORT_INTERVAL=15000.
receivers:
  otlp:
    protocols:
      http:
        endpoint: localhost:4318

exporters:
  # Before version 0.154 its name is prometheusremotewrite. Prometheus needs --web.enable-remote-write-receiver.
  prometheus_remote_write:
    endpoint: http://localhost:9090/api/v1/write

service:
  pipelines:
    metrics:
      receivers: [otlp]
      exporters: [prometheus_remote_write]
