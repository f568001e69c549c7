"""A host that has much to lose in a restart, and a way to kill the daemon at a chosen step of one."""

import shlex

from harness import Guest
from infiniband import set_partitions, start_fabric

LINK = "ibp0s3"

# The daemon announces each step before it takes it. At real-time priority, which its worker does
# not inherit, the announcement gets here and the signal back before the worker runs again.
KILL_RESTART = r"""
import json, os, signal, socket, subprocess, sys
daemon = int(subprocess.check_output("systemctl start rdmactld; systemctl show --value -p MainPID rdmactld", shell=True))
for pid in (0, daemon):
    os.sched_setscheduler(pid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
link = socket.socket(socket.AF_UNIX)
link.connect("/run/rdmactl/io.rdmactl")
link.sendall(json.dumps({"method": "io.rdmactl.Restart", "parameters": {"force": True}, "more": True}).encode() + b"\0")
received, count = b"", 0
while True:
    while b"\0" not in received:
        received += link.recv(65536) or sys.exit("the daemon hung up")
    message, _, received = received.partition(b"\0")
    reply = json.loads(message)
    if not reply.get("continues"):
        sys.exit(0 if reply["parameters"]["ok"] else message.decode())
    count += 1
    step = reply["parameters"]["progress"]
    if sys.argv[1] in (str(count), step):
        break
for pid in open("/sys/fs/cgroup/system.slice/rdmactld.service/cgroup.procs").read().split():
    try:
        os.kill(int(pid), signal.SIGKILL)
    except ProcessLookupError:  # it has died with its parent
        pass
print(step)
"""

# An interface's index and hardware address, which holds a queue pair's number, may change.
IPOIB_SETTINGS = """
    ip -json -details address show type ipoib |
      jq -S 'map(select(.ifname) | del(.ifindex, .address) | .addr_info |= sort_by(.local)) | sort_by(.ifname)'
    ip route show table all | sort; cat /sys/class/net/*/parent 2>/dev/null || true
    ip neighbour show nud permanent
"""
SETTLED = "[[ -z $(ip address show tentative; ip link | grep NO-CARRIER) ]]"


def ipoib_settings(guest: Guest) -> str:
    guest.wait_until(SETTLED)
    return guest.out(IPOIB_SETTINGS)


def set_up_only_manager(host: Guest, peer: Guest) -> None:
    """`host` gets the only subnet manager, IPoIB with a child, and more that rdma.conf does not name."""
    start_fabric(host, peer)
    set_partitions(host, "Default=0x7fff, ipoib: ALL=full;", "p5=5, ipoib: ALL=full;")
    host.run(f"""
        modprobe ib_ipoib; udevadm settle; systemctl start rdma-ndd
        ip link set {LINK} mtu 2000 txqueuelen 5000 up
        ip link add link {LINK} name storage type ipoib pkey 0x8005; ip link set storage up
        ip address add 10.1.0.1/24 dev {LINK}; ip address add fd00:1::1/64 dev {LINK} nodad
        ip address add 10.5.0.1/24 dev storage; ip route add 10.6.0.0/16 via 10.5.0.9""")


def host_state(host: Guest) -> str:
    """All that a restart must bring back."""
    return ipoib_settings(host) + host.out("""
        cut -d' ' -f1 /proc/modules | grep -E 'ib|iw_|rdma' | sort; ls /sys/class/infiniband
        systemctl is-active rdmactl rdmactl-responder.socket rdma-ndd
        rdmactl status --json |
          jq -c '.state, .findings, (.sm[] | .state, .managers[].priority), .devices[].ports[].lid'""")


def kill_restart(host: Guest, at: int | str) -> str:
    """Kills a restart before the step of this number or name, and returns its name.

    The name is empty if the restart had no such step, and ran to its end.
    """
    return host.out(f"python3 - {shlex.quote(str(at))}", stdin=KILL_RESTART, timeout=400)


def assert_unfinished(host: Guest) -> None:
    status = host.rdmactl("status", code=1)
    assert (status["state"], status["findings"][0]["code"]) == ("degraded", "stack_stopped")
