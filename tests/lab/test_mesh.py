"""`rdmactl mesh` on four guests through the real clush, and on two through a real Slurm."""

import itertools
import shlex

import pytest

from harness import in_parallel
from slurm import start_slurm, wait_for_idle_nodes

NODES = ["node1", "node2", "node3", "node4"]
# Emulated guests that share two cores differ by more than adapters do.
QUICK = "--events --iters 10 --slow-factor 20"
START = "rdmactl soft add fab0; rdmactl start; rdmactl wait"


@pytest.fixture(scope="module")
def cluster(node1, node2, node3, node4):
    in_parallel(lambda node: node.run(START), [node1, node2, node3, node4])
    # Under emulation a login costs seconds, so the runs share their connections.
    node1.write("/root/.ssh/config", "ControlMaster auto\nControlPath /run/ssh-%h\nControlPersist 10m\n")
    node1.run("for n in 1 2 3 4; do ssh node$n true </dev/null &>/dev/null; done")


@pytest.fixture(scope="module")
def slurm(node1, node2):
    start_slurm(node1, node2)


def pairs(reply, ok):
    return sorted(tuple(sorted((pair["from"], pair["to"]))) for pair in reply["pairs"] if pair["ok"] == ok)


def without(name):
    return list(itertools.combinations([node for node in NODES if node != name], 2))


def only_suspect(reply, host):
    assert [(suspect["kind"], suspect["host"]) for suspect in reply["suspects"]] == [("host", host)], reply
    assert reply["suspect_nodeset"] == host
    assert not reply["ok"]
    return reply["suspects"][0]


def test_a_healthy_cluster_passes_all_pairs_in_three_rounds(node1, cluster):
    reply = node1.rdmactl(f"mesh 'node[1-4]' {QUICK} --html mesh.html")
    assert (reply["ok"], reply["suspects"], reply["rounds"]) == (True, [], 3)
    assert pairs(reply, ok=True) == list(itertools.combinations(NODES, 2))
    assert all(pair["rtt_us"] > 0 for pair in reply["pairs"])
    assert "Mesh of 4 hosts: healthy" in node1.read("mesh.html")


@pytest.mark.long
def test_a_sample_measures_bandwidth(node1, cluster):
    # Whether two emulated pairs are equally fast is chance, so the verdict is not asserted.
    reply = node1.rdmactl(f"mesh 'node[1-4]' {QUICK} --sample 1 --bandwidth", code=None)
    assert sorted(pair[end] for pair in reply["pairs"] for end in ("from", "to")) == NODES
    assert all(pair["bandwidth_gbps"] > 0 for pair in reply["pairs"])


def test_a_blocked_host_is_blamed_alone(node1, node3, cluster):
    node3.run("nft 'table inet fault { chain in { type filter hook input priority 0; udp dport 4791 drop; }; }'")
    reply = node1.rdmactl(f"mesh 'node[1-4]' {QUICK}", code=1)
    assert only_suspect(reply, "node3")["finding"]["code"] == "rdma_traffic_blocked"
    assert pairs(reply, ok=True) == without("node3")


@pytest.mark.long
def test_a_slow_host_is_blamed_alone_on_a_terminal(node1, node2, cluster):
    delay_roce = """
        tc qdisc add dev fab0 root handle 1: prio bands 4
        tc qdisc add dev fab0 parent 1:4 netem delay 100ms
        tc filter add dev fab0 parent 1: protocol ip u32 match ip dport 4791 0xffff flowid 1:4
    """
    command = "rdmactl mesh 'node[1-4]' --events --iters 5 --slow-factor 10"
    node2.run(delay_roce)
    text = node1.run(f"TERM=xterm NO_COLOR=1 script -qec {shlex.quote(command)} /dev/null", code=1).out
    print(text)
    assert "Round 3 of 3" in text and "Retesting" in text
    assert "host (high_latency): node2 is slow with 3 of 3 peers" in text
    assert next(line for line in text.splitlines() if line.startswith("node2 ")).count("S") == 3
    assert "Suspects: node2" in text


@pytest.mark.long
def test_a_split_fabric_is_reported_as_groups(node1, node2, cluster):
    # A refusal is quick, where each dropped packet would cost a timeout.
    rules = """table inet fault {
        chain in { type filter hook input priority 0; ip saddr 192.0.2.3-192.0.2.4 tcp dport 18514 reject; }
        chain out { type filter hook output priority 0; ip daddr 192.0.2.3-192.0.2.4 tcp dport 18514 reject with tcp reset; }
    }"""
    for node in (node1, node2):
        node.run("nft -f -", stdin=rules)
    reply = node1.rdmactl(f"mesh 'node[1-4]' {QUICK}", code=1)
    assert sorted(group["nodeset"] for group in reply["groups"]) == ["node[1-2]", "node[3-4]"], reply
    assert sorted(group["hosts"] for group in reply["groups"]) == [NODES[:2], NODES[2:]]
    assert reply["suspects"] == []


