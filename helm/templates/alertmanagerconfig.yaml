{{- /* alerts/alertmanager.yml in the operator's spelling, with the user's receivers in place of its examples. */}}

{{- define "lakeflow.matchers" }}
{{- range . }}
{{- $parts := regexReplaceAll `^(\w+)(=~|!~|!=|=)"(.*)"$` . "${1}\n${2}\n${3}" | splitList "\n" }}
- {{ dict "name" (index $parts 0) "matchType" (index $parts 1) "value" (index $parts 2) | toJson }}
{{- end }}
{{- end }}

{{- /* Takes a shipped route and the receivers' names. Each team that has a receiver for it gets a route below it. */}}
{{- define "lakeflow.route" -}}
{{- $route := index . 0 -}}
receiver: {{ $route.receiver }}
groupBy: {{ toJson $route.group_by }}
groupWait: {{ $route.group_wait }}
groupInterval: {{ $route.group_interval }}
repeatInterval: {{ $route.repeat_interval }}
matchers:
  {{- include "lakeflow.matchers" ($route.matchers | default (list `alertname=~"Lakeflow.*"`)) | indent 2 }}
{{- $routes := list }}
{{- range $route.routes }}
  {{- if has .receiver (list "pages" "tickets") }}
    {{- $routes = append $routes (include "lakeflow.route" (list . (index $ 1)) | fromYaml) }}
  {{- end }}
{{- end }}
{{- range $name := index . 1 }}
  {{- if hasSuffix (print "-" $route.receiver) $name }}
    {{- $team := dict "name" "tag_team" "matchType" "=" "value" (trimSuffix (print "-" $route.receiver) $name) }}
    {{- $routes = append $routes (dict "receiver" $name "matchers" (list $team)) }}
  {{- end }}
{{- end }}
{{- with $routes }}
routes:
  {{- /* toYaml would write a bare =, which some YAML readers refuse. */}}
  {{- toPrettyJson . | nindent 2 }}
{{- end }}
{{- end }}

{{- $values := .Values.alertmanagerConfig }}
{{- if $values.enabled }}
{{- $shipped := .Files.Get "alerts/alertmanager.yml" | fromYaml }}
{{- /* An AlertmanagerConfig cannot load a file of templates, but each text may define its own. */}}
{{- $templates := regexReplaceAll `\}\}\s+(\{\{ define|\{\{/\*)` (.Files.Get "alerts/lakeflow.tmpl" | trim) "}}${1}" }}
{{- $use := print (replace "%" "%%" $templates) `{{ template "lakeflow.%s" . }}` }}
{{- $receivers := deepCopy ($values.receivers | default list) }}
{{- $names := list }}
{{- range $receivers }}
  {{- if not (regexMatch `^(.+-)?(pages|tickets)$` .name) }}
    {{- fail (printf "no alert would reach %s of alertmanagerConfig.receivers: name it pages, tickets, TEAM-pages or TEAM-tickets" .name) }}
  {{- end }}
  {{- $names = append $names .name }}
  {{- range .slackConfigs }}
    {{- $_ := merge . (dict "title" (printf $use "slack.title") "text" (printf $use "slack.text") "titleLink" "{{ .CommonAnnotations.link }}") }}
  {{- end }}
  {{- range .emailConfigs }}
    {{- $_ := merge . (dict "html" (printf $use "email") "headers" (list (dict "key" "Subject" "value" (printf $use "title")))) }}
  {{- end }}
{{- end }}
{{- if not (and (has "pages" $names) (has "tickets" $names)) }}
  {{- fail "alertmanagerConfig.receivers needs one named pages and one named tickets; one with only a name sends nothing" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  {{- include "lakeflow.metadata" (list . $values.labels) | nindent 2 }}
spec:
  route:
    {{- include "lakeflow.route" (list $shipped.route $names) | nindent 4 }}
  inhibitRules:
    {{- range $shipped.inhibit_rules }}
    - equal: {{ toJson .equal }}
      sourceMatch:
        {{- include "lakeflow.matchers" .source_matchers | indent 8 }}
      targetMatch:
        {{- include "lakeflow.matchers" .target_matchers | indent 8 }}
    {{- end }}
  receivers:
    {{- toYaml $receivers | nindent 4 }}
{{- end }}
