"""How many instructions a server takes to answer a message, which emulation does not distort."""

import re

from harness import Guest
from preload import COUNT_TURNAROUND
from probing import server

MESSAGES = 50


def counts(output: str) -> list[int]:
    return [int(count) for count in re.findall(r"turnaround (\d+)", output)]


def of_server(client: Guest, peer: Guest, command: str) -> list[int]:
    """One count for each message. The same command, given a host, is the client."""
    command += f" -s 2 -n {MESSAGES}"
    with server(peer, f"env LD_PRELOAD={COUNT_TURNAROUND} {command}") as process:
        client.run(f"{command} {peer}")
        out = process.communicate(timeout=120)[0]
    found = counts(out)
    assert len(found) == MESSAGES, out
    return found
