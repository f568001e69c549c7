"""probe and pingpong beside the stock tools, each with its own server."""

import json
import re
from collections.abc import Callable
from functools import partial

from harness import Guest
from measure import alternate, table
from probing import server, start_soft_roce

Measure = Callable[[], float]
PERFTEST = "-d rxe_fab0 -x 1 -F"


def pingpong(node1: Guest, node2: Guest, command: str) -> float:
    with server(node2, command) as process:
        out = node1.out(f"{command} node2")
        process.communicate()
    return float(re.findall(r"([\d.]+) usec/iter", out)[0])


def perftest(node1: Guest, node2: Guest, command: str, column: int) -> float:
    with server(node2, f"{command} {PERFTEST}") as process:
        out = node1.out(f"{command} {PERFTEST} node2")
        process.communicate()
    return float(re.findall(r"^ *\d+ +\d+ .*", out, re.M)[0].split()[column])


def wall_time(node1: Guest, script: str) -> float:
    """Milliseconds, measured inside the guest."""
    out = node1.out(f"start=$EPOCHREALTIME; {{ {script}; }} >/dev/null; echo $start $EPOCHREALTIME")
    start, end = map(float, out.split())
    return (end - start) * 1000


def comparisons(node1: Guest, node2: Guest, mode: str) -> list[tuple[str, Measure, Measure]]:
    def probe(options: str) -> str:
        return node1.out(f"rdmactl probe node2 --timeout 60 --json {mode} {options}")

    rows: list[tuple[str, Measure, Measure]] = [
        (
            f"`pingpong -s {size}`, us a round trip",
            partial(pingpong, node1, node2, f"rdmactl pingpong -g 1 -s {size} -n {count} {mode}"),
            partial(pingpong, node1, node2, f"ibv_rc_pingpong -g 1 -s {size} -n {count} {mode}"),
        )
        for size, count in ((2, 1000), (4096, 400))
    ]
    # The stock client fails at once while its server is not yet listening, so it just tries again.
    stock = f"ibv_rc_pingpong -g 1 -n 100 {mode}"
    by_hand = f"ssh node2 {stock} & until {stock} node2 2>/dev/null; do sleep 0.1; done; wait"
    return [
        *rows,
        (
            "`probe -s 2` median, us; twice `ib_send_lat`'s typical",
            lambda: float(json.loads(probe("-s 2 -n 1000"))["paths"][0]["rtt_us"]["p50"]),
            lambda: 2 * perftest(node1, node2, f"ib_send_lat -s 2 -n 1000 {mode}", 4),
        ),
        (
            "`probe --bandwidth`, Mbit/s; `ib_send_bw`",
            lambda: 1000 * float(json.loads(probe("-n 1 --bandwidth"))["paths"][0]["bandwidth_gbps"]),
            lambda: perftest(node1, node2, f"ib_send_bw -n 200 {mode}", 3) * 8 * 2**20 / 1e6,
        ),
        (
            "`probe -n 100`, ms in all; the stock server over ssh, then its client",
            partial(wall_time, node1, f"rdmactl probe node2 -n 100 {mode}"),
            partial(wall_time, node1, by_hand),
        ),
    ]


def bench_probe(node1: Guest, node2: Guest) -> None:
    start_soft_roce(node1, node2)
    node1.run("rdmactl probe node2 --timeout 60")
    rows = []
    for mode in ("", "-e"):
        for what, ours, theirs in comparisons(node1, node2, mode):
            mine, stock = alternate(ours, theirs)
            rows.append((what, mode or "polling", f"{mine:.0f}", f"{stock:.0f}", f"{mine / stock:.2f}"))
    table(("Measure", "Mode", "rdmactl", "Stock", "Ratio"), rows)
