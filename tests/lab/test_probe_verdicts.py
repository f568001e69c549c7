"""Faults that a probe could miss or misplace, on two Soft-RoCE rails."""

import pytest

from history import of_the_present
from probing import cause, firewall, healthy, server, start_soft_roce

QUICK = "--events --iters 5"
MESH = f"mesh node1-mgmt,node2-mgmt {QUICK} --timeout 40"
LOSSES = "/sys/class/infiniband/rxe_fab0/ports/1/hw_counters/out_of_seq_request"
# Reads strace's log, and lets each stopped process go on once another packet has been lost.
RESUME_AFTER_A_LOSS = f"""#!/bin/bash
while read -r pid event; do
  [[ $event == *'stopped by SIGSTOP'* ]] || continue
  before=$(<{LOSSES})
  while [[ $(<{LOSSES}) == "$before" ]]; do sleep 0.02; done
  echo resumed >&2
  kill -CONT "$pid"
done
"""


@pytest.fixture(scope="module", autouse=True)
def rails(node1, node2):
    start_soft_roce(node1, node2, netdevs=("fab0", "fab1"))


def test_loss_on_the_way_to_a_peer_does_not_fail_the_loopback(node1, node2):
    """The probe stops each time that it has read the counter, so a loss falls between any two readings."""
    node1.write("/usr/local/bin/resume", RESUME_AFTER_A_LOSS, 0o755)
    stopping = f"strace -f -o '|resume' -P {LOSSES} -e trace=close -e inject=close:signal=STOP"
    traffic = "rdmactl pingpong --events --size 8192 --iters 100000000"
    lossy = "udp dport 4791 numgen inc mod 50 == 0 drop"
    with firewall(node1, "input", lossy), firewall(node2, "input", lossy), server(node2, traffic):
        with node1.spawn(f"exec {traffic} node2"):
            node1.wait_until(f"grep -qvx 0 {LOSSES}")
            # Root's probe would run in the daemon, out of strace's reach.
            done = node1.run(f"{stopping} rdmactl probe --loopback -d rxe_fab0 --events --timeout 90 --json", user="alice")
    assert done.err.count("resumed") >= 2, done.err
    reply = done.json
    assert reply["ok"] and of_the_present(reply["findings"]) == [], reply["findings"]
    (path,) = reply["paths"]
    assert path["local"]["counters"]["out_of_seq_request"] > 0


def test_this_host_is_checked_while_the_daemon_is_down(node1):
    node1.run("rdmactl config set EXPECT_PORTS 3; systemctl stop rdmactld.socket rdmactld.service")
    probe = f"node2 {QUICK} --timeout 60"
    for user in ("root", "alice"):
        assert "EXPECT_PORTS" in cause(node1, probe, "no_device", "local", user=user)["message"]

    node1.run("sed -i /^EXPECT_PORTS/d /etc/rdma/rdma.conf; mkdir -p /var/lib/rdmactl; echo '{' >/var/lib/rdmactl/baseline.json")
    (gap,) = node1.rdmactl(f"probe {probe}", user="alice")["findings"]
    assert (gap["code"], gap["severity"]) == ("unknown", "warning") and "the baseline" in gap["message"]


