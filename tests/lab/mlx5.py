"""ConnectX adapters on node3 and node4: the stock mlx5 drivers, on the hardware of mlx5sim/.

    ib, eth = start_adapters(node3, "ib", "eth")
    eth.set("cable", "out")
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness import Guest, Job
from history import wait_until_remembered

MODPROBE_CONF = "/etc/modprobe.d/mlx5sim.conf"


@dataclass(frozen=True)
class Function:
    """One PCI function, with its one port."""

    guest: Guest
    number: int
    kind: str

    @property
    def address(self) -> str:
        return f"0001:{self.number:02}:00.0"

    @property
    def device(self) -> str:
        return f"{'roce' if self.kind == 'eth' else 'ib'}P1p{self.number}s0"

    @property
    def name(self) -> str:
        return f"{self.device}/1"

    @property
    def netdev(self) -> str:
        return f"enP1p{self.number}s0np0" if self.kind == "eth" else self.device

    @property
    def ip(self) -> str:
        return f"10.1.{self.number}.{self.guest.machine.number}"

    @property
    def sysfs(self) -> str:
        return f"/sys/class/infiniband/{self.device}/ports/1"

    def setting(self, name: str, value: str) -> str:
        """The command that writes a fault file. mlx5sim/README.md lists them."""
        return f"echo '{value}' >/sys/bus/pci/devices/{self.address}/lab_{name}"

    def set(self, name: str, value: str) -> None:
        self.guest.run(self.setting(name, value))

    def keep_adding(self, name: str, value: str) -> Job:
        """Writes a file of counts again and again, until the job is stopped."""
        self.set(name, value)
        return self.guest.spawn(f"while :; do {self.setting(name, value)}; sleep 0.2; done")

    def wait_for(self, state: str) -> None:
        """DOWN, INIT or ACTIVE."""
        self.guest.wait_until(f"grep -q {state} {self.sysfs}/state")


def install_adapters(guest: Guest, *kinds: str, cables: Sequence[str] = (), options: str = "") -> list[Function]:
    """They come back at each boot. `cables` has the interfaces that join the first ones to the other guest."""
    functions = [Function(guest, number, kind) for number, kind in enumerate(kinds, 1)]
    options += f" ports={','.join(kinds)} host={guest.machine.number}"
    if cables:
        options += f" cables={','.join(cables)}"
    script = f"echo 'options mlx5sim {options}' >{MODPROBE_CONF}; echo mlx5sim >/etc/modules-load.d/mlx5sim.conf\n"
    for function in functions:
        if function.kind == "eth":
            network = f"[Match]\nName={function.netdev}\n[Network]\nAddress={function.ip}/24\nIPv6AcceptRA=no\n"
            script += f"echo '{network}' >/etc/systemd/network/20-{function.netdev}.network\n"
    guest.run(f"{script}networkctl reload; modprobe mlx5sim; udevadm settle; systemctl start rdma-hw.target")
    return functions


def start_adapters(guest: Guest, *kinds: str, cables: Sequence[str] = (), options: str = "") -> list[Function]:
    """Returns once the host is healthy."""
    functions = install_adapters(guest, *kinds, cables=cables, options=options)
    guest.run("rdmactl memlock set unlimited; rdmactl start")
    for function in functions:
        function.wait_for("ACTIVE")
        if function.kind == "eth":
            guest.wait_until(f"ip -4 address show {function.netdev} | grep -q inet")
    guest.run("systemctl start rdmactl-responder.service; rdmactl wait")
    wait_until_remembered(guest, len(functions))
    return functions
