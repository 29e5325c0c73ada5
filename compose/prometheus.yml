global:
  scrape_interval: 15s
rule_files:
  - /etc/lakeflow/thresholds.yml
  - /etc/lakeflow/rules.yml
alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
scrape_configs:
  - job_name: lakeflow
    static_configs: [{targets: ["exporter:19976"]}]
