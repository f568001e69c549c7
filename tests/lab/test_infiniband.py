"""rdmactl on real InfiniBand ports, with the real opensm and the stock tools."""

import re

import pytest

from harness import in_parallel, wait_for
from infiniband import install_adapters, ports, set_partitions, start_fabric, start_manager, wait_for_all
from probing import cause, healthy, server
from stack_support import codes, modules, outcomes

# Sleeping is quicker than polling on emulated guests.
QUICK = "--events --iters 10"


@pytest.fixture(scope="module")
def fabric(node3, node4):
    """The ports of one rail, whose master is on node3."""
    (ours,), (theirs,) = start_fabric(node3, node4)
    return ours, theirs


def check_that_traffic_passes_by_lid(ours, theirs):
    here, there = ours.guest, theirs.guest
    for guest in (here, there):
        assert guest.rdmactl("wait")["ok"]
        status = guest.rdmactl("status")
        assert (status["state"], status["sm"][0]["master_guid"]) == ("running", ours.guid)

    (path,) = healthy(there, f"{QUICK} {here.name}", user="alice")["paths"]
    assert path["transport"] == "infiniband"
    assert (path["local"]["lid"], path["peer"]["lid"]) == (theirs.lid, ours.lid)
    assert here.rdmactl(f"doctor --timeout 90 {there.name}")["ok"]
    mesh = here.rdmactl(f"mesh {QUICK} --timeout 60 {here.name},{there.name}")
    assert mesh["ok"] and mesh["counts"]["passed"] == 1


def test_first_day(node3, node4):
    (ours,), (theirs,) = install_adapters(node3, node4)
    wait_for_all("INIT", [ours, theirs])
    for reply in in_parallel(lambda guest: guest.rdmactl("start"), (node3, node4)):
        assert reply["ok"] and "no_subnet_manager" in codes(reply)
    for command in ("status", "wait --timeout 1", "doctor --timeout 90"):
        first = node3.rdmactl(command, code=1)["findings"][0]
        assert first["code"] == "no_subnet_manager" and "rdmactl sm start" in first["remedy"], command

    assert node3.rdmactl("sm start")["ports"][0]["state"] == "master"
    assert "ACTIVE" in ours.read("state")
    node3.run("rdmactl memlock set unlimited")
    check_that_traffic_passes_by_lid(ours, theirs)

    lids = (ours.lid, theirs.lid)
    node3.run("rdmactl enable; rdmactl sm enable")
    node4.run("rdmactl enable")
    in_parallel(lambda guest: guest.reboot(), (node3, node4))
    assert (ports(node3), ports(node4)) == ([ours], [theirs])
    check_that_traffic_passes_by_lid(ours, theirs)
    assert (ours.lid, theirs.lid) == lids


def test_each_of_two_rails_has_its_own_manager_and_path(node3, node4):
    ours, theirs = install_adapters(node3, node4, rails=2)
    in_parallel(lambda guest: guest.run("rdmactl start"), (node3, node4))
    wait_for_all("INIT", ours, theirs)
    node3.run("rdmactl sm start")
    (unmanaged,) = (one for one in node3.rdmactl("status", code=None)["findings"] if one["code"] == "no_subnet_manager")
    assert f"To start one: {unmanaged['remedy']}\n" in node3.run("rdmactl sm status").out
    node3.run(unmanaged["remedy"])
    wait_for_all("ACTIVE", ours, theirs)
    assert [port["master_guid"] for port in node4.rdmactl("sm status", code=3)["ports"]] == [p.guid for p in ours]

    paths = healthy(node3, f"{QUICK} node4")["paths"]
    pairs = [(path["local"]["device"], path["peer"]["device"]) for path in paths]
    assert pairs == [(near.device, far.device) for near, far in zip(ours, theirs)] and len(pairs) == 2


def test_pingpong_works_with_the_stock_tool_by_lid(node3, node4, fabric):
    ours, theirs = fabric
    for client, listener in (("rdmactl pingpong", "ibv_rc_pingpong"), ("ibv_rc_pingpong", "rdmactl pingpong")):
        with server(node4, f"{listener} -e -c -n 50") as process:
            said = node3.run(f"{client} -e -c -n 50 node4", user="alice").out
            heard = process.communicate(timeout=120)[0]
        assert process.returncode == 0, heard
        for out, lids in ((said, [ours.lid, theirs.lid]), (heard, [theirs.lid, ours.lid])):
            assert [int(lid, 16) for lid in re.findall(r"address: +LID (\w+), .* GID ::$", out, re.M)] == lids, out
            assert "409600 bytes in" in out and "invalid" not in out


