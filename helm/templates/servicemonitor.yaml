{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "lakeflow.metadata" (list $ .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "lakeflow.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: {{ include "lakeflow.scheme" $ }}
      interval: {{ .interval }}
      {{- with .scrapeTimeout }}
      scrapeTimeout: {{ . }}
      {{- end }}
      {{- if $.Values.web.tlsSecret }}
      {{- $tls := dict "serverName" (printf "%s.%s.svc" (include "lakeflow.fullname" $) $.Release.Namespace) }}
      {{- $own := .tlsConfig | default dict }}
      {{- if not (or $own.ca $own.caFile $own.insecureSkipVerify) }}
      {{- $_ := set $tls "ca" (dict "secret" (dict "name" $.Values.web.tlsSecret "key" "ca.crt")) }}
      {{- end }}
      tlsConfig:
        {{- mergeOverwrite $tls $own | toYaml | nindent 8 }}
      {{- end }}
      {{- with .basicAuth }}
      basicAuth:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      relabelings:
        # Not the pod's address, with which each restart would renew every series.
        - action: replace
          sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
          separator: /
          targetLabel: instance
        {{- with .relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
