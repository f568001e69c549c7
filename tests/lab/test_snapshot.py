"""Snapshots, baselines and `compare`. test_doctor.py replays the snapshot of each of its faults."""

import json

import pytest
from probing import start_soft_roce
from stack_support import codes


@pytest.fixture(scope="module")
def started(node1, node2):
    start_soft_roce(node1, node2, netdevs=("fab0", "fab1"))
    node1.run("rdmactl memlock set unlimited")


def test_status_replays_with_no_daemon_as_any_user(node1, node2, started):
    node1.run("rdmactl config set EXPECT_PORTS 2; ip link set fab1 down")
    live = node1.rdmactl("status -v", code=1)
    node2.write("/tmp/one.json", node1.out("rdmactl snapshot"))
    node2.run("systemctl stop rdmactld.socket rdmactld; rm /usr/libexec/rdmactl/*")
    assert node2.rdmactl("status -v --from /tmp/one.json", user="alice", code=1) == live


def test_redaction_hides_the_host_and_keeps_the_verdict(node1, node2, started):
    node1.write("/etc/security/limits.d/a.conf", "alice - memlock 8192\n")
    node1.write("/etc/opensm/opensm.conf", "m_key 0x5ec2e75ec2e7\nsm_key 0x5ec2e75ec2e7\n")
    node1.run("rdmactl config set MONITOR_PEERS 'node[1-2]'; rdmactl baseline save")
    node1.wait_until("""rdmactl metrics | grep -qF 'probe_success{peer="node2"} 1'""")
    plain, redacted = (node1.out(f"rdmactl snapshot node2 --user alice {option}") for option in ("", "--redact"))
    guid = node1.rdmactl("status")["devices"][0]["node_guid"][2:]
    for secret in ("node1", "node2", "alice", node1.fab0, node2.fab0, guid, "c000:0201"):
        assert secret in plain and secret not in redacted, secret
    assert "5ec2e7" not in plain
    verdicts = [node2.rdmactl("doctor --from -", stdin=text, code=1) for text in (plain, redacted)]
    assert codes(verdicts[0]) == codes(verdicts[1]) and "memlock_low" in codes(verdicts[0])
    assert [check["verdict"] for check in verdicts[0]["checks"]] == [check["verdict"] for check in verdicts[1]["checks"]]


def test_a_host_with_no_stack_and_no_daemon_has_a_snapshot(node1):
    node1.run("systemctl stop rdmactld.socket rdmactld")
    node1.run("rdmactl snapshot -o host.json; rdmactl status --from host.json", user="alice", code=3)
    for text in ("", "[]", "{}", '{"format":99}', "[" * 1000):
        assert node1.rdmactl("status --from -", stdin=text, code=2)["error"]["code"] == "usage"


def test_traffic_a_restart_and_a_reboot_are_no_drift(node1, node2, started):
    node1.run("rdmactl enable")
    assert [node1.rdmactl("baseline save")["changed"] for _ in range(2)] == [True, False]
    node1.run("rdmactl snapshot -o before.json; rdmactl probe node2; rdmactl restart; rdmactl wait")
    assert node1.rdmactl("diff before.json")["differences"] == []
    node1.reboot()
    node1.run("rdmactl wait")
    assert node1.rdmactl("diff before.json")["differences"] == []
    assert node1.rdmactl("status")["findings"] == []


def test_a_baseline_makes_a_loss_an_error_and_a_change_a_warning(node1, started):
    node1.run("rdmactl baseline save; rdmactl snapshot -o before.json; ip link set fab0 mtu 4200")
    assert node1.rdmactl("diff before.json", code=1)["differences"] == [{"fact": "rxe_fab0 MTU", "from": "1500", "to": "4200"}]
    assert codes(node1.rdmactl("status")) == ["drift"]
    node1.run("rdmactl baseline save; ip link set fab1 down")
    assert codes(node1.rdmactl("status", code=1)) == ["port_down"]
    node1.run("rdma link del rxe_fab1")
    assert "no_device" in codes(node1.rdmactl("healthcheck", code=1))
    node1.run("rdmactl baseline save", user="alice", code=4)
    assert [node1.rdmactl("baseline forget")["changed"] for _ in range(2)] == [True, False]


def test_compare_finds_the_odd_host_beside_a_dead_one(node1, node3, node4):
    """Two of the three run Debian 13, so the third differs in its system too."""
    start_soft_roce(node1, node3, node4)
    node3.run("ip link set fab0 mtu 4200")
    reply = node1.rdmactl("compare 'node[1-4]' --timeout 40", code=1)
    outliers = {one["fact"]: (one["nodeset"], one["value"], one["usual"]) for one in reply["outliers"]}
    assert outliers.pop("rxe_fab0 MTU") == ("node3", "4200", "1500")
    assert {"kernel", "distribution"} <= set(outliers) and {one[0] for one in outliers.values()} == {"node1"}, outliers
    assert (reply["silent_nodeset"], codes(reply)) == ("node2", ["peer_unreachable"])
    assert json.dumps(reply).count("192.0.2.") == 0
