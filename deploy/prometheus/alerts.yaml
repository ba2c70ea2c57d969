# Alerts for members scraped at their monitor listeners, with one job for each
# cohort. The job's name must start with "cohort".
groups:
  - name: cohort
    rules:
      - alert: CohortMemberDown
        expr: up{job=~"cohort.*"} == 0 or cohort_live == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or wedged. Restart it: no config can change without it."
      - alert: CohortNoQuorum
        expr: cohort_quorum == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a majority. Check the other members and the peer port."
      - alert: CohortStorageFailing
        expr: cohort_storage_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its data directory. Deep health has the cause."
      - alert: CohortSessionDown
        expr: (cohort_session_ready == 0 and cohort_session_standby == 0) and ignoring (session) cohort_running == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Session {{ $labels.session }} on {{ $labels.instance }} is not connected and subscribed. Deep health has its last error."
      - alert: CohortRouteStalled
        expr: cohort_route_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Route {{ $labels.route }} on {{ $labels.instance }} holds messages and moves none. Check its destination before the source's queue overflows."
      - alert: CohortDeadLettersBlocked
        expr: cohort_dlq_blocked == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store dead letters, so their sources wait. Make room in the DLQ, or restore the quorum."
      - alert: CohortDeadLetters
        expr: max by (job) (cohort_dlq_messages) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The DLQ of {{ $labels.job }} holds {{ $value }} messages. Redrive or delete them."
      - alert: CohortOutboxGrowing
        expr: max by (job, route) (cohort_route_outbox_messages > 100 and delta(cohort_route_outbox_messages[5m]) >= 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The outbox of route {{ $labels.route }} is not draining. Check its destination."
      - alert: CohortMessagesShed
        expr: increase(cohort_session_shed_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Session {{ $labels.session }} on {{ $labels.instance }} drops QoS 0 messages for lack of memory."
      - alert: CohortRolloutFailed
        # A series first appears at 1, which increase() would miss.
        expr: >
          max by (job, outcome) (
            cohort_rollouts_resolved_total{outcome=~"aborted|reverted"} > cohort_rollouts_resolved_total offset 15m
            or (cohort_rollouts_resolved_total{outcome=~"aborted|reverted"} unless cohort_rollouts_resolved_total offset 15m)
              and on (job, instance) cohort_rollout_generation offset 15m > 0
          )
        labels: {severity: warning}
        annotations:
          summary: "A rollout of {{ $labels.job }} was {{ $labels.outcome }}. 'cohort status' says why."
      - alert: CohortVersionsDiffer
        expr: max by (job) (cohort_config_running_version) != min by (job) (cohort_config_running_version)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Members of {{ $labels.job }} run different config versions."
      - alert: CohortConfigDegraded
        expr: cohort_config_degraded == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not serve the config that it should. See config_watch.reason in deep health."
      - alert: CohortKeysRefused
        expr: sum by (job, instance) (increase(cohort_api_calls_total{action=~"auth.+"}[5m])) > 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is refusing many API keys. The audit log has the addresses."
      - alert: CohortCertificateExpiring
        expr: cohort_http_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The HTTP certificate of {{ $labels.instance }} expires within a week. Replace its files; no restart is needed."
