{{- with .Values.dashboards }}
{{- if .enabled }}
{{- $values := . }}
{{- $files := $.Files.Glob "dashboards/*.json" }}
{{- if not $files }}
{{- fail "dashboards/ is missing: install from a checkout with symbolic links" }}
{{- end }}
{{- range $path, $_ := $files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lakeflow.fullname" $ }}-{{ base $path | trimSuffix ".json" | replace "_" "-" }}
  namespace: {{ $values.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "lakeflow.labels" (list $ $values.labels) | nindent 4 }}
  {{- with $values.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  # The sidecar writes every chart's keys into one folder.
  lakeflow-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
