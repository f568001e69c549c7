"""Each fault on a path: the probe names it, and health returns with the remedy. node1 probes node2."""

import pytest

from harness import Guest
from probing import RESPONDER, cause, changed, firewall, healthy, start_soft_roce, wait_until_responder_is_idle

MGMT = "node2-mgmt -e"


@pytest.fixture(scope="module", autouse=True)
def fabric(node1: Guest, node2: Guest) -> None:
    start_soft_roce(node1, node2)


@pytest.fixture(params=[pytest.param("local", marks=pytest.mark.long), "peer"])
def end(request: pytest.FixtureRequest, node1: Guest, node2: Guest) -> tuple[Guest, str]:
    """Runs a test with the fault at either end."""
    return node1 if request.param == "local" else node2, request.param


def recovers(node1: Guest) -> None:
    healthy(node1, f"{MGMT} -n 1")


@pytest.mark.long
def test_tcp_port_dropped_or_rejected(node1: Guest, node2: Guest) -> None:
    with firewall(node2, "input", "tcp dport 18514 drop"):
        cause(node1, "node2 --timeout 4", "peer_unreachable", "path")
    with firewall(node2, "input", "tcp dport 18514 reject"):
        cause(node1, "node2", "responder_absent", "peer")


def test_no_responder(node1: Guest, node2: Guest) -> None:
    node2.run(f"systemctl stop rdmactl-responder.socket {RESPONDER}")
    node2.run(cause(node1, "node2", "responder_absent", "peer")["remedy"])
    recovers(node1)


@pytest.mark.long
def test_peer_without_a_device(node1: Guest, node2: Guest) -> None:
    node2.run("rdmactl soft remove fab0")
    cause(node1, "node2", "no_device", "peer")
    node2.run("rdmactl soft add fab0")
    recovers(node1)


@pytest.mark.long
def test_provider_missing(node1: Guest, end: tuple[Guest, str]) -> None:
    guest, where = end
    with changed(guest, "mv /etc/libibverbs.d/rxe.driver /root", "mv /root/rxe.driver /etc/libibverbs.d"):
        cause(node1, MGMT, "provider_missing", where)


@pytest.mark.long
def test_the_callers_own_limits_count(node1: Guest) -> None:
    reply = node1.run("ulimit -l 64; rdmactl probe node2 --json", user="alice", code=1).json
    assert [finding["code"] for finding in reply["findings"]] == ["memlock_low"]
    assert "only 64 KiB" in reply["findings"][0]["message"]
    node1.run("chmod 600 /dev/infiniband/uverbs0")
    node1.run(cause(node1, "node2", "device_node_denied", "local", user="alice")["remedy"])
    healthy(node1, f"{MGMT} -n 1", user="alice")


def test_port_down(node1: Guest, end: tuple[Guest, str]) -> None:
    guest, where = end
    guest.run("ip link set fab0 down")
    if where == "local":
        cause(node1, "node2", "port_down", where)
    guest.run(cause(node1, MGMT, "port_down", where)["remedy"])
    node1.wait_until(f"rdmactl probe {MGMT} -n 1")


@pytest.mark.long
def test_no_address(node1: Guest, end: tuple[Guest, str]) -> None:
    guest, where = end
    with changed(guest, "ip -4 address flush dev fab0", f"ip address add {guest.fab0}/24 dev fab0"):
        cause(node1, MGMT, "no_address", where)
        if where == "local":
            cause(node1, "node2", "no_address", where)
    recovers(node1)


def test_mtu_mismatch(node1: Guest, node2: Guest, end: tuple[Guest, str]) -> None:
    guest, _ = end
    guest.run("ip link set fab0 mtu 9000")
    smaller, where = (node2, "peer") if guest is node1 else (node1, "local")
    reply = node1.rdmactl(f"probe {MGMT} -n 1 --timeout 60")
    (warning,) = reply["findings"]
    assert reply["ok"] and (warning["code"], warning["where"]) == ("mtu_mismatch", where)
    assert cause(node1, f"{MGMT} -m 4096", "mtu_mismatch", where)["remedy"] == warning["remedy"]
    smaller.run(warning["remedy"])
    healthy(node1, f"{MGMT} -n 1 -m 4096")


def test_large_frames_dropped(node1: Guest, end: tuple[Guest, str]) -> None:
    """TCP's frames are dropped too, for HOST is the fabric's address here."""
    guest, where = end
    with firewall(guest, "input", "iifname fab0 meta length > 1000 drop"):
        message = cause(node1, "node2 -e", "large_frames_dropped", "path")["message"]
    assert f"512 bytes pass, and those of 1024 are dropped {'inbound' if where == 'local' else 'outbound'}" in message


