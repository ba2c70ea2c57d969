# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a restart is quiet, and a dead or wedged member is not
    interval: 1m
    input_series:
      - {series: 'up{job="cohort",instance="a"}', values: 1 0 1 1 0 0 0}
      - {series: 'up{job="cohort",instance="b"}', values: 1x6}
      - {series: 'cohort_live{job="cohort",instance="b"}', values: 1 1 1 1 0 0 0}
    alert_rule_test:
      - {alertname: CohortMemberDown, eval_time: 1m}
      - alertname: CohortMemberDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: cohort, instance: a}
            exp_annotations: {summary: "a is down or wedged. Restart it: no config can change without it."}
          - exp_labels: {severity: critical, job: cohort, instance: b}
            exp_annotations: {summary: "b is down or wedged. Restart it: no config can change without it."}
  - name: an election is quiet
    interval: 1m
    input_series:
      - {series: 'cohort_quorum{job="cohort",instance="a"}', values: 1 0 1 0 0 0}
    alert_rule_test:
      - {alertname: CohortNoQuorum, eval_time: 1m}
      - alertname: CohortNoQuorum
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: cohort, instance: a}
            exp_annotations: {summary: "a cannot reach a majority. Check the other members and the peer port."}
  - name: a failing disk
    interval: 1m
    input_series:
      - {series: 'cohort_storage_failing{job="cohort",instance="a"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: CohortStorageFailing, eval_time: 1m}
      - alertname: CohortStorageFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: cohort, instance: a}
            exp_annotations: {summary: "a cannot write to its data directory. Deep health has the cause."}
  - name: a standby or stopped member is not down
    interval: 1m
    input_series:
      - {series: 'cohort_session_ready{job="cohort",instance="a",session="s"}', values: 0x5}
      - {series: 'cohort_session_standby{job="cohort",instance="a",session="s"}', values: 0x5}
      - {series: 'cohort_running{job="cohort",instance="a"}', values: 1x5}
      - {series: 'cohort_session_ready{job="cohort",instance="standby",session="s"}', values: 0x5}
      - {series: 'cohort_session_standby{job="cohort",instance="standby",session="s"}', values: 1x5}
      - {series: 'cohort_running{job="cohort",instance="standby"}', values: 1x5}
      - {series: 'cohort_session_ready{job="cohort",instance="stopped",session="s"}', values: 0x5}
      - {series: 'cohort_session_standby{job="cohort",instance="stopped",session="s"}', values: 0x5}
      - {series: 'cohort_running{job="cohort",instance="stopped"}', values: 0x5}
    alert_rule_test:
      - {alertname: CohortSessionDown, eval_time: 1m}
      - alertname: CohortSessionDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: cohort, instance: a, session: s}
            exp_annotations: {summary: "Session s on a is not connected and subscribed. Deep health has its last error."}
  - name: a stall that lasts
    interval: 1m
    input_series:
      - {series: 'cohort_route_stalled{job="cohort",instance="a",route="r"}', values: 0 1 0 1 1}
    alert_rule_test:
      - {alertname: CohortRouteStalled, eval_time: 1m}
      - alertname: CohortRouteStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: cohort, instance: a, route: r}
            exp_annotations: {summary: "Route r on a holds messages and moves none. Check its destination before the source's queue overflows."}
  - name: a full DLQ
    interval: 1m
    input_series:
      - {series: 'cohort_dlq_blocked{job="cohort",instance="a"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: CohortDeadLettersBlocked, eval_time: 1m}
      - alertname: CohortDeadLettersBlocked
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: cohort, instance: a}
            exp_annotations: {summary: "a cannot store dead letters, so their sources wait. Make room in the DLQ, or restore the quorum."}
  - name: members' counts of the DLQ are not added up
    interval: 1m
    input_series:
      - {series: 'cohort_dlq_messages{job="cohort",instance="a"}', values: 0x6 3x6}
      - {series: 'cohort_dlq_messages{job="cohort",instance="b"}', values: 0x6 3x6}
    alert_rule_test:
      - {alertname: CohortDeadLetters, eval_time: 6m}
      - alertname: CohortDeadLetters
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort}
            exp_annotations: {summary: "The DLQ of cohort holds 3 messages. Redrive or delete them."}
  - name: an outbox that shrinks is quiet
    interval: 1m
    input_series:
      - {series: 'cohort_route_outbox_messages{job="cohort",instance="a",route="growing"}', values: 200+50x15}
      - {series: 'cohort_route_outbox_messages{job="cohort",instance="a",route="full"}', values: 10000x15}
      - {series: 'cohort_route_outbox_messages{job="cohort",instance="a",route="draining"}', values: 9000-50x15}
    alert_rule_test:
      - {alertname: CohortOutboxGrowing, eval_time: 5m}
      - alertname: CohortOutboxGrowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort, route: growing}
            exp_annotations: {summary: "The outbox of route growing is not draining. Check its destination."}
          - exp_labels: {severity: warning, job: cohort, route: full}
            exp_annotations: {summary: "The outbox of route full is not draining. Check its destination."}
  - name: old drops are quiet
    interval: 1m
    input_series:
      - {series: 'cohort_session_shed_total{job="cohort",instance="a",session="s"}', values: 4x5 9}
    alert_rule_test:
      - {alertname: CohortMessagesShed, eval_time: 5m}
      - alertname: CohortMessagesShed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort, instance: a, session: s}
            exp_annotations: {summary: "Session s on a drops QoS 0 messages for lack of memory."}
  - name: the first failure and the next both count, and old ones do not
    interval: 1m
    input_series:
      - {series: 'cohort_rollout_generation{job="cohort",instance="a"}', values: 3x19 6x20}
      - {series: 'cohort_rollouts_resolved_total{job="cohort",instance="a",outcome="aborted",reason="nack"}', values: 1x19 2x20}
      - {series: 'cohort_rollouts_resolved_total{job="cohort",instance="a",outcome="reverted",reason="operator"}', values: _x20 1x20}
      - {series: 'cohort_rollouts_resolved_total{job="cohort",instance="a",outcome="confirmed"}', values: 1x19 2x20}
    alert_rule_test:
      - {alertname: CohortRolloutFailed, eval_time: 5m}
      - {alertname: CohortRolloutFailed, eval_time: 18m}
      - {alertname: CohortRolloutFailed, eval_time: 38m}
      - alertname: CohortRolloutFailed
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort, outcome: aborted}
            exp_annotations: {summary: "A rollout of cohort was aborted. 'cohort status' says why."}
          - exp_labels: {severity: warning, job: cohort, outcome: reverted}
            exp_annotations: {summary: "A rollout of cohort was reverted. 'cohort status' says why."}
  - name: a member that stays behind
    interval: 1m
    input_series:
      - {series: 'cohort_config_running_version{job="cohort",instance="a"}', values: 1 2 2 3x3}
      - {series: 'cohort_config_running_version{job="cohort",instance="b"}', values: 1 1 2x4}
    alert_rule_test:
      - {alertname: CohortVersionsDiffer, eval_time: 1m}
      - alertname: CohortVersionsDiffer
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort}
            exp_annotations: {summary: "Members of cohort run different config versions."}
  - name: a config that stays degraded
    interval: 1m
    input_series:
      - {series: 'cohort_config_degraded{job="cohort",instance="a"}', values: 1x16}
    alert_rule_test:
      - {alertname: CohortConfigDegraded, eval_time: 10m}
      - alertname: CohortConfigDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort, instance: a}
            exp_annotations: {summary: "a does not serve the config that it should. See config_watch.reason in deep health."}
  - name: a mistyped key is quiet
    interval: 1m
    input_series:
      - {series: 'cohort_api_calls_total{job="cohort",instance="a",action="auth.failure",outcome="failure"}', values: 0 1x4 6}
      - {series: 'cohort_api_calls_total{job="cohort",instance="a",action="auth.throttled",outcome="failure"}', values: 0x5 40}
      - {series: 'cohort_api_calls_total{job="cohort",instance="a",action="config.read",outcome="success"}', values: 0+100x6}
    alert_rule_test:
      - {alertname: CohortKeysRefused, eval_time: 4m}
      - alertname: CohortKeysRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort, instance: a}
            exp_annotations: {summary: "a is refusing many API keys. The audit log has the addresses."}
  - name: a week before the end
    interval: 1m
    input_series:
      - {series: 'cohort_http_certificate_expiry_timestamp_seconds{job="cohort",instance="a"}', values: 605100x10}
    alert_rule_test:
      - {alertname: CohortCertificateExpiring, eval_time: 4m}
      - alertname: CohortCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cohort, instance: a}
            exp_annotations: {summary: "The HTTP certificate of a expires within a week. Replace its files; no restart is needed."}
