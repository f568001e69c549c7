"""The instructions that our servers and the stock ones take to answer a message."""

from statistics import median_low

import preload
from harness import Guest, wait_for
from measure import table
from probing import RESPONDER, start_soft_roce
from turnaround import MESSAGES, counts, of_server


def of_responder(client: Guest, peer: Guest) -> list[int]:
    def logged() -> list[int] | None:
        found = counts(peer.out(f"journalctl -o cat -u {RESPONDER}"))
        return found if len(found) >= MESSAGES else None

    drop_in = f"[Service]\nEnvironment=LD_PRELOAD={preload.COUNT_TURNAROUND}\n"
    peer.write(f"/run/systemd/system/{RESPONDER}.d/count.conf", drop_in)
    peer.run(f"systemctl daemon-reload; systemctl restart {RESPONDER}")
    client.run(f"rdmactl probe {peer} -s 2 -n {MESSAGES} --timeout 60")
    return wait_for(logged, "the responder's counts")


def bench_turnaround(node1: Guest, node2: Guest) -> None:
    start_soft_roce(node1, node2)
    preload.install(preload.COUNT_TURNAROUND, node2)
    servers = {
        "`rdmactl pingpong`": of_server(node1, node2, "rdmactl pingpong -g 1"),
        "`ibv_rc_pingpong`": of_server(node1, node2, "ibv_rc_pingpong -g 1"),
        "the responder": of_responder(node1, node2),
        "`ib_send_lat`": of_server(node1, node2, "ib_send_lat -d rxe_fab0 -x 1 -F"),
    }
    rows = ((name, min(each), median_low(each), max(each)) for name, each in servers.items())
    table(("Server", "Fewest", "Median", "Most"), rows)
