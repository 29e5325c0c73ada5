{{- $name := include "lakeflow.fullname" . }}
{{- $labels := include "lakeflow.labels" (list . .Values.podLabels) | fromYaml -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- mergeOverwrite $labels (include "lakeflow.testSelector" . | fromYaml) | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "lakeflow.podSettings" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      image: {{ include "lakeflow.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - python3
        - -c
        - |
          import ssl, sys, urllib.request

          def get(url):  # it sends no secret, so it need not know the CA
              return urllib.request.urlopen(url, timeout=30, context=ssl._create_unverified_context()).read().decode()

          for url in sys.argv[1:]:
              try:
                  get(url + "/-/ready")
                  workspaces = [line for line in get(url + "/metrics").splitlines() if line.startswith("lakeflow_up{")]
              except OSError as error:
                  if getattr(error, "code", None) not in (401, 403):
                      sys.exit(f"{url} is not ready ({error}): see its pod's log")
                  workspaces = []
                  print(url, "asks for a login, so its workspaces are not checked")
              print(url, "is ready", *workspaces, sep="\n  ")
              if any(float(line.split()[-1]) != 1 for line in workspaces):
                  sys.exit("a workspace cannot be read: run `lakeflow-exporter check` in that pod")
      args:
        {{- range until (int .Values.shards) }}
        - {{ include "lakeflow.scheme" $ }}://{{ $name }}-{{ . }}.{{ $name }}:19976
        {{- end }}
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
