"""Real InfiniBand ports on node3 and node4, from the software adapter in softib/.

Each rail is one cable between the two guests, and so a subnet of its own:

    (ours,), (theirs,) = start_fabric(node3, node4)
    ours.set_width("1X")
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness import Guest, in_parallel

# The Ethernet interface that serves as each rail's cable.
CABLES = ("fab0", "fab1")
PARTITIONS = "/etc/opensm/partitions.conf"


@dataclass(frozen=True)
class Port:
    """The one port of an adapter."""

    guest: Guest
    device: str
    guid: str

    @property
    def name(self) -> str:
        return f"{self.device}/1"

    @property
    def sysfs(self) -> str:
        return f"/sys/class/infiniband/{self.device}/ports/1"

    def read(self, attribute: str) -> str:
        return self.guest.out(f"cat {self.sysfs}/{attribute}")

    @property
    def lid(self) -> int:
        return int(self.read("lid"), 16)

    def counter(self, name: str) -> int:
        return int(self.read(f"counters/{name}"))

    def pkeys(self) -> list[int]:
        """The first entries of the P_Key table, zeros included."""
        return [int(pkey, 16) for pkey in self.guest.out(f"cat {self.sysfs}/pkeys/[0-7]").split()]

    def ipoib_interface(self) -> str:
        """The port's IPoIB interface, once udev has named it. ib_ipoib must be loaded."""
        listing = f"ls /sys/class/infiniband/{self.device}/device/net"
        self.guest.wait_until(f"udevadm settle; {listing} | grep -q ^ibp")
        return min(self.guest.out(listing).split(), key=len)

    def wait_for(self, *states: str) -> None:
        """Waits for one of these states: DOWN, INIT or ACTIVE."""
        self.guest.wait_until(f"grep -qE '{'|'.join(states)}' {self.sysfs}/state")

    # A change of cable, width or speed takes the link down at both ends. It returns as INIT, and
    # is ACTIVE after the manager's next sweep.

    def pull_cable(self) -> None:
        self._turn("cable", "out")

    def plug_cable(self) -> None:
        self._turn("cable", "in")

    def set_width(self, width: str) -> None:
        """1X or 4X."""
        self._turn("width", width)

    def set_speed(self, speed: str) -> None:
        """SDR, DDR, QDR, FDR or EDR."""
        self._turn("speed", speed)

    def corrupt_every(self, packets: int) -> None:
        """Loses one in so many of the data packets that arrive here; 0 for none."""
        self._turn("corrupt_every", str(packets))

    def add_to_counter(self, name: str, amount: int) -> None:
        self._turn("count", f"{name} {amount}")

    def _turn(self, knob: str, value: str) -> None:
        self.guest.run(f"echo '{value}' >/sys/class/infiniband/{self.device}/lab_{knob}")


def ports(guest: Guest) -> list[Port]:
    """A guest's ports in the order of the rails, once udev has named them."""
    script = """
        udevadm settle
        for device in /sys/class/infiniband/*; do
          [[ ! -e $device/lab_cable ]] || echo "${device##*/} $(<"$device/ports/1/gids/0")"
        done"""
    rows = (line.split() for line in guest.out(script).splitlines())
    return [Port(guest, device, "0x" + gid.replace(":", "")[16:]) for device, gid in rows]


def install_adapters(*guests: Guest, rails: int = 1) -> list[list[Port]]:
    """Gives each guest an adapter for each rail, now and at every boot, and returns its ports.

    As with hardware, udev loads the driver. rdma-core does not add ib_umad and ib_ipoib, for it
    knows InfiniBand adapters by their PCI driver's name.
    """
    cables = CABLES[:rails]
    all_named = ", ".join(f'TEST=="/sys/class/net/{cable}"' for cable in cables)
    rule = f'SUBSYSTEM=="net", ACTION=="move", {all_named}, RUN{{builtin}}+="kmod load softib"'

    def install(guest: Guest) -> list[Port]:
        guest.run(
            f"echo 'options softib netdevs={','.join(cables)}' >/etc/modprobe.d/softib.conf\n"
            f"echo '{rule}' >/etc/udev/rules.d/90-softib.rules\n"
            "modprobe softib; udevadm settle; systemctl start rdma-hw.target"
        )
        return ports(guest)

    return in_parallel(install, guests)


def wait_for_all(state: str, *ports_of_guests: Sequence[Port]) -> None:
    for own in ports_of_guests:
        for port in own:
            port.wait_for(state)


def start_manager(*on: Port, priority: int = 0) -> None:
    """Starts opensm on these ports of one guest, and returns once it is master or standby."""
    for port in on:
        port.wait_for("INIT", "ACTIVE")
    options = " ".join(f"--port {port.guid}" for port in on)
    on[0].guest.run(f"rdmactl sm start --priority {priority} {options}")


def set_partitions(master: Guest, *lines: str) -> None:
    """Writes partitions.conf, and has the master apply it."""
    master.write(PARTITIONS, "".join(f"{line}\n" for line in lines))
    master.run("rdmactl sm sweep")


def start_fabric(first: Guest, second: Guest, rails: int = 1) -> tuple[list[Port], list[Port]]:
    """Starts both stacks, with the master of every rail on `first`. Returns their Active ports."""
    ours, theirs = install_adapters(first, second, rails=rails)
    in_parallel(lambda guest: guest.run("rdmactl start"), (first, second))
    start_manager(*ours, priority=10)
    wait_for_all("ACTIVE", ours, theirs)
    return ours, theirs
