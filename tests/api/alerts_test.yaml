# For `promtool test rules`, whose clock starts at zero.
rule_files: [../../examples/alerts.yaml]
tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="bootstrap-api"}', values: 1+0x30}
      - {series: bootstrap_api_last_sweep_age_seconds, values: 5+0x30}
      - {series: 'bootstrap_api_recent_restarts{part="worker"}', values: 1+0x30}
      - {series: bootstrap_api_token_ttl_seconds, values: 900+0x30}
      - {series: bootstrap_api_token_expiry_timestamp_seconds, values: 450+60x30}
      - {series: 'bootstrap_api_cluster_reachable{namespace="a",cluster="b"}', values: 1+0x30}
      - {series: 'bootstrap_api_ca_expiry_timestamp_seconds{purpose="service"}', values: 31536000+0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: a broken one raises every alert
    interval: 1m
    input_series:
      - {series: 'up{job="bootstrap-api"}', values: 0+0x30}
      - {series: bootstrap_api_last_sweep_age_seconds, values: 0+60x30}
      - {series: 'bootstrap_api_recent_restarts{part="worker"}', values: 0+30x30}
      - {series: bootstrap_api_work_overdue_seconds, values: 0+60x30}
      - {series: bootstrap_api_token_ttl_seconds, values: 900+0x30}
      - {series: bootstrap_api_token_expiry_timestamp_seconds, values: 900+0x30}
      - {series: 'bootstrap_api_cluster_reachable{namespace="a",cluster="b"}', values: 0+0x30}
      - {series: 'bootstrap_api_machine_trouble{namespace="a",cluster="b",machine="c",trouble="failed",reason="BootFailed"}', values: 1+0x30}
      - {series: 'bootstrap_api_machine_trouble{namespace="a",cluster="b",machine="d",trouble="stuck",reason="NodeDeleted"}', values: 1+0x30}
      - {series: 'bootstrap_api_machine_trouble{namespace="a",cluster="b",machine="e",trouble="node",reason="Unknown"}', values: 1+0x30}
      - {series: 'bootstrap_api_machine_trouble{namespace="a",cluster="b",machine="e",trouble="agent",reason="AgentDisconnected"}', values: 1+0x30}
      - {series: 'bootstrap_api_machine_trouble{namespace="a",cluster="b",machine="e",trouble="reboot",reason="RebootRequired"}', values: 1+0x30}
      - {series: 'bootstrap_api_operation_progress_ratio{namespace="a",cluster="b",operation="f",type="Retire",phase="Blocked"}', values: 0+0x30}
      - {series: 'bootstrap_api_time_to_data_seconds{statistic="median"}', values: 2000+0x30}
      - {series: 'bootstrap_api_ca_expiry_timestamp_seconds{purpose="service"}', values: 86400+0x30}
      - {series: 'bootstrap_api_cluster_certificate_expiry_timestamp_seconds{namespace="a",cluster="b",purpose="ca"}', values: 86400+0x30}
      - {series: 'bootstrap_api_cluster_certificates_expiring{namespace="a",cluster="b"}', values: 1+0x30}
      # Its renewal is yet to come, so this one fires nothing.
      - {series: 'bootstrap_api_cluster_certificate_expiry_timestamp_seconds{namespace="a",cluster="b",purpose="control-plane"}', values: 86400+0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 16}]
    alert_rule_test:
      - alertname: BootstrapApiMachineStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, cluster: b, machine: d, reason: NodeDeleted}
            exp_annotations: {summary: "Machine d of Cluster a/b needs help, with the reason NodeDeleted."}
