"""probe and status beside the stock tools."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial

from harness import Guest
from measure import FIGURES, alternate, compared, on_cores_of_their_own, table, wall_time
from probing import server, start_soft_roce

Measure = Callable[[], float]
PERFTEST = "-d rxe_fab0 -x 1 -F"
PAIRS = 61


def perftest(client: Guest, peer: Guest, command: str, column: int) -> float:
    with server(peer, f"{command} {PERFTEST}") as process:
        out = client.out(f"{command} {PERFTEST} {peer}")
        process.communicate()
    return float(re.findall(r"^ *\d+ +\d+ .*", out, re.M)[0].split()[column])


def comparisons(client: Guest, peer: Guest, mode: str) -> list[tuple[str, Measure, Measure]]:
    def probe(options: str) -> str:
        return client.out(f"rdmactl probe {peer} --timeout 60 --json {mode} {options}")

    # The stock client fails at once while its server is not yet listening, so it just tries again.
    stock = f"ibv_rc_pingpong -g 1 -n 100 {mode}"
    by_hand = f"ssh {peer} {stock} & until {stock} {peer} 2>/dev/null; do sleep 0.1; done; wait"
    return [
        (
            "`probe -s 2` median, us; twice `ib_send_lat`'s typical",
            lambda: float(json.loads(probe("-s 2 -n 500 --flows 1"))["paths"][0]["rtt_us"]["p50"]),
            lambda: 2 * perftest(client, peer, f"ib_send_lat -s 2 -n 500 {mode}", 4),
        ),
        (
            "`probe --bandwidth`, Mbit/s; `ib_send_bw -q 4`",
            lambda: 1000 * float(json.loads(probe("-n 1 --bandwidth"))["paths"][0]["bandwidth_gbps"]),
            lambda: perftest(client, peer, f"ib_send_bw -q 4 -n 40 {mode}", 3) * 8 * 2**20 / 1e6,
        ),
        *(
            (
                f"`probe{flows}`, ms in all; the stock server over ssh, then its client",
                partial(wall_time, client, f"rdmactl probe {peer}{flows} {mode}"),
                partial(wall_time, client, by_hand),
            )
            for flows in ("", " --flows 1")
        ),
    ]


def measured(client: Guest, peer: Guest) -> Iterator[tuple[str, ...]]:
    for mode in ("-e", ""):
        for what, ours, theirs in comparisons(client, peer, mode):
            yield what, mode or "polling", *compared(alternate(ours, theirs, PAIRS))


def bench_traffic(node3: Guest, node4: Guest) -> None:
    start_soft_roce(node3, node4)
    node3.run("rdmactl probe node4 --timeout 60")
    with on_cores_of_their_own(node3, node4):
        table(("Measure", "Mode", *FIGURES), measured(node3, node4))


def bench_healthcheck(node3: Guest) -> None:
    start_soft_roce(node3)
    node3.run("rdmactl memlock set unlimited; rdmactl memlock set unlimited --unit ssh; systemctl restart ssh")
    ours, doctor = (partial(wall_time, node3, f"rdmactl {command} --unit ssh") for command in ("healthcheck", "doctor"))
    table(("Measure", *FIGURES), [("`healthcheck`, ms; `doctor`", *compared(alternate(ours, doctor, 21)))])


def bench_status(node3: Guest) -> None:
    def five_times(command: str) -> float:
        return wall_time(node3, f"for i in 1 2 3 4 5; do {command}; done") / 5

    start_soft_roce(node3)
    pairs = alternate(partial(five_times, "rdmactl status"), partial(five_times, "ibstat; rdma link; lsmod"), PAIRS)
    table(("Measure", *FIGURES), [("`status`, ms; `ibstat; rdma link; lsmod`", *compared(pairs))])
