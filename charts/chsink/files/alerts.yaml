groups:
  - name: chsink
    rules:
      - alert: ChsinkNotDelivering
        expr: >-
          max by (namespace, sink, table) (chsink_backlog_age_seconds > 300
          unless chsink_backlog_age_seconds <= ignoring (table) group_left () (300 + chsink_batch_wait_seconds))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rows of {{ $labels.namespace }}/{{ $labels.sink }} are waiting for table {{ $labels.table }}.
          description: The sink's Delivering condition names the cause.
      - alert: ChsinkSchemaInvalid
        expr: min by (namespace, sink, table) (chsink_schema_valid) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Table {{ $labels.table }} does not match {{ $labels.namespace }}/{{ $labels.sink }}, and is paused.
          description: The sink's SchemaValid condition shows what was expected and found.
      - alert: ChsinkSpillFillingUp
        expr: >-
          chsink_spill_time_to_full_seconds < 1800
          or chsink_spill_used_bytes / chsink_spill_capacity_bytes > 0.8
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} is about to refuse rows.
          description: Restore delivery, replay or purge dead letters, or raise spill.size.
      - alert: ChsinkRowsRejected
        expr: sum by (namespace, sink, table) (increase(chsink_rows_dead_lettered_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Rows for table {{ $labels.table }} of {{ $labels.namespace }}/{{ $labels.sink }} became dead letters.
          description: chsink dead-letters list shows why.
      - alert: ChsinkUnknownFields
        expr: >-
          sum by (namespace, sink, table) (increase(chsink_unknown_fields_total[15m])
          unless chsink_unknown_fields_kept == 1) > 0
        labels: {severity: warning}
        annotations:
          summary: Rows for table {{ $labels.table }} of {{ $labels.namespace }}/{{ $labels.sink }} have fields that no column takes.
          description: The sink's status names them. Add columns or aliases, or list them in ignoreFields.
      - alert: ChsinkLogStartedAgain
        expr: max by (namespace, sink, table) (chsink_log_started_again) == 1
        labels: {severity: critical}
        annotations:
          summary: New changes to table {{ $labels.table }} of {{ $labels.namespace }}/{{ $labels.sink }} lose to its older rows.
          description: "The source's log has started again. Set the changelog's `order: Arrival`, and take a snapshot."
      - alert: ChsinkSpillDamaged
        expr: increase(chsink_damaged_entries_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} found damaged data on its spill.
          description: Its log names the file. Check the volume.
      - alert: ChsinkConfigRefused
        expr: min by (namespace, sink) (chsink_config_valid) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pods of {{ $labels.namespace }}/{{ $labels.sink }} refuse the newest spec or Secret.
          description: The sink's Ready condition says why.
      - alert: ChsinkSinkNotReady
        expr: max by (sink_namespace, sink) (chsink_operator_sink_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink_namespace }}/{{ $labels.sink }} is not ready.
          description: Its Ready condition names the cause and the fix.
      - alert: ChsinkClaimsNotDrained
        expr: max by (sink_namespace, sink) (chsink_operator_claims_draining) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Claims of {{ $labels.sink_namespace }}/{{ $labels.sink }} have had no pod for an hour, and may hold rows.
          description: The logs of the Jobs labelled chsink.dev/owner={{ $labels.sink }} say what they wait for.
      - alert: ChsinkClaimLost
        expr: sum by (sink_namespace, sink) (increase(chsink_operator_claims_lost_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: A claim of {{ $labels.sink_namespace }}/{{ $labels.sink }} was deleted before it was drained.
          description: The ClaimLost Event, and the operator's log, name the claim, its volume and what it held.
      - alert: ChsinkPodsUninjected
        expr: max by (sink_namespace, sink) (chsink_operator_pods_uninjected) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pods with the label of {{ $labels.sink_namespace }}/{{ $labels.sink }} have no sidecar to take their rows.
          description: Replace them. kubectl chsink status lists them.
      - alert: ChsinkOperatorDown
        expr: absent(chsink_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No chsink operator is leading.
          description: Running sinks carry on, but new labelled pods cannot start and claims are not drained.
