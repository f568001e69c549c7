"""The two healthy pairs of guests that the sweep starts from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import infiniband
from probing import start_soft_roce

from harness import Guest, hold, in_parallel
from harness.lab import Isolation

JUDGE = "/usr/local/bin/judge"
GUESTS = {"roce": ("node1", "node2"), "infiniband": ("node3", "node4")}
PARTITIONS = ("Default=0x7fff, ipoib: ALL=full;", "tenant=0x0042, ipoib: ALL=full;")


@dataclass(frozen=True)
class Interface:
    """Seen from one end. The child is a VLAN on RoCE, and a partition's interface on InfiniBand."""

    role: str
    name: str
    network: str  # the first three numbers of its /24
    host: int
    other_host: int

    @property
    def address(self) -> str:
        return f"{self.network}.{self.host}"

    @property
    def other(self) -> str:
        return f"{self.network}.{self.other_host}"

    @property
    def subnet(self) -> str:
        return f"{self.network}.0/24"


@dataclass(frozen=True)
class End:
    fabric: str
    where: str  # "local" or "peer", as a finding has it
    guest: Guest
    other: Guest
    interfaces: tuple[Interface, ...]


@dataclass(frozen=True)
class Pair:
    fabric: str
    local: End
    peer: End
    isolation: Isolation

    @property
    def ends(self) -> tuple[End, End]:
        return self.local, self.peer

    def restore(self) -> None:
        """The first call saves the healthy state, and each later one returns to it."""
        self.isolation.begin_test(set(GUESTS[self.fabric]), is_last=False)


def _network_script(end: End) -> str:
    parent, child = end.interfaces
    kind = "vlan id 42" if end.fabric == "roce" else "ipoib pkey 0x8042"
    script = f"test -e /sys/class/net/{child.name} || ip link add link {parent.name} name {child.name} type {kind}\n"
    for interface in end.interfaces:
        script += f"ip address replace {interface.address}/24 dev {interface.name}\n"
        script += f"ip link set {interface.name} up\n"
    return script


def configure_again(end: End) -> None:
    """udev would load a real adapter's driver by itself."""
    script = "modprobe softib; udevadm settle\n" if end.fabric == "infiniband" else ""
    script += _network_script(end) + "".join(f"ping -c 1 -w 25 {one.other}\n" for one in end.interfaces)
    end.guest.run(script, code=None)


def _end(fabric: str, where: str, guest: Guest, other: Guest, parent: str) -> End:
    numbers = guest.machine.number, other.machine.number
    first = Interface("parent", parent, "192.0.2" if fabric == "roce" else "10.77.0", *numbers)
    end = End(fabric, where, guest, other, (first, Interface("child", "tenant", "10.78.0", *numbers)))
    # A whole Debian 13 lets everybody ping, by a package that the image lacks.
    guest.run(_network_script(end) + "sysctl -w net.ipv4.ping_group_range='0 65535'; rdmactl memlock set unlimited")
    guest.write(JUDGE, Path(__file__).with_name("judge").read_bytes(), 0o755)
    return end


def _start_infiniband(local: Guest, peer: Guest) -> list[str]:
    """The manager runs on the peer. Returns each guest's IPoIB interface."""
    peer.write(infiniband.PARTITIONS, "\n".join(PARTITIONS) + "\n")
    for guest in (local, peer):
        guest.run("mkdir -p /etc/rdma; rdmactl config set IPOIB_LOAD yes")
    (theirs,), (ours,) = infiniband.start_fabric(peer, local)
    return [ours.ipoib_interface(), theirs.ipoib_interface()]


def prepare(fabric: str, guests: list[Guest]) -> Pair:
    local, peer = guests
    if fabric == "roce":
        start_soft_roce(local, peer)
        parents = ["fab0", "fab0"]
    else:
        parents = _start_infiniband(local, peer)
    ours, theirs = in_parallel(
        lambda end: _end(fabric, *end), [("local", local, peer, parents[0]), ("peer", peer, local, parents[1])]
    )
    for interface in ours.interfaces:
        local.wait_until(f"ping -c 1 -W 2 {interface.other}")
    return Pair(fabric, ours, theirs, Isolation(guests, has_set_up=True))


@contextmanager
def healthy_pair(fabric: str) -> Iterator[Pair]:
    with hold(*GUESTS[fabric]) as guests:
        yield prepare(fabric, guests)
