"""The daemon's monitor on node1, which probes node2, under a real Prometheus."""

import json
import re
from urllib.parse import quote

import pytest

from harness import in_parallel, wait_for
from mlx5 import start_adapters

TEXTFILE = "/var/lib/prometheus/node-exporter/rdmactl.prom"
RULES = "/usr/share/doc/rdmactl/examples/prometheus"
DASHBOARD = "/usr/share/doc/rdmactl/examples/grafana/rdmactl.json"
PROMETHEUS = f"""\
global: {{scrape_interval: 2s, scrape_timeout: 2s, evaluation_interval: 2s}}
rule_files: [/root/rules/rdmactl.rules.yml]
scrape_configs: [{{job_name: node, static_configs: [{{targets: ['127.0.0.1:9100']}}]}}]
"""


@pytest.fixture(scope="module", autouse=True)
def started(node1, node2):
    in_parallel(lambda node: node.run("rdmactl soft add fab0; rdmactl start; rdmactl wait"), [node1, node2])


def monitor(node, **options):
    return node.rdmactl("status", code=None, **options)["monitor"]


def metric(node, series):
    value = node.out(f"grep -sF 'rdmactl_{series} ' {TEXTFILE} | cut -d' ' -f2")
    return float(value) if value else None


def wait_for_probes(node, more):
    series = 'probes_total{peer="node2"}'
    target = (metric(node, series) or 0) + more
    wait_for(lambda: (metric(node, series) or 0) >= target, f"{more} more probes")


def wait_for_peer(node, ok):
    wait_for(lambda: metric(node, 'probe_success{peer="node2"}') == ok, f"probe_success to be {ok}")


def entries(node, match):
    lines = node.out(f"journalctl --sync; journalctl -u rdmactld -o json {match}").splitlines()
    of_monitor = [entry for entry in map(json.loads, lines) if "RDMACTL_HEALTH" in entry]
    return [(entry["RDMACTL_HEALTH"], entry.get("RDMACTL_CODE")) for entry in of_monitor]


@pytest.fixture
def monitoring(node1):
    """Turned on in each test, since a snapshot in the middle of a probe could fail that probe."""
    node1.write(
        "/etc/rdma/rdma.conf.d/monitor.conf",
        f"MONITOR_PEERS='node1 node2'\nMONITOR_INTERVAL=2s\nMETRICS_FILE={TEXTFILE}\n",
    )
    wait_for_peer(node1, ok=1)


@pytest.fixture
def rules(node1):
    """The guests' dpkg leaves /usr/share/doc out."""
    node1.run(f"dpkg-deb --extract rdmactl.deb unpacked; cp -r unpacked{RULES} rules; cp unpacked{DASHBOARD} .")


@pytest.mark.long
def test_metrics_need_no_monitor_and_no_privilege(node1):
    text = node1.out("rdmactl metrics", user="alice")
    assert 'rdmactl_stack_state{state="running"} 1' in text
    assert 'rdmactl_port_active{device="rxe_fab0",port="1"} 1' in text
    assert 'rdmactl_memlock_limit_bytes{launcher="login"}' in text
    assert monitor(node1) is None
    assert not node1.ok("test -e /run/rdmactl/monitor")


def test_the_keys_take_effect_without_a_restart(node1, monitoring):
    (peer,) = monitor(node1, user="alice")["peers"]
    assert (peer["host"], peer["ok"]) == ("node2", True)
    assert peer["rtt_us"] > 0
    assert "1 of 1 peer healthy" in node1.out("rdmactl status")
    assert "1 of 1 peer healthy" in node1.out("rdmactl doctor", code=None)
    assert metric(node1, 'probe_round_trip_seconds_count{device="rxe_fab0",port="1"}') >= 50


@pytest.mark.long
def test_promtool_accepts_the_metrics_and_the_rules(node1, monitoring, rules):
    node1.run(f"promtool check metrics <{TEXTFILE}")
    node1.run("promtool test rules rules/rdmactl.test.yml")


def test_a_change_is_journalled_once_and_port_18515_is_left_alone(node1, node2, monitoring):
    with node2.spawn("exec ibv_rc_pingpong -d rxe_fab0 -g 1") as stock:
        node2.wait_until("ss -Hltn sport 18515 | grep -q .")
        node2.run("systemctl stop rdmactl-responder.socket rdmactl-responder.service")
        wait_for_peer(node1, ok=0)
        wait_for_probes(node1, 1)
        before = entries(node1, "RDMACTL_PEER=node2")
        node1.run("systemctl restart rdmactld")
        wait_for_probes(node1, 2)
        assert stock.running() and node2.ok("ss -Hltn sport 18515 | grep -q .")
    # A probe that the stop cut short may have failed for another reason first.
    assert before[-1] == ("error", "responder_absent") and before.count(before[-1]) == 1
    assert entries(node1, "RDMACTL_PEER=node2") == before
    status = node1.rdmactl("status")
    assert "responder_absent" in [finding["code"] for finding in status["findings"]]

    node2.run("systemctl start rdmactl-responder.socket")
    wait_for_peer(node1, ok=1)
    assert entries(node1, "RDMACTL_PEER=node2") == [*before, ("ok", None)]


