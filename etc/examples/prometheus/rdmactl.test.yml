# In each case host a has the fault, and host b looks alike without having it.
rule_files: [rdmactl.rules.yml]
evaluation_interval: 1m

tests:
  - name: a link goes down and comes back
    interval: 1m
    input_series:
      - {series: 'rdmactl_port_dropped{instance="a",device="mlx5_0",port="1"}', values: 0 1 0}
      - {series: 'rdmactl_port_dropped{instance="b",device="mlx5_0",port="1"}', values: 0 0 0}
      - {series: 'rdmactl_port_active{instance="b",device="mlx5_0",port="1"}', values: 0 0 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: RdmaPortDown}
      - eval_time: 1m
        alertname: RdmaPortDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: mlx5_0/1 on a has lost its link}
      - {eval_time: 2m, alertname: RdmaPortDown}

  - name: a link drops between two scrapes, and b only restarts its stack
    interval: 1m
    input_series:
      - {series: 'rdmactl_port_drops_total{instance="a",device="mlx5_0",port="1"}', values: 0 0 1x20}
      - {series: 'rdmactl_port_active{instance="a",device="mlx5_0",port="1"}', values: 1x22}
      - {series: 'rdmactl_port_drops_total{instance="b",device="mlx5_0",port="1"}', values: 2 2 0x20}
      - {series: 'rdmactl_port_active{instance="b",device="mlx5_0",port="1"}', values: 1x22}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaPortBounced}
      - eval_time: 2m
        alertname: RdmaPortBounced
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: mlx5_0/1 on a lost its link and regained it; run rdmactl history there}
      - {eval_time: 18m, alertname: RdmaPortBounced}

  - name: a link flaps, counts errors and trains at half its rate
    interval: 1m
    input_series:
      - {series: 'rdmactl_port_flapping{instance="a",device="mlx5_0",port="1"}', values: 1x10}
      - {series: 'rdmactl_port_flapping{instance="b",device="mlx5_0",port="1"}', values: 0x10}
      - {series: 'rdmactl_port_errors_rising{instance="a",device="mlx5_0",port="1"}', values: 1x10}
      - {series: 'rdmactl_port_errors_rising{instance="b",device="mlx5_0",port="1"}', values: 0x10}
      - {series: 'rdmactl_port_expected_rate_bytes_per_second{instance="a",device="mlx5_0",port="1"}', values: 25e9x10}
      - {series: 'rdmactl_port_expected_rate_bytes_per_second{instance="b",device="mlx5_0",port="1"}', values: 25e9x10}
      - {series: 'rdmactl_port_active{instance="a",device="mlx5_0",port="1"}', values: 1x10}
      - {series: 'rdmactl_port_active{instance="a",device="mlx5_1",port="1"}', values: 1x10}
      - {series: 'rdmactl_port_active{instance="b",device="mlx5_0",port="1"}', values: 0x10}
      - {series: 'rdmactl_port_rate_bytes_per_second{instance="a",device="mlx5_0",port="1"}', values: 12.5e9x10}
      - {series: 'rdmactl_port_rate_bytes_per_second{instance="a",device="mlx5_1",port="1"}', values: 25e9x10}
      - {series: 'rdmactl_port_rate_bytes_per_second{instance="b",device="mlx5_0",port="1"}', values: 1.25e9x10}
    alert_rule_test:
      - eval_time: 0m
        alertname: RdmaPortFlapping
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: mlx5_0/1 on a keeps losing its link}
      - eval_time: 0m
        alertname: RdmaPortErrorsRising
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: Errors are rising on mlx5_0/1 on a}
      - {eval_time: 4m, alertname: RdmaPortSlow}
      - eval_time: 5m
        alertname: RdmaPortSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: mlx5_0/1 on a runs below EXPECT_RATE}

  - name: the stack degrades, then stops
    interval: 1m
    input_series:
      - {series: 'rdmactl_stack_state{instance="a",state="degraded"}', values: 1x5 0x20}
      - {series: 'rdmactl_stack_state{instance="a",state="stopped"}', values: 0x5 1x20}
      - {series: 'rdmactl_stack_enabled{instance="a"}', values: 1x26}
      - {series: 'rdmactl_stack_state{instance="b",state="degraded"}', values: 0x26}
      - {series: 'rdmactl_stack_state{instance="b",state="stopped"}', values: 1x26}
      - {series: 'rdmactl_stack_enabled{instance="b"}', values: 0x26}
    alert_rule_test:
      - eval_time: 5m
        alertname: RdmaStackDegraded
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: degraded}
            exp_annotations: {summary: The RDMA stack on a is degraded; run rdmactl doctor there}
      - {eval_time: 20m, alertname: RdmaStackStopped}
      - eval_time: 21m
        alertname: RdmaStackStopped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: stopped}
            exp_annotations: {summary: The RDMA stack on a is enabled and not running}

  - name: the subnet manager fails, and b has only a handover and a port with no cable
    interval: 1m
    input_series:
      - {series: 'rdmactl_sm_state{instance="a",state="failed"}', values: 1x5}
      - {series: 'rdmactl_sm_state{instance="b",state="failed"}', values: 0x5}
      - {series: 'rdmactl_sm_master_present{instance="a",device="mlx5_0",port="1"}', values: 0x5}
      - {series: 'rdmactl_port_active{instance="a",device="mlx5_0",port="1"}', values: 1x5}
      - {series: 'rdmactl_sm_master_present{instance="b",device="mlx5_0",port="1"}', values: 1 1 0 1}
      - {series: 'rdmactl_port_active{instance="b",device="mlx5_0",port="1"}', values: 1x5}
      - {series: 'rdmactl_sm_master_present{instance="b",device="mlx5_1",port="1"}', values: 0x5}
      - {series: 'rdmactl_port_active{instance="b",device="mlx5_1",port="1"}', values: 0x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: RdmaNoSubnetManager
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: No subnet manager answers mlx5_0/1 on a}
      - eval_time: 2m
        alertname: RdmaSubnetManagerFailed
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, state: failed}
            exp_annotations: {summary: opensm on a has failed; run rdmactl sm status there}

  - name: memlock is low
    interval: 1m
    input_series:
      - {series: 'rdmactl_memlock_ok{instance="a"}', values: 0x15}
      - {series: 'rdmactl_memlock_ok{instance="b"}', values: 1x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaMemlockLow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Jobs on a cannot pin enough memory; run rdmactl check memlock there}

  - name: one host is cut off, and nobody else is named for it
    interval: 1m
    input_series:
      - {series: 'rdmactl_probe_success{instance="a",peer="b"}', values: 0x5}
      - {series: 'rdmactl_probe_success{instance="a",peer="d"}', values: 0x5}
      - {series: 'rdmactl_probe_success{instance="b",peer="a"}', values: 0x5}
      - {series: 'rdmactl_probe_success{instance="b",peer="c"}', values: 1x5}
      - {series: 'rdmactl_probe_success{instance="c",peer="a"}', values: 0x5}
      - {series: 'rdmactl_probe_success{instance="c",peer="b"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: RdmaPeerFailing}
      - eval_time: 3m
        alertname: RdmaPeerFailing
        exp_alerts:
          - exp_labels: {severity: critical, peer: a}
            exp_annotations: {summary: Most hosts that probe a cannot reach it over RDMA}
      - eval_time: 3m
        alertname: RdmaHostIsolated
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a reaches none of its peers over RDMA}

  - name: one rail of two loses packets, and the host is not isolated
    interval: 1m
    input_series:
      - {series: 'rdmactl_probe_success{instance="a",peer="b"}', values: 0x5}
      - {series: 'rdmactl_probe_path_success{instance="a",peer="b",device="mlx5_0",port="1"}', values: 1x5}
      - {series: 'rdmactl_probe_path_success{instance="a",peer="b",device="mlx5_1",port="1"}', values: 0x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: RdmaHostIsolated}
      - eval_time: 3m
        alertname: RdmaRailFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_1, port: "1"}
            exp_annotations: {summary: "The probes from mlx5_1/1 on a fail, and those of another rail pass"}

  - name: one pair fails now and then, and b fails once
    interval: 1m
    input_series:
      - {series: 'rdmactl_probe_failures_total{instance="a",peer="c"}', values: 0x4 1x4 2x4 3x4 4x4 5x10}
      - {series: 'rdmactl_probe_failures_total{instance="b",peer="c"}', values: 0x4 1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: RdmaProbesFailing
        exp_alerts:
          - exp_labels: {severity: info, instance: a, peer: c}
            exp_annotations: {summary: Probes of c from a keep failing}

  - name: the file is no longer updated
    interval: 1m
    input_series:
      - {series: 'rdmactl_updated_timestamp_seconds{instance="a"}', values: 0x15}
      - {series: 'rdmactl_updated_timestamp_seconds{instance="b"}', values: 0+60x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdmaMetricsStale}
      - eval_time: 11m
        alertname: RdmaMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: rdmactld on a has stopped updating its metrics}
