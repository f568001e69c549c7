"""./run demo: the main commands, with their real output, on two guests."""

from harness import Guest, hold
from ibsim import Fabric
from stack_support import HOLD_DEVICE


def show(guest: Guest, command: str, code: int = 0, user: str = "root") -> None:
    print(f"\n{user}@{guest.name}{'#' if user == 'root' else '$'} {command}", flush=True)
    print(guest.run(f"{command} 2>&1", code=code, user=user).out, end="", flush=True)


def say(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def main() -> None:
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

        say("With a simulated InfiniBand fabric, node2 runs the real opensm")
        Fabric(two).reset()
        show(two, "rdmactl sm start")


if __name__ == "__main__":
    main()
