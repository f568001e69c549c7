"""The real lldpd at both ends of each cable. Each host's first rail is on leaf1, and its second on leaf2."""

import pytest

from clos import Clos
from harness import in_parallel
from slurm import start_slurm

HOSTS = "'node[1-3]'"


@pytest.fixture(scope="module")
def fabric(node1, node2, node3, node4):
    clos = Clos(node4, {node: [1, 2] for node in (node1, node2, node3)})
    clos.start_lldp()
    node1.write("/root/.ssh/config", "ControlMaster auto\nControlPath /run/ssh-%h\nControlPersist 1h\n")
    node1.run("for n in 1 2 3; do ssh node$n true </dev/null &>/dev/null; done")
    return clos


def neighbours(guest, user="root"):
    ports = [port for device in guest.rdmactl("status", user=user)["devices"] for port in device["ports"]]
    return [port["neighbour"] and (port["neighbour"]["system"], port["neighbour"]["port"]) for port in ports]


def messages(reply, code):
    return [one["message"] for one in reply["findings"] if one["code"] == code]


def test_each_end_of_a_cable_is_named_and_a_swap_is_found(node1, node2, node3, fabric):
    assert neighbours(node3) == neighbours(node3, "alice") == [("leaf1", "swp30"), ("leaf2", "swp31")]
    assert "leaf2 port swp21" in node2.out("rdmactl status; rdmactl baseline save")
    # The guests differ in their kernels.
    assert messages(node1.rdmactl(f"compare {HOSTS}", code=1), "miscabled") == []
    assert node1.out(f"rdmactl fabric topology --slurm --hosts {HOSTS}").splitlines()[1:] == ["SwitchName=leaf1 Nodes=node[1-3]"]

    fabric.move_cable(node2, 0, 1, 2)
    fabric.move_cable(node2, 1, 2, 1)
    first, second = messages(node1.rdmactl(f"compare {HOSTS}", code=1), "miscabled")
    assert first.startswith("node2 rxe_rail0/1 (rail0) is cabled to leaf2 port swp20") and first.endswith("is on leaf1")
    assert second.startswith("node2 rxe_rail1/1 (rail1) is cabled to leaf1 port swp21")
    assert "rxe_rail0 neighbour is leaf2 port swp20, and the baseline has leaf1 port swp20" in messages(node2.rdmactl("status"), "drift")


@pytest.mark.long
def test_a_link_that_is_down_keeps_the_name_of_its_far_end(node2, fabric):
    node2.run("systemctl restart rdmactld")
    node2.wait_until("grep -q swp21 /var/lib/rdmactl/ports.json")
    node2.run("ip link set rail1 down; systemctl restart lldpd")
    (message,) = messages(node2.rdmactl("status", code=1), "port_down")
    assert message.endswith("; the cable of rail1 last led to leaf2 port swp21")


@pytest.mark.long
def test_nothing_nags_about_an_lldpd_that_hangs_or_has_died(node2, fabric):
    node2.run("rdmactl baseline save")
    before = node2.rdmactl("doctor")
    for fault in ("pkill -STOP lldpd", "systemctl kill --signal=KILL lldpd; systemctl stop lldpd; touch /run/lldpd.socket"):
        node2.run(fault)
        after = node2.rdmactl("doctor")
        assert neighbours(node2) == [None, None]
        assert (after["verdict"], after["findings"]) == (before["verdict"], before["findings"])


@pytest.mark.long
def test_a_switch_cannot_write_to_a_terminal_a_snapshot_or_slurm(node1, node2, node4, fabric):
    node4.run(fabric.lldpcli(1, "configure system hostname $'zebra\\033[2J Nodes=<b>'"))
    in_parallel(lambda node: fabric.wait_until_heard(node, 0, "zebra"), [node1, node2])
    assert "zebra\\x1b[2J" in node1.out("rdmactl status -v; rdmactl baseline save")
    assert "zebra" not in node1.out("rdmactl snapshot --redact -o -")
    node2.run("systemctl stop lldpd")
    result = node1.run("rdmactl fabric topology --slurm --hosts 'node[1-2]'")
    assert result.out.count("Nodes=") == 1 and "left out: node2" in result.err


@pytest.mark.long
def test_the_audit_finds_a_switch_with_another_pfc(node3, node4, fabric):
    def mismatches(mask):
        node4.run(fabric.lldpcli(1, f"configure lldp custom-tlv replace oui 00,80,c2 subtype 11 oui-info {mask}"))
        fabric.wait_until_heard(node3, 0, mask)
        return messages(node3.rdmactl("doctor", code=None), "qos_mismatch")

    node3.run("modprobe softdcb")  # with PFC on priority 3
    assert mismatches("08,10") == ["PFC is on for priority 3 on rail0, and on for priority 4 at the far end of its cable, leaf1 port swp30"]
    assert mismatches("08,08") == mismatches("88,10") == []


@pytest.mark.long
def test_slurm_takes_the_topology_of_its_own_nodes(node1, node2, node4):
    Clos(node4, {node1: [1], node2: [2]}).start_lldp()
    start_slurm(node1, node2)
    assert "left out: node3" in node1.run("rdmactl fabric topology --slurm -o /etc/slurm/topology.conf").err
    node1.run("echo TopologyPlugin=topology/tree >>/etc/slurm/slurm.conf; systemctl restart slurmctld")
    node1.wait_until("scontrol show topology | grep -q 'SwitchName=leaf2 .*Nodes=node2'")
