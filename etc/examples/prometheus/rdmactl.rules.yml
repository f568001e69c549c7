# Alerts on the metrics that rdmactl writes to METRICS_FILE. See docs/monitoring.md.
# Test with: promtool test rules rdmactl.test.yml
groups:
  - name: rdmactl
    rules:
      # No "for": a link that goes down has already broken every job that used it.
      - alert: RdmaPortDown
        expr: rdmactl_port_dropped == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} has lost its link"

      # One short drop is enough to end a job.
      - alert: RdmaPortBounced
        expr: increase(rdmactl_port_drops_total[15m]) > 0 and rdmactl_port_active == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} lost its link and regained it; run rdmactl history there"

      - alert: RdmaPortFlapping
        expr: rdmactl_port_flapping == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} keeps losing its link"

      - alert: RdmaPortErrorsRising
        expr: rdmactl_port_errors_rising == 1
        labels: {severity: warning}
        annotations:
          summary: "Errors are rising on {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }}"

      - alert: RdmaPortSlow
        expr: >
          (rdmactl_port_rate_bytes_per_second and rdmactl_port_active == 1)
          < rdmactl_port_expected_rate_bytes_per_second
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} runs below EXPECT_RATE"

      - alert: RdmaStackDegraded
        expr: rdmactl_stack_state{state="degraded"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The RDMA stack on {{ $labels.instance }} is degraded; run rdmactl doctor there"

      - alert: RdmaStackStopped
        expr: rdmactl_stack_state{state="stopped"} == 1 and ignoring (state) rdmactl_stack_enabled == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The RDMA stack on {{ $labels.instance }} is enabled and not running"

      - alert: RdmaNoSubnetManager
        expr: rdmactl_sm_master_present == 0 and rdmactl_port_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No subnet manager answers {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }}"

      - alert: RdmaSubnetManagerFailed
        expr: rdmactl_sm_state{state="failed"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "opensm on {{ $labels.instance }} has failed; run rdmactl sm status there"

      - alert: RdmaMemlockLow
        expr: rdmactl_memlock_ok == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Jobs on {{ $labels.instance }} cannot pin enough memory; run rdmactl check memlock there"

      # The next two name the one bad host, where an alert for each probe would name all the others.
      # A host that reaches nobody has no say about its peers.
      - alert: RdmaPeerFailing
        expr: >
          avg by (job, peer) (
            rdmactl_probe_success and ignoring (peer) max without (peer) (rdmactl_probe_success) == 1
          ) < 0.5
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Most hosts that probe {{ $labels.peer }} cannot reach it over RDMA"

      - alert: RdmaHostIsolated
        expr: max without (peer, device, port) (rdmactl_probe_success or rdmactl_probe_path_success) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches none of its peers over RDMA"

      - alert: RdmaRailFailing
        expr: >
          max without (peer) (rdmactl_probe_path_success) == 0
          and ignoring (device, port) max without (peer, device, port) (rdmactl_probe_path_success) == 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "The probes from {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} fail, and those of another rail pass"

      - alert: RdmaProbesFailing
        expr: increase(rdmactl_probe_failures_total[30m]) >= 3
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "Probes of {{ $labels.peer }} from {{ $labels.instance }} keep failing"

      - alert: RdmaMetricsStale
        expr: time() - rdmactl_updated_timestamp_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "rdmactld on {{ $labels.instance }} has stopped updating its metrics"
