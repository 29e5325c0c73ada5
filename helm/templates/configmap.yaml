apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lakeflow.metadata" (list .) | nindent 2 }}
data:
  config.yml: |
    {{- include "lakeflow.config" . | nindent 4 }}
