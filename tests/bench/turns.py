"""Two pingpong programs that share a pair of guests in turns of a few messages."""

import re
import shlex

import preload
from harness import Guest
from measure import Pair
from probing import server

TURNS = 40
POSTS_IN_A_TURN = 13  # as in take_turns.cpp
LEADER_PORT = 20000
FOLLOWER_PORT = 20001


def script(leader: str, follower: str, host: str = "") -> str:
    """Output goes to files, or sshd would wake up inside a turn."""
    arguments = f"-n {1 + TURNS * POSTS_IN_A_TURN} {host}"
    preloaded = f"LD_PRELOAD={preload.TAKE_TURNS}"
    return f"""
        set -e; cd /run; rm -f lead follow; mkfifo lead follow
        {preloaded} LEADER=1 {leader} -p {LEADER_PORT} {arguments} 3<lead 4>follow >lead.out &
        {preloaded} {follower} -p {FOLLOWER_PORT} {arguments} 4>lead 3<follow >follow.out
        wait $!; cat lead.out follow.out"""


def in_turns(client: Guest, peer: Guest, leader: str, follower: str) -> Pair:
    """Each program's microseconds a round trip, against its own server."""
    with server(peer, f"bash -c {shlex.quote(script(leader, follower))}", FOLLOWER_PORT) as servers:
        peer.wait_until(f"ss -Hltn | grep -q :{LEADER_PORT}")
        out = client.out(script(leader, follower, str(peer)))
        servers.communicate(timeout=60)
    times = re.findall(rf"^{TURNS} turns, ([\d.]+) us", out, re.M)
    assert len(times) == 2, out
    return float(times[0]), float(times[1])
