"""stop and restart with an adapter whose driver rdmactl does not list, and with IPoIB set up."""

import pytest

from harness import in_parallel
from infiniband import install_adapters, ports, set_partitions, start_fabric
from killed_restart import LINK, ipoib_settings
from stack_support import codes, modules, outcomes

SET_UP = f"""
    ip link set {LINK} type ipoib mode connected; ip link set {LINK} mtu 9000 up
    ip link add link {LINK} name storage type ipoib pkey 0x8005; ip link set storage mtu 1500 up
    echo 0x8006 >/sys/class/net/{LINK}/create_child; udevadm settle; ip link set {LINK}.8006 up
    ip address add 10.1.0.2/24 dev {LINK}; ip address add 10.1.0.22/24 dev {LINK} label {LINK}:old
    ip address add fd00:1::2/64 dev {LINK}; ip address add 10.5.0.2/24 dev storage
    until [[ -z $(ip address show tentative; ip link | grep NO-CARRIER) ]]; do sleep 0.2; done
    ip route add 10.7.0.1 dev {LINK}; ip route add 10.6.0.0/16 via 10.7.0.1 metric 7 mtu 1400
    ip route add default via 10.5.0.1 table 5
    ip route add 10.8.0.0/16 nexthop via 10.1.0.1 weight 2 nexthop via 10.5.0.1
    ip route add fd00:9::/48 via fd00:1::1 src fd00:1::2
"""


@pytest.fixture(scope="module")
def fabric(node3, node4):
    """node3 has the master and stays up. node4 is the one to stop, and IPOIB_LOAD is not set."""
    start_fabric(node3, node4)
    set_partitions(node3, "Default=0x7fff, ipoib: ALL=full;", *(f"p{n}={n}, ipoib: ALL=full;" for n in (5, 6)))
    in_parallel(lambda guest: guest.run("modprobe ib_ipoib; udevadm settle"), (node3, node4))
    node3.run(f"""
        ip link add link {LINK} name storage type ipoib pkey 0x8005
        ip address add 10.1.0.1/24 dev {LINK}; ip address add 10.5.0.1/24 dev storage
        ip link set {LINK} up; ip link set storage up""")


def unrestored(reply):
    return [finding["message"] for finding in reply["findings"] if finding["code"] == "not_restored"]


def test_an_unlisted_driver_is_stopped_held_down_and_brought_back(node3):
    ((first,),) = install_adapters(node3)
    # A parameter that modprobe.d does not know of.
    node3.run("rmmod softib; rm /etc/modprobe.d/softib.conf; modprobe softib netdevs=fab0,fab1; rdmactl start")
    both = ports(node3)
    assert len(both) == 2

    assert outcomes(node3.rdmactl("stop"), "unload")["softib"] == "done"
    node3.run("rdmactl stop; udevadm trigger --settle --action move --subsystem-match net")
    assert modules(node3) == set() and not node3.ok("test -e /sys/module/softib")
    findings = node3.rdmactl("doctor", code=1)["findings"]
    assert "softib" in findings[0]["message"] and not any("soft add" in one["remedy"] for one in findings)

    assert outcomes(node3.rdmactl("start"), "load")["softib"] == "done"
    assert ports(node3) == both

    node3.write("/etc/modprobe.d/softib.conf", "options softib netdevs=fab0\n")
    assert outcomes(node3.rdmactl("restart"), "load")["softib"] == "done"
    assert ports(node3) == [first]


