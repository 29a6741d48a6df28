# Prometheus rules for a scrape job named bootstrap-api. Every web host reports the same values, so
# they are joined with min and max, never with sum.
groups:
  - name: bootstrap-api
    rules:
      - alert: BootstrapApiDown
        expr: max(up{job="bootstrap-api"}) == 0 or absent(up{job="bootstrap-api"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No web host answers, or the database is down.

      - alert: BootstrapApiNotSweeping
        expr: min(bootstrap_api_last_sweep_age_seconds) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No join token is being kept alive. Check the worker, beat, Redis, and that the database takes writes.

      - alert: BootstrapApiPartKeepsDying
        expr: max by (part) (bootstrap_api_recent_restarts) >= 3
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.part }} process keeps dying. `bootstrap-api status` names the host.

      - alert: BootstrapApiTokenRunningOut
        # A token that is kept alive always has half of its life left.
        expr: min(bootstrap_api_token_expiry_timestamp_seconds) - time() < min(bootstrap_api_token_ttl_seconds) / 3
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A join token is about to expire, or has. Read each Cluster's WorkloadReachable condition.

      - alert: BootstrapApiClusterUnreachable
        expr: max by (namespace, cluster) (bootstrap_api_cluster_reachable) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} cannot be reached. Read its WorkloadReachable condition.

      - alert: BootstrapApiWorkBehind
        expr: min(bootstrap_api_work_overdue_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Due work is waiting. Read the worker's log, or add a worker.

      - alert: BootstrapApiBootFailed
        expr: max by (namespace, cluster, machine, reason) (bootstrap_api_machine_trouble{trouble="failed"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The boot of Machine {{ $labels.machine }} of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} failed. Read its conditions.

      - alert: BootstrapApiMachineStuck
        expr: max by (namespace, cluster, machine, reason) (bootstrap_api_machine_trouble{trouble="stuck"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.machine }} of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} needs help, with the reason {{ $labels.reason }}.

      - alert: BootstrapApiNodeNotReady
        expr: max by (namespace, cluster, machine, reason) (bootstrap_api_machine_trouble{trouble="node"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The Node of Machine {{ $labels.machine }} of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} is {{ $labels.reason }}.

      - alert: BootstrapApiAgentAway
        expr: max by (namespace, cluster, machine, reason) (bootstrap_api_machine_trouble{trouble="agent"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.machine }} of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} cannot be updated, with the reason {{ $labels.reason }}.

      - alert: BootstrapApiRebootRequired
        expr: count by (namespace, cluster) (max by (namespace, cluster, machine) (bootstrap_api_machine_trouble{trouble="reboot"}))
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Hosts of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} ask for a reboot. `bootstrap-api status` names them.

      - alert: BootstrapApiOperationNeedsHelp
        expr: max by (namespace, cluster, operation, phase) (bootstrap_api_operation_progress_ratio{phase=~"Blocked|Failed"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Operation {{ $labels.operation }} of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} has the phase {{ $labels.phase }}."

      - alert: BootstrapApiSnapshotsBehind
        expr: max by (namespace, cluster) (bootstrap_api_cluster_snapshots_current) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} gets no snapshot of etcd. Read its SnapshotsCurrent condition.

      - alert: BootstrapApiSlowData
        expr: max(bootstrap_api_time_to_data_seconds{statistic="median"}) > 1200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most new machines waited over 20 minutes for their data.

      - alert: BootstrapApiCAExpiring
        expr: min(bootstrap_api_ca_expiry_timestamp_seconds{purpose="service"}) - time() < 60 * 86400
        labels: {severity: warning}
        annotations:
          summary: The service's own CA expires within 60 days.

      - alert: BootstrapApiClusterCertificateExpiring
        expr: min by (namespace, cluster, purpose) (bootstrap_api_cluster_certificate_expiry_timestamp_seconds{purpose!~"endpoint|control-plane"}) - time() < 60 * 86400
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.purpose }} certificate of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} expires within 60 days.

      - alert: BootstrapApiCertificatesNotRenewed
        expr: max by (namespace, cluster) (bootstrap_api_cluster_certificates_expiring) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Certificates of Cluster {{ $labels.namespace }}/{{ $labels.cluster }} end soon, and have not been renewed. Read its CertificatesExpiring condition.
