"""Two rails that rdma.conf sets up, on node3 under NetworkManager and on node4 under systemd-networkd.

Each rail has an address in one flat subnet of each family, and one in a subnet of its own that node1 routes.
"""

import pytest
from harness import in_parallel
from rails import cm_class, lost, mtu

RAILS = ("fab0", "fab1")
ROUND_TRIPS = 100


def flat(guest, rail):
    return f"10.9.0.{100 * rail + guest.machine.number}"


def flat6(guest, rail):
    return f"fd00::{rail + 1}:{guest.machine.number}"


def routed(guest, rail, host=1):
    return f"10.{rail}.{guest.machine.number}.{host}"


def use_networkd(guest):
    guest.run("rm /etc/systemd/networkd.conf.d/lab.conf")
    for rail, netdev in enumerate(RAILS):
        guest.write(
            f"/etc/systemd/network/10-{netdev}-{guest.machine.number}.network.d/rail.conf",
            f"[Network]\nAddress={flat(guest, rail)}/24\nAddress={routed(guest, rail)}/24\nAddress={flat6(guest, rail)}/64\n"
            f"[Route]\nDestination=10.0.0.0/15\nGateway={routed(guest, rail, 254)}\nMetric={100 + rail}\n",
        )


def use_network_manager(guest):
    """Its routes come in the other order."""
    guest.run(f"rm /etc/systemd/network/10-fab?-{guest.machine.number}.network; systemctl enable NetworkManager")
    guest.run("systemctl mask NetworkManager-wait-online")
    guest.write("/etc/NetworkManager/conf.d/lab.conf", "[main]\ndns=none\n[keyfile]\nunmanaged-devices=interface-name:mgmt0\n")
    for rail, netdev in enumerate(RAILS):
        guest.write(
            f"/etc/NetworkManager/system-connections/{netdev}.nmconnection",
            f"[connection]\nid={netdev}\ntype=ethernet\ninterface-name={netdev}\n"
            f"[ipv4]\nmethod=manual\naddress1={getattr(guest, netdev)}/24\naddress2={flat(guest, rail)}/24\n"
            f"address3={routed(guest, rail)}/24\nroute1=10.0.0.0/15,{routed(guest, rail, 254)}\nroute-metric={200 - rail}\n"
            f"[ipv6]\nmethod=manual\naddress1={flat6(guest, rail)}/64\n",
            0o600,
        )


def await_addresses(guest):
    for rail, netdev in enumerate(RAILS):
        guest.wait_until(f"ip -6 address show {netdev} -tentative | grep -q {flat6(guest, rail)}/")
        guest.wait_until(f"ip route show 10.0.0.0/15 | grep -q {netdev}")
    guest.run("rdmactl wait")


@pytest.fixture(scope="module")
def booted(node1, node3, node4):
    node1.run("systemctl stop systemd-networkd.socket systemd-networkd; sysctl -qw net.ipv4.ip_forward=1")
    node1.run("sysctl -qw net.ipv4.conf.{all,fab0,fab1}.send_redirects=0")  # both subnets are on one wire
    for rail, netdev in enumerate(RAILS):
        node1.run(f"ip link set {netdev} mtu 4200")
        for guest in (node3, node4):
            node1.run(f"ip address add {routed(guest, rail, 254)}/24 dev {netdev}")
    use_network_manager(node3)
    use_networkd(node4)

    def boot(guest):
        guest.write("/etc/sysctl.d/90-strict.conf", "net.ipv4.conf.*.rp_filter=1\n")
        guest.run("rdmactl config set SOFT_ROCE='fab0 fab1' ROCE_TCLASS=106 ROCE_MTU=4200 RAIL_ROUTING=yes")
        guest.run("rdmactl memlock set unlimited; rdmactl enable")
        guest.reboot()
        await_addresses(guest)

    in_parallel(boot, [node3, node4])


def gid_of(guest, rail, address):
    (index,) = [
        gid["index"]
        for device in guest.rdmactl("status", code=None)["devices"]
        for gid in device["ports"][0]["gids"]
        if gid["address"] == address and gid["netdev"] == RAILS[rail]
    ]
    return index


