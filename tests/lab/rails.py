"""What the tests of a node's set-up have in common."""

from typing import Any

from harness import Guest

KEYS = "ROCE_TCLASS=106 ROCE_PFC=3 ROCE_MTU=9000 RAIL_ROUTING=yes"
SETUP_ACTIONS = ("set_class", "set_qos", "set_mtu", "set_routing")


def setup_steps(reply: Any) -> list[tuple[str, str, str]]:
    """Each as its subject, its outcome and its detail."""
    return [(one["subject"], one["outcome"], one["detail"]) for one in reply["steps"] if one["action"] in SETUP_ACTIONS]


def lost(guest: Guest, command: str = "status", user: str = "root") -> list[Any]:
    return [one for one in guest.rdmactl(command, code=None, user=user)["findings"] if one["code"] == "setting_lost"]


def mtu(guest: Guest, netdev: str) -> int:
    return int(guest.read(f"/sys/class/net/{netdev}/mtu"))


def cm_class(guest: Guest, device: str) -> int:
    directory = f"/sys/kernel/config/rdma_cm/{device}"
    return int(guest.out(f"mkdir -p {directory}; cat {directory}/ports/1/default_roce_tos; rmdir {directory}"))


def network_state(guest: Guest) -> str:
    """All that the keys may touch, but for QoS."""
    return guest.out("""
        ip -4 rule; ip -6 rule; ip route show table all | grep -v '^local\\|^multicast\\|^broadcast' | sort
        grep . /sys/class/net/*/mtu /proc/sys/net/ipv4/conf/*/{arp_ignore,arp_announce,rp_filter} \\
          /proc/sys/net/ipv?/neigh/default/gc_thresh?""")
