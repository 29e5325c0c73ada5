# Prometheus rules for lakeflow-exporter. Load thresholds.yml beside this file; docs/alerts.md explains both.
# Written by `make docs` from generators/.
#
# The Databricks tags that alerts carry, for routing, are listed once: in the rule lakeflow:object below.
groups:
- name: lakeflow
  interval: 15s
  rules:
  - record: lakeflow:complete
    expr: |-
      max by (job, instance, workspace, feed) (
          lakeflow_exporter_feed_last_success_timestamp_seconds
        >= on (workspace, feed) group_left ()
          (max by (workspace, feed) (lakeflow_exporter_feed_last_success_timestamp_seconds) - 120)
      )
  - record: lakeflow:behind
    expr: |2-
        (
            group by (job, instance, workspace, feed) (lakeflow_exporter_feed_interval_seconds)
          and on (workspace, feed)
            lakeflow:complete
        )
      unless
        lakeflow:complete
  - record: lakeflow:object
    expr: |-
      max by (workspace, job_id, pipeline_id, paused, tag_team, tag_env) (
          (
              (lakeflow_job_info{development!="true"} == 1)
            unless on (job, instance, workspace)
              lakeflow:behind{feed="runs"}
          )
        or
          (
              (lakeflow_pipeline_info{development!="true"} == 1)
            unless on (job, instance, workspace)
              lakeflow:behind{feed="events"}
          )
      )
  - record: lakeflow:job_known
    expr: |-
      group by (workspace, job_id) (
          lakeflow_job_consecutive_failures and on (job, instance, workspace, job_id) lakeflow_job_info
        and on (job, instance, workspace)
          lakeflow:complete{feed="runs"}
      )
  - record: lakeflow:pipeline_known
    expr: |-
      group by (workspace, pipeline_id) (
            lakeflow_pipeline_consecutive_failures
          and on (job, instance, workspace, pipeline_id)
            lakeflow_pipeline_info
        and on (job, instance, workspace)
          lakeflow:complete{feed="events"}
      )
  - record: lakeflow:flows_complete
    expr: |2-
        (
            max by (job, instance, workspace) (
              lakeflow_exporter_feed_last_success_timestamp_seconds{feed="event_table"}
            )
          <
            max by (job, instance, workspace) (lakeflow:complete{feed="events"})
        )
      or
        max by (job, instance, workspace) (lakeflow:complete{feed="events"})
  - record: lakeflow:in_bursts
    expr: |2-
        group by (job, instance, workspace) (
          lakeflow_exporter_feed_interval_seconds{feed="event_table"} > 300
        )
      and
        max by (job, instance, workspace) (
          lakeflow_exporter_feed_last_success_timestamp_seconds{feed="event_table"}
        )
  - record: lakeflow:job_newly_failing
    expr: |-
      (
          (
                max by (workspace, job_id) (
                    (lakeflow_job_consecutive_failures > 0)
                  unless on (job, instance, workspace)
                    lakeflow:behind{feed="runs"}
                )
              and on (workspace, job_id)
                (
                  (
                      (
                          (
                              max by (workspace, job_id) (
                                  (time() - lakeflow_job_failing_since_timestamp_seconds)
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            < on (workspace, job_id)
                              max by (workspace, job_id) (
                                  (lakeflow_job_threshold{name="page_within_seconds"})
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                          )
                        or
                          (
                              (
                                  max by (workspace, job_id) (
                                      (time() - lakeflow_job_failing_since_timestamp_seconds)
                                    unless on (job, instance, workspace)
                                      lakeflow:behind{feed="runs"}
                                  )
                                <
                                  scalar(max(lakeflow:threshold{name="page_within_seconds"}))
                              )
                            unless on (workspace, job_id)
                              (
                                max by (workspace, job_id) (
                                    (lakeflow_job_threshold{name="page_within_seconds"})
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="runs"}
                                )
                              )
                          )
                      )
                    or on (workspace, job_id)
                      max by (workspace, job_id) (lakeflow_job_consecutive_failures offset 5m) == 0
                  )
                )
            and on (workspace, job_id)
              (lakeflow:object{job_id!="",paused!="true"})
          )
        unless on (workspace, job_id)
          (ALERTS{alertname="LakeflowJobStillFailing",alertstate="firing"})
      )
  - record: lakeflow:job_failed_in_pipeline
    expr: |-
      max by (workspace, job_id, pipeline_id) (
          (
              (lakeflow_task_info{pipeline_id!=""} == 1)
            unless on (job, instance, workspace)
              lakeflow:behind{feed="runs"}
          )
        and on (job, instance, workspace, job_id, task_key)
          lakeflow_job_last_failure_info == 1
      )
  - record: lakeflow:job_failed_in_job
    expr: |-
      max by (workspace, job_id, child_job_id) (
          (
              (lakeflow_task_info{child_job_id!=""} == 1)
            unless on (job, instance, workspace)
              lakeflow:behind{feed="runs"}
          )
        and on (job, instance, workspace, job_id, task_key)
          lakeflow_job_last_failure_info == 1
      )
  - alert: LakeflowPipelineUpdateFailed
    expr: |2-
        (
            (
              (
                  max by (workspace, pipeline_id) (
                      (lakeflow_pipeline_consecutive_failures > 0)
                    unless on (job, instance, workspace)
                      lakeflow:behind{feed="events"}
                  )
                and on (workspace, pipeline_id)
                  (
                      ALERTS{alertname="LakeflowPipelineUpdateFailed",alertstate="firing"}
                    or on (workspace, pipeline_id)
                      (
                          (
                            (
                                (
                                    (
                                        (
                                            max by (workspace, pipeline_id) (
                                                (time() - lakeflow_pipeline_failing_since_timestamp_seconds)
                                              unless on (job, instance, workspace)
                                                lakeflow:behind{feed="events"}
                                            )
                                          < on (workspace, pipeline_id)
                                            max by (workspace, pipeline_id) (
                                                (lakeflow_pipeline_threshold{name="page_within_seconds"})
                                              unless on (job, instance, workspace)
                                                lakeflow:behind{feed="events"}
                                            )
                                        )
                                      or
                                        (
                                            (
                                                max by (workspace, pipeline_id) (
                                                    (time() - lakeflow_pipeline_failing_since_timestamp_seconds)
                                                  unless on (job, instance, workspace)
                                                    lakeflow:behind{feed="events"}
                                                )
                                              <
                                                scalar(max(lakeflow:threshold{name="page_within_seconds"}))
                                            )
                                          unless on (workspace, pipeline_id)
                                            (
                                              max by (workspace, pipeline_id) (
                                                  (lakeflow_pipeline_threshold{name="page_within_seconds"})
                                                unless on (job, instance, workspace)
                                                  lakeflow:behind{feed="events"}
                                              )
                                            )
                                        )
                                    )
                                  or on (workspace, pipeline_id)
                                    max by (workspace, pipeline_id) (lakeflow_pipeline_consecutive_failures offset 5m) == 0
                                )
                              unless on (workspace, pipeline_id)
                                (
                                    lakeflow:job_failed_in_pipeline
                                  and on (workspace, job_id)
                                    ALERTS{alertname="LakeflowJobFailed",alertstate="firing"}
                                )
                            )
                          )
                        unless on (workspace, pipeline_id)
                          (ALERTS{alertname="LakeflowPipelineStillFailing",alertstate="firing"})
                      )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{paused!="true",pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineUpdateFailed",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    labels:
      severity: critical
    annotations:
      summary: A pipeline's update has failed.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} has a failed update{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ with first . | label "flow" }} in flow {{ . }}{{ end }}{{ with first . | label "expectation" }}, which violated {{ . }}{{ end }}{{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "update_url" }}{{ end }}'
      flow: '{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "flow" }}{{ end }}'
      code: '{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "error_class" }}{{ end }}'
      action: Open the update and read the error of the flow at fault. Mend the code or the data, then start an update. A success ends this alert, and so does a continuous update that stays up for 10 minutes.
      runbook_url: docs/runbook.md#lakeflowpipelineupdatefailed
  - alert: LakeflowPipelineStillFailing
    expr: |2-
        (
            (
              (
                  max by (workspace, pipeline_id) (
                      (lakeflow_pipeline_consecutive_failures > 0)
                    unless on (job, instance, workspace)
                      lakeflow:behind{feed="events"}
                  )
                unless on (workspace, pipeline_id)
                  (ALERTS{alertname="LakeflowPipelineUpdateFailed",alertstate="firing"})
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineStillFailing",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    labels:
      severity: warning
    annotations:
      summary: A pipeline is failing, but it began long ago, or the job that started it has paged.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} has a failed update{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ with first . | label "flow" }} in flow {{ . }}{{ end }}{{ with first . | label "expectation" }}, which violated {{ . }}{{ end }}{{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "update_url" }}{{ end }}'
      flow: '{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "flow" }}{{ end }}'
      code: '{{ with printf `lakeflow_pipeline_last_failure_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "error_class" }}{{ end }}'
      action: Open the update and read the error of the flow at fault. Mend the code or the data, then start an update. A success ends this alert, and so does a continuous update that stays up for 10 minutes.
      runbook_url: docs/runbook.md#lakeflowpipelinestillfailing
  - alert: LakeflowPipelineDeadlineMissed
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                (
                                    (
                                      (
                                          lakeflow:complete{feed="events"}
                                        - on (job, instance, workspace) group_right ()
                                          (lakeflow_pipeline_success_due_timestamp_seconds)
                                      )
                                    )
                                  and on (job, instance, workspace, pipeline_id, pipeline_name)
                                    lakeflow_pipeline_info == 1
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        > on (workspace, pipeline_id)
                          max by (workspace, pipeline_id) (
                              (lakeflow_pipeline_threshold{name="deadline_grace_seconds"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, pipeline_id) (
                                  (
                                    (
                                        (
                                          (
                                              lakeflow:complete{feed="events"}
                                            - on (job, instance, workspace) group_right ()
                                              (lakeflow_pipeline_success_due_timestamp_seconds)
                                          )
                                        )
                                      and on (job, instance, workspace, pipeline_id, pipeline_name)
                                        lakeflow_pipeline_info == 1
                                    )
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="events"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="deadline_grace_seconds"}))
                          )
                        unless on (workspace, pipeline_id)
                          (
                            max by (workspace, pipeline_id) (
                                (lakeflow_pipeline_threshold{name="deadline_grace_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                          )
                      )
                  )
                and on (workspace, pipeline_id)
                  (
                      ALERTS{alertname="LakeflowPipelineDeadlineMissed",alertstate="firing"}
                    or on (workspace, pipeline_id)
                      (
                          (
                            (
                                (
                                    max by (workspace, pipeline_id) (
                                        (
                                          (
                                              (
                                                (
                                                    lakeflow:complete{feed="events"}
                                                  - on (job, instance, workspace) group_right ()
                                                    (lakeflow_pipeline_success_due_timestamp_seconds)
                                                )
                                              )
                                            and on (job, instance, workspace, pipeline_id, pipeline_name)
                                              lakeflow_pipeline_info == 1
                                          )
                                        )
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="events"}
                                    )
                                  < on (workspace, pipeline_id)
                                    max by (workspace, pipeline_id) (
                                        (lakeflow_pipeline_threshold{name="page_within_seconds"})
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="events"}
                                    )
                                )
                              or
                                (
                                    (
                                        max by (workspace, pipeline_id) (
                                            (
                                              (
                                                  (
                                                    (
                                                        lakeflow:complete{feed="events"}
                                                      - on (job, instance, workspace) group_right ()
                                                        (lakeflow_pipeline_success_due_timestamp_seconds)
                                                    )
                                                  )
                                                and on (job, instance, workspace, pipeline_id, pipeline_name)
                                                  lakeflow_pipeline_info == 1
                                              )
                                            )
                                          unless on (job, instance, workspace)
                                            lakeflow:behind{feed="events"}
                                        )
                                      <
                                        scalar(max(lakeflow:threshold{name="page_within_seconds"}))
                                    )
                                  unless on (workspace, pipeline_id)
                                    (
                                      max by (workspace, pipeline_id) (
                                          (lakeflow_pipeline_threshold{name="page_within_seconds"})
                                        unless on (job, instance, workspace)
                                          lakeflow:behind{feed="events"}
                                      )
                                    )
                                )
                            )
                          )
                        unless on (workspace, pipeline_id)
                          (ALERTS{alertname="LakeflowPipelineDeadlineStillMissed",alertstate="firing"})
                      )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{paused!="true",pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineDeadlineMissed",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    labels:
      severity: critical
      feed: events
    annotations:
      summary: A pipeline has missed its deadline.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} has not succeeded by its deadline{{ if ge $value 0.0 }} ({{ $value | humanizeDuration }} late){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Tell those who wait for its data, then see whether the pipeline is still running, has failed or never started. Only a success ends this alert.
      runbook_url: docs/runbook.md#lakeflowpipelinedeadlinemissed
  - alert: LakeflowPipelineDeadlineStillMissed
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                (
                                    (
                                      (
                                          lakeflow:complete{feed="events"}
                                        - on (job, instance, workspace) group_right ()
                                          (lakeflow_pipeline_success_due_timestamp_seconds)
                                      )
                                    )
                                  and on (job, instance, workspace, pipeline_id, pipeline_name)
                                    lakeflow_pipeline_info == 1
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        > on (workspace, pipeline_id)
                          max by (workspace, pipeline_id) (
                              (lakeflow_pipeline_threshold{name="deadline_grace_seconds"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, pipeline_id) (
                                  (
                                    (
                                        (
                                          (
                                              lakeflow:complete{feed="events"}
                                            - on (job, instance, workspace) group_right ()
                                              (lakeflow_pipeline_success_due_timestamp_seconds)
                                          )
                                        )
                                      and on (job, instance, workspace, pipeline_id, pipeline_name)
                                        lakeflow_pipeline_info == 1
                                    )
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="events"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="deadline_grace_seconds"}))
                          )
                        unless on (workspace, pipeline_id)
                          (
                            max by (workspace, pipeline_id) (
                                (lakeflow_pipeline_threshold{name="deadline_grace_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                          )
                      )
                  )
                unless on (workspace, pipeline_id)
                  (ALERTS{alertname="LakeflowPipelineDeadlineMissed",alertstate="firing"})
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineDeadlineStillMissed",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    labels:
      severity: warning
      feed: events
    annotations:
      summary: A pipeline missed its deadline long ago, or while paused.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} has not succeeded by its deadline{{ if ge $value 0.0 }} ({{ $value | humanizeDuration }} late){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Tell those who wait for its data, then see whether the pipeline is still running, has failed or never started. Only a success ends this alert.
      runbook_url: docs/runbook.md#lakeflowpipelinedeadlinestillmissed
  - alert: LakeflowPipelineSilent
    expr: |2-
        (
            (
              (
                  (
                      (
                          min by (workspace, pipeline_id) (
                              (
                                (
                                    lakeflow:flows_complete
                                  - on (job, instance, workspace) group_right ()
                                    (lakeflow_pipeline_last_event_timestamp_seconds)
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        > on (workspace, pipeline_id)
                          max by (workspace, pipeline_id) (
                              (lakeflow_pipeline_threshold{name="silence_seconds"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                      )
                    or
                      (
                          (
                              min by (workspace, pipeline_id) (
                                  (
                                    (
                                        lakeflow:flows_complete
                                      - on (job, instance, workspace) group_right ()
                                        (lakeflow_pipeline_last_event_timestamp_seconds)
                                    )
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="events"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="silence_seconds"}))
                          )
                        unless on (workspace, pipeline_id)
                          (
                            max by (workspace, pipeline_id) (
                                (lakeflow_pipeline_threshold{name="silence_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                          )
                      )
                  )
                and on (workspace, pipeline_id)
                  (
                    (
                        (
                            max by (workspace, pipeline_id) (
                                (
                                  (
                                      lakeflow:flows_complete
                                    - on (job, instance, workspace) group_right ()
                                      (
                                          lakeflow_pipeline_active_update_start_timestamp_seconds{state!="queued"}
                                        and
                                          lakeflow_pipeline_active_updates > 0
                                      )
                                  )
                                )
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                          > on (workspace, pipeline_id)
                            max by (workspace, pipeline_id) (
                                (lakeflow_pipeline_threshold{name="silence_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                        )
                      or
                        (
                            (
                                max by (workspace, pipeline_id) (
                                    (
                                      (
                                          lakeflow:flows_complete
                                        - on (job, instance, workspace) group_right ()
                                          (
                                              lakeflow_pipeline_active_update_start_timestamp_seconds{state!="queued"}
                                            and
                                              lakeflow_pipeline_active_updates > 0
                                          )
                                      )
                                    )
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="events"}
                                )
                              >
                                scalar(max(lakeflow:threshold{name="silence_seconds"}))
                            )
                          unless on (workspace, pipeline_id)
                            (
                              max by (workspace, pipeline_id) (
                                  (lakeflow_pipeline_threshold{name="silence_seconds"})
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="events"}
                              )
                            )
                        )
                    )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineSilent",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    labels:
      severity: warning
      feed: events
    annotations:
      summary: An update is under way, but its pipeline logs nothing.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} is at work but has logged no event{{ if ge $value 0.0 }} (for {{ $value | humanizeDuration }}){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: 'Look at the update: it may hang, or wait for a cluster. If it works, Databricks'' events API may be leaving out its progress; then set warehouse_id, or raise this pipeline''s threshold.'
      runbook_url: docs/runbook.md#lakeflowpipelinesilent
  - alert: LakeflowPipelineFlowStalled
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                  (
                                        (
                                          (
                                              lakeflow:flows_complete
                                            - on (job, instance, workspace) group_right ()
                                              (lakeflow_flow_last_progress_timestamp_seconds)
                                          )
                                        )
                                      and on (job, instance, workspace, pipeline_id, flow)
                                        lakeflow_flow_status{status="running"} == 1
                                    and on (job, instance, workspace, pipeline_id)
                                      lakeflow_pipeline_active_updates{state="running"} > 0
                                  )
                                and on (job, instance, workspace, pipeline_id, flow)
                                  {__name__=~"lakeflow_flow_backlog_(bytes|records|files|seconds)"} > 0
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        > on (workspace, pipeline_id)
                          max by (workspace, pipeline_id) (
                              (lakeflow_pipeline_threshold{name="silence_seconds"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, pipeline_id) (
                                  (
                                      (
                                            (
                                              (
                                                  lakeflow:flows_complete
                                                - on (job, instance, workspace) group_right ()
                                                  (lakeflow_flow_last_progress_timestamp_seconds)
                                              )
                                            )
                                          and on (job, instance, workspace, pipeline_id, flow)
                                            lakeflow_flow_status{status="running"} == 1
                                        and on (job, instance, workspace, pipeline_id)
                                          lakeflow_pipeline_active_updates{state="running"} > 0
                                      )
                                    and on (job, instance, workspace, pipeline_id, flow)
                                      {__name__=~"lakeflow_flow_backlog_(bytes|records|files|seconds)"} > 0
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="events"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="silence_seconds"}))
                          )
                        unless on (workspace, pipeline_id)
                          (
                            max by (workspace, pipeline_id) (
                                (lakeflow_pipeline_threshold{name="silence_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                          )
                      )
                  )
                unless on (workspace, pipeline_id)
                  (
                    (
                        (
                            (
                                min by (workspace, pipeline_id) (
                                    (
                                      (
                                          lakeflow:flows_complete
                                        - on (job, instance, workspace) group_right ()
                                          (lakeflow_pipeline_last_event_timestamp_seconds)
                                      )
                                    )
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="events"}
                                )
                              > on (workspace, pipeline_id)
                                max by (workspace, pipeline_id) (
                                    (lakeflow_pipeline_threshold{name="silence_seconds"})
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="events"}
                                )
                            )
                          or
                            (
                                (
                                    min by (workspace, pipeline_id) (
                                        (
                                          (
                                              lakeflow:flows_complete
                                            - on (job, instance, workspace) group_right ()
                                              (lakeflow_pipeline_last_event_timestamp_seconds)
                                          )
                                        )
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="events"}
                                    )
                                  >
                                    scalar(max(lakeflow:threshold{name="silence_seconds"}))
                                )
                              unless on (workspace, pipeline_id)
                                (
                                  max by (workspace, pipeline_id) (
                                      (lakeflow_pipeline_threshold{name="silence_seconds"})
                                    unless on (job, instance, workspace)
                                      lakeflow:behind{feed="events"}
                                  )
                                )
                            )
                        )
                      and on (workspace, pipeline_id)
                        (
                          (
                              (
                                  max by (workspace, pipeline_id) (
                                      (
                                        (
                                            lakeflow:flows_complete
                                          - on (job, instance, workspace) group_right ()
                                            (
                                                lakeflow_pipeline_active_update_start_timestamp_seconds{state!="queued"}
                                              and
                                                lakeflow_pipeline_active_updates > 0
                                            )
                                        )
                                      )
                                    unless on (job, instance, workspace)
                                      lakeflow:behind{feed="events"}
                                  )
                                > on (workspace, pipeline_id)
                                  max by (workspace, pipeline_id) (
                                      (lakeflow_pipeline_threshold{name="silence_seconds"})
                                    unless on (job, instance, workspace)
                                      lakeflow:behind{feed="events"}
                                  )
                              )
                            or
                              (
                                  (
                                      max by (workspace, pipeline_id) (
                                          (
                                            (
                                                lakeflow:flows_complete
                                              - on (job, instance, workspace) group_right ()
                                                (
                                                    lakeflow_pipeline_active_update_start_timestamp_seconds{state!="queued"}
                                                  and
                                                    lakeflow_pipeline_active_updates > 0
                                                )
                                            )
                                          )
                                        unless on (job, instance, workspace)
                                          lakeflow:behind{feed="events"}
                                      )
                                    >
                                      scalar(max(lakeflow:threshold{name="silence_seconds"}))
                                  )
                                unless on (workspace, pipeline_id)
                                  (
                                    max by (workspace, pipeline_id) (
                                        (lakeflow_pipeline_threshold{name="silence_seconds"})
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="events"}
                                    )
                                  )
                              )
                          )
                        )
                    )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineFlowStalled",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    labels:
      severity: warning
      feed: events
    annotations:
      summary: One flow has a backlog and makes no progress, while its pipeline goes on.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} has stalled{{ with printf `bottomk(1, lakeflow_flow_last_progress_timestamp_seconds{workspace=%[1]q,pipeline_id=%[2]q} and on (job, instance, workspace, pipeline_id, flow) lakeflow_flow_status{workspace=%[1]q,pipeline_id=%[2]q,status="running"} == 1 and on (job, instance, workspace, pipeline_id, flow) {workspace=%[1]q,pipeline_id=%[2]q,__name__=~"lakeflow_flow_backlog_(bytes|records|files|seconds)"} > 0)` $labels.workspace $labels.pipeline_id | query }} in flow {{ first . | label "flow" }}{{ end }}{{ if ge $value 0.0 }} (for {{ $value | humanizeDuration }}){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: 'Look at the flow''s current batch in the Spark UI: it may be very large, or blocked on its source.'
      runbook_url: docs/runbook.md#lakeflowpipelineflowstalled
  - alert: LakeflowPipelineBacklogHigh
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, pipeline_id) (
                          (
                            (
                                  (lakeflow_flow_backlog_bytes)
                                and on (job, instance, workspace, pipeline_id, flow)
                                  lakeflow_flow_status{status="running"} == 1
                              and on (job, instance, workspace, pipeline_id)
                                lakeflow_pipeline_active_updates{state="running"} > 0
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                    > on (workspace, pipeline_id)
                      max by (workspace, pipeline_id) (
                          (lakeflow_pipeline_threshold{name="backlog_bytes"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                (
                                      (lakeflow_flow_backlog_bytes)
                                    and on (job, instance, workspace, pipeline_id, flow)
                                      lakeflow_flow_status{status="running"} == 1
                                  and on (job, instance, workspace, pipeline_id)
                                    lakeflow_pipeline_active_updates{state="running"} > 0
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="backlog_bytes"}))
                      )
                    unless on (workspace, pipeline_id)
                      (
                        max by (workspace, pipeline_id) (
                            (lakeflow_pipeline_threshold{name="backlog_bytes"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="events"}
                        )
                      )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineBacklogHigh",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    for: 15m
    labels:
      severity: warning
      feed: events
    annotations:
      summary: A running flow has a large backlog.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} has a large backlog{{ with printf `topk(1, lakeflow_flow_backlog_bytes{workspace=%[1]q,pipeline_id=%[2]q})` $labels.workspace $labels.pipeline_id | query }} in flow {{ first . | label "flow" }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | humanize }}B){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: The Streaming backlog dashboard shows which source it is, and whether it drains.
      runbook_url: docs/runbook.md#lakeflowpipelinebackloghigh
  - alert: LakeflowPipelineBacklogGrowing
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, pipeline_id) (
                          (
                            (
                                  (
                                    (
                                        (
                                            (
                                                    delta(lakeflow_flow_backlog_bytes[1h])
                                                  and
                                                      avg_over_time(lakeflow_flow_backlog_bytes[15m])
                                                    >
                                                      avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 15m)
                                                and
                                                    avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 15m)
                                                  >
                                                    avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 30m)
                                              and
                                                  avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 30m)
                                                >
                                                  avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 45m)
                                            )
                                          unless on (job, instance, workspace)
                                            lakeflow:in_bursts
                                        )
                                      or
                                        (
                                            (
                                                  (lakeflow_flow_backlog_bytes - lakeflow_flow_backlog_bytes offset 3h) / 3
                                                and
                                                  lakeflow_flow_backlog_bytes > lakeflow_flow_backlog_bytes offset 1h30m
                                              and
                                                lakeflow_flow_backlog_bytes offset 1h30m > lakeflow_flow_backlog_bytes offset 3h
                                            )
                                          and on (job, instance, workspace)
                                            lakeflow:in_bursts
                                        )
                                    )
                                  )
                                and on (job, instance, workspace, pipeline_id, flow)
                                  lakeflow_flow_status{status="running"} == 1
                              and on (job, instance, workspace, pipeline_id)
                                lakeflow_pipeline_active_updates{state="running"} > 0
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                    > on (workspace, pipeline_id)
                      max by (workspace, pipeline_id) (
                          (lakeflow_pipeline_threshold{name="backlog_growth_bytes"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                (
                                      (
                                        (
                                            (
                                                (
                                                        delta(lakeflow_flow_backlog_bytes[1h])
                                                      and
                                                          avg_over_time(lakeflow_flow_backlog_bytes[15m])
                                                        >
                                                          avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 15m)
                                                    and
                                                        avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 15m)
                                                      >
                                                        avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 30m)
                                                  and
                                                      avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 30m)
                                                    >
                                                      avg_over_time(lakeflow_flow_backlog_bytes[15m] offset 45m)
                                                )
                                              unless on (job, instance, workspace)
                                                lakeflow:in_bursts
                                            )
                                          or
                                            (
                                                (
                                                      (lakeflow_flow_backlog_bytes - lakeflow_flow_backlog_bytes offset 3h) / 3
                                                    and
                                                      lakeflow_flow_backlog_bytes > lakeflow_flow_backlog_bytes offset 1h30m
                                                  and
                                                    lakeflow_flow_backlog_bytes offset 1h30m > lakeflow_flow_backlog_bytes offset 3h
                                                )
                                              and on (job, instance, workspace)
                                                lakeflow:in_bursts
                                            )
                                        )
                                      )
                                    and on (job, instance, workspace, pipeline_id, flow)
                                      lakeflow_flow_status{status="running"} == 1
                                  and on (job, instance, workspace, pipeline_id)
                                    lakeflow_pipeline_active_updates{state="running"} > 0
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="backlog_growth_bytes"}))
                      )
                    unless on (workspace, pipeline_id)
                      (
                        max by (workspace, pipeline_id) (
                            (lakeflow_pipeline_threshold{name="backlog_growth_bytes"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="events"}
                        )
                      )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineBacklogGrowing",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    for: 5m
    keep_firing_for: 15m
    labels:
      severity: warning
      feed: events
    annotations:
      summary: A flow's backlog has grown in each quarter of the last hour; with hourly events, for three hours.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} is falling behind{{ with printf `topk(1, delta(lakeflow_flow_backlog_bytes{workspace=%[1]q,pipeline_id=%[2]q}[75m]))` $labels.workspace $labels.pipeline_id | query }} in flow {{ first . | label "flow" }}{{ end }}{{ if ge $value 0.0 }} (by {{ $value | humanize }}B in an hour){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Data comes faster than the flow reads it. Raise the flow's limit per batch, or give it more compute.
      runbook_url: docs/runbook.md#lakeflowpipelinebackloggrowing
  - alert: LakeflowPipelineLatencyHigh
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, pipeline_id) (
                          (
                            (
                                  (lakeflow_flow_latency_seconds)
                                and on (job, instance, workspace, pipeline_id, flow)
                                  lakeflow_flow_status{status="running"} == 1
                              and on (job, instance, workspace, pipeline_id)
                                lakeflow_pipeline_active_updates{state="running"} > 0
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                    > on (workspace, pipeline_id)
                      max by (workspace, pipeline_id) (
                          (lakeflow_pipeline_threshold{name="latency_seconds"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                (
                                      (lakeflow_flow_latency_seconds)
                                    and on (job, instance, workspace, pipeline_id, flow)
                                      lakeflow_flow_status{status="running"} == 1
                                  and on (job, instance, workspace, pipeline_id)
                                    lakeflow_pipeline_active_updates{state="running"} > 0
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="latency_seconds"}))
                      )
                    unless on (workspace, pipeline_id)
                      (
                        max by (workspace, pipeline_id) (
                            (lakeflow_pipeline_threshold{name="latency_seconds"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="events"}
                        )
                      )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineLatencyHigh",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    for: 5m
    labels:
      severity: warning
      feed: events
    annotations:
      summary: New data takes long to pass through a flow.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} is slow to pass on new data{{ with printf `topk(1, lakeflow_flow_latency_seconds{workspace=%[1]q,pipeline_id=%[2]q})` $labels.workspace $labels.pipeline_id | query }} in flow {{ first . | label "flow" }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | humanizeDuration }}){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: If the flow also has a backlog, it needs more compute. If not, the data reaches its source late.
      runbook_url: docs/runbook.md#lakeflowpipelinelatencyhigh
  - alert: LakeflowPipelineTooFewRows
    expr: |2-
        (
            (
              (
                    (
                        (
                            min by (workspace, pipeline_id) (
                                (
                                    (
                                          (
                                            sum by (job, instance, workspace, pipeline_id, flow) (increase(lakeflow_flow_output_rows_total[1h]))
                                          )
                                        and on (job, instance, workspace, pipeline_id, flow)
                                          lakeflow_flow_status{status="running"} == 1
                                      and on (job, instance, workspace, pipeline_id)
                                        lakeflow_pipeline_active_updates{state="running"} > 0
                                    )
                                  and on (job, instance, workspace, pipeline_id, flow)
                                    lakeflow_flow_output_rows_total offset 1h
                                )
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                          < on (workspace, pipeline_id)
                            max by (workspace, pipeline_id) (
                                (lakeflow_pipeline_threshold{name="min_rows_per_hour"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                        )
                      or
                        (
                            (
                                min by (workspace, pipeline_id) (
                                    (
                                        (
                                              (
                                                sum by (job, instance, workspace, pipeline_id, flow) (increase(lakeflow_flow_output_rows_total[1h]))
                                              )
                                            and on (job, instance, workspace, pipeline_id, flow)
                                              lakeflow_flow_status{status="running"} == 1
                                          and on (job, instance, workspace, pipeline_id)
                                            lakeflow_pipeline_active_updates{state="running"} > 0
                                        )
                                      and on (job, instance, workspace, pipeline_id, flow)
                                        lakeflow_flow_output_rows_total offset 1h
                                    )
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="events"}
                                )
                              <
                                scalar(max(lakeflow:threshold{name="min_rows_per_hour"}))
                            )
                          unless on (workspace, pipeline_id)
                            (
                              max by (workspace, pipeline_id) (
                                  (lakeflow_pipeline_threshold{name="min_rows_per_hour"})
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="events"}
                              )
                            )
                        )
                    )
                  and on (workspace, pipeline_id)
                    (lakeflow_pipeline_info{continuous="true"} == 1)
                and on (workspace, pipeline_id)
                  (
                      max by (workspace, pipeline_id) (
                          (
                            (
                                lakeflow:flows_complete
                              - on (job, instance, workspace) group_right ()
                                (
                                    lakeflow_pipeline_active_update_start_timestamp_seconds{state!="queued"}
                                  and
                                    lakeflow_pipeline_active_updates > 0
                                )
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                    >
                      3600
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineTooFewRows",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    for: 15m
    keep_firing_for: 15m
    labels:
      severity: warning
      feed: events
    annotations:
      summary: A continuous flow wrote almost nothing in the last hour.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} writes too few rows{{ with printf `bottomk(1, increase(lakeflow_flow_output_rows_total{workspace=%[1]q,pipeline_id=%[2]q}[1h]))` $labels.workspace $labels.pipeline_id | query }} in flow {{ first . | label "flow" }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | printf "%.0f" }} in an hour){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Check that the source still gets data. For a flow that is quiet by nature, set the threshold to 0.
      runbook_url: docs/runbook.md#lakeflowpipelinetoofewrows
  - alert: LakeflowPipelineDroppingRows
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, pipeline_id) (
                          (
                            sum by (job, instance, workspace, pipeline_id, flow) (
                              increase(lakeflow_flow_dropped_records_total[1h])
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                    > on (workspace, pipeline_id)
                      max by (workspace, pipeline_id) (
                          (lakeflow_pipeline_threshold{name="dropped_rows_per_hour"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                sum by (job, instance, workspace, pipeline_id, flow) (
                                  increase(lakeflow_flow_dropped_records_total[1h])
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="dropped_rows_per_hour"}))
                      )
                    unless on (workspace, pipeline_id)
                      (
                        max by (workspace, pipeline_id) (
                            (lakeflow_pipeline_threshold{name="dropped_rows_per_hour"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="events"}
                        )
                      )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineDroppingRows",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    for: 15m
    keep_firing_for: 15m
    labels:
      severity: warning
    annotations:
      summary: A flow's expectations drop many rows.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} drops rows{{ with printf `topk(1, increase(lakeflow_flow_dropped_records_total{workspace=%[1]q,pipeline_id=%[2]q}[1h]))` $labels.workspace $labels.pipeline_id | query }} in flow {{ first . | label "flow" }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | printf "%.0f" }} in an hour){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: The Data quality dashboard shows which expectation drops them. Look for a change in the source.
      runbook_url: docs/runbook.md#lakeflowpipelinedroppingrows
  - alert: LakeflowPipelineExpectationFailing
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, pipeline_id) (
                          (
                              (
                                  (
                                      sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                        lakeflow_expectation_last_update_records{outcome="failed"}
                                      )
                                    /
                                      (
                                          sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                            lakeflow_expectation_last_update_records
                                          )
                                        >
                                          0
                                      )
                                  )
                                unless on (workspace, pipeline_id)
                                  lakeflow_pipeline_info{continuous="true"} == 1
                              )
                            or
                              (
                                  (
                                      sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                        increase(lakeflow_expectation_records_total{outcome="failed"}[1h])
                                      )
                                    /
                                      (
                                          sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                            increase(lakeflow_expectation_records_total[1h])
                                          )
                                        >
                                          0
                                      )
                                  )
                                and on (workspace, pipeline_id)
                                  lakeflow_pipeline_info{continuous="true"} == 1
                              )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                    > on (workspace, pipeline_id)
                      max by (workspace, pipeline_id) (
                          (lakeflow_pipeline_threshold{name="expectation_failure_ratio"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                  (
                                      (
                                          sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                            lakeflow_expectation_last_update_records{outcome="failed"}
                                          )
                                        /
                                          (
                                              sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                                lakeflow_expectation_last_update_records
                                              )
                                            >
                                              0
                                          )
                                      )
                                    unless on (workspace, pipeline_id)
                                      lakeflow_pipeline_info{continuous="true"} == 1
                                  )
                                or
                                  (
                                      (
                                          sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                            increase(lakeflow_expectation_records_total{outcome="failed"}[1h])
                                          )
                                        /
                                          (
                                              sum by (job, instance, workspace, pipeline_id, dataset, expectation) (
                                                increase(lakeflow_expectation_records_total[1h])
                                              )
                                            >
                                              0
                                          )
                                      )
                                    and on (workspace, pipeline_id)
                                      lakeflow_pipeline_info{continuous="true"} == 1
                                  )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="expectation_failure_ratio"}))
                      )
                    unless on (workspace, pipeline_id)
                      (
                        max by (workspace, pipeline_id) (
                            (lakeflow_pipeline_threshold{name="expectation_failure_ratio"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="events"}
                        )
                      )
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineExpectationFailing",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    for: 5m
    keep_firing_for: 15m
    labels:
      severity: warning
    annotations:
      summary: 'Many records fail an expectation: in the last update, or for a continuous pipeline in the last hour.'
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} has bad records{{ with printf `topk(1, ((sum by (job, instance, workspace, pipeline_id, dataset, expectation) (lakeflow_expectation_last_update_records{workspace=%[1]q,pipeline_id=%[2]q,outcome="failed"}) / (sum by (job, instance, workspace, pipeline_id, dataset, expectation) (lakeflow_expectation_last_update_records{workspace=%[1]q,pipeline_id=%[2]q}) > 0)) unless on (workspace, pipeline_id) lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q,continuous="true"} == 1) or ((sum by (job, instance, workspace, pipeline_id, dataset, expectation) (increase(lakeflow_expectation_records_total{workspace=%[1]q,pipeline_id=%[2]q,outcome="failed"}[1h])) / (sum by (job, instance, workspace, pipeline_id, dataset, expectation) (increase(lakeflow_expectation_records_total{workspace=%[1]q,pipeline_id=%[2]q}[1h])) > 0)) and on (workspace, pipeline_id) lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q,continuous="true"} == 1))` $labels.workspace $labels.pipeline_id | query }} for {{ first . | label "expectation" }} on {{ first . | label "dataset" }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | humanizePercentage }}){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: The Data quality dashboard shows when it began, and whether those records are kept or dropped.
      runbook_url: docs/runbook.md#lakeflowpipelineexpectationfailing
  - alert: LakeflowPipelineErrorSpike
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, pipeline_id) (
                              (
                                (
                                    (
                                        (sum by (job, instance, workspace, pipeline_id) (increase(lakeflow_pipeline_errors_total[15m])))
                                      unless on (job, instance, workspace)
                                        lakeflow:in_bursts
                                    )
                                  or
                                    (
                                        (sum by (job, instance, workspace, pipeline_id) (increase(lakeflow_pipeline_errors_total[1h])) / 4)
                                      and on (job, instance, workspace)
                                        lakeflow:in_bursts
                                    )
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                        >= on (workspace, pipeline_id)
                          max by (workspace, pipeline_id) (
                              (lakeflow_pipeline_threshold{name="error_spike_count"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, pipeline_id) (
                                  (
                                    (
                                        (
                                            (sum by (job, instance, workspace, pipeline_id) (increase(lakeflow_pipeline_errors_total[15m])))
                                          unless on (job, instance, workspace)
                                            lakeflow:in_bursts
                                        )
                                      or
                                        (
                                            (sum by (job, instance, workspace, pipeline_id) (increase(lakeflow_pipeline_errors_total[1h])) / 4)
                                          and on (job, instance, workspace)
                                            lakeflow:in_bursts
                                        )
                                    )
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="events"}
                              )
                            >=
                              scalar(max(lakeflow:threshold{name="error_spike_count"}))
                          )
                        unless on (workspace, pipeline_id)
                          (
                            max by (workspace, pipeline_id) (
                                (lakeflow_pipeline_threshold{name="error_spike_count"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="events"}
                            )
                          )
                      )
                  )
                unless on (workspace, pipeline_id)
                  (
                      max by (workspace, pipeline_id) (
                          (
                            (
                                (
                                    (sum by (job, instance, workspace, pipeline_id) (increase(lakeflow_pipeline_errors_total[15m])))
                                  unless on (job, instance, workspace)
                                    lakeflow:in_bursts
                                )
                              or
                                (
                                    (sum by (job, instance, workspace, pipeline_id) (increase(lakeflow_pipeline_errors_total[1h])) / 4)
                                  and on (job, instance, workspace)
                                    lakeflow:in_bursts
                                )
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="events"}
                      )
                    <=
                          3
                        *
                          max by (workspace, pipeline_id) (
                              (
                                sum by (job, instance, workspace, pipeline_id) (
                                  increase(lakeflow_pipeline_errors_total[6h] offset 1h)
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="events"}
                          )
                      /
                        24
                  )
              )
            )
          * on (workspace, pipeline_id) group_right ()
            max without (paused) (lakeflow:object{pipeline_id!=""})
        )
      or on (workspace, pipeline_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowPipelineErrorSpike",alertstate="firing"}
                )
              unless on (workspace, pipeline_id)
                (lakeflow:pipeline_known)
            )
          and on (workspace, pipeline_id)
            (last_over_time(lakeflow:pipeline_known[1h]))
        )
    keep_firing_for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pipeline logs far more errors than before.
      description: Pipeline {{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }} in {{ $labels.workspace }} logs many errors{{ with printf `topk(1, increase(lakeflow_pipeline_errors_total{workspace=%[1]q,pipeline_id=%[2]q}[1h]))` $labels.workspace $labels.pipeline_id | query }}, mostly {{ first . | label "error_class" }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | printf "%.0f" }} in 15 minutes){{ end }}.
      name: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "pipeline_name" }}{{ else }}{{ $labels.pipeline_id }}{{ end }}'
      link: '{{ with printf `lakeflow_pipeline_info{workspace=%[1]q,pipeline_id=%[2]q} == 1` $labels.workspace $labels.pipeline_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Flows that fail and restart keep an update alive while it does nothing. Read the errors in its log.
      runbook_url: docs/runbook.md#lakeflowpipelineerrorspike
  - alert: LakeflowJobFailed
    expr: |2-
        (
            (
              (
                  max by (workspace, job_id) (
                      (lakeflow_job_consecutive_failures > 0)
                    unless on (job, instance, workspace)
                      lakeflow:behind{feed="runs"}
                  )
                and on (workspace, job_id)
                  (
                      ALERTS{alertname="LakeflowJobFailed",alertstate="firing"}
                    or on (workspace, job_id)
                      (
                          (
                            (
                                    lakeflow:job_newly_failing
                                  unless on (workspace, job_id)
                                    (
                                        lakeflow:job_failed_in_pipeline
                                      and on (workspace, pipeline_id)
                                        ALERTS{alertname="LakeflowPipelineUpdateFailed",alertstate="firing"}
                                    )
                                unless on (workspace, job_id)
                                  (
                                      lakeflow:job_failed_in_job
                                    and on (workspace, child_job_id)
                                      label_replace(
                                        lakeflow:job_newly_failing or ALERTS{alertname="LakeflowJobFailed",alertstate="firing"},
                                        "child_job_id",
                                        "$1",
                                        "job_id",
                                        "(.*)"
                                      )
                                  )
                              unless on (workspace, job_id)
                                (
                                  label_replace(
                                    max by (workspace, child_job_id) (
                                      (
                                          lakeflow:job_failed_in_job
                                        and on (workspace, job_id)
                                          (ALERTS{alertname="LakeflowJobFailed",alertstate="firing"})
                                      )
                                    ),
                                    "job_id",
                                    "$1",
                                    "child_job_id",
                                    "(.*)"
                                  )
                                )
                            )
                          )
                        unless on (workspace, job_id)
                          (ALERTS{alertname="LakeflowJobStillFailing",alertstate="firing"})
                      )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!="",paused!="true"})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobFailed",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: critical
    annotations:
      summary: A job has failed.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} failed{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ with first . | label "task_key" }} in task {{ . }}{{ end }}{{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "run_url" }}{{ end }}'
      task: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "task_key" }}{{ end }}'
      code: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "termination_code" }}{{ end }}'
      action: Open the run and read the error of the task at fault. Mend the cause, then repair the run, which repeats only what failed. A successful repair or run ends this alert.
      runbook_url: docs/runbook.md#lakeflowjobfailed
  - alert: LakeflowJobStillFailing
    expr: |2-
        (
            (
              (
                  max by (workspace, job_id) (
                      (lakeflow_job_consecutive_failures > 0)
                    unless on (job, instance, workspace)
                      lakeflow:behind{feed="runs"}
                  )
                unless on (workspace, job_id)
                  (ALERTS{alertname="LakeflowJobFailed",alertstate="firing"})
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobStillFailing",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
    annotations:
      summary: A job is failing, but it began long ago, it is paused, or what it started has paged.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} is failing{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ with first . | label "task_key" }} in task {{ . }}{{ end }}{{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "run_url" }}{{ end }}'
      task: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "task_key" }}{{ end }}'
      code: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "termination_code" }}{{ end }}'
      action: Open the run and read the error of the task at fault. Mend the cause, then repair the run, which repeats only what failed. A successful repair or run ends this alert. If nobody needs the job, delete it or exclude it in the exporter's config.
      runbook_url: docs/runbook.md#lakeflowjobstillfailing
  - alert: LakeflowJobFailingRepeatedly
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, job_id) (
                          (lakeflow_job_consecutive_failures > 0)
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="runs"}
                      )
                    >= on (workspace, job_id)
                      max by (workspace, job_id) (
                          (lakeflow_job_threshold{name="consecutive_failures"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="runs"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, job_id) (
                              (lakeflow_job_consecutive_failures > 0)
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                        >=
                          scalar(max(lakeflow:threshold{name="consecutive_failures"}))
                      )
                    unless on (workspace, job_id)
                      (
                        max by (workspace, job_id) (
                            (lakeflow_job_threshold{name="consecutive_failures"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="runs"}
                        )
                      )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobFailingRepeatedly",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
    annotations:
      summary: A job keeps failing.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} keeps failing{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ with first . | label "task_key" }} in task {{ . }}{{ end }}{{ end }}{{ if ge $value 0.0 }} ({{ $value }} runs in a row){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "run_url" }}{{ end }}'
      task: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "task_key" }}{{ end }}'
      code: '{{ with printf `lakeflow_job_last_failure_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "termination_code" }}{{ end }}'
      action: 'Waiting will not cure this. Look for what changed before the first failure: code, a library, a grant.'
      runbook_url: docs/runbook.md#lakeflowjobfailingrepeatedly
  - alert: LakeflowJobSucceededWithFailures
    expr: |2-
        (
            (
              max by (workspace, job_id) (
                  (lakeflow_job_last_run_result{result="succeeded_with_failures"} == 1)
                unless on (job, instance, workspace)
                  lakeflow:behind{feed="runs"}
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobSucceededWithFailures",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
    annotations:
      summary: A job's last run succeeded, but some of its tasks failed.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} succeeded with failures{{ with printf `lakeflow_task_last_run_result{workspace=%[1]q,job_id=%[2]q,result=~"failed|timed_out"} == 1` $labels.workspace $labels.job_id | query }} in task {{ first . | label "task_key" }}{{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Only a job's last tasks decide its result, so a clean-up task can hide a failure. Check that the failed task's output is not needed.
      runbook_url: docs/runbook.md#lakeflowjobsucceededwithfailures
  - alert: LakeflowJobScheduleMissed
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, job_id) (
                          (
                            (
                                (
                                  (
                                      lakeflow:complete{feed="runs"}
                                    - on (job, instance, workspace) group_right ()
                                      (lakeflow_job_next_run_due_timestamp_seconds)
                                  )
                                )
                              and on (job, instance, workspace, job_id, job_name)
                                lakeflow_job_info{paused="false",trigger=~"schedule|periodic"} == 1
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="runs"}
                      )
                    > on (workspace, job_id)
                      max by (workspace, job_id) (
                          (lakeflow_job_threshold{name="schedule_grace_seconds"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="runs"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, job_id) (
                              (
                                (
                                    (
                                      (
                                          lakeflow:complete{feed="runs"}
                                        - on (job, instance, workspace) group_right ()
                                          (lakeflow_job_next_run_due_timestamp_seconds)
                                      )
                                    )
                                  and on (job, instance, workspace, job_id, job_name)
                                    lakeflow_job_info{paused="false",trigger=~"schedule|periodic"} == 1
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="schedule_grace_seconds"}))
                      )
                    unless on (workspace, job_id)
                      (
                        max by (workspace, job_id) (
                            (lakeflow_job_threshold{name="schedule_grace_seconds"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="runs"}
                        )
                      )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!="",paused!="true"})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobScheduleMissed",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: critical
      feed: runs
    annotations:
      summary: A scheduled run has not started.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} has missed a scheduled run{{ if ge $value 0.0 }} (due {{ $value | humanizeDuration }} ago){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Check Databricks' status page, and that the identity which the job runs as still exists. Any run that starts ends this alert.
      runbook_url: docs/runbook.md#lakeflowjobschedulemissed
  - alert: LakeflowJobDeadlineMissed
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, job_id) (
                              (
                                (
                                    (
                                      (
                                          lakeflow:complete{feed="runs"}
                                        - on (job, instance, workspace) group_right ()
                                          (lakeflow_job_success_due_timestamp_seconds)
                                      )
                                    )
                                  and on (job, instance, workspace, job_id, job_name)
                                    lakeflow_job_info == 1
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                        > on (workspace, job_id)
                          max by (workspace, job_id) (
                              (lakeflow_job_threshold{name="deadline_grace_seconds"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, job_id) (
                                  (
                                    (
                                        (
                                          (
                                              lakeflow:complete{feed="runs"}
                                            - on (job, instance, workspace) group_right ()
                                              (lakeflow_job_success_due_timestamp_seconds)
                                          )
                                        )
                                      and on (job, instance, workspace, job_id, job_name)
                                        lakeflow_job_info == 1
                                    )
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="deadline_grace_seconds"}))
                          )
                        unless on (workspace, job_id)
                          (
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="deadline_grace_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                          )
                      )
                  )
                and on (workspace, job_id)
                  (
                      ALERTS{alertname="LakeflowJobDeadlineMissed",alertstate="firing"}
                    or on (workspace, job_id)
                      (
                          (
                            (
                                (
                                    max by (workspace, job_id) (
                                        (
                                          (
                                              (
                                                (
                                                    lakeflow:complete{feed="runs"}
                                                  - on (job, instance, workspace) group_right ()
                                                    (lakeflow_job_success_due_timestamp_seconds)
                                                )
                                              )
                                            and on (job, instance, workspace, job_id, job_name)
                                              lakeflow_job_info == 1
                                          )
                                        )
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="runs"}
                                    )
                                  < on (workspace, job_id)
                                    max by (workspace, job_id) (
                                        (lakeflow_job_threshold{name="page_within_seconds"})
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="runs"}
                                    )
                                )
                              or
                                (
                                    (
                                        max by (workspace, job_id) (
                                            (
                                              (
                                                  (
                                                    (
                                                        lakeflow:complete{feed="runs"}
                                                      - on (job, instance, workspace) group_right ()
                                                        (lakeflow_job_success_due_timestamp_seconds)
                                                    )
                                                  )
                                                and on (job, instance, workspace, job_id, job_name)
                                                  lakeflow_job_info == 1
                                              )
                                            )
                                          unless on (job, instance, workspace)
                                            lakeflow:behind{feed="runs"}
                                        )
                                      <
                                        scalar(max(lakeflow:threshold{name="page_within_seconds"}))
                                    )
                                  unless on (workspace, job_id)
                                    (
                                      max by (workspace, job_id) (
                                          (lakeflow_job_threshold{name="page_within_seconds"})
                                        unless on (job, instance, workspace)
                                          lakeflow:behind{feed="runs"}
                                      )
                                    )
                                )
                            )
                          )
                        unless on (workspace, job_id)
                          (ALERTS{alertname="LakeflowJobDeadlineStillMissed",alertstate="firing"})
                      )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!="",paused!="true"})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobDeadlineMissed",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: critical
      feed: runs
    annotations:
      summary: A job has missed its deadline.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} has not succeeded by its deadline{{ if ge $value 0.0 }} ({{ $value | humanizeDuration }} late){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Tell those who wait for its data, then see whether the job is still running, has failed or never started. Only a success ends this alert.
      runbook_url: docs/runbook.md#lakeflowjobdeadlinemissed
  - alert: LakeflowJobDeadlineStillMissed
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, job_id) (
                              (
                                (
                                    (
                                      (
                                          lakeflow:complete{feed="runs"}
                                        - on (job, instance, workspace) group_right ()
                                          (lakeflow_job_success_due_timestamp_seconds)
                                      )
                                    )
                                  and on (job, instance, workspace, job_id, job_name)
                                    lakeflow_job_info == 1
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                        > on (workspace, job_id)
                          max by (workspace, job_id) (
                              (lakeflow_job_threshold{name="deadline_grace_seconds"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, job_id) (
                                  (
                                    (
                                        (
                                          (
                                              lakeflow:complete{feed="runs"}
                                            - on (job, instance, workspace) group_right ()
                                              (lakeflow_job_success_due_timestamp_seconds)
                                          )
                                        )
                                      and on (job, instance, workspace, job_id, job_name)
                                        lakeflow_job_info == 1
                                    )
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="deadline_grace_seconds"}))
                          )
                        unless on (workspace, job_id)
                          (
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="deadline_grace_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                          )
                      )
                  )
                unless on (workspace, job_id)
                  (ALERTS{alertname="LakeflowJobDeadlineMissed",alertstate="firing"})
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobDeadlineStillMissed",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
      feed: runs
    annotations:
      summary: A job missed its deadline long ago, or while paused.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} has not succeeded by its deadline{{ if ge $value 0.0 }} ({{ $value | humanizeDuration }} late){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Tell those who wait for its data, then see whether the job is still running, has failed or never started. Only a success ends this alert.
      runbook_url: docs/runbook.md#lakeflowjobdeadlinestillmissed
  - alert: LakeflowJobOverWarningLimit
    expr: |2-
        (
            (
                max by (workspace, job_id) (
                    (
                      (
                          lakeflow:complete{feed="runs"}
                        - on (job, instance, workspace) group_right ()
                          (
                              lakeflow_job_active_run_start_timestamp_seconds{state=~"pending|running|waiting|canceling"}
                            and
                              lakeflow_job_active_runs > 0
                          )
                      )
                    )
                  unless on (job, instance, workspace)
                    lakeflow:behind{feed="runs"}
                )
              > on (workspace, job_id)
                max by (workspace, job_id) (
                    (lakeflow_job_duration_limit_seconds{kind="warning"})
                  unless on (job, instance, workspace)
                    lakeflow:behind{feed="runs"}
                )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobOverWarningLimit",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
      feed: runs
    annotations:
      summary: A run has passed its job's duration warning.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} is running past its warning limit{{ if ge $value 0.0 }} (for {{ $value | humanizeDuration }}){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: On the Job dashboard, see which task is active, and whether its time goes to set-up or to execution.
      runbook_url: docs/runbook.md#lakeflowjoboverwarninglimit
  - alert: LakeflowJobFarOverBaseline
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, job_id) (
                              (
                                (
                                    lakeflow:complete{feed="runs"}
                                  - on (job, instance, workspace) group_right ()
                                    (
                                        lakeflow_job_active_run_start_timestamp_seconds{state=~"pending|running|waiting|canceling"}
                                      and
                                        lakeflow_job_active_runs > 0
                                    )
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                        > on (workspace, job_id)
                          max by (workspace, job_id) (
                              (lakeflow_job_threshold{name="slow_run_min_seconds"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, job_id) (
                                  (
                                    (
                                        lakeflow:complete{feed="runs"}
                                      - on (job, instance, workspace) group_right ()
                                        (
                                            lakeflow_job_active_run_start_timestamp_seconds{state=~"pending|running|waiting|canceling"}
                                          and
                                            lakeflow_job_active_runs > 0
                                        )
                                    )
                                  )
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="slow_run_min_seconds"}))
                          )
                        unless on (workspace, job_id)
                          (
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="slow_run_min_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                          )
                      )
                  )
                and on (workspace, job_id)
                  (
                    (
                        (
                            (
                                max by (workspace, job_id) (
                                    (
                                      (
                                          lakeflow:complete{feed="runs"}
                                        - on (job, instance, workspace) group_right ()
                                          (
                                              lakeflow_job_active_run_start_timestamp_seconds{state=~"pending|running|waiting|canceling"}
                                            and
                                              lakeflow_job_active_runs > 0
                                          )
                                      )
                                    )
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="runs"}
                                )
                              / on (workspace, job_id)
                                max by (workspace, job_id) (
                                    (lakeflow_job_duration_baseline_seconds{stat="p95"})
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="runs"}
                                )
                            )
                          > on (workspace, job_id)
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="baseline_factor"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                        )
                      or
                        (
                            (
                                (
                                    max by (workspace, job_id) (
                                        (
                                          (
                                              lakeflow:complete{feed="runs"}
                                            - on (job, instance, workspace) group_right ()
                                              (
                                                  lakeflow_job_active_run_start_timestamp_seconds{state=~"pending|running|waiting|canceling"}
                                                and
                                                  lakeflow_job_active_runs > 0
                                              )
                                          )
                                        )
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="runs"}
                                    )
                                  / on (workspace, job_id)
                                    max by (workspace, job_id) (
                                        (lakeflow_job_duration_baseline_seconds{stat="p95"})
                                      unless on (job, instance, workspace)
                                        lakeflow:behind{feed="runs"}
                                    )
                                )
                              >
                                scalar(max(lakeflow:threshold{name="baseline_factor"}))
                            )
                          unless on (workspace, job_id)
                            (
                              max by (workspace, job_id) (
                                  (lakeflow_job_threshold{name="baseline_factor"})
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            )
                        )
                    )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobFarOverBaseline",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
      feed: runs
    annotations:
      summary: A run is taking far longer than the job's recent runs.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} is running far longer than usual{{ if ge $value 0.0 }} (for {{ $value | humanizeDuration }}){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: 'On the Job dashboard, compare rows read with earlier runs: more data, or the same data more slowly?'
      runbook_url: docs/runbook.md#lakeflowjobfaroverbaseline
  - alert: LakeflowJobStuckInQueue
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, job_id) (
                          (
                            (
                                lakeflow:complete{feed="runs"}
                              - on (job, instance, workspace) group_right ()
                                (lakeflow_job_active_run_start_timestamp_seconds{state=~"queued"} and lakeflow_job_active_runs > 0)
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="runs"}
                      )
                    > on (workspace, job_id)
                      max by (workspace, job_id) (
                          (lakeflow_job_threshold{name="queue_seconds"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="runs"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, job_id) (
                              (
                                (
                                    lakeflow:complete{feed="runs"}
                                  - on (job, instance, workspace) group_right ()
                                    (lakeflow_job_active_run_start_timestamp_seconds{state=~"queued"} and lakeflow_job_active_runs > 0)
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="queue_seconds"}))
                      )
                    unless on (workspace, job_id)
                      (
                        max by (workspace, job_id) (
                            (lakeflow_job_threshold{name="queue_seconds"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="runs"}
                        )
                      )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobStuckInQueue",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
      feed: runs
    annotations:
      summary: A run has been queued for long.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} has a run in the queue{{ with printf `lakeflow_job_queued_runs{workspace=%[1]q,job_id=%[2]q} > 0` $labels.workspace $labels.job_id | query }} with the reason {{ first . | label "reason" }}{{ end }}{{ if ge $value 0.0 }} (for {{ $value | humanizeDuration }}){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: An earlier run of the job may be stuck, or the workspace may be at its limit of active runs.
      runbook_url: docs/runbook.md#lakeflowjobstuckinqueue
  - alert: LakeflowJobContinuousNotRunning
    expr: |2-
        (
            (
              (
                    max by (workspace, job_id) (
                        (lakeflow_job_info{paused="false",trigger="continuous"} == 1)
                      unless on (job, instance, workspace)
                        lakeflow:behind{feed="runs"}
                    )
                  unless on (workspace, job_id)
                    (((lakeflow_job_active_runs > 0) unless on (job, instance, workspace) lakeflow:behind{feed="runs"}))
                unless on (workspace, job_id)
                  (
                    max by (workspace, job_id) (
                        (lakeflow_job_consecutive_failures > 0)
                      unless on (job, instance, workspace)
                        lakeflow:behind{feed="runs"}
                    )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!="",paused!="true"})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobContinuousNotRunning",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    for: 10m
    labels:
      severity: critical
      feed: runs
    annotations:
      summary: A continuous job has no active run.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} should run all the time, but has had no run for 10 minutes.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Start the job, or pause it if it is meant to be stopped.
      runbook_url: docs/runbook.md#lakeflowjobcontinuousnotrunning
  - alert: LakeflowJobStreamOverLimit
    expr: |2-
        (
            (
              max by (workspace, job_id) (
                  (
                          (
                                (
                                    max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes)
                                  / on (job, instance, workspace, job_id, task_key) group_left ()
                                    max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_bytes)
                                )
                              >
                                1
                            or
                                  max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes)
                                / on (job, instance, workspace, job_id) group_left ()
                                  max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_bytes{task_key=""})
                              >
                                1
                          )
                        or
                          (
                                (
                                    max by (job, instance, workspace, job_id, task_key, stream) (
                                      lakeflow_stream_partition_backlog_records or lakeflow_stream_backlog_records
                                    )
                                  / on (job, instance, workspace, job_id, task_key) group_left ()
                                    max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_records)
                                )
                              >
                                1
                            or
                                  max by (job, instance, workspace, job_id, task_key, stream) (
                                    lakeflow_stream_partition_backlog_records or lakeflow_stream_backlog_records
                                  )
                                / on (job, instance, workspace, job_id) group_left ()
                                  max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_records{task_key=""})
                              >
                                1
                          )
                      or
                        (
                              (
                                  max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_files)
                                / on (job, instance, workspace, job_id, task_key) group_left ()
                                  max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_files)
                              )
                            >
                              1
                          or
                                max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_files)
                              / on (job, instance, workspace, job_id) group_left ()
                                max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_files{task_key=""})
                            >
                              1
                        )
                    or
                      (
                            (
                                max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_seconds)
                              / on (job, instance, workspace, job_id, task_key) group_left ()
                                max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_seconds)
                            )
                          >
                            1
                        or
                              max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_seconds)
                            / on (job, instance, workspace, job_id) group_left ()
                              max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_seconds{task_key=""})
                          >
                            1
                      )
                  )
                unless on (job, instance, workspace)
                  lakeflow:behind{feed="streams"}
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!="",paused!="true"})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobStreamOverLimit",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    for: 10m
    keep_firing_for: 5m
    labels:
      severity: critical
    annotations:
      summary: A stream's backlog is over the health rule of its job or task.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} is over its backlog limit{{ with printf `topk(1, ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_bytes{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_bytes{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1) or ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_partition_backlog_records{workspace=%[1]q,job_id=%[2]q} or lakeflow_stream_backlog_records{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_records{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_partition_backlog_records{workspace=%[1]q,job_id=%[2]q} or lakeflow_stream_backlog_records{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_records{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1) or ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_files{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_files{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_files{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_files{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1) or ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_seconds{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_seconds{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_seconds{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_seconds{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1))` $labels.workspace $labels.job_id | query }} in stream {{ first . | label "stream" }}{{ with first . | label "task_key" }} of task {{ . }}{{ end }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | printf "%.1f" }} times the limit){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      task: '{{ with printf `topk(1, ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_bytes{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_bytes{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1) or ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_partition_backlog_records{workspace=%[1]q,job_id=%[2]q} or lakeflow_stream_backlog_records{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_records{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_partition_backlog_records{workspace=%[1]q,job_id=%[2]q} or lakeflow_stream_backlog_records{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_records{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1) or ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_files{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_files{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_files{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_files{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1) or ((max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_seconds{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id, task_key) group_left () max by (job, instance, workspace, job_id, task_key) (lakeflow_stream_backlog_limit_seconds{workspace=%[1]q,job_id=%[2]q})) > 1 or max by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_seconds{workspace=%[1]q,job_id=%[2]q}) / on (job, instance, workspace, job_id) group_left () max by (job, instance, workspace, job_id) (lakeflow_stream_backlog_limit_seconds{workspace=%[1]q,job_id=%[2]q,task_key=""}) > 1))` $labels.workspace $labels.job_id | query }}{{ first . | label "task_key" }}{{ end }}'
      action: The Job streams dashboard shows which source it is, and whether the stream runs. If it does, raise its limit per batch or give it more compute. After a crash this alert lasts until the stream has run again.
      runbook_url: docs/runbook.md#lakeflowjobstreamoverlimit
  - alert: LakeflowJobStreamBacklogHigh
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, job_id) (
                              (sum by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes))
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="streams"}
                          )
                        > on (workspace, job_id)
                          max by (workspace, job_id) (
                              (lakeflow_job_threshold{name="backlog_bytes"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="streams"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, job_id) (
                                  (sum by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes))
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="streams"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="backlog_bytes"}))
                          )
                        unless on (workspace, job_id)
                          (
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="backlog_bytes"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="streams"}
                            )
                          )
                      )
                  )
                unless on (workspace, job_id)
                  (lakeflow_stream_backlog_limit_bytes)
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobStreamBacklogHigh",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    for: 15m
    labels:
      severity: warning
      feed: streams
    annotations:
      summary: A stream has a large backlog, and its job has no health rule on bytes.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} has a large backlog{{ with printf `topk(1, sum by (job, instance, workspace, job_id, task_key, stream) (lakeflow_stream_backlog_bytes{workspace=%[1]q,job_id=%[2]q}))` $labels.workspace $labels.job_id | query }} in stream {{ first . | label "stream" }}{{ with first . | label "task_key" }} of task {{ . }}{{ end }}{{ end }}{{ if ge $value 0.0 }} ({{ $value | humanize }}B){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: The Job streams dashboard shows which source it is, and whether the stream runs. If it does, raise its limit per batch or give it more compute.
      runbook_url: docs/runbook.md#lakeflowjobstreambackloghigh
  - alert: LakeflowJobStreamStalled
    expr: |2-
        (
            (
              (
                  (
                      max by (workspace, job_id) (
                          (
                            (
                                lakeflow:complete{feed="streams"}
                              - on (job, instance, workspace) group_right ()
                                (
                                    lakeflow_stream_last_progress_timestamp_seconds
                                  and on (job, instance, workspace, job_id, task_key, stream)
                                    lakeflow_stream_active == 1
                                )
                            )
                          )
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="streams"}
                      )
                    > on (workspace, job_id)
                      max by (workspace, job_id) (
                          (lakeflow_job_threshold{name="silence_seconds"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="streams"}
                      )
                  )
                or
                  (
                      (
                          max by (workspace, job_id) (
                              (
                                (
                                    lakeflow:complete{feed="streams"}
                                  - on (job, instance, workspace) group_right ()
                                    (
                                        lakeflow_stream_last_progress_timestamp_seconds
                                      and on (job, instance, workspace, job_id, task_key, stream)
                                        lakeflow_stream_active == 1
                                    )
                                )
                              )
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="streams"}
                          )
                        >
                          scalar(max(lakeflow:threshold{name="silence_seconds"}))
                      )
                    unless on (workspace, job_id)
                      (
                        max by (workspace, job_id) (
                            (lakeflow_job_threshold{name="silence_seconds"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="streams"}
                        )
                      )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobStreamStalled",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
      feed: streams
    annotations:
      summary: A stream has neither finished a batch nor been idle, while its task goes on.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} has stalled{{ with printf `bottomk(1, lakeflow_stream_last_progress_timestamp_seconds{workspace=%[1]q,job_id=%[2]q} and on (job, instance, workspace, job_id, task_key, stream) lakeflow_stream_active{workspace=%[1]q,job_id=%[2]q} == 1)` $labels.workspace $labels.job_id | query }} in stream {{ first . | label "stream" }}{{ with first . | label "task_key" }} of task {{ . }}{{ end }}{{ end }}{{ if ge $value 0.0 }} (for {{ $value | humanizeDuration }}){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: 'Look at the stream''s current batch in the Spark UI: it may be very large, or blocked on its source or sink. If it works, see in the task''s log whether the listener can write.'
      runbook_url: docs/runbook.md#lakeflowjobstreamstalled
  - alert: LakeflowJobStreamCrashed
    expr: |2-
        (
            (
              (
                  max by (workspace, job_id) (
                    (lakeflow_stream_crashed == 1) unless on (job, instance, workspace) lakeflow:behind{feed="streams"}
                  )
                unless on (workspace, job_id)
                  (
                    max by (workspace, job_id) (
                        (lakeflow_job_consecutive_failures > 0)
                      unless on (job, instance, workspace)
                        lakeflow:behind{feed="runs"}
                    )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobStreamCrashed",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A stream has failed, but its job has not.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} goes on after a failure{{ with printf `lakeflow_stream_crashed{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }} in stream {{ first . | label "stream" }}{{ with first . | label "task_key" }} of task {{ . }}{{ end }}{{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: Read the stream's error in the task's log, and start the task again. With spark.streams.awaitAnyTermination(), such a failure would fail the task.
      runbook_url: docs/runbook.md#lakeflowjobstreamcrashed
  - alert: LakeflowExporterAbsent
    expr: |2-
        (group by (workspace) (last_over_time(lakeflow_up[1d])) unless on (workspace) lakeflow_up)
      or
        absent_over_time(lakeflow_up[1d])
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No metrics come from the exporter.
      description: No metrics have come{{ with $labels.workspace }} for {{ . }}{{ end }} for over 5 minutes, so no failure can page.
      action: Check that the exporter runs, and that it is scraped or can push. After a workspace is removed on purpose, this alert ends by itself in a day.
      runbook_url: docs/runbook.md#lakeflowexporterabsent
  - alert: LakeflowWorkspaceDown
    expr: max by (workspace) (lakeflow_up) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The exporter cannot read a workspace.
      description: '{{ $labels.workspace }} has not answered, or has refused the credentials, for 5 minutes.'
      action: The exporter's status page and log give the cause. Most often a token has expired.
      runbook_url: docs/runbook.md#lakeflowworkspacedown
  - alert: LakeflowFeedStale
    expr: |2-
        (
              time()
            -
              max by (workspace, feed) (
                lakeflow_exporter_feed_last_success_timestamp_seconds{feed!~"run_history|event_history|pipeline_settings|event_table|query_table"}
              )
          >
                scalar(max(lakeflow:threshold{name="stale_after_intervals"}))
              *
                max by (workspace, feed) (lakeflow_exporter_feed_interval_seconds)
            +
              120
        )
      or
        max by (workspace, feed) (lakeflow_exporter_feed_up) == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: One of the exporter's feeds has fallen behind.
      description: The {{ $labels.feed }} feed of {{ $labels.workspace }} is behind or failing, so its metrics are old.
      action: 'The exporter''s status page gives the feed''s last error. If it has none, the feed lacks requests: raise max_requests_per_second, or exclude objects.'
      runbook_url: docs/runbook.md#lakeflowfeedstale
  - alert: LakeflowExporterThrottled
    expr: |2-
        max by (workspace) (
            sum by (job, instance, workspace) (rate(lakeflow_exporter_api_requests_total{code="429"}[15m]))
          /
            sum by (job, instance, workspace) (rate(lakeflow_exporter_api_requests_total[15m]))
        )
      >
        scalar(max(lakeflow:threshold{name="throttled_ratio"}))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Databricks throttles the exporter.
      description: '{{ $labels.workspace }} refuses {{ $value | humanizePercentage }} of the exporter''s requests with 429.'
      action: Every client of the workspace shares its limits. Lower max_requests_per_second, or find the other client.
      runbook_url: docs/runbook.md#lakeflowexporterthrottled
  - alert: LakeflowExporterRefusingSeries
    expr: max by (instance) (increase(lakeflow_exporter_series_refused_total[1h])) > 0
    labels:
      severity: warning
    annotations:
      summary: The exporter has reached its limit of series.
      description: '{{ $labels.instance }} refuses new series, so some objects lack metrics.'
      action: Raise max_series, or leave out objects or metrics that nobody needs.
      runbook_url: docs/runbook.md#lakeflowexporterrefusingseries
  - alert: LakeflowStateNotSaved
    expr: max by (instance, workspace) (lakeflow_exporter_state_saved) == 0
    labels:
      severity: warning
    annotations:
      summary: The exporter cannot write its state file.
      description: '{{ $labels.instance }} holds the state of {{ $labels.workspace }} in memory only.'
      action: Free its disk; it tries again every 10 minutes. Metrics go on meanwhile. After a restart the counters would fall to the last saved state and catch up, which rate() takes for new events.
      runbook_url: docs/runbook.md#lakeflowstatenotsaved
  - alert: LakeflowObjectsVanished
    expr: |2-
          max by (workspace, kind) (lakeflow_exporter_objects{visible="true"})
        /
          (max by (workspace, kind) (max_over_time(lakeflow_exporter_objects{visible="true"}[6h])) > 0)
      <
        scalar(max(lakeflow:threshold{name="visible_objects_ratio"}))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The exporter sees far fewer jobs or pipelines than it did.
      description: The exporter sees only {{ $value | humanizePercentage }} of the {{ $labels.kind }}s that it saw in {{ $labels.workspace }} within 6 hours.
      action: Unless they were deleted, the exporter's identity has lost CAN_VIEW on them, and their failures cannot page.
      runbook_url: docs/runbook.md#lakeflowobjectsvanished
- name: lakeflow-trends
  interval: 2m
  rules:
  - alert: LakeflowJobFailureRateHigh
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, job_id) (
                            sum by (job, instance, workspace, job_id) (
                              increase(lakeflow_job_runs_total{result=~"failed|timed_out"}[1d])
                            )
                          )
                        /
                          (
                              max by (workspace, job_id) (
                                sum by (job, instance, workspace, job_id) (
                                  increase(lakeflow_job_runs_total{result!~"skipped|canceled"}[1d])
                                )
                              )
                            >=
                              scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                          )
                      )
                    > on (workspace, job_id)
                      max by (workspace, job_id) (
                          (lakeflow_job_threshold{name="failure_ratio"})
                        unless on (job, instance, workspace)
                          lakeflow:behind{feed="runs"}
                      )
                  )
                or
                  (
                      (
                          (
                              max by (workspace, job_id) (
                                sum by (job, instance, workspace, job_id) (
                                  increase(lakeflow_job_runs_total{result=~"failed|timed_out"}[1d])
                                )
                              )
                            /
                              (
                                  max by (workspace, job_id) (
                                    sum by (job, instance, workspace, job_id) (
                                      increase(lakeflow_job_runs_total{result!~"skipped|canceled"}[1d])
                                    )
                                  )
                                >=
                                  scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                              )
                          )
                        >
                          scalar(max(lakeflow:threshold{name="failure_ratio"}))
                      )
                    unless on (workspace, job_id)
                      (
                        max by (workspace, job_id) (
                            (lakeflow_job_threshold{name="failure_ratio"})
                          unless on (job, instance, workspace)
                            lakeflow:behind{feed="runs"}
                        )
                      )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobFailureRateHigh",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
    annotations:
      summary: Many of a job's runs failed in the last day.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} fails often{{ if ge $value 0.0 }} ({{ $value | humanizePercentage }} of the last day's runs){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: On the Job dashboard, see whether it is always the same task and code. If the cause passes by itself, give that task retries.
      runbook_url: docs/runbook.md#lakeflowjobfailureratehigh
  - alert: LakeflowJobGettingSlower
    expr: |2-
        (
            (
              (
                  (
                      (
                          (
                              (
                                  max by (workspace, job_id) (
                                    sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_sum[1w]))
                                  )
                                /
                                  (
                                      max by (workspace, job_id) (
                                        sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_count[1w]))
                                      )
                                    >=
                                      scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                                  )
                              )
                            /
                              (
                                  max by (workspace, job_id) (
                                    sum by (job, instance, workspace, job_id) (
                                      increase(lakeflow_job_run_duration_seconds_sum[1w] offset 1w)
                                    )
                                  )
                                /
                                  (
                                      max by (workspace, job_id) (
                                        sum by (job, instance, workspace, job_id) (
                                          increase(lakeflow_job_run_duration_seconds_count[1w] offset 1w)
                                        )
                                      )
                                    >=
                                      scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                                  )
                              )
                          )
                        > on (workspace, job_id)
                          max by (workspace, job_id) (
                              (lakeflow_job_threshold{name="weekly_slowdown_factor"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                      )
                    or
                      (
                          (
                              (
                                  (
                                      max by (workspace, job_id) (
                                        sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_sum[1w]))
                                      )
                                    /
                                      (
                                          max by (workspace, job_id) (
                                            sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_count[1w]))
                                          )
                                        >=
                                          scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                                      )
                                  )
                                /
                                  (
                                      max by (workspace, job_id) (
                                        sum by (job, instance, workspace, job_id) (
                                          increase(lakeflow_job_run_duration_seconds_sum[1w] offset 1w)
                                        )
                                      )
                                    /
                                      (
                                          max by (workspace, job_id) (
                                            sum by (job, instance, workspace, job_id) (
                                              increase(lakeflow_job_run_duration_seconds_count[1w] offset 1w)
                                            )
                                          )
                                        >=
                                          scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                                      )
                                  )
                              )
                            >
                              scalar(max(lakeflow:threshold{name="weekly_slowdown_factor"}))
                          )
                        unless on (workspace, job_id)
                          (
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="weekly_slowdown_factor"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                          )
                      )
                  )
                and on (workspace, job_id)
                  (
                    (
                        (
                            (
                                max by (workspace, job_id) (
                                  sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_sum[1w]))
                                )
                              /
                                (
                                    max by (workspace, job_id) (
                                      sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_count[1w]))
                                    )
                                  >=
                                    scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                                )
                            )
                          > on (workspace, job_id)
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="slow_run_min_seconds"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                        )
                      or
                        (
                            (
                                (
                                    max by (workspace, job_id) (
                                      sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_sum[1w]))
                                    )
                                  /
                                    (
                                        max by (workspace, job_id) (
                                          sum by (job, instance, workspace, job_id) (increase(lakeflow_job_run_duration_seconds_count[1w]))
                                        )
                                      >=
                                        scalar(max(lakeflow:threshold{name="trend_min_runs"}))
                                    )
                                )
                              >
                                scalar(max(lakeflow:threshold{name="slow_run_min_seconds"}))
                            )
                          unless on (workspace, job_id)
                            (
                              max by (workspace, job_id) (
                                  (lakeflow_job_threshold{name="slow_run_min_seconds"})
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            )
                        )
                    )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobGettingSlower",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: info
    annotations:
      summary: A job's runs take longer this week than last week.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} is getting slower{{ if ge $value 0.0 }} ({{ $value | printf "%.1f" }} times last week's mean){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: On the Job dashboard, find the task that grows, and whether its rows grow with it.
      runbook_url: docs/runbook.md#lakeflowjobgettingslower
  - alert: LakeflowJobRunCostHigh
    expr: |2-
        (
            (
              (
                  (
                      (
                          max by (workspace, job_id) (
                              (lakeflow_job_last_run_list_cost_usd / (lakeflow_job_run_list_cost_baseline_usd > 0))
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                        > on (workspace, job_id)
                          max by (workspace, job_id) (
                              (lakeflow_job_threshold{name="run_cost_factor"})
                            unless on (job, instance, workspace)
                              lakeflow:behind{feed="runs"}
                          )
                      )
                    or
                      (
                          (
                              max by (workspace, job_id) (
                                  (lakeflow_job_last_run_list_cost_usd / (lakeflow_job_run_list_cost_baseline_usd > 0))
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            >
                              scalar(max(lakeflow:threshold{name="run_cost_factor"}))
                          )
                        unless on (workspace, job_id)
                          (
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="run_cost_factor"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                          )
                      )
                  )
                and on (workspace, job_id)
                  (
                    (
                        (
                            max by (workspace, job_id) (
                                (lakeflow_job_last_run_list_cost_usd - lakeflow_job_run_list_cost_baseline_usd)
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                          > on (workspace, job_id)
                            max by (workspace, job_id) (
                                (lakeflow_job_threshold{name="run_cost_min_usd"})
                              unless on (job, instance, workspace)
                                lakeflow:behind{feed="runs"}
                            )
                        )
                      or
                        (
                            (
                                max by (workspace, job_id) (
                                    (lakeflow_job_last_run_list_cost_usd - lakeflow_job_run_list_cost_baseline_usd)
                                  unless on (job, instance, workspace)
                                    lakeflow:behind{feed="runs"}
                                )
                              >
                                scalar(max(lakeflow:threshold{name="run_cost_min_usd"}))
                            )
                          unless on (workspace, job_id)
                            (
                              max by (workspace, job_id) (
                                  (lakeflow_job_threshold{name="run_cost_min_usd"})
                                unless on (job, instance, workspace)
                                  lakeflow:behind{feed="runs"}
                              )
                            )
                        )
                    )
                  )
              )
            )
          * on (workspace, job_id) group_right ()
            max without (paused) (lakeflow:object{job_id!=""})
        )
      or on (workspace, job_id)
        (
            (
                -max without (alertname, alertstate, severity, feed) (
                  ALERTS{alertname="LakeflowJobRunCostHigh",alertstate="firing"}
                )
              unless on (workspace, job_id)
                (lakeflow:job_known)
            )
          and on (workspace, job_id)
            (last_over_time(lakeflow:job_known[1h]))
        )
    labels:
      severity: warning
    annotations:
      summary: A job's newest billed run cost far more than its usual run.
      description: Job {{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }} in {{ $labels.workspace }} had an expensive run{{ if ge $value 0.0 }} ({{ $value | printf "%.1f" }} times its usual cost){{ end }}.
      name: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "job_name" }}{{ else }}{{ $labels.job_id }}{{ end }}'
      link: '{{ with printf `lakeflow_job_info{workspace=%[1]q,job_id=%[2]q} == 1` $labels.workspace $labels.job_id | query }}{{ first . | label "url" }}{{ end }}'
      action: 'Billing is hours behind, so look at the last day''s runs: did one take longer, read more, or get a larger cluster? A run of usual cost ends this alert.'
      runbook_url: docs/runbook.md#lakeflowjobruncosthigh
  - alert: LakeflowWorkspaceSpendJump
    expr: |2-
        (
              max by (workspace) (
                sum by (job, instance, workspace) (lakeflow_workspace_list_cost_usd{window="1d"})
              )
            -
              (
                  (
                      max by (workspace) (
                        sum by (job, instance, workspace) (lakeflow_workspace_list_cost_usd{window="7d"})
                      )
                    -
                      max by (workspace) (
                        sum by (job, instance, workspace) (lakeflow_workspace_list_cost_usd{window="1d"})
                      )
                  )
                /
                  6
              )
          >
            scalar(max(lakeflow:threshold{name="spend_jump_min_usd"}))
        )
      and
          max by (workspace) (
            sum by (job, instance, workspace) (lakeflow_workspace_list_cost_usd{window="1d"})
          )
        >
            scalar(max(lakeflow:threshold{name="spend_jump_factor"}))
          *
            (
                (
                    max by (workspace) (
                      sum by (job, instance, workspace) (lakeflow_workspace_list_cost_usd{window="7d"})
                    )
                  -
                    max by (workspace) (
                      sum by (job, instance, workspace) (lakeflow_workspace_list_cost_usd{window="1d"})
                    )
                )
              /
                6
            )
    labels:
      severity: warning
    annotations:
      summary: A workspace spent far more yesterday than on the days before.
      description: '{{ $labels.workspace }} spent ${{ $value | printf "%.0f" }} more yesterday (UTC), at list price, than on an average day of the six before.'
      action: The Cost dashboard shows which SKU grew, and whether a job or pipeline or shared compute used it.
      runbook_url: docs/runbook.md#lakeflowworkspacespendjump
