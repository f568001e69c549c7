"""`rdmactl fabric` on ibsim with the real opensm, beside the stock tools."""

import pytest

from fabrics import our_hops, our_links, stock_hops, stock_links
from harness import wait_for
from ibsim import GUID, KEEP_LINK_MODES, Fabric, fat_tree, node_guid

TREE = (3, 2, 4)
# It sweeps only when it is told to, so it mends nothing behind a test's back.
QUIET_MASTER = KEEP_LINK_MODES + "sweep_interval 0\nsweep_on_trap FALSE\n"


@pytest.fixture(scope="module")
def fabric(node3):
    """Hosts are on ports 1 to 4 of leaf0 to leaf2, in turn: low, ours, high, spare, judge, host5, ..."""
    attached = Fabric(node3)
    attached.reset(fat_tree(*TREE))
    attached.start_plain("low", 5, "master", options=QUIET_MASTER)
    return attached


def found(node, **options):
    """Each finding's code and ends."""
    findings = node.rdmactl("fabric scan", code=None, **options)["findings"]
    return [(one["code"], *(f"{end['name']}/{end['port']}" for end in one["ends"])) for one in findings]


def inject(fabric, *commands):
    for command in commands:
        fabric.console(command)
    # The simulator reads its console and its clients in one loop.
    fabric.sminfo()


def test_a_healthy_fabric_is_quiet_and_as_the_stock_tools_see_it(node3, fabric):
    node3.run("rdmactl fabric scan", user="alice", code=4)
    lines = node3.out("rdmactl fabric scan --html /run/page.html").splitlines()
    assert [line.strip() for line in lines] == ["● Fabric: healthy", "Found: 5 switches, 12 adapters, 18 links", f"Master: {GUID['low']} (low)"]
    assert node3.read("/run/page.html").count("<rect") == 17
    assert not node3.rdmactl("fabric scan", user="alice")["fresh"]
    assert our_links(node3) == stock_links(node3) and len(our_links(node3)) == 18
    assert len(node3.rdmactl("fabric links LEAF1 --switches", user="alice")["links"]) == 2

    lids = fabric.lids()
    for source, target in (("low", "host11"), ("host11", "ours"), ("low", "spare"), ("host5", "host7")):
        expected = stock_hops(node3, lids[source], lids[target])
        assert expected and our_hops(node3, source, target) == expected
    assert our_hops(node3, GUID["low"], lids["host11"]) == our_hops(node3, "low", "host11")
    assert node3.rdmactl("fabric path low nobody", code=1)["error"]["code"] == "not_found"

    node3.write("/etc/rdma/ib-node-name-map", f'{node_guid(2):#x} "gpu7 \033[31m"\n')
    assert "gpu7 \\x1b[31m" in node3.out("rdmactl fabric path low gpu7")


def test_it_only_reads_and_sends_no_burst(node3, fabric):
    inject(fabric, 'PerformanceSet "leaf1"[5] PortCounters.SymbolErrorCounter=3')
    trace = "strace -fz -e trace=read,write -xx -s 48 -o /run/calls -p $(systemctl show --value -p MainPID rdmactld)"
    node3.run("systemctl start rdmactld")
    with node3.spawn(f"exec {trace}"):
        node3.wait_until("grep -q 'TracerPid:.[1-9]' /proc/$(systemctl show --value -p MainPID rdmactld)/status")
        reply = node3.rdmactl("fabric scan")
    # ibsim's own header has 32 bytes. The MAD's class is its second byte, and its method its fourth.
    calls = [(line.split()[1].split("(")[0], line.split('"')[1].split("\\x")[1:]) for line in node3.read("/run/calls").splitlines() if line.endswith("= 288") and '"' in line]
    sent = [data for call, data in calls if call == "write"]
    assert len(sent) == reply["packets"] and {data[35] for data in sent} == {"01"}
    outstanding = most = 0
    for call, data in calls:
        outstanding += 0 if data[33] not in ("01", "81") else 1 if call == "write" else -1
        most = max(most, outstanding)
    assert 1 <= most <= 4


def test_counters_name_both_ends(node3, fabric):
    inject(fabric, 'PerformanceSet "leaf0"[2] PortCounters.SymbolErrorCounter=700', 'PerformanceSet "leaf2"[6] PortCounters.PortXmitWait=4294967295')
    assert found(node3) == []
    for port, counter, expected in (
        ('"leaf0"[2]', "SymbolErrorCounter=900", ("link_degraded", "leaf0/2", "spare/1")),
        ('"host7"[1]', "PortRcvErrors=65535", ("link_degraded", "leaf1/3", "host7/1")),
        ('"spine1"[2]', "PortXmitDiscards=900", ("congestion", "leaf1/6", "spine1/2")),
    ):
        inject(fabric, f"PerformanceSet {port} PortCounters.{counter}")
        assert found(node3) == found(node3, user="alice") == [expected]
        inject(fabric, f"PerformanceSet {port} PortCounters.{counter.split('=')[0]}=0")


