# For promtool test rules. In each case the resource `fine` must stay quiet.
rule_files: [../../charts/sluice/files/alerts.yaml]
tests:
  - name: a flow is stalled, by the word of a pod or of the operator
    interval: 1m
    input_series:
      - {series: 'sluice_flow_stalled{namespace="erp", flow="a"}', values: 1x30}
      - {series: 'sluice_flow_stalled{namespace="erp", flow="fine"}', values: 0x30}
      - {series: 'sluice_resource_stalled{namespace="sluice-system", kind="PublicationFlow", resource_namespace="erp", name="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: SluiceFlowStalled, eval_time: 4m}
      - alertname: SluiceFlowStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: critical}
            exp_annotations: {summary: Flow erp/a is stalled until someone acts.}
          - exp_labels: {namespace: erp, flow: b, severity: critical}
            exp_annotations: {summary: Flow erp/b is stalled until someone acts.}

  - name: a flow is not ready, whatever its reasons and good moments, unless its load gets on
    interval: 1m
    input_series:
      - {series: 'sluice_resource_ready{kind="PublicationFlow", resource_namespace="erp", name="a", reason="Timeout"}', values: 0x4 stale}
      - {series: 'sluice_resource_ready{kind="PublicationFlow", resource_namespace="erp", name="a", reason="Running"}', values: _x5 1 stale}
      - {series: 'sluice_resource_ready{kind="PublicationFlow", resource_namespace="erp", name="a", reason="Unreachable"}', values: _x6 0x24}
      - {series: 'sluice_flow_ready{namespace="erp", flow="b", reason="Loading"}', values: 0x30}
      - {series: 'sluice_load_rows{namespace="erp", flow="b"}', values: 500x30}
      - {series: 'sluice_flow_ready{namespace="erp", flow="fine", reason="Loading"}', values: 0x30}
      - {series: 'sluice_load_rows{namespace="erp", flow="fine"}', values: 0+500x30}
    alert_rule_test:
      - {alertname: SluiceFlowNotReady, eval_time: 9m}
      - alertname: SluiceFlowNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: warning}
            exp_annotations: {summary: Flow erp/a is not ready., reason: Unreachable}
          - exp_labels: {namespace: erp, flow: b, severity: warning}
            exp_annotations: {summary: Flow erp/b is not ready., reason: Loading}

  - name: lag counts only where nothing explains it
    interval: 1m
    input_series:
      - {series: 'sluice_flow_overdue_seconds{namespace="erp", flow="a"}', values: 700x30}
      - {series: 'sluice_flow_overdue_seconds{namespace="erp", flow="fine"}', values: 700x30}
      - {series: 'sluice_flow_ready{namespace="erp", flow="fine", reason="Loading"}', values: 0x30}
      - {series: 'sluice_load_rows{namespace="erp", flow="fine"}', values: 0+500x30}
    alert_rule_test:
      - {alertname: SluiceLagHigh, eval_time: 4m}
      - alertname: SluiceLagHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: warning}
            exp_annotations: {summary: Flow erp/a is over 10 minutes later than its schedule and maxDelay allow.}

  - name: messages stay in Error
    interval: 1m
    input_series:
      - {series: 'sluice_error_messages{namespace="erp", flow="a"}', values: 3x30}
      - {series: 'sluice_error_messages{namespace="erp", flow="fine"}', values: 1 1 0x28}
    alert_rule_test:
      - {alertname: SluiceMessagesInError, eval_time: 4m}
      - alertname: SluiceMessagesInError
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: warning}
            exp_annotations: {summary: Flow erp/a has 3 messages in Error.}

  - name: an outbox fills, but not by a load, which takes half at most
    interval: 1m
    input_series:
      - {series: 'sluice_outbox_bytes{namespace="erp", flow="a"}', values: 90x30}
      - {series: 'sluice_outbox_limit_bytes{namespace="erp", flow="a"}', values: 100x30}
      - {series: 'sluice_outbox_bytes{namespace="erp", flow="fine"}', values: 50x30}
      - {series: 'sluice_outbox_limit_bytes{namespace="erp", flow="fine"}', values: 100x30}
    alert_rule_test:
      - {alertname: SluiceOutboxFilling, eval_time: 4m}
      - alertname: SluiceOutboxFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: warning}
            exp_annotations: {summary: The outbox of flow erp/a is 90% full.}

  - name: a source keeps much WAL
    interval: 1m
    input_series:
      - {series: 'sluice_retained_wal_bytes{namespace="erp", flow="a"}', values: 6442450944x30}
      - {series: 'sluice_retained_wal_bytes{namespace="erp", flow="fine"}', values: 16777216x30}
    alert_rule_test:
      - {alertname: SluiceWalRetained, eval_time: 9m}
      - alertname: SluiceWalRetained
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: critical}
            exp_annotations: {summary: Flow erp/a makes its source keep 6GiB of WAL.}

  - name: a backlog passes half of its limit
    interval: 1m
    input_series:
      - {series: 'sluice_source_backlog_bytes{namespace="erp", flow="a"}', values: 60x30}
      - {series: 'sluice_source_backlog_limit_bytes{namespace="erp", flow="a"}', values: 100x30}
      - {series: 'sluice_source_backlog_bytes{namespace="erp", flow="fine"}', values: 60x30}
      - {series: 'sluice_source_backlog_limit_bytes{namespace="erp", flow="fine"}', values: 130x30}
    alert_rule_test:
      - {alertname: SluiceBacklogHigh, eval_time: 4m}
      - alertname: SluiceBacklogHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: warning}
            exp_annotations: {summary: The backlog of flow erp/a is at 60% of its maxBacklog.}

  - name: a leftover alerts through a restart of the operator, and until it is gone
    interval: 1m
    input_series:
      - {series: 'sluice_left_behind{pod="one", resource_namespace="erp", name="a", cause="Retained", secret="s"}', values: 1x19 stale}
      - {series: 'sluice_left_behind{pod="two", resource_namespace="erp", name="a", cause="Retained", secret="s"}', values: _x22 1x8 stale}
      - {series: 'sluice_left_behind{pod="one", resource_namespace="erp", name="fine", cause="Unreachable", secret="t"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: SluiceLeftBehind, eval_time: 14m}
      - alertname: SluiceLeftBehind
        eval_time: 21m
        exp_alerts: &left
          - exp_labels: {resource_namespace: erp, name: a, cause: Retained, secret: s, severity: critical}
            exp_annotations: {summary: The deleted flow erp/a has left a slot or triggers in its database.}
      - {alertname: SluiceLeftBehind, eval_time: 28m, exp_alerts: *left}
      - {alertname: SluiceLeftBehind, eval_time: 37m}

  - name: an orphan alerts, unless it does so as a leftover
    interval: 1m
    input_series:
      - {series: 'sluice_orphan{namespace="erp", flow="a"}', values: 1x30}
      - {series: 'sluice_orphan{namespace="erp", flow="fine"}', values: 1x30}
      - {series: 'sluice_left_behind{namespace="sluice-system", resource_namespace="erp", name="fine"}', values: 1x30}
    alert_rule_test:
      - {alertname: SluiceOrphan, eval_time: 14m}
      - alertname: SluiceOrphan
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: warning}
            exp_annotations: {summary: Nothing reads a slot or change table that flow erp/a made.}

  - name: differences remain after a verification
    interval: 1m
    input_series:
      - {series: 'sluice_verify_remaining_differences{namespace="erp", flow="a"}', values: 7x30}
      - {series: 'sluice_verify_remaining_differences{namespace="erp", flow="fine"}', values: 7 7 0x28}
    alert_rule_test:
      - {alertname: SluiceDifferences, eval_time: 4m}
      - alertname: SluiceDifferences
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: critical}
            exp_annotations: {summary: The destination of flow erp/a differs from its source in 7 rows.}

  - name: two weekly verifications have proven nothing
    interval: 1m
    input_series:
      - {series: 'sluice_verify_age_seconds{namespace="erp", flow="a"}', values: 1400000x90}
      - {series: 'sluice_verify_age_seconds{namespace="erp", flow="fine"}', values: 700000x90}
    alert_rule_test:
      - {alertname: SluiceNotVerified, eval_time: 59m}
      - alertname: SluiceNotVerified
        eval_time: 61m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: warning}
            exp_annotations: {summary: A table of flow erp/a has not been proven equal for over 15 days.}

  - name: a gap stays open
    interval: 1m
    input_series:
      - {series: 'sluice_open_gaps{namespace="erp", flow="a"}', values: 2x30}
      - {series: 'sluice_open_gaps{namespace="erp", flow="fine"}', values: 1x5 0x25}
    alert_rule_test:
      - {alertname: SluiceGapOpen, eval_time: 14m}
      - alertname: SluiceGapOpen
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: erp, flow: a, severity: critical}
            exp_annotations: {summary: Flow erp/a may have missed changes to 2 tables.}

  - name: a publisher is down for longer than a restart
    interval: 1m
    input_series:
      - {series: 'sluice_resource_ready{kind="DataPublisher", resource_namespace="erp", name="main"}', values: 0x30}
      - {series: 'sluice_resource_ready{kind="DataPublisher", resource_namespace="erp", name="fine"}', values: 0 0 1x28}
    alert_rule_test:
      - {alertname: SluicePublisherDown, eval_time: 9m}
      - alertname: SluicePublisherDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {resource_namespace: erp, name: main, severity: critical}
            exp_annotations: {summary: Publisher erp/main is not ready.}

  - name: one service of a connection fails
    interval: 1m
    input_series:
      - {series: 'sluice_connection_healthy{namespace="erp", connection="lake", service="Catalog"}', values: 0x30}
      - {series: 'sluice_connection_healthy{namespace="erp", connection="lake", service="BatchIngestion"}', values: 1x30}
      - {series: 'sluice_connection_healthy{namespace="erp", connection="fine", service="Database"}', values: 1x30}
    alert_rule_test:
      - {alertname: SluiceConnectionFailing, eval_time: 14m}
      - alertname: SluiceConnectionFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: erp, connection: lake, severity: warning}
            exp_annotations: {summary: Connection erp/lake fails its check.}

  - name: the leader goes and the standby does not take over
    interval: 1m
    input_series:
      - {series: 'sluice_operator_leader{pod="one"}', values: 1x14 stale}
      - {series: 'sluice_operator_leader{pod="two"}', values: 0x30}
    alert_rule_test:
      - {alertname: SluiceOperatorDown, eval_time: 14m}
      - alertname: SluiceOperatorDown
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No Sluice operator holds the lease.}
