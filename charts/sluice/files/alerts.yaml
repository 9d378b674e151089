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
      - alert: SluiceLagHigh
        expr: max by (namespace, flow) (sluice_flow_lag_seconds - sluice_flow_max_delay_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Flow {{ $labels.namespace }}/{{ $labels.flow }} is over 10 minutes later than its maxDelay allows.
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