def test_each_fault_of_the_cabling_is_named_alone(node3, fabric):
    assert [node3.rdmactl("fabric save")["changed"] for _ in range(2)] == [True, False]
    for faults, undo, expected in (
        (['Unlink "leaf2"[5]'], ['ReLink "leaf2"[5]'], ("link_missing", "spine0/3", "leaf2/5")),
        (['Unlink "host7"'], ['ReLink "host7"'], ("link_missing", "host7/1", "leaf1/3")),
        (['Unlink "leaf2"'], ['ReLink "leaf2"'], ("link_missing", "leaf2/None", "spine0/3", "spine1/3")),
        (['Error "host8" 100'], ['Error "host8" 0'], ("node_silent", "host8/1", "leaf2/3")),
        (['Unlink "host8"', 'Link "leaf0"[7] "host8"[1]'], [], ("link_moved", "host8/1", "leaf0/7", "leaf2/3")),
    ):
        inject(fabric, *faults)
        findings = found(node3)
        if expected[0] == "link_moved":  # ibsim's spare port is only SDR
            findings.remove(("link_degraded", "leaf0/7", "host8/1"))
        assert [(code, set(ends)) for code, *ends in findings] == [(expected[0], set(expected[1:]))]
        inject(fabric, *undo)
    (broken,) = node3.rdmactl("fabric path ours host8", code=1)["findings"]
    assert (broken["code"], broken["ends"][0]["name"], broken["ends"][0]["port"]) == ("route_broken", "leaf2", 3)
    assert [node3.rdmactl("fabric forget")["changed"] for _ in range(2)] == [True, False]


def test_a_replaced_adapter_is_no_fault_and_twins_are(node3, fabric):
    node3.run("rdmactl fabric save")
    lids = fabric.lids()
    inject(fabric, 'Guid "host6" 0x0002c9030000ff00')
    assert found(node3) == []
    node3.run("rdmactl fabric forget")
    for faults, undo, expected in (
        (f'Baselid "host7"[1] {lids["host8"]}', f'Baselid "host7"[1] {lids["host7"]}', ("duplicate_lid", "host7/1", "host8/1")),
        (f'Guid "host9" {node_guid(10):#x}', f'Guid "host9" {node_guid(9):#x}', ("duplicate_guid", "host10/1", "host9/1")),
        ('Error "host8" 100', "", ("node_silent", "leaf2/3")),
    ):
        inject(fabric, faults)
        assert found(node3) == [expected]
        inject(fabric, undo)


def test_slow_links_and_the_number_of_masters(node3, fabric):
    fabric.reset(fat_tree(*TREE, modes={"host9": "1xQDR", "leaf2 spine1": "4xDDR"}))
    slow = {("link_degraded", "leaf0/4", "host9/1"), ("link_degraded", "spine1/3", "leaf2/6")}
    assert set(found(node3)) == slow | {("no_subnet_manager",)}
    fabric.start_plain("low", 5, "master", options=QUIET_MASTER)
    assert set(found(node3)) == slow
    fabric.start_plain("high", 5, "master", options=QUIET_MASTER + "sm_key 7\n")
    assert set(found(node3)) == slow | {("sm_conflict", "low/1", "high/1")}
    assert not node3.rdmactl("fabric scan --timeout 0.001", code=1).get("complete")


def test_slurmctld_loads_the_topology(node3, fabric):
    node3.write("/etc/slurm/slurm.conf", """
        ClusterName=lab
        SlurmctldHost=node3(198.51.100.3)
        SlurmUser=slurm
        StateSaveLocation=/var/lib/slurm/slurmctld
        SlurmctldPidFile=/run/slurmctld/slurmctld.pid
        TopologyPlugin=topology/tree
        NodeName=low,ours,high,spare,judge,host[5-11] NodeAddr=127.0.1.[1-12] State=CLOUD
        PartitionName=lab Nodes=ALL""".replace("        ", ""))
    node3.run("rdmactl fabric topology --slurm -o /etc/slurm/topology.conf; systemctl start munge slurmctld")
    shown = wait_for(lambda: node3.out("scontrol show topology", code=None), "slurmctld")
    assert "SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=host[7,10],judge,ours" in shown and "SwitchName=top Level=1" in shown


def test_a_silent_leaf_leaves_the_topology_as_it_was(node3, fabric):
    node3.write("/etc/rdma/ib-node-name-map", f'\ufeff{node_guid(8):#x}\u00a0"renamed"\r\n')
    printed = node3.out("rdmactl fabric topology --slurm")
    node3.run("rdmactl fabric topology --slurm -o /run/topology.conf")
    assert node3.out("cat /run/topology.conf") == printed and "renamed" in printed
    inject(fabric, 'Error "leaf2" 100')
    for output in ("", "-o /run/topology.conf"):
        assert node3.rdmactl(f"fabric topology --slurm {output}", code=1)["error"]["code"] == "node_silent"
    assert node3.out("cat /run/topology.conf") == printed
    assert not node3.rdmactl("fabric links", code=1)["ok"]
    node3.run("rdmactl fabric scan", code=1)
    node3.run("rdmactl fabric topology --slurm", user="alice", code=1)


def test_the_monitor_scans_and_exports(node3, fabric):
    node3.write("/etc/rdma/rdma.conf", "MONITOR_FABRIC=yes\nMONITOR_INTERVAL=2s\nMETRICS_FILE=/run/rdmactl.prom\n")
    node3.run("rdmactl start; rdmactl fabric save")
    node3.wait_until("grep -x 'rdmactl_fabric_ok 1' /run/rdmactl.prom")
    inject(fabric, 'Unlink "leaf2"[5]')
    node3.wait_until("grep '^rdmactl_fabric_findings{code=.link_missing' /run/rdmactl.prom")
    node3.wait_until("journalctl RDMACTL_CODE=link_missing RDMACTL_WHERE=fabric | grep leaf2")
    (warning,) = [one for one in node3.rdmactl("status", code=None)["findings"] if one["where"] == "fabric"]
    assert warning["severity"] == "warning"
