"""rdmactl probe on healthy fabrics of several shapes."""

import re

import pytest

from harness import Guest
from probing import cause, changed, firewall, gid_index, healthy, start_soft_roce, system_calls

TRACE_MALLOC = """
libc=/lib/x86_64-linux-gnu/libc.so.6
offset=$(python3 -c '
from ctypes import CDLL, c_void_p, cast
base = next(line for line in open("/proc/self/maps") if "libc.so" in line).split("-")[0]
print(hex(cast(CDLL("libc.so.6").malloc, c_void_p).value - int(base, 16)))')
cd /sys/kernel/tracing
echo "p:malloc $libc:$offset" >uprobe_events
for event in uprobes/malloc syscalls/sys_enter_write; do
  echo 'comm == "rdmactl-probe"' >events/$event/filter
  echo 1 >events/$event/enable
done
"""


def test_a_host_without_rdma_says_so_and_loads_nothing(node1: Guest) -> None:
    for user in ("root", "alice"):
        findings = node1.rdmactl("probe node2", code=1, user=user)["findings"]
        remedies = {finding["code"]: finding["remedy"] for finding in findings}
        assert remedies["no_device"].startswith("rdmactl soft add")
    assert "ib_core" not in node1.read("/proc/modules")


@pytest.fixture(scope="module")
def fabric(node1: Guest, node2: Guest) -> None:
    start_soft_roce(node1, node2)


