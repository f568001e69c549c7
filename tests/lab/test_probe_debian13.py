"""Debian 13's kernel and rdma-core, talking to Debian 12's."""

import pytest

from harness import Guest
from probing import cause, firewall, healthy, server, start_soft_roce


@pytest.fixture(scope="module", autouse=True)
def fabric(node2: Guest, node3: Guest) -> None:
    start_soft_roce(node2, node3)


def test_guests_lack_the_instruction_that_qemu_gets_wrong(node2: Guest, node3: Guest) -> None:
    """With it, a bandwidth probe now and then crashes the kernel that receives it."""
    for guest in (node2, node3):
        flags = guest.out("grep -m1 ^flags /proc/cpuinfo").split()
        assert "cx8" in flags and "cx16" not in flags


def test_probes_and_answers(node2: Guest, node3: Guest) -> None:
    assert [path["host"] for path in healthy(node3, "node2 localhost -N")["paths"]] == ["node2", "localhost"]
    assert healthy(node2, "node3 --bandwidth")["paths"][0]["bandwidth_gbps"] > 0
    with firewall(node3, "output", "udp dport 4791 drop"):
        cause(node2, "node3", "rdma_traffic_blocked", "peer")


@pytest.mark.parametrize(
    ("command", "shortest"),
    [("rdmactl pingpong -e", True), ("rdmactl pingpong", False), ("chrt --batch 0 rdmactl pingpong -e", False)],
)
def test_only_a_sleeping_pingpong_shortens_its_slice(node3: Guest, command: str, shortest: bool) -> None:
    with server(node3, f"nice -n 5 {command}"):
        scheduling = node3.out("awk '/^(prio|se.slice) / { print $3 }' /proc/$(cat /run/server.pid)/sched")
    priority, slice_ns = map(int, scheduling.split())
    assert priority == 125 and (slice_ns == 100_000) == shortest
