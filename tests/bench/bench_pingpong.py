"""pingpong beside ibv_rc_pingpong, each with its own server."""

import re
from collections.abc import Iterator, Sequence

import pytest

from harness import Guest
from measure import FIGURES, Pair, compared, on_cores_of_their_own, table
from probing import server, start_soft_roce

# One pair's ratio is off by 15% or more, however long its runs are. So they are short, and many.
ROUND_TRIPS = 200
BATCHES = 13
PAIRS_IN_A_BATCH = 16
FIRST_PORT = 20000


def back_to_back(client: Guest, peer: Guest, commands: Sequence[str]) -> list[float]:
    """Microseconds a round trip. The servers all start first, which keeps a pair close in time."""
    runs = [f"{command} -p {port}" for port, command in enumerate(commands, FIRST_PORT)]
    ports = f"ss -Hltn sport ge {FIRST_PORT} | grep -oE ':[0-9]+ ' | sort -u"
    with server(peer, f"bash -c '{' & '.join(runs)} & wait' >/dev/null", FIRST_PORT) as servers:
        peer.wait_until(f"(($({ports} | wc -l) == {len(runs)}))")
        # Into a file, or sshd would wake up inside the next run.
        out = client.out("{\n" + "".join(f"{run} {peer}\n" for run in runs) + "} >/run/times; cat /run/times")
        servers.communicate()
    times = [float(time) for time in re.findall(r"([\d.]+) usec/iter", out)]
    assert len(times) == len(runs), out
    return times


def pairs(client: Guest, peer: Guest, options: str) -> Iterator[Pair]:
    """They take turns at going first, so that drift favours neither."""
    ours, theirs = f"rdmactl pingpong {options}", f"ibv_rc_pingpong {options}"
    for _ in range(BATCHES):
        times = back_to_back(client, peer, [ours, theirs, theirs, ours] * (PAIRS_IN_A_BATCH // 2))
        yield from zip(times[0::4], times[1::4])
        yield from zip(times[3::4], times[2::4])


def round_trips(client: Guest, peer: Guest) -> Iterator[tuple[object, ...]]:
    for mode in ("", "-e"):
        for size in (2, 4096):
            options = f"-g 1 -s {size} -n {ROUND_TRIPS} {mode}"
            yield size, mode or "polling", *compared(list(pairs(client, peer, options)))


@pytest.mark.parametrize(("first", "second"), [("node1", "node2"), ("node3", "node4")], ids=["debian12", "debian13"])
def bench_round_trip(guests: dict[str, Guest], first: str, second: str) -> None:
    client, peer = guests[first], guests[second]
    start_soft_roce(client, peer)
    client.run(f"rdmactl probe {peer} --timeout 60")
    with on_cores_of_their_own(client, peer):
        table(("Bytes", "Mode", *FIGURES), round_trips(client, peer))
