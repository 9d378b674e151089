# Plain Prometheus rules. Each alert has an entry under its own name in docs/runbook.md.
groups:
  - name: sluice
    rules:
      - alert: SluiceFlowStalled
        expr: |-
          max by (namespace, flow) (
            sluice_flow_stalled
            or label_replace(label_replace(
              sluice_resource_stalled{kind="PublicationFlow"},
              "namespace", "$1", "resource_namespace", "(.*)"), "flow", "$1", "name", "(.*)")
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Flow {{ $labels.namespace }}/{{ $labels.flow }} is stalled until someone acts.
      # It looks back, so that a flow that keeps failing cannot hide behind its good moments. A load may take hours.
      - alert: SluiceFlowNotReady
        expr: |-
          min by (namespace, flow) (
            min_over_time(sluice_flow_ready[2m])
            or label_replace(label_replace(
              min_over_time(sluice_resource_ready{kind="PublicationFlow"}[2m]),
              "namespace", "$1", "resource_namespace", "(.*)"), "flow", "$1", "name", "(.*)")
          ) == 0
          unless on (namespace, flow) (
            sluice_flow_ready{reason="Loading"} and on (namespace, flow) changes(sluice_load_rows[10m]) > 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Flow {{ $labels.namespace }}/{{ $labels.flow }} is not ready.
          reason: >-
            {{ with printf "sluice_resource_ready{kind='PublicationFlow',resource_namespace='%[1]s',name='%[2]s'} or on () sluice_flow_ready{namespace='%[1]s',flow='%[2]s'}" $labels.namespace $labels.flow | query }}{{ . | first | label "reason" }}{{ end }}
      - alert: SluiceLagHigh
        expr: |-
          max by (namespace, flow) (sluice_flow_overdue_seconds) > 600
          unless on (namespace, flow) (
            sluice_flow_ready{reason="Loading"} and on (namespace, flow) changes(sluice_load_rows[10m]) > 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Flow {{ $labels.namespace }}/{{ $labels.flow }} is over 10 minutes later than its schedule and maxDelay allow.
      - alert: SluiceMessagesInError
        expr: max by (namespace, flow) (sluice_error_messages) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Flow {{ $labels.namespace }}/{{ $labels.flow }} has {{ $value }} messages in Error.
      - alert: SluiceOutboxFilling
        expr: max by (namespace, flow) (sluice_outbox_bytes / sluice_outbox_limit_bytes) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The outbox of flow {{ $labels.namespace }}/{{ $labels.flow }} is {{ $value | humanizePercentage }} full.
      - alert: SluiceWalRetained
        expr: max by (namespace, flow) (sluice_retained_wal_bytes) > 5 * 1024 ^ 3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Flow {{ $labels.namespace }}/{{ $labels.flow }} makes its source keep {{ $value | humanize1024 }}B of WAL.
      - alert: SluiceBacklogHigh
        expr: max by (namespace, flow) (sluice_source_backlog_bytes / sluice_source_backlog_limit_bytes) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The backlog of flow {{ $labels.namespace }}/{{ $labels.flow }} is at {{ $value | humanizePercentage }} of its maxBacklog.
      # It looks back so that a restart of the operator does not end it.
      - alert: SluiceLeftBehind
        expr: max by (resource_namespace, name, cause, secret) (max_over_time(sluice_left_behind[5m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The deleted flow {{ $labels.resource_namespace }}/{{ $labels.name }} has left a slot or triggers in its database.
      # An orphan that the operator has a record of raises the alert above.
      - alert: SluiceOrphan
        expr: |-
          max by (namespace, flow) (sluice_orphan) > 0
          unless on (namespace, flow) label_replace(label_replace(
            max_over_time(sluice_left_behind[5m]),
            "namespace", "$1", "resource_namespace", "(.*)"), "flow", "$1", "name", "(.*)")
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nothing reads a slot or change table that flow {{ $labels.namespace }}/{{ $labels.flow }} made.
      - alert: SluiceDifferences
        expr: max by (namespace, flow) (sluice_verify_remaining_differences) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The destination of flow {{ $labels.namespace }}/{{ $labels.flow }} differs from its source in {{ $value }} rows.
      - alert: SluiceNotVerified
        expr: max by (namespace, flow) (sluice_verify_age_seconds) > 15 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A table of flow {{ $labels.namespace }}/{{ $labels.flow }} has not been proven equal for over 15 days.
      - alert: SluiceGapOpen
        expr: max by (namespace, flow) (sluice_open_gaps) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Flow {{ $labels.namespace }}/{{ $labels.flow }} may have missed changes to {{ $value }} tables.
      # A pod that is down reports no lag, so its silence needs an alert of its own.
      - alert: SluicePublisherDown
        expr: max by (resource_namespace, name) (sluice_resource_ready{kind="DataPublisher"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Publisher {{ $labels.resource_namespace }}/{{ $labels.name }} is not ready.
      - alert: SluiceConnectionFailing
        expr: min by (namespace, connection) (sluice_connection_healthy) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Connection {{ $labels.namespace }}/{{ $labels.connection }} fails its check.
      - alert: SluiceOperatorDown
        expr: absent(sluice_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No Sluice operator holds the lease.