def test_stop_is_neither_blocked_nor_taken_for_a_drop(node1, monitoring):
    node1.run("rdmactl stop")
    wait_for(lambda: metric(node1, 'stack_state{state="stopped"}'), "the stop to show")
    assert monitor(node1) is None
    assert not node1.ok("test -e /sys/module/ib_core")
    node1.run("rdmactl start")
    wait_for_peer(node1, ok=1)
    assert entries(node1, "RDMACTL_PORT=rxe_fab0/1") == []


def ask(node, path):
    result = node.run(f"curl -sSf 'http://127.0.0.1:9090/api/v1/{path}'", code=None)
    return result.json["data"] if result.code == 0 else {}


def query(node, expression):
    return ask(node, f"query?query={quote(expression)}").get("result")


@pytest.fixture
def prometheus(node1, monitoring, rules):
    node1.write("/root/prometheus.yml", PROMETHEUS)
    node1.spawn(
        "exec prometheus-node-exporter --web.listen-address=127.0.0.1:9100 "
        "--collector.disable-defaults --collector.textfile --web.disable-exporter-metrics"
    )
    node1.spawn(
        "exec prometheus --config.file=/root/prometheus.yml --storage.tsdb.path=/run/tsdb "
        "--web.listen-address=127.0.0.1:9090"
    )
    wait_for(lambda: query(node1, "rdmactl_port_active == 1 and rdmactl_port_drops_total"), "the first scrape")


def test_prometheus_fires_our_alerts_when_a_link_goes_down_and_returns(node1, prometheus):
    def firing(name):
        labels = [alert["labels"] for alert in ask(node1, "alerts").get("alerts", []) if alert["state"] == "firing"]
        return [(one["device"], one["port"]) for one in labels if one["alertname"] == name]

    assert firing("RdmaPortDown") == firing("RdmaPortBounced") == []
    node1.run("ip link set fab0 down")
    assert wait_for(lambda: firing("RdmaPortDown"), "the alert") == [("rxe_fab0", "1")]
    assert entries(node1, "RDMACTL_PORT=rxe_fab0/1")[-1] == ("error", "port_down")
    node1.run("ip link set fab0 up")
    assert wait_for(lambda: firing("RdmaPortBounced"), "the alert") == [("rxe_fab0", "1")]


def test_every_query_of_the_dashboard_has_an_answer(node1, node3, prometheus):
    """Only a real driver counts pauses and marks, so the exporter also serves those of one."""
    start_adapters(node3, "eth")
    of_mlx5 = node3.out("rdmactl metrics | grep -E 'rdmactl_port_(pauses|congestion_marks)_total'")
    node1.write(TEXTFILE.replace("rdmactl.prom", "mlx5.prom"), of_mlx5 + "\n")
    dashboard = json.loads(node1.read("rdmactl.json"))
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(expressions) == len(dashboard["panels"]) > 10
    for expression in expressions:
        filled = expression.replace("$instance", ".*").replace("$__rate_interval", "1m")
        wait_for(lambda: query(node1, filled), filled)
    (variable,) = [one["query"] for one in dashboard["templating"]["list"] if one["type"] == "query"]
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
    assert ask(node1, f"label/{label}/values?match%5B%5D={series}") == ["127.0.0.1:9100"]
    assert float(query(node1, "rate(rdmactl_port_sent_bytes_total[1m])")[0]["value"][1]) > 0


def test_drops_between_two_looks_add_up_to_a_flap(node1, monitoring):
    node1.run("ip link set fab0 down")
    wait_for(lambda: metric(node1, 'port_dropped{device="rxe_fab0",port="1"}'), "the first drop to show")
    node1.run("for state in up down up down up; do ip link set fab0 $state; done")
    wait_for(lambda: metric(node1, 'port_flapping{device="rxe_fab0",port="1"}'), "the flap to show")
    assert monitor(node1)["ports"][0]["drops"] >= 3
    assert "link_flapping" in [finding["code"] for finding in node1.rdmactl("status", code=None)["findings"]]
    assert wait_for(lambda: entries(node1, "RDMACTL_CODE=link_flapping"), "the monitor's turn") == [("error", "link_flapping")]


@pytest.mark.long
def test_a_lossy_link_shows_as_rising_errors(node1, monitoring):
    node1.run("tc qdisc add dev fab0 root netem loss 10%")
    wait_for(lambda: metric(node1, 'port_errors_rising{device="rxe_fab0",port="1"}'), "errors to rise")
    node1.run("tc qdisc del dev fab0 root")
    assert "link_degraded" in [finding["code"] for finding in monitor(node1)["findings"]]


@pytest.mark.long
def test_unsetting_the_keys_leaves_nothing_stale(node1, monitoring):
    node1.run("rm /etc/rdma/rdma.conf.d/monitor.conf")
    node1.wait_until(f"! test -e {TEXTFILE} && ! test -e /run/rdmactl/monitor/health.json")
    assert monitor(node1) is None


@pytest.mark.long
def test_a_jump_of_the_clock_changes_no_verdict(node1, monitoring):
    wait_for_peer(node1, True)
    before = entries(node1, "RDMACTL_PEER=node2")
    for jump in ("+1 year", "-2 years"):
        node1.run(f"date --set '{jump}'")
        wait_for_probes(node1, 2)
        assert node1.rdmactl("status")["findings"] == []
    assert entries(node1, "RDMACTL_PEER=node2") == before
