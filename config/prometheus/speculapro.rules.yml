# docs/how-to/monitoring.md says what to do about each alert. Tune the thresholds to your traffic.
#
# increase() cannot see what a counter gained before its first scrape, so the rules on rare events
# also look for a series that is new and not zero: `X > 0 unless X offset ...`.
groups:
  - name: speculapro
    rules:
      - alert: SpeculaProDown
        expr: up{job="speculapro"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.role }} supervisor at {{ $labels.instance }} does not answer."

      - alert: SpeculaProNotEvaluating
        expr: absent(speculapro_consumer_partitions{role="stream"} > 0)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No stream worker owns a partition, so no transaction is being checked.

      - alert: SpeculaProWorkerNotReady
        expr: count by (role, instance) (speculapro_worker_ready == 0)
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.role }} workers at {{ $labels.instance }} cannot work."

      - alert: SpeculaProWorkersRestarting
        expr: sum by (role, instance) (increase(speculapro_worker_restarts_total{reason!="reload"}[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} workers at {{ $labels.instance }} keep dying or hanging."

      - alert: SpeculaProBatchStuck
        expr: max by (role, instance) (speculapro_batch_age_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.role }} batch at {{ $labels.instance }} has been failing for {{ $value | humanizeDuration }}."

      - alert: SpeculaProKafkaUnreachable
        expr: min by (role, instance) (speculapro_kafka_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.role }} workers at {{ $labels.instance }} cannot reach Kafka."

      - alert: SpeculaProFallingBehind
        # More than a minute's work is waiting.
        expr: |
          sum by (role) (speculapro_consumer_lag) > 1000
            and sum by (role) (speculapro_consumer_lag) > 60 * sum by (role) (rate(speculapro_records_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} role is {{ $value | humanize }} records behind."

      - alert: SpeculaProNoTraffic
        expr: sum(increase(speculapro_records_total{role="stream"}[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No record has been checked for an hour.

      - alert: SpeculaProRecordsLost
        expr: |
          sum by (role) (
            increase(speculapro_records_lost_total[1h]) > 0
              or (speculapro_records_lost_total > 0 unless speculapro_records_lost_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records before the {{ $labels.role }} role read them."

      - alert: SpeculaProFeatureStoreEmptied
        expr: max by (workspace) (speculapro_feature_store_emptied) == 1
        labels: {severity: critical}
        annotations:
          summary: "Redis lost the tallies of {{ $labels.workspace }}, so its rules under-count."

      - alert: SpeculaProServerWentBack
        expr: |
          sum by (server) (
            increase(speculapro_rollbacks_total[15m]) > 0
              or (speculapro_rollbacks_total unless speculapro_rollbacks_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} lost writes that it had acknowledged, and workers read those records again."

      - alert: SpeculaProInexactReadings
        expr: |
          sum(
            increase(speculapro_readings_inexact_total[15m]) > 0
              or (speculapro_readings_inexact_total unless speculapro_readings_inexact_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} transactions were checked on values that may be off."

      - alert: SpeculaProUnknownReversals
        expr: |
          sum by (workspace) (
            increase(speculapro_reversals_unknown_total[15m]) > 0
              or (speculapro_reversals_unknown_total unless speculapro_reversals_unknown_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} reversals in {{ $labels.workspace }} named no known payment."

      - alert: SpeculaProWorkDeferred
        expr: max by (workspace) (speculapro_deferred_age_seconds) > 60
        labels: {severity: warning}
        annotations:
          summary: "A slow rule or a locked alert has delayed hits in {{ $labels.workspace }} for {{ $value | humanizeDuration }}."

      - alert: SpeculaProUnreadableRecords
        expr: |
          sum by (reason) (
            increase(speculapro_records_unreadable_total{role="stream"}[15m]) > 0
              or (speculapro_records_unreadable_total{role="stream"} unless speculapro_records_unreadable_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records could not be read ({{ $labels.reason }}), so no rule saw them."

      - alert: SpeculaProManyUnreadableRecords
        expr: |
          sum(rate(speculapro_records_unreadable_total{role="stream"}[5m]))
            / sum(rate(speculapro_records_total{role="stream"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of records cannot be read."

      - alert: SpeculaProRuleErrors
        expr: |
          sum by (workspace, rule) (
            increase(speculapro_rule_errors_total[15m]) > 0
              or (speculapro_rule_errors_total unless speculapro_rule_errors_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} in {{ $labels.workspace }} fails on some transactions, and skips them."

      - alert: SpeculaProDeadLetters
        expr: |
          sum by (reason) (
            increase(speculapro_dead_letters_total[15m]) > 0
              or (speculapro_dead_letters_total unless speculapro_dead_letters_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records went to the dead-letter topic ({{ $labels.reason }})."

      - alert: SpeculaProDecisionsDegraded
        expr: sum by (reason) (rate(speculapro_api_degraded_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The API is giving degraded answers ({{ $labels.reason }})."

      - alert: SpeculaProApiErrors
        expr: |
          sum(rate(speculapro_api_requests_total{status=~"5.."}[5m]))
            / sum(rate(speculapro_api_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of API requests fail."

      - alert: SpeculaProDecisionsSlow
        expr: |
          histogram_quantile(0.99,
            sum by (le) (rate(speculapro_api_request_seconds_bucket{route="/v1/decisions"}[5m]))
          ) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One decision in a hundred takes over {{ $value | humanizeDuration }}."

      - alert: SpeculaProConsoleErrors
        expr: |
          sum(rate(speculapro_console_requests_total{status=~"5.."}[5m]))
            / sum(rate(speculapro_console_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of console requests fail."

      - alert: SpeculaProSignInsRefused
        expr: sum(increase(speculapro_console_sign_ins_total{result="refused"}[10m])) > 50
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} sign-ins were refused in ten minutes."

      - alert: SpeculaProScheduledRulesStopped
        expr: count(up{job="speculapro", role="worker"}) unless count(speculapro_worker_ready{role="worker"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker on any host can run scheduled rules, screen customers or send events.

      - alert: SpeculaProScheduledRulesOverdue
        expr: max by (workspace) (speculapro_scheduled_overdue_seconds) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A scheduled rule in {{ $labels.workspace }} is {{ $value | humanizeDuration }} overdue."

      - alert: SpeculaProScheduledRulesFailing
        expr: max by (workspace) (speculapro_scheduled_rules_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} scheduled rules in {{ $labels.workspace }} failed at their last run."

      - alert: SpeculaProScreeningLate
        expr: max by (workspace) (speculapro_screening_waiting_seconds) > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Customers of {{ $labels.workspace }} have waited {{ $value | humanizeDuration }} to be screened."

      - alert: SpeculaProRemovalLate
        expr: max by (workspace) (speculapro_removal_waiting_seconds) > 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An erasure or retention in {{ $labels.workspace }} has been due for {{ $value | humanizeDuration }}."

      - alert: SpeculaProDeliveriesLate
        expr: max by (workspace) (speculapro_delivery_waiting_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An event of {{ $labels.workspace }} has waited {{ $value | humanizeDuration }} for its receiver."

      - alert: SpeculaProDeliveriesGivenUp
        expr: max by (workspace) (speculapro_deliveries_given_up) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} events of {{ $labels.workspace }} never arrived, and are no longer tried."
