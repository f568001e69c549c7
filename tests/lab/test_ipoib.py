"""IPoIB as a part of the stack, and each step that doctor takes over it. node4 has the manager.

The peer is named by its management address, and stock rping confirms each fault.
"""

import pytest

import cases
from harness import in_parallel
from infiniband import PARTITIONS, set_partitions, start_fabric
from stack_support import codes

DEFAULT = "Default=0x7fff, ipoib: ALL=full;"
TENANT = "tenant=0x0042, ipoib: ALL=full;"
DOCTOR = "rdmactl doctor node4-mgmt --timeout 60"


@pytest.fixture(scope="module", autouse=True)
def rails(node3, node4):
    """ibp0s3 has 10.77.0.0/24 and a tenant with 10.78.0.0/24. ibp0s4 is left as it came."""
    node4.write(PARTITIONS, f"{DEFAULT}\n{TENANT}\n")
    in_parallel(lambda guest: guest.run("rdmactl config set IPOIB_LOAD yes; rdmactl memlock set unlimited"), (node3, node4))
    theirs, ours = start_fabric(node4, node3, rails=2)
    for number, ports in ((3, ours), (4, theirs)):
        assert [port.ipoib_interface() for port in ports] == ["ibp0s3", "ibp0s4"]
        ports[0].guest.run(f"""
            ip link add link ibp0s3 name tenant type ipoib pkey 0x8042
            ip address add 10.77.0.{number}/24 dev ibp0s3; ip link set ibp0s3 up
            ip address add 10.78.0.{number}/24 dev tenant; ip link set tenant up""")
    for address in ("10.77.0.4", "10.78.0.4"):
        node3.wait_until(f"ping -c 1 -W 2 {address}")
    return ours, theirs


def rping(node3, node4, address, seconds=10):
    with node4.spawn(f"exec rping -s -a {address}"):
        node4.wait_until("rdma resource show cm_id | grep -q LISTEN")
        return node3.ok(f"timeout {seconds} rping -c -C 1 -a {address}")


def first(reply):
    return tuple(reply["findings"][0][key] for key in ("code", "severity", "where"))


def row(reply, name):
    return next(check for check in reply["checks"] if check["name"] == name)


def restart_manager(node4, *partitions):
    """opensm keeps a multicast group as it is until then."""
    node4.write(PARTITIONS, "\n".join(partitions) + "\n")
    node4.run("systemctl restart 'rdmactl-opensm@*'")
    node4.wait_until("saquery -c")


@pytest.mark.case
def test_a_healthy_host_shows_and_proves_each_interface(node3):
    (port,) = node3.rdmactl("status", user="alice")["devices"][0]["ports"]
    shown = [[one[key] for key in ("name", "pkey", "mode", "carrier", "addresses")] for one in port["interfaces"]]
    assert shown == [
        ["ibp0s3", 0xFFFF, "datagram", True, ["10.77.0.3/24"]],
        ["tenant", 0x8042, "datagram", True, ["10.78.0.3/24"]],
    ]
    assert "tenant  ibp0s3/1  0x8042  datagram  yes      10.78.0.3/24" in node3.out("rdmactl status")

    reply = cases.diagnose("healthy with ipoib", node3, DOCTOR, code=0)
    assert (reply["verdict"], reply["findings"]) == ("healthy", [])
    assert row(reply, "rdma_cm")["detail"] == (
        "programs must connect to 10.77.0.4 or 10.78.0.4; not tried on ibp0s4/1, an end has no IP address there"
    )
    for user in ("root", "alice"):
        alone = node3.rdmactl("doctor --timeout 60 --need 4M", user=user, code=None)
        assert row(alone, "IPoIB")["detail"].endswith("broadcast group")
        assert row(alone, "rdma_cm")["detail"].startswith("this host reaches its own 10.77.0.3, 10.78.0.3")


@pytest.mark.case
@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("ipoib off and bare", "ip address flush dev ibp0s3; ip link set ibp0s3 down", "ipoib_down"),
        ("ipoib without an address", "ip address flush dev ibp0s3", "no_address"),
    ],
)
@pytest.mark.long
def test_only_the_peer_shows_that_an_interface_is_needed(node3, node4, name, change, cause):
    node3.run(f"ip link delete tenant; {change}")
    assert not rping(node3, node4, "10.77.0.4")
    assert node3.rdmactl("healthcheck")["verdict"] == "healthy"
    assert first(cases.diagnose(name, node3, DOCTOR, code=1)) == (cause, "error", "local")
    assert first(node4.rdmactl("doctor node3-mgmt --timeout 60", code=1)) == (cause, "error", "peer")


