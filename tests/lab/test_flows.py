"""The flows of a routed RoCE fabric: node1 is on one leaf, node2 and node3 on the other."""

import itertools
import re

import pytest

from clos import FAULTS, Clos, link_addresses
from harness import in_parallel, wait_for
from probing import cause, firewall, healthy

MESH = "mesh 'node[1-3]' --events --iters 10 --slow-factor 20"
WORDS = {"dead": "drops everything", "lossy": "loses packets", "slow": "is slow", "drops_large": "drops large frames"}


@pytest.fixture(scope="module")
def fabric(node1, node2, node3, node4):
    clos = Clos(node4, {node1: [1], node2: [2], node3: [2]})
    clos.hash_directions_apart()
    # Under emulation a login costs seconds, so the runs share their connections.
    node1.write("/root/.ssh/config", "ControlMaster auto\nControlPath /run/ssh-%h\nControlPersist 1h\n")
    node1.run("for n in 1 2 3; do ssh node$n true </dev/null &>/dev/null; done")
    return clos


def routers_in(text):
    """Those that have the addresses in the text."""
    owners = {f"10.{leaf}.0.254": f"leaf{leaf}" for leaf in (1, 2)}
    for leaf, spine in itertools.product((1, 2), (1, 2, 3, 4)):
        owners |= dict(zip(link_addresses(leaf, spine), (f"leaf{leaf}", f"spine{spine}")))
    return {owners[address] for address in re.findall(r"10\.\d+\.\d+\.\d+", text) if address in owners}


def names_alone(texts, leaf, spine, fault):
    return len(texts) == 1 and routers_in(texts[0]) == {f"leaf{leaf}", f"spine{spine}"} and texts[0].count(WORDS[fault]) == 1


def probe_says(guest):
    return [one["message"] for one in guest.rdmactl("probe node2 -e", code=None)["findings"]]


def mesh_says(guest):
    reply = guest.rdmactl(MESH, code=None)
    assert reply["suspect_nodeset"] == "", reply["suspects"]
    return [one["message"] for one in reply["suspects"] + reply["findings"]]


def test_a_healthy_fabric_passes_every_flow(node1, fabric):
    (path,) = healthy(node1, "node2 -e", user="alice")["paths"]
    assert (path["flows"]["tried"], path["flows"]["failed"], path["flows"]["pinned"]) == (64, 0, True)
    (path,) = node1.rdmactl("probe node2 -e --flows 7 --bandwidth --timeout 60")["paths"]
    assert (path["flows"]["tried"], path["connections"]) == (7, 4) and path["bandwidth_gbps"] > 0


def test_a_dead_link_is_named_and_no_host_is_blamed(node1, fabric):
    fabric.break_link(1, 3, "dead")
    first, second = (node1.rdmactl("probe node2 -e", code=1, user=user) for user in ("root", "alice"))
    assert [one["code"] for one in first["findings"]] == ["flows_failing"]
    assert names_alone([first["findings"][0]["message"]], 1, 3, "dead"), first["findings"]
    failing = first["paths"][0]["flows"]["failing"]
    assert [one["label"] for one in failing] == [one["label"] for one in second["paths"][0]["flows"]["failing"]]
    assert all(one["source_port"] == 0xC000 | one["label"] and one["hops"][0] == "10.1.0.254" for one in failing)

    reply = node1.rdmactl(MESH, code=1)
    assert [one["kind"] for one in reply["suspects"]] == ["link"] and reply["suspect_nodeset"] == "", reply
    assert routers_in(" ".join(end["name"] for end in reply["suspects"][0]["ends"])) == {"leaf1", "spine3"}
    assert sorted(pair["ok"] for pair in reply["pairs"]) == [False, False, True] and reply["findings"] == []


@pytest.mark.long
@pytest.mark.parametrize("fault", ["drops_large", "lossy", "slow"])
def test_doctor_names_a_link_that_half_works(node1, fabric, fault):
    fabric.break_link(2, 1, fault)
    errors = [one for one in node1.rdmactl("doctor node2", code=1)["findings"] if one["severity"] == "error"]
    assert names_alone([one["message"] for one in errors], 2, 1, fault), errors


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_each_bad_link_is_named_alone_19_times_in_20(node1, node2, node3, fabric, fault):
    wrong = []
    for run in range(20):
        leaf, spine = 1 + run % 2, 1 + run // 2 % 4
        fabric.hash_directions_apart()
        # In the second half the MTU is a switch's, which drops a frame without a word.
        if (run, fault) == (10, "drops_large"):
            fabric.silence_routers("destination-unreachable")
        fabric.break_link(leaf, spine, fault)
        for says in (probe_says, mesh_says) if run % 5 == 0 else (probe_says,):
            if not names_alone(texts := says(node1), leaf, spine, fault):
                wrong.append((says.__name__, leaf, spine, texts))
        fabric.mend_link(leaf, spine)
        in_parallel(lambda node: node.run("ip route flush cache"), [node1, node2, node3])
    print(f"{fault}: {len(wrong)} wrong in 20 probes and 4 meshes", *wrong, sep="\n")
    assert len(wrong) <= 1, wrong


