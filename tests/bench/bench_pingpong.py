"""pingpong beside ibv_rc_pingpong, each with its own server."""

import re
from collections.abc import Iterator
from functools import partial

import pytest

from harness import Guest
from measure import FIGURES, alternate, compared, on_cores_of_their_own, table
from probing import server, start_soft_roce

# The two differ by a few percent, and one pair's ratio by ten or more.
PAIRS = 101


def round_trip(client: Guest, peer: Guest, command: str) -> float:
    with server(peer, command) as process:
        out = client.out(f"{command} {peer}")
        process.communicate()
    return float(re.findall(r"([\d.]+) usec/iter", out)[0])


def round_trips(client: Guest, peer: Guest) -> Iterator[tuple[object, ...]]:
    for mode in ("", "-e"):
        for size, count in ((4096, 200), (2, 500)):
            ours, theirs = (
                partial(round_trip, client, peer, f"{program} -g 1 -s {size} -n {count} {mode}")
                for program in ("rdmactl pingpong", "ibv_rc_pingpong")
            )
            yield size, mode or "polling", *compared(alternate(ours, theirs, PAIRS))


@pytest.mark.parametrize(("first", "second"), [("node1", "node2"), ("node3", "node4")], ids=["debian12", "debian13"])
def bench_round_trip(guests: dict[str, Guest], first: str, second: str) -> None:
    client, peer = guests[first], guests[second]
    start_soft_roce(client, peer)
    client.run(f"rdmactl probe {peer} --timeout 60")
    with on_cores_of_their_own(client, peer):
        table(("Bytes", "Mode", *FIGURES), round_trips(client, peer))