def test_an_interface_that_is_switched_off_drains_and_its_fix_mends_it(node3, node4):
    node3.run("ip link set tenant down")
    (finding,) = node3.rdmactl("healthcheck", code=1)["findings"]
    assert finding["code"] == "ipoib_down"
    node3.run(finding["fix"]["command"])
    node3.wait_until("ping -c 1 -W 2 10.78.0.4")
    assert node3.rdmactl("healthcheck")["verdict"] == "healthy"


@pytest.mark.case
def test_a_partition_that_the_port_lacks_or_has_lost(node3, node4):
    node3.run("ip link add link ibp0s3 name typo type ipoib pkey 0x8024; ip address add 10.79.0.3/24 dev typo")
    node3.run("ip link set typo up")
    assert first(cases.diagnose("child in another partition", node3, code=1)) == ("pkey_mismatch", "error", "local")

    node3.run("ip link delete typo; rdmactl baseline save")
    set_partitions(node4, DEFAULT, "tenant=0x0042, ipoib: SELF=full;")
    node3.wait_until("! grep -q 8042 /sys/class/infiniband/*/ports/1/pkeys/1")
    assert not rping(node3, node4, "10.78.0.4")
    assert first(node3.rdmactl("healthcheck", code=1)) == ("pkey_mismatch", "error", "local")
    node3.run("ip link delete tenant")
    assert "the baseline has" in node3.rdmactl("healthcheck", code=1)["findings"][0]["message"]
    node3.run("rdmactl baseline save; rdmactl healthcheck")


@pytest.mark.case
@pytest.mark.long
def test_a_partition_without_a_broadcast_group_drains_nobody(node3, node4):
    restart_manager(node4, "Default=0x7fff: ALL=full;", TENANT)
    node3.run("ip link delete tenant; ip link set ibp0s3 down; ip link set ibp0s3 up")
    node3.wait_until("saquery -g >/run/groups && ! grep -q 401b:ffff /run/groups")
    assert first(cases.diagnose("no broadcast group", node3, code=1)) == ("multicast_group", "error", "fabric")
    node3.run("rdmactl healthcheck")


@pytest.mark.long
def test_different_modes_are_a_warning_and_show_in_compare(node3, node4):
    node3.run("ip link set ibp0s3 type ipoib mode connected")
    reply = node3.run(f"{DOCTOR} --json").json
    assert (reply["verdict"], first(reply)) == ("healthy", ("ipoib_mode", "warning", "path"))
    assert node3.out(f"{DOCTOR} --brief").startswith("ipoib_mode: warning: ")
    outliers = node3.rdmactl("compare 'node[3-4]-mgmt'", code=None)["outliers"]
    assert any(one["fact"].endswith("IPoIB") and "0xffff connected" in one["value"] + one["usual"] for one in outliers)


@pytest.mark.case
@pytest.mark.long
def test_both_rails_in_one_subnet(node3, node4):
    for number, guest in ((3, node3), (4, node4)):
        guest.run(f"ip address add 10.77.0.1{number}/24 dev ibp0s4; ip link set ibp0s4 up")
        guest.wait_until("grep -qx 1 /sys/class/net/ibp0s4/carrier")
    assert not rping(node3, node4, "10.77.0.14")
    reply = cases.diagnose("ipoib rails in one subnet", node3, DOCTOR, code=1)
    assert codes(reply) == ["route_mismatch", "arp_flux"]

    for guest in (node3, node4):
        (flux,) = [one for one in guest.rdmactl("doctor --timeout 60")["findings"] if one["code"] == "arp_flux"]
        guest.run(flux["fix"]["command"] + "; ip neighbour flush to 10.77.0.0/24")
    reply = node3.run(f"{DOCTOR} --json").json
    assert reply["verdict"] == "healthy" and "10.77.0.14 from ibp0s4" in row(reply, "rdma_cm")["detail"]