def rping(client, server, rail, address_of):
    with server.spawn(f"exec rping -s -a {address_of(server, rail)} -C {ROUND_TRIPS}"):
        server.wait_until("rdma resource show cm_id | grep -q 'LISTEN.*rping'")
        client.run(f"timeout 60 rping -c -I {address_of(client, rail)} -a {address_of(server, rail)} -C {ROUND_TRIPS}")


def pingpong(client, server, rail, address_of):
    def command(guest):
        return f"ibv_rc_pingpong -e -s 4096 -m 4096 -n {ROUND_TRIPS} -d rxe_{RAILS[rail]} -g {gid_of(guest, rail, address_of(guest, rail))}"

    with server.spawn(f"exec {command(server)}"):
        server.wait_until("ss -Hltn | grep -q :18515")
        client.run(f"timeout 60 {command(client)} {server.mgmt0}")


def assert_keeps_to_its_rail(program, client, server, rail, address_of):
    def packets():
        script = "cat /sys/class/net/fab{0,1}/statistics/{tx,rx}_packets"
        return [int(count) for guest in (client, server) for count in guest.out(script).split()]

    before = packets()
    program(client, server, rail, address_of)
    rises = [now - then for now, then in zip(packets(), before)]
    for place, rise in enumerate(rises):
        assert rise >= ROUND_TRIPS if place // 2 % 2 == rail else rise < ROUND_TRIPS / 4, rises


@pytest.mark.parametrize("program", [rping, pingpong])
def test_each_rail_carries_its_own_traffic_after_a_reboot(node3, node4, booted, program):
    for address_of in (flat, routed, flat6):
        for rail in (0, 1):
            assert_keeps_to_its_rail(program, node3, node4, rail, address_of)


def test_a_stock_rping_has_dscp_26(node3, node4, booted):
    capture = node4.spawn("tcpdump -c 40 -nvi fab1 udp port 4791")
    node4.wait_until(f"grep -q listening /run/{capture.unit}.err")
    rping(node3, node4, 1, flat)
    packets = capture.wait().out
    assert packets.count("tos 0x6a") == 40
    assert f"> {flat(node3, 1)}.4791" in packets and f"> {flat(node4, 1)}.4791" in packets
    for guest in (node3, node4):
        assert guest.rdmactl("doctor --timeout 60")["findings"] == []
        assert not guest.rdmactl("reload")["changed"]


def test_the_settings_outlast_the_network_manager_a_flap_and_a_restart(node3, node4, booted):
    def disturb(guest):
        if guest is node3:
            guest.run("systemctl restart NetworkManager; nm-online -s; nmcli connection up fab0; nmcli connection up fab1")
        else:
            guest.run("systemctl restart systemd-networkd; networkctl reconfigure fab0 fab1")
        await_addresses(guest)
        guest.run("ip link set fab1 down; ip link set fab1 up")
        if guest is node3:
            guest.run("nmcli connection up fab1")
        await_addresses(guest)
        guest.run("rdmactl restart; rdmactl wait")
        assert lost(guest) == [] and (mtu(guest, "fab1"), cm_class(guest, "rxe_fab1")) == (4200, 106)

    in_parallel(disturb, [node3, node4])
    for rail in (0, 1):
        assert_keeps_to_its_rail(rping, node3, node4, rail, routed)
        assert_keeps_to_its_rail(rping, node3, node4, rail, flat)


def test_without_the_key_one_rail_fails(node3, node4, booted):
    """So the tests above show something."""
    node4.run("rdmactl config unset RAIL_ROUTING; rdmactl reload; ip neighbour flush all")
    assert not all(node3.ok(f"ping -c1 -W3 -I {flat(node3, rail)} {flat(node4, rail)}") for rail in (0, 1))
    assert [one["code"] for one in node4.rdmactl("doctor --fix --timeout 60")["fixed"]] == ["arp_flux"]
    for rail in (0, 1):
        node3.wait_until(f"ping -c1 -W3 -I {flat(node3, rail)} {flat(node4, rail)}")
