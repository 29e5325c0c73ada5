# The demo with Prometheus, Alertmanager and Grafana: docker compose -f compose/compose.yml up
# Every port is on loopback only, as Grafana asks for no login. Alerts show in Alertmanager, but are sent nowhere.
name: lakeflow-demo
services:
  exporter:
    build: ..
    command: [demo]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    volumes: []  # the demo keeps no state
    ports: ["127.0.0.1:19976:19976"]
  prometheus:
    image: prom/prometheus:v2.42.0
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro", "../alerts:/etc/lakeflow:ro"]
    ports: ["127.0.0.1:9090:9090"]
  alertmanager:
    image: prom/alertmanager:v0.25.0
    command: ["--config.file=/etc/lakeflow/alertmanager.yml", "--storage.path=/alertmanager"]
    volumes: ["../alerts:/etc/lakeflow:ro"]
    ports: ["127.0.0.1:9093:9093"]
  grafana:
    image: grafana/grafana:13.2.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/lakeflow/dashboards/overview.json
    volumes:
      - ./grafana-datasources.yml:/etc/grafana/provisioning/datasources/lakeflow.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/lakeflow.yml:ro
      - ../dashboards:/etc/lakeflow/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