def test_a_gid_behind_many_empty_entries_is_found(node1):
    def addresses():
        (port,) = node1.rdmactl("status")["devices"][0]["ports"]
        return {gid["address"]: gid["index"] for gid in port["gids"]}

    # Of two tables with 1,024 entries each, a healthy host's probe reads only the front.
    opened = node1.run("strace -f -e trace=openat rdmactl probe --loopback -e -n 1 --timeout 60", user="alice").err
    assert 0 < opened.count("/gids/") < 200

    table = "grep -sh :ffff: /sys/class/infiniband/rxe_fab0/ports/1/gids/{?,??}"
    node1.run("""
        ip address del 192.0.2.1/24 dev fab0
        ip link add link fab0 name tenant type vlan id 7; ip link set tenant up
        printf 'address add 10.9.%d.1/24 dev fab0\\n' {1..40} | ip -batch -""")
    node1.wait_until(f"[[ $({table} | wc -l) == 40 ]]")
    node1.run("ip address add 192.0.2.1/24 dev fab0; ip address add 10.7.0.1/24 dev tenant")
    node1.wait_until(f"[[ $({table} | wc -l) == 42 ]]")
    node1.run("printf 'address del 10.9.%d.1/24 dev fab0\\n' {1..40} | ip -batch -")
    node1.wait_until(f"[[ $({table} | wc -l) == 2 ]]")
    assert addresses()["192.0.2.1"] > 40
    healthy(node1, f"node2 {QUICK} -d rxe_fab0")

    # Now only the VLAN's GID lies behind the hole.
    node1.run("ip address del 192.0.2.1/24 dev fab0; ip address add 10.9.1.1/24 dev fab0")
    node1.wait_until(f"{table} | grep -q 0a09:0101")
    assert addresses()["10.7.0.1"] > 40


def test_names_that_are_not_utf8_stay_what_they_are(node1, node2):
    node1.run(r"""
        sed -i /^SOFT_ROCE/d /etc/rdma/rdma.conf
        rdma dev set rxe_fab1 name $'caf\xe9'
        ip link set fab0 down; ip link set fab0 name $'fab\xe9'; ip link set $'fab\xe9' up""")
    node1.wait_until("grep -qs :ffff: /sys/class/infiniband/rxe_fab0/ports/1/gids/?")
    assert "caf\\xe9" in node1.out("rdmactl status")
    assert node1.rdmactl("doctor --timeout 60")["ok"]
    (path,) = healthy(node1, rf"node2 {QUICK} -d $'caf\xe9'")["paths"]
    assert path["local"]["device"] == "caf\uefe9"
    assert len(healthy(node2, f"node1 {QUICK}")["paths"]) == 2

    environment = node1.rdmactl("env")
    variables = environment["variables"]
    assert (variables["UCX_NET_DEVICES"], variables["FI_VERBS_DEVICE_NAME"]) == ("rxe_fab0:1", "rxe_fab0")
    assert "FI_VERBS_IFACE" not in variables
    assert "job_setting" in [finding["code"] for finding in environment["findings"]]


def suspects(reply):
    return [(one["host"], one["port"], one["finding"]["code"]) for one in reply["suspects"]]


def test_a_dead_rail_is_named_when_both_are_in_one_subnet(node1, node2):
    node1.run("rdmactl config set IGNORE_PORTS rxe_fab1")
    node2.run("ip address flush fab1; ip link set fab1 down; ip address add 192.0.2.102/24 dev fab1")
    findings = node1.rdmactl(f"probe node2-mgmt {QUICK} --timeout 60")["findings"]
    assert [(one["code"], one["where"], one["port"]) for one in findings] == [("port_down", "peer", "rxe_fab1/1")]
    assert suspects(node1.rdmactl(MESH, code=1)) == [("node2-mgmt", "rxe_fab1/1", "port_down")]


def test_a_burn_in_fails_with_a_whole_rail_dead_from_the_start(node1, node2):
    for node in (node1, node2):
        node.run("ip address flush fab1; ip link set fab1 down; rdmactl config set EXPECT_PORTS 2")
    reply = node1.rdmactl(f"{MESH} --duration 1s", code=1)
    errors = [(one["code"], one["where"]) for one in reply["findings"] if one["severity"] == "error"]
    # The second is that of `doctor`, among the final checks.
    assert (errors, suspects(reply)) == ([("port_down", "fabric"), ("port_down", "local")], [])
    for host in reply["acceptance"]["hosts"]:
        assert {rail["port"]: rail["ok"] for rail in host["rails"]} == {"rxe_fab0/1": True, "rxe_fab1/1": False}
