"""Debian 13's kernel and rdma-core, talking to Debian 12's."""

from harness import Guest
from probing import cause, firewall, healthy, start_soft_roce


def test_probes_and_answers(node2: Guest, node3: Guest) -> None:
    start_soft_roce(node2, node3)
    assert [path["host"] for path in healthy(node3, "node2 localhost -N")["paths"]] == ["node2", "localhost"]
    assert healthy(node2, "node3 --bandwidth")["paths"][0]["bandwidth_gbps"] > 0
    with firewall(node3, "output", "udp dport 4791 drop"):
        cause(node2, "node3", "rdma_traffic_blocked", "peer")