def test_ipoib_comes_back_after_a_restart_and_after_a_stop_that_fails(node3, node4, fabric):
    node4.run(SET_UP)
    before = ipoib_settings(node4)
    refusal = node4.rdmactl("restart", code=1)
    assert refusal["error"]["remedy"] == "rdmactl restart --force"
    assert [blocker["kind"] for blocker in refusal["blockers"]] == ["ipoib_link"] * 2

    steps = node4.rdmactl("restart --force --dry-run")["steps"]
    assert {step["subject"]: step["detail"] for step in steps if step["action"] == "restore_link"} == {
        LINK: "connected mode, MTU 9000, fd00:1::2/64, 10.1.0.2/24, 10.1.0.22/24, 4 routes",
        "storage": f"P_Key 0x8005 of {LINK}, MTU 1500, 10.5.0.2/24, 1 route",
        f"{LINK}.8006": f"P_Key 0x8006 of {LINK}, MTU 2044",
    }
    assert ipoib_settings(node4) == before

    reply = node4.rdmactl("restart --force", timeout=300)
    assert outcomes(reply, "unload")["ib_ipoib"] == "done" and unrestored(reply) == []
    assert ipoib_settings(node4) == before
    for address in ("10.1.0.2", "10.5.0.2"):
        node3.wait_until(f"ping -c 1 -W 2 {address}")

    # A descriptor in flight on a socket pins rdma_ucm, and no process shows it.
    pin = (
        "import os, signal, socket; a, b = socket.socketpair()\n"
        "fd = os.open('/dev/infiniband/rdma_cm', os.O_RDWR); socket.send_fds(a, [b'x'], [fd])\n"
        "os.close(fd); print('pinned', flush=True); signal.pause()"
    )
    job = node4.spawn(f'exec python3 -c "{pin}"')
    node4.wait_until(f"grep pinned /run/{job.unit}.out")
    reply = node4.rdmactl("restart --force", code=1, timeout=300)
    assert outcomes(reply, "unload")["ib_ipoib"] == "undone" and unrestored(reply) == []
    assert ipoib_settings(node4) == before


@pytest.mark.long
def test_a_network_manager_goes_first_and_what_is_lost_is_named(node3, node4, fabric):
    def manage(address):
        node4.write("/etc/systemd/network/ib.network", f"[Match]\nName={LINK}\n[Network]\nAddress={address}\n")
        node4.run("networkctl reload")

    def addresses():
        return node4.out(f"ip -4 -brief address show {LINK}").split()[2:]

    manage("10.1.0.2/24")
    node4.wait_until("ping -c 1 -W 2 10.1.0.1")
    node4.run(f"ip address add 10.2.0.2/24 dev {LINK}")
    assert unrestored(node4.rdmactl("restart --force", timeout=300)) == []
    assert addresses() == ["10.1.0.2/24", "10.2.0.2/24"]

    # The host is given another address while its stack is stopped.
    node4.run("rdmactl stop --force")
    manage("10.1.0.9/24")
    reply = node4.rdmactl("start", timeout=300)
    assert addresses() == ["10.1.0.9/24"]
    (warning,) = unrestored(reply)
    assert "10.1.0.2/24" in warning and "10.2.0.2/24" in warning
    assert "not_restored" not in codes(node4.rdmactl("start"))


@pytest.mark.long
def test_an_address_that_was_given_after_a_stop_wins_over_the_saved_one(node4, fabric):
    node4.run(f"ip link set {LINK} up; ip address add 10.2.0.4/24 dev {LINK}; rdmactl stop --force")
    node4.run("modprobe -a softib ib_ipoib; udevadm settle")
    node4.run(f"ip link set {LINK} up; ip address add 10.77.0.4/24 dev {LINK}")
    assert unrestored(node4.rdmactl("restart --force", timeout=300)) == []
    assert node4.out(f"ip -4 -brief address show {LINK}").split()[2:] == ["10.77.0.4/24"]


@pytest.mark.long
def test_the_small_settings_come_back_too_or_are_named(node4, fabric):
    sysctls = f"net.ipv4.conf.{LINK}.arp_ignore net.ipv4.neigh.{LINK}.gc_stale_time net.ipv6.conf.{LINK}.accept_ra"
    node4.run(f"""
        rmmod ib_ipoib; modprobe ib_ipoib send_queue_size=512; udevadm settle
        ip link set {LINK} txqueuelen 5000 alias 'to rack 7' group 3 allmulticast on up
        ip link property add dev {LINK} altname rail0
        ip address add fe80::77/64 dev {LINK}; ip address add 169.254.7.7/16 dev {LINK}
        ip neighbour add 169.254.7.8 lladdr $(</sys/class/net/{LINK}/address) dev {LINK}
        for name in {sysctls}; do sysctl -w $name=2; done
        tc qdisc add dev {LINK} root netem limit 999""")
    before = ipoib_settings(node4)
    qdisc, parameter = unrestored(node4.rdmactl("restart --force", timeout=300))
    assert qdisc.endswith("did not get back: the queueing discipline netem") and "send_queue_size=512" in parameter
    node4.run(f"tc qdisc add dev {LINK} root netem limit 999")
    assert ipoib_settings(node4) == before
    assert node4.out(f"sysctl -n {sysctls}").split() == ["2"] * 3
