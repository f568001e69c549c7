"""What the idle recorder costs beside node_exporter, and how quickly `history` reads a full record."""

import json
import random
import subprocess
import time

import pytest

from history import RECORD
from measure import FIGURES, alternate, compared, table, wall_time
from mlx5 import start_adapters

EXPORTER = "/usr/bin/prometheus-node-exporter"
SCRAPE_S = 15
ROUNDS = 8
SLOT = 2048
SLOTS = 14 * 1024 * 1024 // SLOT


def cpu_ms(guest, unit):
    """With that of its children which have ended."""
    return int(guest.out(f"awk '/^usage_usec/ {{print $2}}' /sys/fs/cgroup/system.slice/{unit}/cpu.stat")) / 1000


def memory_mib(guest, key):
    """Of each of the daemon's processes."""
    script = f"for pid in $(pgrep -x rdmactld); do awk '/^{key}:/ {{print $2}}' /proc/$pid/smaps_rollup; done"
    return [int(kib) / 1024 for kib in guest.out(script).split()]


@pytest.mark.parametrize("kinds", [["ib"] * 8, ["eth"] * 8], ids=["InfiniBand", "Ethernet"])
def bench_idle_recorder(node1, node3, kinds):
    """The InfiniBand ports have no IPoIB, so they are polled. That is the dearest case."""
    start_adapters(node3, *kinds)
    node3.write(EXPORTER, subprocess.run([*node1.ssh(), f"cat {EXPORTER}"], capture_output=True, check=True).stdout, 0o755)
    node1.pause()
    exporter = node3.spawn(
        f"exec {EXPORTER} --web.listen-address=127.0.0.1:9100 --web.disable-exporter-metrics "
        "--collector.disable-defaults --collector.infiniband --collector.netdev --collector.netclass"
    )
    scrape = "curl -sSf http://127.0.0.1:9100/metrics"
    node3.wait_until(f"{scrape} | grep -c ^node_infiniband_state_id | grep -x 8")
    units = ("rdmactld.service", exporter.unit)
    node3.run(f"sleep {SCRAPE_S}")
    before = [cpu_ms(node3, unit) for unit in units]
    node3.run(f"for i in $(seq {ROUNDS}); do {scrape} >/dev/null & sleep {SCRAPE_S}; done", timeout=600)
    ours, theirs = ((cpu_ms(node3, unit) - start) / ROUNDS for unit, start in zip(units, before))
    resident, shared = memory_mib(node3, "Rss"), memory_mib(node3, "Pss")
    table(
        ["8 ports", "Daemon, ms in 15 s", "node_exporter", "Ratio", "Daemon and recorder, PSS", "Larger RSS"],
        [[kinds[0], f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", f"{sum(shared):.1f} MiB", f"{max(resident):.1f} MiB"]],
    )


def full_record():
    """A month of events on eight ports, each with four processes of one of 500 jobs."""
    chance = random.Random()
    now = int(time.time())
    lines = [{"format": 1, "whole_since": 0}]
    for number in range(1, SLOTS):
        began, port, job = now - chance.randrange(30 * 86400), chance.randrange(8), str(chance.randrange(500))
        users = [{"pid": pid, "uid": 1000, "user": "alice", "command": "a.out", "job_id": job} for pid in range(4)]
        code = chance.choice(["port_down", "packet_loss", "pauses", "congestion"])
        lines.append(
            {"id": number, "began": began, "ended": began + 5, "code": code, "port": f"mlx5_{port}/1",
             "netdev": f"eth{port}", "message": f"mlx5_{port}/1 lost packets: packet_seq_err +{number}", "users": users}
        )
    return "".join(json.dumps(line, separators=(",", ":")).ljust(SLOT - 1) + "\n" for line in lines)


def bench_history_of_a_full_record(node3):
    start_adapters(node3, "eth")
    node3.run("systemctl stop rdmactld")
    node3.write(RECORD, full_record(), 0o600)
    assert node3.rdmactl("history --since 31d")["omitted"] > 6000
    rows = []
    for options in ("", "--json", "--since 31d", "--since 31d --port mlx5_3", "--job 42"):
        pairs = alternate(
            lambda: wall_time(node3, f"rdmactl history {options}"), lambda: wall_time(node3, "rdmactl doctor"), 15
        )
        rows.append([f"`history {options}`".replace(" `", "`"), *compared(pairs)])
    table(["Milliseconds, against `doctor`", *FIGURES], rows)
    print(f"PSS with the full record: {sum(memory_mib(node3, 'Pss')):.1f} MiB")