def test_ipoib_load_gives_an_interface_that_carries_ip(node3, node4, fabric):
    ours, theirs = fabric
    set_partitions(node3, "Default=0x7fff, ipoib: ALL=full;", "storage=0x0005, ipoib: ALL=full;")
    assert "ib_ipoib" not in modules(node3) | modules(node4)

    for number, port in enumerate((ours, theirs), 1):
        port.guest.run("rdmactl config set IPOIB_LOAD yes")
        assert outcomes(port.guest.rdmactl("reload"), "load")["ib_ipoib"] == "done"
        parent = port.ipoib_interface()
        port.guest.run(f"""
            ip link add link {parent} name storage type ipoib pkey 0x8005
            ip address add 10.1.0.{number}/24 dev {parent}; ip link set {parent} up
            ip address add 10.5.0.{number}/24 dev storage; ip link set storage up""")
    for address in ("10.1.0.2", "10.5.0.2"):
        node3.wait_until(f"ping -c 1 -W 2 {address}")

    refusal = node3.rdmactl("stop", code=1)
    links = [blocker["message"].split()[2] for blocker in refusal["blockers"] if blocker["kind"] == "ipoib_link"]
    assert links == [ours.ipoib_interface(), "storage"]

    node3.run("rdmactl config set IPOIB_LOAD no")
    assert outcomes(node3.rdmactl("reload"), "unload") == {"ib_ipoib": "kept"}
    node3.wait_until("ping -c 1 -W 2 10.5.0.2")


def test_probe_follows_the_partitions_that_opensm_sets(node3, node4, fabric):
    ours, theirs = fabric

    def partition(our_membership, their_membership):
        """Both are limited members of the default partition, at index 0, so it joins nothing."""
        members = f"{ours.guid}={our_membership}, {theirs.guid}={their_membership}"
        set_partitions(node3, "Default=0x7fff: ALL=limited, SELF=limited;", f"jobs=0x0012: {members};")
        for port, membership in ((ours, our_membership), (theirs, their_membership)):
            wanted = [0x7FFF, 0x8012 if membership == "full" else 0x0012]
            wait_for(lambda: port.pkeys()[:2] == wanted, f"{port.guest} to have the P_Keys {wanted}")

    partition("full", "full")
    healthy(node3, f"{QUICK} node4")
    cause(node3, f"{QUICK} --pkey 0x7fff node4", "pkey_mismatch", "path")

    partition("full", "limited")
    healthy(node3, f"{QUICK} node4")
    healthy(node4, f"{QUICK} node3")
    node4.run("rdmactl memlock set unlimited")
    doctor = node4.rdmactl("doctor node3 --timeout 60")
    rows = {check["name"]: check for check in doctor["checks"]}
    assert "pkey_mismatch" not in codes(doctor) and rows["path"]["verdict"] == "ok"
    assert rows["loopback"]["verdict"] == "skipped" and "limited member" in rows["loopback"]["detail"]
    assert "cannot reach itself" in node4.rdmactl(f"probe --loopback {QUICK}", code=1)["findings"][0]["message"]

    partition("limited", "limited")
    cause(node3, f"{QUICK} node4", "pkey_mismatch", "path")


def master_seen_from(guest):
    """By the stock sminfo, which asks the port's SM LID."""
    found = re.search(r"sm guid (\w+), .* SMINFO_MASTER", guest.out("sminfo", code=None))
    return found and f"{int(found[1], 16):#018x}"


def test_traffic_outlasts_a_handover_and_a_killed_master(node3, node4, fabric):
    ours, theirs = fabric
    start_manager(theirs, priority=5)
    unit = f"rdmactl-opensm@{ours.guid}.service"

    def disturbances():
        counters = ("lid", "counters/link_downed", "counters/port_xmit_discards", "hw_counters/retry_exceeded_err")
        return [port.read(name) for port in (ours, theirs) for name in counters]

    def check_that_traffic_flows():
        # Far more than the managers exchange.
        goal = ours.counter("port_rcv_data") + 500_000
        wait_for(lambda: ours.counter("port_rcv_data") > goal or not client.running(), "traffic")
        assert client.running() and listener.running()

    before = disturbances()
    # One connection for the whole test. The stock tool exits at its first failed completion.
    pingpong = "exec nice -n 19 ibv_rc_pingpong -e -s 16384 -m 4096 -n 1000000000"
    listener = node4.spawn(pingpong)
    node4.wait_until("ss -Hltn | grep -q :18515")
    client = node3.spawn(f"{pingpong} node4")
    check_that_traffic_flows()

    node3.run("rdmactl sm stop")
    assert master_seen_from(node4) == theirs.guid
    check_that_traffic_flows()

    start_manager(ours, priority=10)
    wait_for(lambda: master_seen_from(node4) == ours.guid, "the higher priority to take over")
    node3.write(f"/run/systemd/system/{unit}.d/stay-dead.conf", "[Service]\nRestart=no\n")
    node3.run(f"systemctl daemon-reload; systemctl kill --signal KILL {unit}")
    wait_for(lambda: master_seen_from(node3) == theirs.guid, "the standby to take over")
    check_that_traffic_flows()
    assert disturbances() == before
    assert node3.rdmactl("status")["sm"][0]["master_guid"] == theirs.guid


@pytest.mark.long
def test_an_acceptance_scans_the_fabric_before_and_after(node3, node4, fabric):
    in_parallel(lambda guest: guest.run("rdmactl memlock set unlimited"), (node3, node4))
    command = f"mesh 'node[3-4]' {QUICK} --timeout 60 --duration 1s"
    record = node3.rdmactl(command, timeout=600)["acceptance"]
    assert record["checks"][2] == {"name": "cables", "verdict": "ok", "detail": "0 switches, 2 adapters, 1 link"}
    assert record["fabric"]["ok"] and record["fabric"]["scanned_at"] >= record["ended_at"]
    reply = node3.rdmactl(command, user="alice", code=1, timeout=600)
    assert any("only root may scan" in one["message"] for one in reply["findings"])
