{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lakeflow.metadata" (list $) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lakeflow.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: metrics
      from:
        {{- .from | default (list (dict "namespaceSelector" dict)) | toYaml | nindent 8 }}
        - podSelector:
            matchLabels:
              {{- include "lakeflow.testSelector" $ | nindent 14 }}
  egress:
    {{- with .egress }}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    # Said aloud, so that it holds in a namespace that denies by default.
    - {}
    {{- end }}
{{- end }}
{{- end }}
