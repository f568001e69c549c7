"""What the tests of the stack, the daemon and doctor have in common."""

from typing import Any

from harness import Guest, in_parallel

CONF = "/etc/rdma/rdma.conf"
CORE = {"ib_core", "ib_uverbs", "ib_umad", "rdma_cm", "rdma_ucm"}

# The daemon has only its recorder.
HAS_NO_WORKER = "[[ $(wc -l </sys/fs/cgroup/system.slice/rdmactld.service/cgroup.procs) == 2 ]]"
# Keeps a device open, as any verbs program does.
HOLD_DEVICE = "exec sleep infinity 3<>/dev/infiniband/uverbs0"


def start_stacks(*guests: Guest) -> None:
    """Starts Soft-RoCE on fab0, and waits until rdma-core's own loader has had its turn."""
    script = "rdmactl soft add fab0; rdmactl start; udevadm settle; systemctl start rdma-hw.target"
    in_parallel(lambda guest: guest.run(script), guests)


def start_responder(guest: Guest) -> None:
    """Returns once it has answered: on a busy emulator, its start can take longer than doctor waits."""
    guest.run("socat -t 600 - TCP:127.0.0.1:18514 </dev/null")


def modules(guest: Guest) -> set[str]:
    """The loaded modules that have to do with RDMA."""
    names = guest.out("cut -d' ' -f1 /proc/modules").split()
    return {name for name in names if name.startswith(("ib_", "iw_", "siw")) or "rdma" in name}


def snapshot(guest: Guest) -> str:
    """Everything that a refused change must leave alone."""
    return guest.out(
        "cut -d' ' -f1 /proc/modules | sort; ls /sys/class/infiniband /run/modprobe.d/* 2>&1 || true\n"
        f"cat {CONF} /run/rdmactl/stack.json 2>&1 || true\n"
        "systemctl is-active rdmactl rdmactl-responder.socket ibacm.socket || true"
    )


def codes(reply: Any) -> list[str]:
    return [finding["code"] for finding in reply["findings"]]


def outcomes(reply: Any, action: str) -> dict[str, str]:
    return {step["subject"]: step["outcome"] for step in reply["steps"] if step["action"] == action}