@pytest.mark.long
def test_ibacm_on_one_host_makes_rdma_cm_slow(node3, node4):
    node3.run("systemctl start ibacm.service")
    node3.wait_until("ib_acme -f i -s 10.77.0.3 -d 10.77.0.3 | grep -q dlid")
    assert not rping(node3, node4, "10.77.0.4", seconds=4)
    reply = node3.run(f"{DOCTOR} --json").json
    assert (reply["verdict"], first(reply)) == ("undecided", ("cm_slow", "warning", "local"))
    node3.run(reply["findings"][0]["fix"]["command"])
    assert rping(node3, node4, "10.77.0.4", seconds=4)


def test_a_filter_that_lets_rdma_cm_through(node3, node4):
    chain = "chain c {{ type filter hook input priority 0; iifname tenant {} drop; }}"
    for match, code, severity in (("meta l4proto icmp", 0, "warning"), ("", 1, "error")):
        node4.run(f"nft flush ruleset; nft 'table inet t {{ {chain.format(match)}; }}'")
        node3.run(f"sysctl net.ipv4.ping_group_range='{'0 65535' if code else '1 0'}'; ! ping -c 1 -W 1 10.78.0.4")
        reply = node3.run(f"{DOCTOR} --json", code=code).json
        assert reply["verdict"] != "healthy" and first(reply) == ("ipoib_blocked", severity, "path")


def test_a_bond_is_tried_on_the_port_that_it_uses(node3, node4, rails):
    for number, guest in ((3, node3), (4, node4)):
        guest.run(f"""
            ip link delete tenant; ip address flush dev ibp0s3; ip link set ibp0s3 down
            ip link add bond0 type bond mode active-backup miimon 100
            ip link set ibp0s3 master bond0; ip link set ibp0s4 master bond0
            ip link set bond0 type bond primary ibp0s3
            ip address add 10.77.0.{number}/24 dev bond0; ip link set bond0 up""")
    node3.wait_until("ping -c 1 -W 2 10.77.0.4")
    node3.wait_until("grep -qx 1 /sys/class/net/ibp0s4/carrier")
    reply = node3.run(f"{DOCTOR} --json").json
    assert reply["verdict"] == "healthy", reply["findings"]
    assert row(reply, "rdma_cm")["detail"].startswith("programs must connect to 10.77.0.4; not tried on bond0")

    rails[0][0].pull_cable()
    node3.wait_until("ping -c 1 -W 2 10.77.0.4 && grep -qx ibp0s4 /sys/class/net/bond0/bonding/active_slave")
    node3.run("rdmactl baseline forget")  # verbs programs miss the rail, and IPoIB does not
    assert {one["severity"] for one in node3.rdmactl("status")["findings"]} == {"warning"}


def test_rail_routing_covers_ipoib_and_a_tenant_mounts_nfs(node3, node4):
    for number, guest in ((3, node3), (4, node4)):
        guest.run(f"ip address add 10.77.0.10{number}/24 dev ibp0s4; ip link set ibp0s4 up")
        guest.run("rdmactl config set RAIL_ROUTING yes; rdmactl reload")
    node3.run("rdmactl restart --force; rdmactl wait")
    for last, netdev in ((3, "ibp0s3"), (103, "ibp0s4")):
        assert f"dev {netdev} table" in node3.out(f"ip route get 10.77.0.9 from 10.77.0.{last}")
        node3.wait_until(f"ping -c 1 -W 2 -I 10.77.0.{last} 10.77.0.{last + 1}")
    assert "dev tenant table" in node3.out("ip route get 10.78.0.9 from 10.78.0.3")

    node4.run("""
        mkdir -p /srv/tenant; echo '/srv/tenant 10.78.0.0/24(rw,insecure,no_subtree_check,fsid=1)' >>/etc/exports
        systemctl start nfs-server; rdmactl config set SVCRDMA_LOAD=yes; rdmactl reload; echo hello >/srv/tenant/file""")
    node3.run("echo '10.78.0.4:/srv/tenant /mnt nfs proto=rdma,port=20049,_netdev 0 0' >>/etc/fstab; mount /mnt")
    assert node3.out("cat /mnt/file") == "hello"
    reply = node3.rdmactl("doctor node4-mgmt --timeout 60")
    assert reply["findings"] == [] and row(reply, "storage")["verdict"] == row(reply, "settings")["verdict"] == "ok"