@pytest.mark.long
def test_a_dead_rail_is_named_whichever_end_calls(node1, node2, node3, cluster):
    in_parallel(lambda node: node.run("rdmactl soft add fab1; rdmactl wait"), [node1, node2, node3])
    for fault, code in (("ip link set fab1 down", "port_down"), ("rdma link del rxe_fab1", "no_device")):
        node2.run(fault)
        reply = node1.rdmactl(f"mesh 'node[1-3]' {QUICK}", code=1)
        assert [(one["host"], one["finding"]["code"]) for one in reply["suspects"]] == [("node2", code)], reply
        assert "rxe_fab0" not in reply["suspects"][0]["message"]


@pytest.mark.long
def test_a_host_without_rdmactl_is_reported_as_such(node1, node4, cluster):
    node4.run("rm /usr/bin/rdmactl")
    reply = node1.rdmactl(f"mesh 'node[1-4]' {QUICK}", code=1)
    assert only_suspect(reply, "node4")["finding"]["code"] == "not_installed"
    assert pairs(reply, ok=True) == without("node4")


@pytest.mark.long
def test_a_dead_host_is_blamed_alone(node1, node4, cluster):
    node1.run("ssh -O exit node4")
    node4.pause()
    reply = node1.rdmactl(f"mesh 'node[1-4]' {QUICK}", code=1)
    assert only_suspect(reply, "node4")["finding"]["code"] == "peer_unreachable"
    assert pairs(reply, ok=True) == without("node4")


@pytest.mark.long
def test_bad_usage_is_refused(node1):
    for arguments in ["", "node1", "'node[1-'", "'node[1-2]' --sample 0", "'node[1-2]' --via rsh"]:
        assert node1.rdmactl(f"mesh {arguments}", code=2)["error"]["code"] == "usage", arguments
    for command in ("mesh", "compare", "compare --via srun"):
        assert "at most 16384 hosts" in node1.rdmactl(f"{command} 'node[1-99999999]'", code=2)["error"]["message"]


def test_inside_an_allocation_a_user_needs_no_nodeset(node1, slurm):
    reply = node1.run(f"salloc --quiet --nodes 2 rdmactl mesh --json {QUICK}", user="alice").json
    assert (reply["ok"], pairs(reply, ok=True)) == (True, [("node1", "node2")])


@pytest.mark.long
def test_srun_does_not_wait_for_a_node_that_is_down(node1, slurm):
    reply = node1.rdmactl(f"mesh 'node[1-3]' --via srun {QUICK}", code=1)
    assert "(spare)" in only_suspect(reply, "node3")["message"]
    assert pairs(reply, ok=True) == [("node1", "node2")]
    wait_for_idle_nodes(node1)


def test_the_drain_command_keeps_the_reason_of_a_node_that_is_out(node1, node2, slurm):
    def reasons():
        return node1.out("sinfo -h -N -n 'node[2-3]' -o '%T|%E'").splitlines()

    node2.run("rm /usr/bin/rdmactl")
    *_, suspects, remedy = node1.out(f"rdmactl mesh 'node[1-3]' --via srun {QUICK}", code=1).splitlines()
    assert suspects == "Suspects: node[2-3]"
    drain = remedy.removeprefix("  → ")
    wait_for_idle_nodes(node1)
    node1.run(drain)
    assert [line.split("|")[1] for line in reasons()] == ["rdmactl mesh", "spare"]
    assert reasons()[0].startswith("drained|")
    node1.run("scontrol update nodename=node2 state=drain reason='new DIMM'")
    node1.run(drain)
    assert reasons()[0] == "drained|new DIMM"


@pytest.mark.long
def test_check_memlock_agrees_with_a_slurm_job(node1, node2, slurm):
    node2.write("/etc/systemd/system/slurmd.service.d/lab.conf", "[Service]\nLimitMEMLOCK=3M\n")
    node2.run("systemctl daemon-reload; systemctl restart slurmd")
    wait_for_idle_nodes(node1)
    services = node2.rdmactl("check memlock", code=1)["services"]
    (slurmd,) = [service for service in services if service["unit"] == "slurmd.service"]

    def job(submitter_kib):
        script = shlex.quote("ulimit -l; rdmactl check memlock --json --pid $$ | jq .process.soft_bytes")
        out = node1.out(f"ulimit -Sl {submitter_kib}; srun -w node2 bash -c {script}", user="alice")
        kib, reported = map(int, out.split())
        assert kib * 1024 == reported
        return reported

    assert job(8192) == slurmd["hard_bytes"] == 3 << 20
    # By default a job takes on its submitter's limit, which check memlock says too.
    assert job(64) == 64 << 10
    assert node2.rdmactl("check memlock", code=1)["slurm"]["propagates"]


@pytest.mark.long
def test_srun_starts_again_without_a_node_that_has_just_died(node1, node2, slurm):
    node2.run("systemctl kill --signal=KILL slurmd")
    reply = node1.rdmactl(f"mesh 'node[1-2]' --via srun {QUICK}", code=1)
    assert only_suspect(reply, "node2")["finding"]["code"] == "peer_unreachable"
    node1.wait_until("[[ -z $(squeue -h -t running,pending) ]]")
