"""The ways out: /metrics and OTLP. Both read snapshots only."""
