{{- $files := include "lakeflow.files" . | fromYaml }}
{{- $scheme := include "lakeflow.scheme" . }}
{{- $annotations := dict "checksum/config" (print (include "lakeflow.config" .) (include "lakeflow.webConfig" .) | sha256sum) }}
{{- if and .Values.scrapeAnnotations (not .Values.serviceMonitor.enabled) }}
{{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "19976" "prometheus.io/scheme" $scheme) }}
{{- end -}}
# Even for one shard: a StatefulSet starts a pod only once the one that it replaces has gone, and under the same name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "lakeflow.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ int .Values.shards }}
  serviceName: {{ include "lakeflow.fullname" . | quote }}
  podManagementPolicy: Parallel
  # A shard that came back with its old state would count again what others have counted meanwhile.
  persistentVolumeClaimRetentionPolicy:
    whenScaled: Delete
    whenDeleted: Delete
  selector:
    matchLabels:
      {{- include "lakeflow.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lakeflow.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- mergeOverwrite $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "lakeflow.podSettings" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: exporter
          image: {{ include "lakeflow.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [{{ .Values.demo | ternary "demo" "serve" }}]
          {{- with .Values.existingSecret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          env:
            {{- include "lakeflow.env" . | nindent 12 }}
          ports:
            - name: metrics
              containerPort: 19976
          # These two routes need no password or certificate, and do not fail when Databricks does.
          startupProbe:
            httpGet: {path: /-/healthy, port: metrics, scheme: {{ upper $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics, scheme: {{ upper $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics, scheme: {{ upper $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 10
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: state
              mountPath: /var/lib/lakeflow-exporter
            - name: tmp
              mountPath: /tmp
            {{- range $name, $volume := $files }}
            - name: {{ $name }}
              mountPath: {{ $volume.path }}
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if not .Values.persistence.enabled }}
        - name: state
          emptyDir: {}
        {{- end }}
        - name: tmp
          emptyDir: {}
        {{- range $name, $volume := $files }}
        - name: {{ $name }}
          {{- omit $volume "path" | toYaml | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
  {{- end }}