@pytest.mark.parametrize("hook", ["input", pytest.param("output", marks=pytest.mark.long)])
def test_roce_blocked(node1: Guest, end: tuple[Guest, str], hook: str) -> None:
    guest, where = end
    with firewall(guest, hook, "udp dport 4791 drop"):
        message = cause(node1, "node2", "rdma_traffic_blocked", where if hook == "output" else "path")["message"]
    sender, receiver = ("1", "2") if (where == "local") == (hook == "output") else ("2", "1")
    assert message.index(f"192.0.2.{sender}") < message.index(f"192.0.2.{receiver}")
    recovers(node1)


def test_route_mismatch(node1: Guest, end: tuple[Guest, str]) -> None:
    guest, where = end
    other = "192.0.2.2" if where == "local" else "192.0.2.1"
    change = f"ip route add {other} dev fab1; sysctl net.ipv4.conf.all.rp_filter=1; ip neighbour flush dev fab0"
    undo = f"ip route del {other}; sysctl net.ipv4.conf.all.rp_filter=0; ip rule del from {guest.fab0} || true"
    with changed(guest, change, undo):
        guest.run(cause(node1, MGMT, "route_mismatch", where)["remedy"])
        recovers(node1)


@pytest.mark.long
def test_packets_go_to_another_interface_of_the_peer(node1: Guest, node2: Guest) -> None:
    mac = node2.out("cat /sys/class/net/fab1/address")
    entry = f"{node2.fab0} dev fab0"
    with changed(node1, f"ip neighbour replace {entry} lladdr {mac}", f"ip neighbour del {entry}"):
        assert cause(node1, MGMT, "route_mismatch", "peer")["message"].endswith("which is fab1")


def test_a_static_neighbour_entry_is_wrong(node1: Guest, end: tuple[Guest, str]) -> None:
    guest, where = end
    other = "192.0.2.2" if where == "local" else "192.0.2.1"
    guest.run(f"ip neighbour replace {other} dev fab0 lladdr 02:00:00:00:00:99 nud permanent")
    guest.run(cause(node1, MGMT, "neighbour_wrong", where)["remedy"])
    recovers(node1)


def test_the_peer_has_our_address_too(node1: Guest, node2: Guest) -> None:
    node2.run(f"ip address add {node1.fab0}/24 dev fab0")
    assert node1.fab0 in cause(node1, MGMT, "duplicate_address", "path")["message"]


@pytest.mark.long
def test_a_third_host_has_the_peers_address(node1: Guest, node2: Guest) -> None:
    # Whoever speaks last has the address, so the peer is given no reason to.
    mac = node1.out("cat /sys/class/net/fab0/address")
    node2.run(f"""
        ip neighbour replace {node1.fab0} dev fab0 lladdr {mac} nud permanent; sysctl net.ipv4.conf.fab0.arp_ignore=8
        ip netns add third; ip link add eth0 netns third link fab0 address 02:00:00:00:00:33 type macvlan
        ip -n third address add {node2.fab0}/24 dev eth0; ip -n third link set eth0 up
        ip netns exec third ping -c 1 {node1.fab0}""")
    assert "02:00:00:00:00:33" in cause(node1, MGMT, "duplicate_address", "path")["message"]


@pytest.mark.long
def test_a_firewall_is_named_only_if_tcp_passes(node1: Guest, node2: Guest) -> None:
    with firewall(node2, "input", "iifname fab0 meta l4proto != tcp drop"):
        cause(node1, MGMT, "rdma_traffic_blocked", "path")
    with firewall(node2, "input", "iifname fab0 drop"):
        assert "4791" not in cause(node1, MGMT, "unknown", "path")["remedy"]


@pytest.mark.long
def test_a_gid_that_no_address_backs(node1: Guest) -> None:
    node1.run("sysctl net.ipv6.conf.fab0.disable_ipv6=1")
    assert "IPv6" in cause(node1, f"{MGMT} -g 0", "no_address", "local")["message"]


@pytest.mark.long
def test_a_vlans_address_is_probed_on_the_vlan(node1: Guest, node2: Guest) -> None:
    for guest in (node1, node2):
        guest.run(f"ip link add v5 link fab0 up type vlan id 5; ip address add 10.5.0.{guest.name[-1]}/24 dev v5")
    assert [path["peer"]["address"] for path in healthy(node1, "10.5.0.2 -e -n 1")["paths"]] == ["10.5.0.2"]
    with firewall(node2, "input", "iifname v5 udp dport 4791 drop"):
        cause(node1, "10.5.0.2 -e", "rdma_traffic_blocked", "path")


@pytest.mark.long
def test_a_queue_that_drops_most_of_a_stream(node1: Guest) -> None:
    node1.run("tc qdisc add dev fab0 root tbf rate 20mbit burst 8k limit 12k")
    assert node1.rdmactl(f"probe {MGMT} -n 10 --bandwidth --timeout 60", code=1)["findings"][0]["code"] == "packet_loss"


