apiVersion: 1
providers:
  - name: Lakeflow
    folder: Lakeflow
    type: file
    options: {path: /etc/lakeflow/dashboards}
