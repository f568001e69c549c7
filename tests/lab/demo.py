"""./run demo: the main commands, with their real output, on Soft-RoCE, on InfiniBand and on the mlx5 driver."""

from harness import Guest, hold, in_parallel
from infiniband import install_adapters, wait_for_all
from mlx5 import start_adapters
from stack_support import HOLD_DEVICE


def show(guest: Guest, command: str, code: int = 0, user: str = "root") -> None:
    print(f"\n{user}@{guest.name}{'#' if user == 'root' else '$'} {command}", flush=True)
    print(guest.run(f"{command} 2>&1", code=code, user=user).out, end="", flush=True)


def say(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def show_soft_roce() -> None:
    say("Booting two guests, and installing the package on both")
    with hold("node1", "node2") as (one, two):
        say("They have no RDMA adapter, so they get Soft-RoCE")
        for guest in (one, two):
            show(guest, "rdmactl soft add fab0")
            show(guest, "rdmactl start")
        show(one, "rdmactl status")
        show(one, "rdmactl check memlock", code=1, user="alice")
        show(one, "rdmactl probe node2", user="alice")
        show(one, "rdmactl sm start", code=1)

        say("stop refuses while a process holds a device")
        with one.spawn(HOLD_DEVICE, user="alice") as job:
            one.wait_until(f"test -e /proc/{job.pid}/fd/3")
            show(one, "rdmactl stop", code=1)
        show(one, "rdmactl stop")

        show(one, "rdmactl enable")
        say("Rebooting node1")
        one.reboot()
        show(two, "rdmactl probe node1")


def show_infiniband() -> None:
    say("Booting two more guests. Each gets a software InfiniBand adapter, and one cable joins them")
    with hold("node3", "node4") as (three, four):
        wait_for_all("INIT", *install_adapters(three, four))
        for guest in (three, four):
            show(guest, "rdmactl start")
        say("The link is up, but nothing manages the subnet")
        show(three, "rdmactl status", code=1)
        show(three, "rdmactl wait --timeout 1", code=1)
        show(three, "rdmactl doctor", code=1)
        show(three, "rdmactl sm start")
        show(four, "rdmactl wait")
        show(four, "rdmactl probe node3", user="alice")
        show(three, "rdmactl memlock set unlimited")
        show(three, "rdmactl doctor node4")
        show(three, "rdmactl mesh 'node[3-4]'")

        show(three, "rdmactl enable")
        show(three, "rdmactl sm enable")
        show(four, "rdmactl enable")
        say("Rebooting both")
        in_parallel(Guest.reboot, (three, four))
        for guest in (three, four):
            show(guest, "rdmactl wait")
        show(four, "rdmactl status")
        show(four, "rdmactl probe node3", user="alice")


def show_mlx5() -> None:
    say("Last, the stock mlx5 driver, on simulated ConnectX cards")
    with hold("node3") as (three,):
        ib, _, eth = start_adapters(three, "ib", "ib", "eth")
        show(three, "rdmactl status")
        say("One lane of the Ethernet cable grows dim")
        eth.set("rx_power", "1 30")
        show(three, "rdmactl doctor")
        say("The firmware of one card stops answering")
        ib.set("firmware", "stuck")
        show(three, "rdmactl healthcheck", code=1)
        show(three, "rdmactl restart", code=1)


if __name__ == "__main__":
    show_soft_roce()
    show_infiniband()
    show_mlx5()