def test_pkey_mismatch(node1: Guest) -> None:
    cause(node1, f"{MGMT} --pkey 0x8001", "pkey_mismatch", "path")
    healthy(node1, f"{MGMT} -n 1 --pkey 0xffff")


def test_packet_loss(node1: Guest, node2: Guest, end: tuple[Guest, str]) -> None:
    """Every twentieth packet with data that one end sends is lost. Random loss might spare a short probe."""
    sender, where = end
    receiver = node2 if sender is node1 else node1
    with firewall(receiver, "input", "iifname fab0 udp dport 4791 udp length > 100 numgen inc mod 20 == 19 drop"):
        message = cause(node1, f"{MGMT} -n 10 --timeout 60 --max-rtt 1", "packet_loss", "path")["message"]
    assert f"sent again {'outbound' if where == 'local' else 'inbound'}" in message
    recovers(node1)


@pytest.mark.long
def test_packets_lost_in_the_senders_firewall(node1: Guest, node2: Guest) -> None:
    with firewall(node2, "output", "udp dport 4791 numgen inc mod 20 == 19 drop"):
        cause(node1, f"{MGMT} -n 10 --timeout 60", "packet_loss", "peer")


def test_high_latency(node1: Guest, node2: Guest) -> None:
    with changed(node2, "tc qdisc add dev fab0 root netem delay 20ms", "tc qdisc del dev fab0 root"):
        cause(node1, f"{MGMT} -n 5 --timeout 60 --max-rtt 15ms", "high_latency", "path")
        assert healthy(node1, f"{MGMT} -n 5")["paths"][0]["rtt_us"]["min"] > 20000


def test_data_corrupt(node1: Guest, node2: Guest) -> None:
    """Flipping the bits of CRC-32's own polynomial changes a payload and leaves its checksum right."""
    flip = "@th,320,64 set @th,320,64 ^ 0x410671db01000000"
    with firewall(node2, "prerouting", f"udp dport 4791 udp length > 1000 {flip}"):
        assert "byte 20 was" in cause(node1, MGMT, "data_corrupt", "path")["message"]


@pytest.mark.long
def test_a_busy_pair_has_no_finding(node1: Guest, node2: Guest) -> None:
    hog = "for i in 1 2 3; do yes >/dev/null & done; wait"
    with node1.spawn(hog), node2.spawn(hog):
        healthy(node1, "node2 -n 20")


@pytest.mark.parametrize("packets", [60, 500, 1500], ids=["sizes", "timing", "streaming"])
@pytest.mark.long
def test_ends_when_the_path_dies_midway(node1: Guest, node2: Guest, packets: int) -> None:
    with firewall(node2, "input", f"udp dport 4791 numgen inc mod 1000000 >= {packets} drop"):
        cause(node1, f"{MGMT} --bandwidth --timeout 60", "rdma_traffic_blocked", "path")


# The session sends its ports in two pieces, and then answers open, sink and close. On Soft-RoCE
# each RDMA message is a write, after about a dozen that set the device up.
@pytest.mark.parametrize("call", ["sendto:when=1", "sendto:when=3", "write:when=20", "write:when=80", "sendto:when=4"])
@pytest.mark.long
def test_ends_when_the_session_is_killed(node1: Guest, node2: Guest, call: str) -> None:
    pid = node2.out(f"systemctl start {RESPONDER}; systemctl show --value -p MainPID {RESPONDER}")
    with node2.spawn(f"exec strace -f -o /dev/null -p {pid} -e inject={call}:signal=KILL"):
        node2.wait_until(f"! grep -q 'TracerPid:.0' /proc/{pid}/status")
        cause(node1, f"{MGMT} --bandwidth --timeout 60", "responder_absent", "peer")


@pytest.mark.parametrize(
    ("fault", "undo", "where"),
    [
        (f"systemctl kill -s STOP {RESPONDER}", f"systemctl kill -s CONT {RESPONDER}", "peer"),
        ("tc qdisc add dev fab0 root netem loss 100%", "tc qdisc del dev fab0 root", "path"),
    ],
    ids=["responder", "host"],
)
@pytest.mark.long
def test_tells_a_frozen_responder_from_a_silent_host(node1: Guest, node2: Guest, fault: str, undo: str, where: str) -> None:
    with node1.spawn("rdmactl probe node2 -e -n 100000000 --timeout 12 --json") as probe:
        with changed(node2, f"until rdma resource show qp | grep -q 'RC state RTS'; do :; done; {fault}", undo):
            (finding,) = probe.wait(code=1).json["findings"]
    assert (finding["code"], finding["where"]) == ("peer_unreachable", where)
    if where == "peer":
        assert "rdmactl-probe respond" in node2.out(finding["remedy"])
    wait_until_responder_is_idle(node2)