@pytest.mark.usefixtures("fabric")
class TestOneRail:
    def test_needs_no_flags(self, node1: Guest) -> None:
        (path,) = healthy(node1, "node2")["paths"]
        assert (path["host"], path["ok"], path["iterations"], path["mtu"]) == ("node2", True, 100, 1024)
        assert (path["local"]["device"], path["local"]["port"]) == ("rxe_fab0", 1)
        assert path["peer"]["gid"] == "0000:0000:0000:0000:0000:ffff:c000:0202"
        rtt = path["rtt_us"]
        assert 0 < rtt["min"] <= rtt["p50"] <= rtt["p99"] <= rtt["max"]
        assert rtt["min"] <= rtt["mean"] <= rtt["max"]
        # The kernels' own counts: the timed messages, and those of other sizes before them.
        assert path["peer"]["counters"]["rdma_recvs"] == path["local"]["counters"]["rdma_recvs"] == 110
        assert path["peer"]["counters"]["rcvd_pkts"] > 400

    @pytest.mark.parametrize("target", ["node2-mgmt", "localhost", "--loopback"])
    def test_works_for_an_ordinary_user(self, node1: Guest, node2: Guest, target: str) -> None:
        (path,) = healthy(node1, target, user="alice")["paths"]
        assert path["peer"]["address"] == (node2.fab0 if target == "node2-mgmt" else node1.fab0)

    def test_several_hosts_get_one_table(self, node1: Guest) -> None:
        out = node1.run("rdmactl probe node2 nowhere localhost --timeout 60", code=1).out
        rows = re.findall(r"^(\w+) +(ok|failed) ", out, re.M)
        assert rows == [("node2", "ok"), ("localhost", "ok"), ("nowhere", "failed")]
        assert "(peer_unreachable, on the path): nowhere: cannot find the address" in out

    @pytest.mark.parametrize("options", ["-e -N -r 1 -s 0 -c", "-s 70001 -m 256 -l 3 -d rxe_fab0 -i 1 -N"])
    def test_takes_the_tuning_options(self, node1: Guest, options: str) -> None:
        (path,) = healthy(node1, f"node2 -n 5 -g {gid_index(node1)} {options}")["paths"]
        assert (path["iterations"], path["size"], path["mtu"]) in [(5, 0, 1024), (5, 70001, 256)]

    def test_sets_the_traffic_class_both_ways(self, node1: Guest) -> None:
        with firewall(node1, "input", "udp dport 4791 ip dscp != 26 drop"):
            healthy(node1, "node2 -n 1 --tclass 104")

    def test_every_probe_uses_the_configured_traffic_class(self, node1: Guest, node2: Guest) -> None:
        def monitor_finds(ok: bool) -> None:
            node1.wait_until(f"""rdmactl metrics | grep -qF 'probe_success{{peer="node2"}} {ok:d}'""")

        mesh = "mesh node1,node2 -e -n 1 --timeout 60"
        with firewall(node2, "output", "udp dport 4791 ip daddr != 192.0.2.2 ip dscp != 26 drop"):
            node1.write("/etc/rdma/rdma.conf.d/monitor.conf", "MONITOR_PEERS=node2\nMONITOR_INTERVAL=2s\n")
            monitor_finds(ok=False)
            for guest in (node1, node2):
                guest.run("rdmactl config set ROCE_TCLASS 104")
            monitor_finds(ok=True)
            node1.run("rm /etc/rdma/rdma.conf.d/monitor.conf; rdmactl doctor node2 --timeout 90")
            assert node1.rdmactl(mesh)["counts"]["passed"] == 1
            assert healthy(node2, "node1 -e -n 1")["paths"][0]["tclass"] == 104
            assert "class" not in cause(node2, "node1 --tclass 0", "rdma_traffic_blocked", "local")["message"]
            message = cause(node2, "node1 --tclass 96", "rdma_traffic_blocked", "local")["message"]
            assert message.endswith("the traffic class was 96 (DSCP 24)")

    def test_measures_bandwidth_and_draws_a_histogram(self, node1: Guest) -> None:
        out = node1.out("rdmactl probe node2 -e -n 50 --bandwidth --histogram --timeout 60")
        assert sum(map(int, re.findall(r"^ +[\d.]+ +(\d+)  █+$", out, re.M))) == 50
        assert float(out.splitlines()[3].split()[-1]) > 0 and "GBIT/S" in out

    def test_stops_in_time_with_what_it_has(self, node1: Guest) -> None:
        reply = node1.rdmactl("probe node2 -e -n 4000000000 --timeout 8")
        assert reply["ok"] and [finding["code"] for finding in reply["findings"]] == ["timeout"]
        assert reply["paths"][0]["iterations"] > 0

    def test_the_timed_loop_makes_no_system_call(self, node1: Guest) -> None:
        """Soft-RoCE's doorbell is a write, and an emulated clock may need clock_gettime."""
        few, many = (system_calls(node1, f"rdmactl probe node2 -s 2 -n {n} --timeout 60") for n in (10, 1010))
        assert {name for name, count in (many - few).items() if count > 500} - {"clock_gettime"} == {"write"}

    def test_the_timed_loop_allocates_nothing(self, node1: Guest, node2: Guest) -> None:
        """At both ends, a trace shows the doorbells of the timed sends with no malloc among them."""
        off = "echo 0 >/sys/kernel/tracing/events/enable"
        with changed(node1, TRACE_MALLOC, off), changed(node2, TRACE_MALLOC, off):
            healthy(node1, "node2 -e -n 500")
            for guest in (node1, node2):
                between_mallocs = guest.read("/sys/kernel/tracing/trace").split("malloc:")
                assert len(between_mallocs) > 100
                assert max(part.count("sys_write") for part in between_mallocs) >= 500

    def test_sees_a_loss_that_hits_only_first_packets(self, node1: Guest, node2: Guest) -> None:
        send_first = "udp dport 4791 @th,64,8 0x00"
        with firewall(node2, "input", f"{send_first} numgen inc mod 3 == 2 drop"):
            assert "sent again outbound" in cause(node1, "node2 -e -n 10 --timeout 60", "packet_loss", "path")["message"]

    def test_follows_a_gid_that_moved(self, node1: Guest, node2: Guest) -> None:
        before = gid_index(node2)
        node2.run(f"ip address del {node2.fab0}/24 dev fab0")
        node2.wait_until("! grep -qs :ffff: /sys/class/infiniband/rxe_fab0/ports/1/gids/?")
        node2.run(f"for a in 10.1.0.2 10.2.0.2 {node2.fab0}; do ip address add $a/24 dev fab0; done")
        node2.wait_until("grep -qs :ffff:c000:02 /sys/class/infiniband/rxe_fab0/ports/1/gids/?")
        node2.run("ip address del 10.1.0.2/24 dev fab0")
        assert gid_index(node2) > before + 1
        assert healthy(node1, "node2-mgmt -n 1")["paths"][0]["peer"]["address"] == node2.fab0
        node2.run("ip address del 10.2.0.2/24 dev fab0")

    def test_works_on_a_fabric_with_only_ipv6(self, node1: Guest, node2: Guest) -> None:
        def only_ipv6(guest: Guest) -> tuple[Guest, str, str]:
            new = f"fd00::{guest.name[-1]}/64 dev fab0"
            old = f"{guest.fab0}/24 dev fab0"
            return guest, f"ip addr del {old}; ip addr add {new} nodad", f"ip addr del {new}; ip addr add {old}"

        with changed(*only_ipv6(node1)), changed(*only_ipv6(node2)):
            for target in ("fd00::2", "node2-mgmt"):
                assert healthy(node1, f"{target} -n 5")["paths"][0]["peer"]["address"] == "fd00::2"
            with node2.spawn("exec rdmactl pingpong -e -n 5") as server:
                node2.wait_until("ss -Hltn | grep -q :18515")
                assert "GID fd00::2" in node1.out("rdmactl pingpong -e -n 5 fd00::2")
                server.wait()

    def test_pairs_two_isolated_rails(self, node1: Guest, node2: Guest) -> None:
        """Both rails are in one subnet, so only the routes and the order of the ports tell."""
        for guest in (node1, node2):
            guest.run(f"""
                rdmactl soft add fab1
                sysctl -q net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.all.arp_ignore=1
                ip address del {guest.fab1}/24 dev fab1
                ip address add {guest.fab0}1/24 dev fab1
                ip route add 192.0.2.0/24 dev fab1 table 11
                ip rule add from {guest.fab0}1 table 11""")

        def pairs(paths: list[dict[str, dict[str, str]]]) -> list[tuple[str, str, object]]:
            return [(path["local"]["device"][4:], path["peer"]["device"][4:], path["ok"]) for path in paths]

        straight = [("fab0", "fab0", True), ("fab1", "fab1", True)]
        assert pairs(healthy(node1, "node2-mgmt -n 5")["paths"]) == straight
        assert pairs(healthy(node1, "node2-mgmt -n 5 -d rxe_fab1")["paths"]) == straight[1:]
        every = node1.rdmactl("probe node2-mgmt -n 5 -d rxe_fab1 --all-pairs", code=1)
        assert pairs(every["paths"]) == [straight[1], ("fab1", "fab0", False)]
        with changed(node2, "ip link set fab1 down", "ip link set fab1 up"):
            down = cause(node1, "node2-mgmt -n 5", "port_down", "peer")
            fix = {"command": "ip link set fab1 up", "host": "node2-mgmt", "persistent": False, "disruptive": False}
            assert (down["remedy"], down["fix"]) == (fix["command"], {**fix, "steps": []})
            assert "On node2-mgmt: ip link set fab1 up" in node1.out("rdmactl doctor node2-mgmt --timeout 60", code=1)


def test_soft_iwarp(node1: Guest, node2: Guest) -> None:
    for guest in (node1, node2):
        guest.run("rdmactl soft add fab0 --iwarp; rdmactl start")
    (path,) = healthy(node1, "node2-mgmt -e --bandwidth")["paths"]
    assert (path["transport"], path["peer"]["device"], path["iterations"]) == ("iwarp", "siw_fab0", 100)
    assert path["bandwidth_gbps"] > 0
    healthy(node1, "node2 -n 10", user="alice")
    healthy(node1, "--loopback -n 10")
    with firewall(node2, "input", "iifname fab0 meta l4proto tcp drop"):
        cause(node1, "node2-mgmt", "unknown", "path")  # a silent drop leaves no evidence of a firewall
    assert "iWARP" in node1.run("rdmactl pingpong node2", code=1).err
