{{- with include "lakeflow.webConfig" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "lakeflow.fullname" $ }}-web-config
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "lakeflow.labels" (list $) | nindent 4 }}
data:
  web.yml: {{ b64enc . }}
{{- end }}