@pytest.mark.long
def test_a_healthy_fabric_is_quiet_20_times_in_20(node1, fabric):
    for _ in range(20):
        fabric.hash_directions_apart()
        assert probe_says(node1) == mesh_says(node1) == []


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_a_burn_in_blames_the_link_and_no_host(node1, fabric, fault):
    fabric.break_link(1, 2, fault)
    reply = node1.rdmactl(f"{MESH} --duration 20s", code=1, timeout=600)
    assert names_alone([one["message"] for one in reply["suspects"]], 1, 2, fault), reply["suspects"]
    assert reply["suspect_nodeset"] == "" and reply["acceptance"]["checks"][2]["verdict"] == "failed"


@pytest.mark.long
def test_a_stream_leaves_out_a_dead_flow(node1, node2, fabric):
    with firewall(node2, "input", "udp dport 4791 udp sport 49410 drop"):
        reply = node1.rdmactl("probe node2 -e --bandwidth", code=1)
    assert reply["findings"][0]["message"].startswith("1 of 64 flows")
    assert reply["paths"][0]["connections"] == 3 and reply["paths"][0]["bandwidth_gbps"] > 0


@pytest.mark.long
def test_a_dead_spine_is_named_as_a_switch(node1, fabric):
    for leaf in (1, 2):
        fabric.break_link(leaf, 2, "dead")
    (suspect,) = node1.rdmactl(MESH, code=1)["suspects"]
    assert suspect["kind"] == "switch" and suspect["message"].startswith("a router between")
    assert routers_in(suspect["message"]) == {"leaf1", "leaf2"}


@pytest.mark.long
def test_silent_routers_leave_the_ports_of_the_flows(node1, fabric):
    fabric.silence_routers("time-exceeded")
    fabric.break_link(1, 4, "dead")
    reply = node1.rdmactl("probe node2 -e", code=1)
    (finding,) = reply["findings"]
    port = reply["paths"][0]["flows"]["failing"][0]["source_port"]
    assert all(text in finding["message"] for text in ("10.1.0.1", "10.2.0.2", f"port 4791 from the ports {port}"))
    reply = node1.rdmactl(MESH, code=1)
    assert (reply["suspects"], [one["code"] for one in reply["findings"]]) == ([], ["flows_failing"])
    assert "2 pairs, all with node1" in reply["findings"][0]["message"]


def test_the_source_ports_are_those_on_the_wire(node1, node2, fabric):
    with firewall(node2, "input", "udp dport 4791 udp sport 49408-49423 drop"):
        finding = cause(node1, "node2 -e", "flows_failing", "path")
    assert "16 of 64 flows (25%)" in finding["message"] and "from the ports 49408, 49409" in finding["message"]


@pytest.mark.long
def test_the_monitor_finds_a_bad_flow_and_keeps_to_it(node1, node2, fabric):
    def peer():
        return node1.run("cat /run/rdmactl/monitor/health.json || echo {}").json.get("peers", {}).get("node2", {})

    def after_more_probes(count):
        goal = peer().get("probes", 0) + count
        return wait_for(lambda: (now := peer()).get("probes", 0) >= goal and now, f"{goal} probes", timeout=300)

    # One flow of the fifth turn.
    with firewall(node2, "input", "udp dport 4791 udp sport 49425 drop"):
        node1.run("rdmactl config set MONITOR_PEERS=node2 MONITOR_INTERVAL=2s; rdmactl reload")
        wait_for(lambda: peer().get("failing_flows"), "the bad flow", timeout=300)
        assert after_more_probes(3)["failing_flows"] == [49425 - 0xC000]
        (warning,) = [one for one in node1.rdmactl("status")["findings"] if one["code"] == "flows_failing"]
        assert warning["severity"] == "warning" and node1.rdmactl("healthcheck")["ok"]
    assert after_more_probes(2)["latest"]["ok"] and peer()["failing_flows"] == []
