"""Devices on bonds and VLANs."""

from harness import in_parallel
from probing import healthy
from stack_support import codes

UNMANAGED = "systemctl stop systemd-networkd.socket systemd-networkd"


def test_a_bond_that_has_lost_a_member(node1):
    node1.run(f"""
        {UNMANAGED}
        ip link add bond0 type bond mode active-backup miimon 100
        for member in fab0 fab1; do ip link set $member down; ip link set $member master bond0; done
        ip address add 10.7.0.1/24 dev bond0; ip link set bond0 up
        rdmactl soft add bond0; rdmactl start; rdmactl wait""")
    node1.wait_until("[[ $(cat /sys/class/net/fab[01]/bonding_slave/mii_status | uniq) == up ]]")
    assert codes(node1.rdmactl("status")) == []

    node1.run("ip link set fab1 down")
    node1.wait_until("grep -x down /sys/class/net/fab1/bonding_slave/mii_status")
    (finding,) = node1.rdmactl("status")["findings"]
    assert (finding["code"], finding["severity"]) == ("link_degraded", "warning")
    assert "fab1, a member of bond0" in finding["message"]
    assert 'counter="link_failure_count"} 1' in node1.out("rdmactl metrics")


def test_iwarp_on_a_vlan(node1, node2):
    def set_up(guest):
        guest.run(f"""
            {UNMANAGED}
            ip address flush dev fab0
            ip link add link fab0 name storage type vlan id 7
            ip address add 10.7.0.{guest.name[-1]}/24 dev storage; ip link set storage up
            rdmactl soft add fab0 --iwarp; rdmactl start""")

    in_parallel(set_up, (node1, node2))
    assert codes(node1.rdmactl("status")) == []
    (path,) = healthy(node1, "--events --iters 10 10.7.0.2")["paths"]
    assert path["transport"] == "iwarp"
