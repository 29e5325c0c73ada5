apiVersion: v1
kind: Service
metadata:
  {{- include "lakeflow.metadata" (list .) | nindent 2 }}
spec:
  # Each pod has other series, so there is nothing to balance.
  clusterIP: None
  selector:
    {{- include "lakeflow.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 19976
      targetPort: metrics
      appProtocol: {{ include "lakeflow.scheme" . }}
