"""Hosts with many devices, QPs, processes, mounts and peers."""

import json
import re
from functools import partial
from statistics import median

from measure import FIGURES, alternate, compared, table, wall_time
from probing import start_soft_roce

COMMANDS = ("status", "doctor --timeout 600", "top --once --interval 0.05", "stop --dry-run")
# Bind mounts, and processes that share their memory, since 5,000 of anything larger would not fit.
CROWD = """
import ctypes, mmap, os, signal, sys
MS_BIND, CLONE_VM, STACK = 0x1000, 0x100, 8192
libc, count = ctypes.CDLL(None), int(sys.argv[1])
stacks = mmap.mmap(-1, count * STACK)
base = ctypes.addressof(ctypes.c_char.from_buffer(stacks))
for number in range(1, count + 1):
    point = f"/mnt/{count}/{number}".encode()
    os.makedirs(point)
    assert libc.mount(b"/srv", point, None, MS_BIND, None) == 0
    assert libc.clone(libc.pause, ctypes.c_void_p(base + number * STACK), CLONE_VM | signal.SIGCHLD, None) > 0
os.mknod(f"/run/{count}.up")
signal.pause()
"""


def add_devices(guest, count):
    guest.run(
        f"""for i in $(seq $(ls /sys/class/infiniband | wc -l) {count - 1}); do
              ip link add d$i up type dummy; ip address add 10.1.$i.1/24 dev d$i; rdma link add r$i type rxe netdev d$i
            done; udevadm settle""",
        timeout=1200,
    )


def refresh_ms(guest):
    """The time of one reading, as --debug gives it."""
    log = guest.run("rdmactl top --debug --interval 0.05 2>&1 >/dev/null | grep -m 6 'a refresh'", code=None).out
    return median(map(float, re.findall(r"([\d.]+) ms", log)[1:]))


def bench_top(node3, node4):
    def row(name):
        stock = partial(wall_time, node3, "rdma statistic; rdma resource show qp")
        return name, *compared(alternate(partial(refresh_ms, node3), stock, 9))

    start_soft_roce(node3, node4)
    rows = [row("1 device")]
    with node3.spawn("for port in 1 2 3 4; do ibv_srq_pingpong -g 1 -q 250 -p $port & done; wait"):
        node3.wait_until("rdma resource show | grep -q 'qp 1001'")
        rows.append(row("1,000 QPs"))
    add_devices(node3, 32)
    table(("`top`, ms a refresh; `rdma statistic; rdma resource show qp`", *FIGURES), [*rows, row("32 devices")])


def costs(guest):
    """The time of each command, and the most memory that it, or the daemon's unit so far, took."""
    for command in COMMANDS:
        runs = [guest.run(f"/usr/bin/time -f '%e %M' rdmactl {command} >/dev/null", code=None, timeout=900) for _ in range(3)]
        assert all(run.code == 0 for run in runs), runs
        seconds, kib = zip(*(map(float, run.err.split()[-2:]) for run in runs))
        daemon = int(guest.out("systemctl show --value --property MemoryPeak rdmactld"))
        yield f"{median(seconds):.2f} s, {max(*kib, daemon / 1024) / 1024:.0f} MiB"


def prepare(guest):
    start_soft_roce(guest)
    # With thousands of mounts, an emulated systemd takes minutes to set up a unit's sandbox.
    guest.run("rdmactl memlock set unlimited; systemctl restart rdmactld")


def bench_many_devices(node3):
    prepare(node3)
    rows = []
    for count in (8, 80):
        add_devices(node3, count)
        rows.append([f"{count} devices", *costs(node3)])
    table(("Host", *COMMANDS), rows)


def bench_many_processes_and_mounts(node3):
    prepare(node3)
    rows = []
    # Mounts of a shared source would be peers, and the kernel lists those in quadratic time.
    node3.run("mount --make-private -t tmpfs none /srv")
    node3.write("/run/crowd.py", CROWD)
    for count, more in ((500, 500), (5000, 4500)):
        node3.spawn(f"exec python3 /run/crowd.py {more}", properties=("TasksMax=infinity",))
        node3.wait_until(f"sleep 2; test -e /run/{more}.up && systemctl show --property Version", timeout=900)
        rows.append([f"{count} processes and mounts", *costs(node3)])
    table(("Host", *COMMANDS), rows)


def bench_monitor_with_500_peers(node3, node4):
    """They are all addresses of one responder."""
    start_soft_roce(node3, node4)
    node4.run("ip route add local 10.5.0.0/16 dev lo")
    node3.run(f"ip route add 10.5.0.0/16 via {node4.mgmt0}")
    node3.run("rdmactl config set MONITOR_INTERVAL 1s; rdmactl config set MONITOR_PEERS '10.5.[1-2].[1-250]'")
    rows = []
    for turns in (1, 2):
        done = f"[.peers[] | select(.latest.checked_at > 0 and .probes >= {turns})] | length == 500"
        node3.wait_until(f"sleep 5; jq -e '{done}' /run/rdmactl/monitor/health.json", timeout=3000)
        history = node3.read("/run/rdmactl/monitor/health.json")
        peak = int(node3.out("systemctl show --value --property MemoryPeak rdmactld")) >> 20
        rss = node3.out("awk '/^VmRSS/ { print $2 }' /proc/$(systemctl show --value -p MainPID rdmactld)/status")
        failures = sum(peer["failures"] for peer in json.loads(history)["peers"].values())
        rows.append([turns, f"{len(history) >> 10} KiB", f"{int(rss) / 1024:.1f} MiB", f"{peak} MiB", failures])
    table(("Probes of each peer", "History", "Daemon's RSS", "Unit's peak", "Failures"), rows)
