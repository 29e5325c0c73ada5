# Routing for the alerts of rules.yml. Put in your own mail server, addresses and channels, and copy the
# finance route and receiver for each team. Slack's webhook address is read from a file.
global:
  slack_api_url_file: /etc/alertmanager/slack-webhook
  smtp_smarthost: localhost:25
  smtp_from: alertmanager@example.com

templates: [lakeflow.tmpl]

route:
  receiver: tickets
  group_by: [alertname, workspace, tag_team]
  group_wait: 2m
  group_interval: 30m
  repeat_interval: 24h
  routes:
    # A page goes at once, and is not sent again because some other job fails.
    - matchers: [severity="critical"]
      receiver: pages
      group_by: [alertname, workspace, tag_team, job_id, pipeline_id]
      group_wait: 5s
      group_interval: 30s
      repeat_interval: 4h
      routes:
        - matchers: [tag_team="finance"]
          receiver: finance-pages
    - matchers: [tag_team="finance"]
      receiver: finance-tickets

inhibit_rules:
  # Stale data silences what is measured against it.
  - source_matchers: [alertname="LakeflowFeedStale"]
    target_matchers: [alertname=~"Lakeflow(Job|Pipeline).*"]
    equal: [workspace, feed]
  - source_matchers: [alertname=~"LakeflowExporterAbsent|LakeflowWorkspaceDown"]
    target_matchers: [alertname=~"Lakeflow.*", feed!=""]
    equal: [workspace]
  # A page silences the same object's tickets.
  - source_matchers: [alertname=~"Lakeflow(Job|Pipeline).*", severity="critical"]
    target_matchers: [alertname=~"Lakeflow(Job|Pipeline).*", severity=~"warning|info"]
    equal: [workspace, job_id, pipeline_id]
  # Whoever was paged for the cause is not paged for its effect.
  - source_matchers: [alertname=~"LakeflowJobFailed|LakeflowJobScheduleMissed|LakeflowPipelineUpdateFailed"]
    target_matchers: [alertname=~"Lakeflow(Job|Pipeline)DeadlineMissed"]
    equal: [workspace, job_id, pipeline_id]
  - source_matchers: [alertname="LakeflowJobStillFailing"]
    target_matchers: [alertname=~"LakeflowJobFailingRepeatedly|LakeflowJobFailureRateHigh"]
    equal: [workspace, job_id]

receivers:
  - name: pages
    slack_configs:
      - &slack
        channel: "#data-pages"
        send_resolved: true
        title: '{{ template "lakeflow.slack.title" . }}'
        title_link: '{{ .CommonAnnotations.link }}'
        text: '{{ template "lakeflow.slack.text" . }}'
  - name: tickets
    email_configs:
      - &email
        to: data-platform@example.com
        send_resolved: true
        headers: {Subject: '{{ template "lakeflow.title" . }}'}
        html: '{{ template "lakeflow.email" . }}'
  - name: finance-pages
    slack_configs: [{<<: *slack, channel: "#finance-pages"}]
  - name: finance-tickets
    email_configs: [{<<: *email, to: finance-data@example.com}]
