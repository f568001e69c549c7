"""pingpong beside ibv_rc_pingpong, each with its own server."""

from collections.abc import Iterator

import pytest

import preload
from harness import Guest
from measure import FIGURES, Pair, compared, on_cores_of_their_own, table
from probing import start_soft_roce
from turns import in_turns

OURS = "rdmactl pingpong"
STOCK = "ibv_rc_pingpong"
PAIRS = 40


def pairs(client: Guest, peer: Guest, program: str, options: str) -> list[Pair]:
    """The program and the stock one each lead in half of the pairs."""
    measured, stock = f"{program} -g 1 {options}", f"{STOCK} -g 1 {options}"
    found = []
    for _ in range(PAIRS // 2):
        found.append(in_turns(client, peer, measured, stock))
        found.append(in_turns(client, peer, stock, measured)[::-1])
    return found


def round_trips(client: Guest, peer: Guest) -> Iterator[tuple[object, ...]]:
    for mode in ("", "-e"):
        for size in (2, 4096):
            yield size, mode or "polling", *compared(pairs(client, peer, OURS, f"-s {size} {mode}"))
    yield 4096, "polling, stock against itself", *compared(pairs(client, peer, STOCK, "-s 4096"))


@pytest.mark.parametrize(("first", "second"), [("node1", "node2"), ("node3", "node4")], ids=["debian12", "debian13"])
def bench_round_trip(guests: dict[str, Guest], first: str, second: str) -> None:
    client, peer = guests[first], guests[second]
    start_soft_roce(client, peer)
    preload.install(preload.TAKE_TURNS, client, peer)
    client.run(f"rdmactl probe {peer} --timeout 60")
    with on_cores_of_their_own(client, peer):
        table(("Bytes", "Mode", *FIGURES), round_trips(client, peer))
